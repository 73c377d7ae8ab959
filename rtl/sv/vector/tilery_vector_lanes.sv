// The lanes' arithmetic, with their totals and their result.
module tilery_vector_lanes
  import tilery_chip_pkg::*;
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

  words_t totals_q, a, b;
  logic [Lanes-1:0] active, overflows, divides_by_zero;
  logic unused_fields;

  assign unused_fields = ^{command_i.sources, command_i.dst, command_i.immediate};
  assign overflows_o = overflows != '0;
  assign divides_by_zero_o = divides_by_zero != '0;

  always_comb begin
    a = words_t'(0);
    b = words_t'(0);
    active = '0;
    if (valid_i) begin
      a = command_i.combines ? totals_q : sources_i[0];
      b = sources_i[1];
      for (int level = 0; level < LaneBits; level++) begin
        if (command_i.in_tree && command_i.shape.columns[level]) b = totals_q >> (32 << level);
      end
      for (int l = 0; l < Lanes; l++) begin
        active[l] = has_point(lane_t'(l), command_i.shape, width_bits_i);
      end
    end
  end

  for (genvar l = 0; l < Lanes; l++) begin : g_lane
    tilery_vector_lane u_lane (
        .clk_i,
        .active_i(active[l]),
        .op_i(command_i.op),
        .phase_i(command_i.phase),
        .is_last_phase_i(command_i.is_last_phase),
        .a_i(a[l]),
        .b_i(b[l]),
        .c_i(sources_i[2][l]),
        .value_o(values_o[l]),
        .overflows_o(overflows[l]),
        .divides_by_zero_o(divides_by_zero[l])
    );
  end

  always_ff @(posedge clk_i) begin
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
