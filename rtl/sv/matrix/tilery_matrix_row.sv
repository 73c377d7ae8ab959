// One row of an array's elements. Each holds an operand, two weights and a sum.
module tilery_matrix_row
  import tilery_chip_pkg::*;
  import tilery_matrix_pkg::*;
(
    input  logic                               clk_i,
    input  logic                               enable_i,
    input  load_t                              own_load_i,                // names this row
    input  load_t                              loads_i   [MatrixColumns],
    input  operand_t                           weights_i [MatrixColumns],
    input  wave_t    [MatrixColumns-1:0]       waves_i,
    input  operand_t                           operand_i,
    input  logic     [MatrixColumns-1:0][31:0] sums_i,
    output logic     [MatrixColumns-1:0][31:0] sums_o
);

  // `operands_q` is what an element hands to the right.
  operand_t [MatrixColumns-1:0] operands_q, weights_q, next_weights_q;
  // The rest of a `sum_t`, which only the element itself reads.
  logic [MatrixColumns-1:0][31:0] uppers_q;

  // A loop rather than a module for each element, so that a large array's model compiles quickly.
  // It runs backwards, as Verilator 5.006 can let a loop read what an earlier turn gave to `<=`.
  always_ff @(posedge clk_i) begin
    if (enable_i) begin
      for (int i = MatrixColumns - 1; i >= 0; i--) begin
        if (waves_i[i].step != StepIdle) begin
          operand_t operand, weight;
          logic [63:0] sum;
          if (i == 0) operand = operand_i;
          else operand = operands_q[i-1];
          weight = waves_i[i].swap ? next_weights_q[i] : weights_q[i];
          sum = 64'(element_step(
              waves_i[i].step, operand, weight, sums_i[i], sum_t'({uppers_q[i], sums_o[i]})));

          operands_q[i] <= operand;
          weights_q[i] <= weight;
          {uppers_q[i], sums_o[i]} <= sum;
        end
        if (loads_i[i] == own_load_i) next_weights_q[i] <= weights_i[i];
      end
    end
  end

endmodule
