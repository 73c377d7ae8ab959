// Cuts one operand of a beat into runs of consecutive elements, one a cycle. A run serves a block
// of lanes. Rows share one only when they repeat or lie exactly as the lanes do.
module tilery_vector_walker
  import tilery_core_pkg::*;
  import tilery_vector_pkg::*;
#(
    parameter int PortBytes = 4
) (
    input  logic        clk_i,
    input  logic        rst_ni,
    input  logic        valid_i,  // the inputs hold until `last_o`
    input  stream_t     stream_i,
    input  shape_t      shape_i,
    input  log_t        width_bits_i,
    output local_addr_t addr_o,
    output access_t     access_o,
    output logic        last_o,
    output logic [31:0] bytes_o   // of all the runs, with the last
);

  count_t row_q, column_q, next_row, next_column;
  offset_t row_offset_q, offset_q;
  log_t row_bits, column_bits;  // of a block
  logic ends_row;

  function automatic log_t at_most(log_t a, log_t b);
    return a < b ? a : b;
  endfunction

  always_comb begin
    logic repeats_rows, is_one_column, is_consecutive;
    log_t fold, run_bits;
    lane_t rows, columns;
    {addr_o, access_o, last_o, bytes_o} = '0;
    {next_row, next_column, row_bits, column_bits, ends_row, rows, columns, fold, run_bits} = '0;
    {repeats_rows, is_one_column, is_consecutive} = '0;

    if (valid_i) begin
      fold = log_t'(LaneBits) - width_bits_i;
      run_bits = log_t'(lesser($clog2(PortBytes) - int'(stream_i.shift), LaneBits));
      repeats_rows = stream_i.row_stride == '0;
      is_one_column = stream_i.column_stride == '0 || shape_i.columns == count_t'(1);
      is_consecutive = stream_i.column_stride == 1;
      access_o.by_rows = is_one_column && stream_i.row_stride == 1;

      if (is_one_column) column_bits = width_bits_i;
      else if (is_consecutive) column_bits = at_most(run_bits, width_bits_i);

      if (repeats_rows) row_bits = fold;
      else if (access_o.by_rows) row_bits = at_most(run_bits, fold);
      else if (is_consecutive && stream_i.row_stride == 1 << width_bits_i)
        row_bits = run_bits - at_most(run_bits, width_bits_i);

      rows = low_bits(row_bits) << width_bits_i;
      columns = low_bits(column_bits);
      access_o.first = lane_t'(row_q << width_bits_i | column_q);
      access_o.block = rows | columns;
      access_o.pick = (repeats_rows ? '0 : rows) | (is_consecutive ? columns : '0);
      addr_o = stream_i.origin + ((stream_i.offset + offset_q) << stream_i.shift);

      next_column = column_q + (count_t'(1) << column_bits);
      next_row = row_q + (count_t'(1) << row_bits);
      ends_row = next_column >= shape_i.columns;
      last_o = ends_row && next_row >= shape_i.rows;
      if (last_o) begin
        bytes_o = (repeats_rows ? 1 : 32'(shape_i.rows)) << stream_i.shift;
        if (!is_one_column) bytes_o *= 32'(shape_i.columns);
      end
    end
  end

  always_ff @(posedge clk_i) begin
    if (!rst_ni || last_o) begin
      row_q <= '0;
      column_q <= '0;
      row_offset_q <= '0;
      offset_q <= '0;
    end else if (ends_row) begin
      row_q <= next_row;
      column_q <= '0;
      row_offset_q <= row_offset_q + (stream_i.row_stride << row_bits);
      offset_q <= row_offset_q + (stream_i.row_stride << row_bits);
    end else if (valid_i) begin
      column_q <= next_column;
      offset_q <= offset_q + (stream_i.column_stride << column_bits);
    end
  end

endmodule
