module tilery_matrix
  import tilery_isa_pkg::*;
  import tilery_chip_pkg::*;
  import tilery_core_pkg::*;
(
    input  logic               clk_i,
    input  logic               rst_ni,
    output logic               ready_o,
    input  logic               start_i,
    input  matmul_t            task_i,
    output logic               done_o,
    output activity_t          activity_o,
    output local_read_t        rows_read_o,
    input  scratchpad_data_t   rows_data_i,
    output local_read_t        weights_read_o,
    input  scratchpad_data_t   weights_data_i,
    output local_read_t        accumulator_read_o,
    input  accumulator_data_t  accumulator_data_i,
    output accumulator_write_t accumulator_write_o
);
  assign {ready_o, done_o, activity_o, rows_read_o, weights_read_o, accumulator_read_o, accumulator_write_o} = '0;
endmodule
