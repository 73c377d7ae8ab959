// One lane's arithmetic: a phase of an operation in each cycle. An idle lane gives 0.
module tilery_vector_lane
  import tilery_lane_fma_pkg::*;
  import tilery_lane_logic_pkg::*;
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

  always_comb begin
    state_d = '0;
    overflows_o = 1'b0;
    divides_by_zero_o = 1'b0;
    if (active_i) begin
      if (uses_fma(op_i)) begin
        state_d = fma_phase(op_i, phase_i[2:0], is_last_phase_i, a_i, b_i, c_i, state_q);
      end else if (uses_divider(op_i)) begin
        state_d = divide_phase(op_i, phase_i == '0, is_last_phase_i, a_i, b_i, state_q);
        divides_by_zero_o = b_i == '0;
      end else begin
        {overflows_o, state_d.value} = logic_op(op_i, a_i, b_i, c_i);
      end
    end
  end

  assign value_o = state_d.value;

  always_ff @(posedge clk_i) begin
    if (active_i) state_q <= state_d;
  end

endmodule
