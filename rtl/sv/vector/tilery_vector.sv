module tilery_vector
  import tilery_isa_pkg::*;
  import tilery_chip_pkg::*;
  import tilery_core_pkg::*;
(
    input  logic                             clk_i,
    input  logic                             rst_ni,
    output logic                             ready_o,
    input  logic                             start_i,
    input  vector_task_t                     task_i,
    output logic                             done_o,
    // In place of `done_o`, when the instruction met an arithmetic fault.
    output fault_t                           fault_o,
    output activity_t                        activity_o,
    // The latest instruction's lane program, from the cycle after its start. The step comes in the
    // cycle it is asked for.
    output logic              [StepBits-1:0] step_number_o,
    input  step_word_t                       step_i,
    output local_read_t                      scratchpad_read_o,
    input  scratchpad_data_t                 scratchpad_data_i,
    output scratchpad_write_t                scratchpad_write_o,
    output local_read_t                      accumulator_read_o,
    input  accumulator_data_t                accumulator_data_i
);
  assign {ready_o, done_o, fault_o, activity_o, step_number_o, scratchpad_read_o, scratchpad_write_o, accumulator_read_o} = '0;
endmodule
