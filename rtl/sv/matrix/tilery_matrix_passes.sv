// Cuts an instruction into passes: by batch, then block of columns, then k2, k1 and k0.
module tilery_matrix_passes
  import tilery_isa_pkg::*;
  import tilery_chip_pkg::*;
  import tilery_core_pkg::*;
  import tilery_matrix_pkg::*;
(
    input  logic    clk_i,
    input  logic    rst_ni,
    output logic    ready_o,
    input  logic    start_i,
    input  matmul_t task_i,
    output logic    valid_o,
    output shape_t  shape_o,
    output pass_t   pass_o,
    input  logic    advance_i
);

  localparam int ColumnLevel = MatmulDims;
  localparam int BatchLevel = MatmulDims + 1;
  localparam int Levels = MatmulDims + 2;
  localparam int A = 0, B = 1, Out = 2, Operands = 3;

  count_t limits_q[Levels], steps[Levels], indices[Levels];
  addr_t bases_q[Operands], strides_q[Operands][Levels], offsets[Operands];
  logic accumulates_q, last;
  logic unused_task;

  // The queue sees to the semaphores, and addresses need fewer bits than the fields have.
  assign unused_task = ^task_i;

  function automatic count_t at_most(count_t count, count_t limit);
    return count < limit ? count : limit;
  endfunction

  assign ready_o = !valid_o || (advance_i && last);

  always_ff @(posedge clk_i) begin
    if (!rst_ni) valid_o <= 1'b0;
    else if (ready_o) valid_o <= start_i;
  end

  always_ff @(posedge clk_i) begin
    if (start_i) begin
      format_t format;
      logic [1:0] shift;
      addr_t b_stride;
      beat_t row_beat;
      format = task_i.type_;
      shift = format_shift(format);
      b_stride = addr_t'(task_i.b_k_stride[0]) << shift;
      row_beat = last_beat(format, at_most(task_i.k[0], count_t'(full_depth(format))));

      shape_o.format <= format;
      shape_o.last_weight_beat <= last_beat(format, at_most(task_i.n, count_t'(ResultColumns)));
      shape_o.last_row_beat <= is_fp32(format) && row_beat < 3 ? 3 : row_beat;
      shape_o.b_stride <= b_stride;
      shape_o.rows <= task_i.m;
      accumulates_q <= task_i.accumulate != '0;
      bases_q[A] <= addr_t'(task_i.a);
      bases_q[B] <= addr_t'(task_i.b);
      bases_q[Out] <= addr_t'(task_i.out) - addr_t'(AccumulatorBase);

      for (int d = 0; d < MatmulDims; d++) begin
        shape_o.a_strides[d] <= addr_t'(task_i.a_m_stride[d]) << shift;
        shape_o.out_strides[d] <= addr_t'(task_i.out_m_stride[d]) << 2;
        limits_q[d] <= task_i.k[d];
        strides_q[Out][d] <= '0;
      end

      strides_q[A][0] <= addr_t'(full_depth(format)) << shift;
      strides_q[B][0] <= (b_stride * addr_t'(MatrixRows)) << is_int8(format);
      for (int d = 1; d < MatmulDims; d++) begin
        strides_q[A][d] <= addr_t'(task_i.a_k_stride[d]) << shift;
        strides_q[B][d] <= addr_t'(task_i.b_k_stride[d]) << shift;
      end

      limits_q[ColumnLevel] <= task_i.n;
      strides_q[A][ColumnLevel] <= '0;
      strides_q[B][ColumnLevel] <= addr_t'(ResultColumns) << shift;
      strides_q[Out][ColumnLevel] <= addr_t'(ResultColumns) << 2;

      limits_q[BatchLevel] <= task_i.batch;
      strides_q[A][BatchLevel] <= addr_t'(task_i.a_batch_stride) << shift;
      strides_q[B][BatchLevel] <= addr_t'(task_i.b_batch_stride) << shift;
      strides_q[Out][BatchLevel] <= addr_t'(task_i.out_batch_stride) << 2;
    end
  end

  always_comb begin
    steps = '{default: count_t'(1)};
    steps[0] = count_t'(full_depth(shape_o.format));
    steps[ColumnLevel] = count_t'(ResultColumns);
  end

  tilery_matrix_nest #(
      .Levels (Levels),
      .Offsets(Operands)
  ) u_nest (
      .clk_i,
      .rst_ni,
      .limits_i (limits_q),
      .steps_i  (steps),
      .strides_i(strides_q),
      .advance_i,
      .indices_o(indices),
      .offsets_o(offsets),
      .last_o   (last)
  );

  always_comb begin
    pass_o.a = bases_q[A] + offsets[A];
    pass_o.b = bases_q[B] + offsets[B];
    pass_o.out = bases_q[Out] + offsets[Out];
    pass_o.depth = depth_t'(at_most(limits_q[0] - indices[0], steps[0]));
    pass_o.columns =
        columns_t'(at_most(limits_q[ColumnLevel] - indices[ColumnLevel], steps[ColumnLevel]));
    pass_o.overwrites = !accumulates_q;
    for (int d = 0; d < MatmulDims; d++) pass_o.overwrites &= indices[d] == '0;
    pass_o.last = last;
  end

endmodule
