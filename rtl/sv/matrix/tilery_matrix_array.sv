// One weight-stationary systolic array. Operands move right, a segment a cycle, and sums move down,
// a row in two cycles.
//
// Each element holds its weight and the next pass's. A row of weights reaches segment `s` after `s`
// cycles, as a wave does, so it can follow right behind the swap that frees its place.
module tilery_matrix_array
  import tilery_chip_pkg::*;
  import tilery_core_pkg::*;
  import tilery_matrix_pkg::*;
  import tilery_matrix_product_pkg::*;
  import tilery_matrix_sum_pkg::*;
(
    input  logic                           clk_i,
    input  logic                           enable_i,
    input  load_t                          load_i,
    input  operand_t                       weights_i [MatrixColumns],
    input  wave_t         [WaveStages-1:0] waves_i,
    input  multiplicand_t                  operands_i[MatrixRows],
    // A whole row, in the cycle after the wave that ends it was at the last stage.
    output sum_scale_t                     scales_o  [MatrixColumns],
    output digits_t                        digits_o  [MatrixColumns]
);

  load_t loads[Segments];
  multiplicand_t operands[MatrixRows][Segments+1];

  assign loads[0] = load_i;

  for (genvar row = 0; row < MatrixRows; row++) begin : g_operand
    assign operands[row][0] = operands_i[row];
  end

  for (genvar s = 0; s < Segments; s++) begin : g_segment
    localparam int First = SegmentColumns * s;
    localparam int Columns = lesser(SegmentColumns, MatrixColumns - First);

    operand_t weights[Columns];
    // What each row takes from above. The last entry is what leaves the array.
    sum_scale_t scales[MatrixRows+1][Columns];
    digits_t digits[MatrixRows+1][Columns];

    if (s > 0) begin : g_load
      load_t load_q;
      always_ff @(posedge clk_i) load_q <= loads[s-1];
      assign loads[s] = load_q;
    end

    for (genvar i = 0; i < Columns; i++) begin : g_column
      assign scales[0][i] = '0;
      assign digits[0][i] = '0;

      tilery_matrix_delay #(
          .Bits  (OperandBits),
          .Cycles(s)
      ) u_skew (
          .clk_i,
          .enable_i,
          .data_i(weights_i[First+i]),
          .data_o(weights[i])
      );

      tilery_matrix_delay #(
          .Bits  ($bits(sum_scale_t) + $bits(digits_t)),
          .Cycles(Segments - 1 - s)
      ) u_deskew (
          .clk_i,
          .enable_i,
          .data_i({scales[MatrixRows][i], digits[MatrixRows][i]}),
          .data_o({scales_o[First+i], digits_o[First+i]})
      );
    end

    for (genvar row = 0; row < MatrixRows; row++) begin : g_row
      tilery_matrix_segment #(
          .Columns(Columns)
      ) u_segment (
          .clk_i,
          .waves_i  (waves_i[RowCycles*row+s+:SegmentStages]),
          .load_i   (loads[s] == {1'b1, $bits(load_i.row)'(row)}),
          .weights_i(weights),
          .operand_i(operands[row][s]),
          .operand_o(operands[row][s+1]),
          .scales_i (scales[row]),
          .digits_i (digits[row]),
          .scales_o (scales[row+1]),
          .digits_o (digits[row+1])
      );
    end
  end

endmodule
