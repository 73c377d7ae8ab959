// One lane's arithmetic: a phase of an operation in each cycle. An idle lane gives 0.
module tilery_vector_lane
  import tilery_lane_function_pkg::*;
  import tilery_lane_stages_pkg::*;
(
    input  logic        clk_i,
    input  logic        active_i,
    input  logic [ 7:0] op_i,
    input  logic [ 3:0] phase_i,
    input  logic        is_last_phase_i,
    input  logic [31:0] a_i,
    input  logic [31:0] b_i,
    input  logic [31:0] c_i,
    output logic [31:0] value_o,
    output logic        overflows_o,
    output logic        divides_by_zero_o
);

  lane_state_t state_q, state_d;

  normalised_t normalised;

  always_comb begin
    prepared_t prepared;
    multiplied_t multiplied;
    added_t added;
    {prepared, multiplied, added, normalised, state_d} = '0;
    if (active_i) begin
      prepare_stage({op_i, phase_i, is_last_phase_i}, a_i, b_i, c_i, split_argument(op_i, a_i),
                    state_q, prepared);
      multiply_stage(prepared, multiplied);
      add_stage(multiplied, added);
      normalise_stage(added, normalised);
      state_d = finish_stage(normalised);
    end
  end

  assign overflows_o = normalised.work.overflows;
  assign divides_by_zero_o = normalised.work.divides_by_zero;
  assign value_o = state_d.value;

  always_ff @(posedge clk_i) begin
    if (active_i) state_q <= state_d;
  end

endmodule
