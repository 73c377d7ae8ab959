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
    // A cycle after the signal that caused it.
    input  fault_t              overflow_i,
    input  logic          [2:0] overflow_giver_i,
    output fault_t              fault_o,
    output logic          [2:0] unit_o,
    output offset_t             offset_o
);

  localparam logic [2:0] Network = '1;

  fault_t fault_q;
  logic [2:0] unit_q;
  offset_t offset_q;
  offset_t givers_q[Engines];

  always_comb begin
    {fault_o, unit_o, offset_o} = {fault_q, unit_q, offset_q};
    if (fault_q.code == FaultNone && overflow_i.code != FaultNone) begin
      fault_o  = overflow_i;
      unit_o   = int'(overflow_giver_i) < Engines ? overflow_giver_i : Network;
      offset_o = givers_q[overflow_giver_i[1:0]];
    end
  end

  always_ff @(posedge clk_i) begin
    for (int engine = 0; engine < Engines; engine++) givers_q[engine] <= statuses_i[engine].giver_offset;

    if (!rst_ni) begin
      fault_q <= '0;
    end else if (fault_o.code != FaultNone) begin
      {fault_q, unit_q, offset_q} <= {fault_o, unit_o, offset_o};
    end else begin
      {fault_q, unit_q, offset_q} <= {sequencer_fault_i, 3'(SequencerUnit), sequencer_offset_i};
      for (int engine = Engines - 1; engine >= 0; engine--) begin
        if (statuses_i[engine].fault.code != FaultNone) begin
          fault_q  <= statuses_i[engine].fault;
          unit_q   <= 3'(engine);
          offset_q <= statuses_i[engine].fault_offset;
        end
      end
    end
  end

endmodule
