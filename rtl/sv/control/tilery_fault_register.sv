// Holds the core's first fault. Of several in one cycle, the lowest unit's stands.
module tilery_fault_register
  import tilery_isa_pkg::*;
  import tilery_core_pkg::*;
  import tilery_control_pkg::*;
(
    input  logic                clk_i,
    input  logic                rst_ni,
    input  queue_status_t       statuses_i       [Engines],
    input  fault_t              sequencer_fault_i,
    input  offset_t             sequencer_offset_i,
    // Two cycles after the signal that caused it, so it is older than a fault that shows with it.
    input  logic                overflowed_i,
    input  fault_t              overflow_i,
    input  logic          [2:0] overflow_giver_i,
    output logic                faulted_o,
    output fault_t              fault_o,
    output logic          [2:0] unit_o,
    output offset_t             offset_o
);

  localparam logic [2:0] Network = '1;

  fault_t fault_q;
  logic [2:0] unit_q;
  offset_t offset_q;
  offset_t givers_q[Engines], earlier_givers_q[Engines];
  logic has_fault_q, was_shown_q;

  assign faulted_o = has_fault_q || overflowed_i;

  always_comb begin
    {fault_o, unit_o, offset_o} = {fault_q, unit_q, offset_q};
    if (overflowed_i && !was_shown_q) begin
      fault_o  = overflow_i;
      unit_o   = int'(overflow_giver_i) < Engines ? overflow_giver_i : Network;
      offset_o = earlier_givers_q[overflow_giver_i[1:0]];
    end
  end

  always_ff @(posedge clk_i) begin
    for (int engine = 0; engine < Engines; engine++) begin
      givers_q[engine] <= statuses_i[engine].giver_offset;
      earlier_givers_q[engine] <= givers_q[engine];
    end
    was_shown_q <= rst_ni && faulted_o;

    if (!rst_ni) begin
      fault_q <= '0;
      has_fault_q <= 1'b0;
    end else if (faulted_o) begin
      {fault_q, unit_q, offset_q} <= {fault_o, unit_o, offset_o};
      has_fault_q <= 1'b1;
    end else begin
      {fault_q, unit_q, offset_q} <= {sequencer_fault_i, 3'(SequencerUnit), sequencer_offset_i};
      has_fault_q <= sequencer_fault_i.code != FaultNone;
      for (int engine = Engines - 1; engine >= 0; engine--) begin
        if (statuses_i[engine].faults) begin
          fault_q <= statuses_i[engine].fault;
          unit_q <= 3'(engine);
          offset_q <= statuses_i[engine].fault_offset;
          has_fault_q <= 1'b1;
        end
      end
    end
  end

endmodule
