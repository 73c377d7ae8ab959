// One lane's arithmetic. It starts a phase of an operation in each cycle, and never stalls. The
// value is there `LaneLatency` cycles after the operands.
module tilery_lane_pipeline
  import tilery_lane_function_pkg::*;
  import tilery_lane_stages_pkg::*;
  import tilery_vector_pkg::*;
(
    input  logic        clk_i,
    input  logic        rst_ni,
    input  logic        valid_i,
    input  logic        has_point_i,  // a lane without one stays still
    input  phase_t      phase_i,
    input  slot_t       slot_i,
    input  logic [31:0] operands_i[3],
    input  logic        lands_i,  // the outputs are a phase's
    input  slot_t       landing_slot_i,
    output logic [31:0] value_o,
    output logic        overflows_o,
    output logic        divides_by_zero_o
);

  logic [LaneLatency-2:0] active_q;
  phase_t phase_q;
  slot_t slot_q;
  logic [31:0] a_q, b_q, c_q;
  argument_t argument_q;
  prepared_t prepared_q;
  multiplied_t multiplied_q;
  added_t added_q;
  normalised_t normalised_q;
  lane_state_t state, state_q;

  // Written in the cycle in which the beat's next phase can start, and read in the one after.
  tilery_register_file #(
      .Bits ($bits(lane_state_t)),
      .Depth(GroupBeats)
  ) u_states (
      .clk_i,
      .write_i(lands_i),
      .write_addr_i(landing_slot_i),
      .write_data_i(state_q),
      .read_addr_i(slot_q),
      .read_data_o(state)
  );

  always_ff @(posedge clk_i) begin
    prepared_t prepared;
    multiplied_t multiplied;
    added_t added;
    normalised_t normalised;
    active_q <= rst_ni ? {active_q[LaneLatency-3:0], valid_i && has_point_i} : '0;
    if (valid_i) begin
      phase_q <= phase_i;
      slot_q <= slot_i;
      {a_q, b_q, c_q} <= {operands_i[0], operands_i[1], operands_i[2]};
      argument_q <= split_argument(phase_i.op, operands_i[0]);
    end
    if (active_q[0]) begin
      prepare_stage(phase_q, a_q, b_q, c_q, argument_q, state, prepared);
      prepared_q <= prepared;
    end
    if (active_q[1]) begin
      multiply_stage(prepared_q, multiplied);
      multiplied_q <= multiplied;
    end
    if (active_q[2]) begin
      add_stage(multiplied_q, added);
      added_q <= added;
    end
    if (active_q[3]) begin
      normalise_stage(added_q, normalised);
      normalised_q <= normalised;
    end
    if (active_q[4]) state_q <= finish_stage(normalised_q);
    overflows_o <= active_q[4] && normalised_q.work.overflows;
    divides_by_zero_o <= active_q[4] && normalised_q.work.divides_by_zero;
  end

  assign value_o = state_q.value;

endmodule
