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

  // Every unit's candidate is kept, so that whether it faults need be known only late in the cycle.
  logic [Engines:0] faults_q;
  fault_t candidates_q[Engines+1];
  offset_t offsets_q[Engines+1], givers_q[Engines], earlier_givers_q[Engines];
  fault_t overflow_q;
  logic [2:0] overflow_giver_q;
  logic has_overflow_q, was_shown_q, is_over;

  assign faulted_o = faults_q != '0 || has_overflow_q;
  assign is_over = overflowed_i && !was_shown_q;

  always_comb begin
    logic [2:0] giver;
    {fault_o, unit_o, offset_o} = '0;
    for (int unit = Engines; unit >= 0; unit--) begin
      if (faults_q[unit]) {fault_o, unit_o, offset_o} = {candidates_q[unit], 3'(unit), offsets_q[unit]};
    end
    giver = has_overflow_q ? overflow_giver_q : overflow_giver_i;
    if (is_over || has_overflow_q) begin
      fault_o  = has_overflow_q ? overflow_q : overflow_i;
      unit_o   = int'(giver) < Engines ? giver : Network;
      offset_o = earlier_givers_q[giver[1:0]];
    end
  end

  always_ff @(posedge clk_i) begin
    was_shown_q <= faulted_o || overflowed_i;
    if (is_over) {has_overflow_q, overflow_q, overflow_giver_q} <= {1'b1, overflow_i, overflow_giver_i};
    if (!faulted_o && !overflowed_i) begin
      for (int engine = 0; engine < Engines; engine++) begin
        faults_q[engine] <= statuses_i[engine].faults;
        candidates_q[engine] <= statuses_i[engine].fault;
        offsets_q[engine] <= statuses_i[engine].fault_offset;
        givers_q[engine] <= statuses_i[engine].giver_offset;
        earlier_givers_q[engine] <= givers_q[engine];
      end
      faults_q[SequencerUnit] <= sequencer_fault_i.code != FaultNone;
      candidates_q[SequencerUnit] <= sequencer_fault_i;
      offsets_q[SequencerUnit] <= sequencer_offset_i;
    end
    if (!rst_ni) {faults_q, has_overflow_q, was_shown_q} <= '0;
  end

endmodule
