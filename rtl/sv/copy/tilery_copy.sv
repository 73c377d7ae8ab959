module tilery_copy
  import tilery_isa_pkg::*;
  import tilery_chip_pkg::*;
  import tilery_core_pkg::*;
(
    input  logic              clk_i,
    input  logic              rst_ni,
    input  surroundings_t     surroundings_i,
    // A fault is about an index of the engine's latest instruction.
    output logic              load_ready_o,
    input  logic              load_start_i,
    input  copy_task_t        load_task_i,
    output logic              load_done_o,
    output fault_t            load_fault_o,
    output activity_t         load_activity_o,
    output logic              store_ready_o,
    input  logic              store_start_i,
    input  copy_task_t        store_task_i,
    output logic              store_done_o,
    output fault_t            store_fault_o,
    output activity_t         store_activity_o,
    // The scratchpad's transfer port, and whether it moved data and made an engine wait.
    output local_read_t       transfer_read_o,
    input  scratchpad_data_t  transfer_data_i,
    output scratchpad_write_t transfer_write_o,
    output logic              transfer_busy_o,
    output logic              transfer_stall_o,
    // AXI4 channels, under its rules for valid and ready. `r_i` carries every reader's beats.
    output logic              ar_valid_o,
    input  logic              ar_ready_i,
    output read_request_t     ar_o,
    input  read_beat_t        r_i,
    output logic              aw_valid_o,
    input  logic              aw_ready_i,
    output burst_t            aw_o,
    output logic              w_valid_o,
    input  logic              w_ready_i,
    output write_beat_t       w_o,
    input  logic              b_valid_i
);
  assign {load_ready_o, load_done_o, load_fault_o, load_activity_o, store_ready_o, store_done_o, store_fault_o, store_activity_o, transfer_read_o, transfer_write_o, transfer_busy_o, transfer_stall_o, ar_valid_o, ar_o, aw_valid_o, aw_o, w_valid_o, w_o} = '0;
endmodule
