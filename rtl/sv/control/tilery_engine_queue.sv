// An engine's queue. It takes each instruction's semaphores, starts it, and signals when it is done.
// Instructions without work never reach the engine: they take the cycle that they start in.
module tilery_engine_queue
  import tilery_isa_pkg::*;
  import tilery_chip_pkg::*;
  import tilery_core_pkg::*;
  import tilery_control_pkg::*;
#(
    parameter int TaskBits = 1,
    parameter int Overlap  = 1   // instructions that can be under way at once
) (
    input  logic                         clk_i,
    input  logic                         rst_ni,
    input  logic                         faulted_i,
    input  logic                         push_i,
    input  ticket_t                      ticket_i,
    input  logic          [TaskBits-1:0] task_i,
    output logic                         room_o,
    output claim_t                       claim_o,
    input  logic                         lacks_i,
    input  logic                         granted_i,
    output gift_t                        gift_o,     // for this core, unless `status_o.sends`
    output queue_status_t                status_o,
    input  logic                         ready_i,
    output logic                         start_o,
    output logic          [TaskBits-1:0] task_o,
    input  logic                         done_i,
    input  fault_t                       fault_i
);

  typedef struct packed {
    semaphore_mask_t signal_mask;
    offset_t offset;
  } running_t;

  ticket_t next;
  running_t oldest;
  offset_t latest_q;
  logic full, empty, crowded, drained, eligible, is_bad, starts, passes;
  logic unused_full, unused_empty;

  tilery_fifo #(
      .Bits ($bits(ticket_t)),
      .Depth(QueueDepth)
  ) u_tickets (
      .clk_i,
      .rst_ni,
      .push_i,
      .data_i (ticket_i),
      .full_o (full),
      .pop_i  (starts),
      .data_o (next),
      .empty_o(empty)
  );

  tilery_fifo #(
      .Bits (TaskBits),
      .Depth(QueueDepth)
  ) u_tasks (
      .clk_i,
      .rst_ni,
      .push_i,
      .data_i (task_i),
      .full_o (unused_full),
      .pop_i  (starts),
      .data_o (task_o),
      .empty_o(unused_empty)
  );

  tilery_fifo #(
      .Bits ($bits(running_t)),
      .Depth(Overlap)
  ) u_running (
      .clk_i,
      .rst_ni,
      .push_i (start_o),
      .data_i ({next.signal_mask, next.offset}),
      .full_o (crowded),
      .pop_i  (done_i),
      .data_o (oldest),
      .empty_o(drained)
  );

  assign eligible = !faulted_i && !empty && ready_i && (next.drains ? drained : !crowded);
  assign is_bad = next.verdict.code != FaultNone;
  assign starts = granted_i && !is_bad;
  assign start_o = starts && next.has_work;
  assign passes = starts && !next.has_work;
  assign room_o = !full || starts;

  // A bad `sync` faults without waiting.
  assign claim_o = '{
          valid: eligible,
          sends: next.scope != ScopeSelf,
          amount: next.take,
          mask: next.is_sync && is_bad ? '0 : next.wait_mask
      };

  always_comb begin
    gift_o = '0;
    if (passes) gift_o = '{amount: next.give, mask: next.signal_mask};
    if (done_i) gift_o = '{amount: 16'd1, mask: oldest.signal_mask};
  end

  always_ff @(posedge clk_i) begin
    if (start_o) latest_q <= next.offset;
  end

  assign status_o = '{
          idle: empty && drained,
          stuck: drained && (empty || lacks_i),
          started: starts,
          retired: passes || done_i,
          marks: passes && next.is_mark,
          sends: passes && next.scope != ScopeSelf && next.signal_mask != '0,
          to_all: next.scope == ScopeAll,
          target: next.target,
          next_offset: next.offset,
          giver_offset: drained ? next.offset : oldest.offset,
          fault_offset: fault_i.code != FaultNone ? latest_q : next.offset,
          fault: fault_i.code != FaultNone ? fault_i : granted_i ? next.verdict : '0
      };

`ifndef SYNTHESIS
  always_ff @(posedge clk_i) begin
    if (rst_ni) begin
      push_needs_room : assert (!push_i || room_o);
      grant_needs_claim : assert (!granted_i || (claim_o.valid && !lacks_i));
      start_needs_ready : assert (!start_o || ready_i);
      no_start_after_fault : assert (!starts || !faulted_i);
      done_follows_start : assert (!done_i || !drained);
      fault_precedes_done : assert (fault_i.code == FaultNone || !drained || faulted_i);
      one_retires_a_cycle : assert (!(passes && done_i));
    end
  end
`endif

endmodule
