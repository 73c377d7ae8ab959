// Turns an engine's tasks into pieces. It queues them, takes each before it has started, and runs
// ahead as far as the first piece, which so can leave in the cycle after the start. Only indices wait.
module tilery_copy_front
  import tilery_chip_pkg::*;
  import tilery_core_pkg::*;
  import tilery_copy_pkg::*;
#(
    parameter bit IsStore = 1'b0
) (
    input  logic          clk_i,
    input  logic          rst_ni,
    input  surroundings_t surroundings_i,
    input  logic          task_push_i,
    input  copy_task_t    task_i,
    output logic          ready_o,
    input  logic          start_i,
    output logic          busy_o,
    output fault_t        fault_o,
    output local_read_t   index_read_o,
    input  logic          index_granted_i,
    input  word_data_t    index_data_i,
    output logic          uses_index_o,
    output logic          cuts_o,           // `next_o` is the next cycle's `cut_o`
    output cut_t          next_o,
    output logic          valid_o,
    output cut_t          cut_o,
    input  logic          take_i            // only while `valid_o`
);

  logic [1:0] unstarted_q;  // tasks that have been taken: at most one in each stage
  logic slab_valid, row_valid, row_ready, has_cut;
  global_addr_t slab_addr;
  row_t row;
  copy_task_t next_task;
  logic has_no_task, takes_task, unused_full;

  assign valid_o = busy_o && has_cut;
  assign ready_o = !busy_o || (take_i && cut_o.piece.strip.ends_copy);

  always_ff @(posedge clk_i) begin
    if (ready_o) busy_o <= start_i;
    if (takes_task != start_i) unstarted_q <= start_i ? unstarted_q - 1'b1 : unstarted_q + 1'b1;
    if (!rst_ni) begin
      busy_o <= 1'b0;
      unstarted_q <= '0;
    end
  end

  tilery_fifo #(
      .Bits ($bits(copy_task_t)),
      .Depth(QueueDepth)
  ) u_tasks (
      .clk_i,
      .rst_ni,
      .push_i (task_push_i),
      .data_i (task_i),
      .full_o (unused_full),
      .pop_i  (takes_task),
      .data_o (next_task),
      .empty_o(has_no_task)
  );

  tilery_copy_indices u_indices (
      .clk_i,
      .rst_ni,
      .surroundings_i,
      .task_take_i(takes_task),
      .task_i(next_task),
      .started_i(unstarted_q == '0),
      .read_o(index_read_o),
      .granted_i(index_granted_i),
      .data_i(index_data_i),
      .valid_o(slab_valid),
      .addr_o(slab_addr),
      .take_i(uses_index_o),
      .fault_o
  );

  tilery_copy_walker #(
      .IsStore(IsStore)
  ) u_walker (
      .clk_i,
      .rst_ni,
      .task_valid_i(!has_no_task),
      .task_i(next_task),
      .task_take_o(takes_task),
      .slab_valid_i(slab_valid),
      .slab_addr_i(slab_addr),
      .slab_take_o(uses_index_o),
      .valid_o(row_valid),
      .row_o(row),
      .ready_i(row_ready)
  );

  tilery_copy_cutter u_cutter (
      .clk_i,
      .rst_ni,
      .row_valid_i(row_valid),
      .row_i(row),
      .row_ready_o(row_ready),
      .cuts_o,
      .next_o,
      .valid_o(has_cut),
      .cut_o,
      .take_i
  );

`ifndef SYNTHESIS
  always_ff @(posedge clk_i) begin
    if (rst_ni) begin
      start_needs_ready : assert (!start_i || ready_o);
      start_follows_task : assert (!start_i || unstarted_q != '0);
      take_needs_start : assert (!take_i || valid_o);
    end
  end
`endif

endmodule
