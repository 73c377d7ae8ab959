// One weight-stationary systolic array. Operands move right and sums move down, an element a cycle.
//
// Each element holds its weight and the next pass's. A row of weights reaches column `c` after `c`
// cycles, as a wave does, so it can follow right behind the swap that frees its place.
module tilery_matrix_array
  import tilery_chip_pkg::*;
  import tilery_matrix_pkg::*;
(
    input  logic                  clk_i,
    input  logic                  enable_i,
    input  load_t                 load_i,
    input  operand_t              weights_i [MatrixColumns],
    input  wave_t [Diagonals-1:0] waves_i,
    input  operand_t              operands_i[MatrixRows],
    // A whole row, in the cycle after the wave that ends it was on the last diagonal.
    output logic  [31:0]          sums_o    [MatrixColumns]
);

  load_t loads[MatrixColumns];
  operand_t new_weights[MatrixColumns];

  // What each row takes from above. The last entry is what leaves the array.
  logic [MatrixColumns-1:0][31:0] sums[MatrixRows+1];

  assign sums[0] = $bits(sums[0])'(0);
  assign loads[0] = load_i;

  for (genvar column = 0; column < MatrixColumns; column++) begin : g_column
    if (column > 0) begin : g_load
      load_t load_q;
      always_ff @(posedge clk_i) load_q <= loads[column-1];
      assign loads[column] = load_q;
    end

    tilery_matrix_delay #(
        .Bits  (OperandBits),
        .Cycles(column)
    ) u_skew (
        .clk_i,
        .enable_i,
        .data_i(weights_i[column]),
        .data_o(new_weights[column])
    );

    tilery_matrix_delay #(
        .Bits  (32),
        .Cycles(MatrixColumns - 1 - column)
    ) u_deskew (
        .clk_i,
        .enable_i,
        .data_i(sums[MatrixRows][column]),
        .data_o(sums_o[column])
    );
  end

  for (genvar row = 0; row < MatrixRows; row++) begin : g_row
    tilery_matrix_row u_row (
        .clk_i,
        .enable_i,
        .own_load_i({1'b1, $bits(load_i.row)'(row)}),
        .loads_i(loads),
        .weights_i(new_weights),
        .waves_i(waves_i[row+:MatrixColumns]),
        .operand_i(operands_i[row]),
        .sums_i(sums[row]),
        .sums_o(sums[row+1])
    );
  end

endmodule
