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

  localparam int Elements = MatrixRows * MatrixColumns;

  load_t loads[MatrixColumns];
  operand_t new_weights[MatrixColumns];

  // Each element's registers, row by row. `operands_q` is what it hands to the right.
  operand_t [Elements-1:0] operands_q, weights_q, next_weights_q;
  sum_t [Elements-1:0] sums_q;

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
        .data_i(sums_q[Elements-MatrixColumns+column][31:0]),
        .data_o(sums_o[column])
    );
  end

  // One loop rather than a module for each element, so that a large array's model compiles quickly.
  // It runs backwards, as Verilator 5.006 can let a loop read what an earlier turn gave to `<=`.
  always_ff @(posedge clk_i) begin
    if (enable_i) begin
      for (int i = Elements - 1; i >= 0; i--) begin
        int unsigned row, column;
        wave_t wave;
        row = unsigned'(i) / MatrixColumns;
        column = unsigned'(i) % MatrixColumns;
        wave = waves_i[row+column];

        if (wave.step != StepIdle) begin
          operand_t operand, weight;
          logic [31:0] above;
          if (column == 0) operand = operands_i[row];
          else operand = operands_q[i-1];
          if (row == 0) above = '0;
          else above = sums_q[i-MatrixColumns][31:0];
          weight = wave.swap ? next_weights_q[i] : weights_q[i];

          operands_q[i] <= operand;
          weights_q[i] <= weight;
          sums_q[i] <= element_step(wave.step, operand, weight, above, sums_q[i]);
        end
        if (loads[column].valid && 32'(loads[column].row) == row) begin
          next_weights_q[i] <= new_weights[column];
        end
      end
    end
  end

endmodule
