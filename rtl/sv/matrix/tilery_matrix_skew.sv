// Turns rows of `a` into a wavefront: what is read from cycle `t` on reaches diagonal `d` of the
// arrays in cycle `t + 2 + d`.
//
// A narrow port delivers a row over several cycles, but no term later than its row of the arrays
// needs it. So each term joins its delay line part of the way along, and the wave waits for none.
module tilery_matrix_skew
  import tilery_chip_pkg::*;
  import tilery_core_pkg::*;
  import tilery_matrix_pkg::*;
(
    input  logic                  clk_i,
    input  logic                  rst_ni,
    input  logic                  enable_i,
    input  wave_t                 wave_i,
    input  format_t               format_i,
    input  depth_t                depth_i,
    input  scratchpad_data_t      data_i,
    output wave_t [Diagonals-1:0] waves_o,
    output operand_t              operands_o[MatrixRows]
);

  // Entry `i` of each describes the row whose first read was `i + 1` cycles ago.
  wave_t [Diagonals:0] waves_q;
  format_t [MatrixRows-1:0] formats_q;
  depth_t [MatrixRows-1:0] depths_q;
  logic unused_data;

  // A port may be wider than a row.
  assign unused_data = ^data_i;
  assign waves_o = waves_q[Diagonals:1];

  always_ff @(posedge clk_i) begin
    if (!rst_ni) waves_q <= '0;
    else if (enable_i) waves_q <= {waves_q[Diagonals-1:0], wave_i};
    if (enable_i) begin
      formats_q <= $bits(formats_q)'({formats_q, format_i});
      depths_q  <= $bits(depths_q)'({depths_q, depth_i});
    end
  end

  for (genvar row = 0; row < MatrixRows; row++) begin : g_row
    // When this row's term arrives if it has two bytes, as a pair of int8 does, and if it has four.
    localparam int ShortBeat = 2 * row / ScratchpadWidth;
    localparam int LongBeat = 4 * row / ScratchpadWidth;

    operand_t short_term, short_delayed, term, delayed, operand_q;

    assign short_term = widen(formats_q[ShortBeat], data_i[8*(2*row%ScratchpadWidth)+:16]);

    tilery_matrix_delay #(
        .Bits  (OperandBits),
        .Cycles(LongBeat - ShortBeat)
    ) u_early (
        .clk_i,
        .enable_i,
        .data_i(short_term),
        .data_o(short_delayed)
    );

    assign term = is_fp32(formats_q[LongBeat]) ? to_operand(data_i[8*(4*row%ScratchpadWidth)+:32]) :
                                                 short_delayed;

    tilery_matrix_delay #(
        .Bits  (OperandBits),
        .Cycles(row - LongBeat)
    ) u_late (
        .clk_i,
        .enable_i,
        .data_i(term),
        .data_o(delayed)
    );

    // Past the depth the weight is +0, and -0 makes the one product that changes no sum. In int8
    // the weight alone is enough.
    always_ff @(posedge clk_i) begin
      if (begins_row(waves_q[row].step)) begin
        operand_q <= depths_q[row] > depth_t'(row) ? delayed : to_operand(32'h8000_0000);
      end
    end

    assign operands_o[row] = operand_q;
  end

endmodule
