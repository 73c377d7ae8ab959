// Walks the rows of one pass: reads each from `a`, and says what the arrays are to do with it and
// where its sums go. All outputs describe the cycle of the read.
module tilery_matrix_streamer
  import tilery_isa_pkg::*;
  import tilery_core_pkg::*;
  import tilery_matrix_pkg::*;
(
    input  logic        clk_i,
    input  logic        rst_ni,
    output logic        ready_o,
    input  logic        start_i,
    input  shape_t      shape_i,
    input  pass_t       pass_i,
    output logic        valid_o,
    output local_read_t read_o,
    output wave_t       wave_o,
    output depth_t      depth_o,
    output target_t     target_o
);

  localparam int A = 0, Out = 1, Operands = 2;

  shape_t shape_q;
  pass_t pass_q;
  beat_t beat_q;
  count_t limits[MatmulDims], steps[MatmulDims], unused_indices[MatmulDims];
  addr_t strides[Operands][MatmulDims], offsets[Operands];
  logic first_q, row_over, last_row;
  logic unused_weights;

  assign unused_weights = ^{shape_q.last_weight_beat, shape_q.b_stride, pass_q.b};

  assign row_over = valid_o && beat_q == shape_q.last_row_beat;
  assign ready_o = !valid_o || (row_over && last_row);

  always_ff @(posedge clk_i) begin
    if (!rst_ni) valid_o <= 1'b0;
    else if (ready_o) valid_o <= start_i;
    beat_q  <= valid_o && !row_over ? beat_q + 1'b1 : '0;
    first_q <= start_i;
    if (start_i) begin
      shape_q <= shape_i;
      pass_q  <= pass_i;
    end
  end

  for (genvar d = 0; d < MatmulDims; d++) begin : g_dimension
    assign limits[d] = shape_q.rows[d];
    assign steps[d] = count_t'(1);
    assign strides[A][d] = shape_q.a_strides[d];
    assign strides[Out][d] = shape_q.out_strides[d];
  end

  tilery_matrix_nest #(
      .Levels (MatmulDims),
      .Offsets(Operands)
  ) u_nest (
      .clk_i,
      .rst_ni,
      .limits_i (limits),
      .steps_i  (steps),
      .strides_i(strides),
      .advance_i(row_over),
      .indices_o(unused_indices),
      .offsets_o(offsets),
      .last_o   (last_row)
  );

  assign read_o.valid = valid_o && beat_q <= last_beat(shape_q.format, count_t'(pass_q.depth));
  assign read_o.addr =
      local_addr_t'({pass_q.a + offsets[A] + addr_t'(beat_q) * addr_t'(ScratchpadWidth)});

  always_comb begin
    wave_o = '{swap: first_q, step: StepIdle};
    if (valid_o && is_fp32(shape_q.format)) begin
      if (32'(beat_q) < 4) wave_o.step = StepLowLow + 3'(beat_q);
    end else if (valid_o && beat_q == '0) begin
      wave_o.step = is_int8(shape_q.format) ? StepInteger : StepShort;
    end
  end

  assign depth_o = pass_q.depth;
  assign target_o = '{
          out: pass_q.out + offsets[Out],
          columns: pass_q.columns,
          format: shape_q.format,
          overwrites: pass_q.overwrites,
          last: pass_q.last && last_row
      };

endmodule
