// The matrix engine. One pass's weights load while the rows of the pass before stream through the
// arrays, whether or not the two belong to one instruction. Nothing past the reads ever stalls.
// `matmul_timing` in arch/latency.hpp gives its cycles.
module tilery_matrix
  import tilery_isa_pkg::*;
  import tilery_chip_pkg::*;
  import tilery_core_pkg::*;
  import tilery_matrix_pkg::*;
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

  shape_t shape;
  pass_t pass;
  load_t load;
  wave_t wave;
  wave_t [Diagonals-1:0] waves;
  depth_t depth;
  target_t target, oldest_target;
  operand_t weights[ResultColumns], operands[MatrixRows];
  logic [31:0] sums[ResultColumns];
  logic [31:0] weight_bytes, row_bytes, sum_bytes;
  logic has_pass, loaded, streamer_ready, pass_begins, streaming;
  logic row_enters, row_leaves, drained, active, unused_full;

  assign pass_begins = loaded && streamer_ready;
  assign row_enters = begins_row(wave.step);
  assign row_leaves = ends_row(waves[Diagonals-1].step);
  assign active = has_pass || streaming || !drained;

  tilery_matrix_passes u_passes (
      .clk_i,
      .rst_ni,
      .ready_o,
      .start_i,
      .task_i,
      .valid_o  (has_pass),
      .shape_o  (shape),
      .pass_o   (pass),
      .advance_i(pass_begins)
  );

  tilery_matrix_loader u_loader (
      .clk_i,
      .rst_ni,
      .valid_i  (has_pass),
      .shape_i  (shape),
      .pass_i   (pass),
      .loaded_o (loaded),
      .advance_i(pass_begins),
      .read_o   (weights_read_o),
      .data_i   (weights_data_i),
      .bytes_o  (weight_bytes),
      .load_o   (load),
      .weights_o(weights)
  );

  tilery_matrix_streamer u_streamer (
      .clk_i,
      .rst_ni,
      .ready_o (streamer_ready),
      .start_i (pass_begins),
      .shape_i (shape),
      .pass_i  (pass),
      .valid_o (streaming),
      .read_o  (rows_read_o),
      .wave_o  (wave),
      .depth_o (depth),
      .target_o(target)
  );

  tilery_matrix_skew u_skew (
      .clk_i,
      .rst_ni,
      .enable_i  (active),
      .wave_i    (wave),
      .format_i  (target.format),
      .depth_i   (depth),
      .data_i    (rows_data_i),
      .waves_o   (waves),
      .operands_o(operands)
  );

  for (genvar i = 0; i < MatrixCount; i++) begin : g_array
    operand_t own_weights[MatrixColumns];
    logic [31:0] own_sums[MatrixColumns];

    for (genvar column = 0; column < MatrixColumns; column++) begin : g_column
      assign own_weights[column] = weights[MatrixColumns*i+column];
      assign sums[MatrixColumns*i+column] = own_sums[column];
    end

    tilery_matrix_array u_array (
        .clk_i,
        .enable_i  (active),
        .load_i    (load),
        .weights_i (own_weights),
        .waves_i   (waves),
        .operands_i(operands),
        .sums_o    (own_sums)
    );
  end

  // An entry for each row between its first read and the last diagonal.
  tilery_fifo #(
      .Bits ($bits(target_t)),
      .Depth(Diagonals + 1)
  ) u_targets (
      .clk_i,
      .rst_ni,
      .push_i (row_enters),
      .data_i (target),
      .full_o (unused_full),
      .pop_i  (row_leaves),
      .data_o (oldest_target),
      .empty_o(drained)
  );

  tilery_matrix_adder u_adder (
      .clk_i,
      .rst_ni,
      .valid_i (row_leaves),
      .target_i(oldest_target),
      .sums_i  (sums),
      .read_o  (accumulator_read_o),
      .data_i  (accumulator_data_i),
      .write_o (accumulator_write_o),
      .bytes_o (sum_bytes),
      .done_o
  );

  assign row_bytes = row_enters ? 32'(depth) << format_shift(target.format) : '0;
  assign activity_o = '{
          busy: has_pass || streaming,
          operations: row_enters ? 32'(depth) * 32'(target.columns) : '0,
          scratchpad_bytes: weight_bytes + row_bytes,
          accumulator_bytes: sum_bytes
      };

endmodule
