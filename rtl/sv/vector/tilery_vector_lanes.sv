// The lanes' arithmetic, with their totals and their result.
module tilery_vector_lanes
  import tilery_chip_pkg::*;
  import tilery_lane_fma_pkg::*;
  import tilery_lane_logic_pkg::*;
  import tilery_vector_pkg::*;
(
    input  logic          clk_i,
    input  log_t          width_bits_i,
    input  logic          opens_i,   // the totals go back to `identity_i`
    input  logic [31:0]   identity_i,
    input  logic          valid_i,
    input  lane_command_t command_i,
    input  words_t        sources_i[3],
    output words_t        values_o,
    output words_t        result_o,  // from the next cycle on
    output logic          overflows_o,
    output logic          divides_by_zero_o
);

  lane_state_t [Lanes-1:0] state_q, state_d;
  words_t totals_q;
  logic [Lanes-1:0] active;
  logic unused_fields;

  assign unused_fields = ^{command_i.sources, command_i.dst, command_i.immediate};

  always_comb begin
    words_t a, b;
    logic [7:0] op;
    logic [3:0] phase;
    logic is_last, is_fma, is_division, overflows;
    op = command_i.op;
    phase = command_i.phase;
    is_last = command_i.is_last_phase;
    is_fma = uses_fma(op);
    is_division = uses_divider(op);
    {overflows, overflows_o, divides_by_zero_o} = '0;
    a = words_t'(0);
    b = words_t'(0);
    active = '0;
    state_d = $bits(state_d)'(0);
    values_o = words_t'(0);

    if (valid_i) begin
      a = command_i.combines ? totals_q : sources_i[0];
      b = sources_i[1];
      for (int level = 0; level < LaneBits; level++) begin
        if (command_i.in_tree && command_i.shape.columns[level]) b = totals_q >> (32 << level);
      end
      for (int l = 0; l < Lanes; l++) begin
        active[l] = has_point(lane_t'(l), command_i.shape, width_bits_i);
        if (active[l]) begin
          if (is_fma) begin
            state_d[l] =
                fma_phase(op, phase[2:0], is_last, a[l], b[l], sources_i[2][l], state_q[l]);
          end else if (is_division) begin
            state_d[l] = divide_phase(op, phase == '0, is_last, a[l], b[l], state_q[l]);
            divides_by_zero_o |= b[l] == '0;
          end else begin
            {overflows, state_d[l].value} = logic_op(op, a[l], b[l], sources_i[2][l]);
            overflows_o |= overflows;
          end
          values_o[l] = state_d[l].value;
        end
      end
    end
  end

  always_ff @(posedge clk_i) begin
    if (valid_i && !command_i.is_last_phase) state_q <= state_d;
    if (valid_i && command_i.has_result) result_o <= values_o;
    if (opens_i) begin
      for (int l = 0; l < Lanes; l++) totals_q[l] <= identity_i;
    end else if (valid_i && command_i.combines) begin
      for (int l = 0; l < Lanes; l++) begin
        if (active[l]) totals_q[l] <= values_o[l];
      end
    end
  end

endmodule
