// Steps through an instruction's beats: the reduced dimensions fastest, and then the others from 0.
module tilery_vector_nest
  import tilery_isa_pkg::*;
  import tilery_vector_pkg::*;
(
    input  logic                   clk_i,
    input  logic                   rst_ni,
    input  logic                   start_i,
    input  logic [Dims-1:0][27:0]  size_i,
    input  logic [Dims-1:0]        in_depth_i,
    input  logic                   across_i,
    input  log_t                   width_bits_i,
    input  operand_t               operands_i[Operands],
    output logic                   valid_o,
    output beat_t                  beat_o,
    output offset_t [Operands-1:0] offsets_o,  // of lane 0's elements
    input  logic                   next_i
);

  logic [Dims-1:0][27:0] position_q;
  // Where each operand was when each dimension last moved.
  offset_t [Dims-1:0][Operands-1:0] offsets_q;

  log_t [Dims-1:0] extent_bits;  // a beat's, along each dimension
  logic [Dims-1:0] at_start, at_end, reduced;
  count_t [Dims-1:0] covered;
  logic unused_covered;

  always_comb begin
    extent_bits = '0;
    extent_bits[0] = width_bits_i;
    extent_bits[1] = log_t'(LaneBits) - width_bits_i;
    for (int d = 0; d < Dims; d++) begin
      logic [27:0] left, extent;
      left = size_i[d] - position_q[d];
      extent = 28'd1 << extent_bits[d];
      at_start[d] = position_q[d] == '0;
      at_end[d] = left <= extent;
      covered[d] = count_t'(at_end[d] ? left : extent);
    end
  end

  assign reduced = in_depth_i | Dims'(across_i);
  assign offsets_o = in_depth_i[2] ? offsets_q[2] : offsets_q[0];
  assign beat_o = '{
          shape: '{rows: covered[1], columns: covered[0]},
          opens: &(at_start | ~reduced),
          closes: &(at_end | ~reduced),
          is_final: &at_end,
          out_offset: offsets_o[Out]
      };
  assign unused_covered = ^covered[Dims-1:2];

  always_ff @(posedge clk_i) begin
    if (!rst_ni) valid_o <= 1'b0;
    else if (start_i) valid_o <= 1'b1;
    else if (next_i) valid_o <= !beat_o.is_final;
  end

  always_ff @(posedge clk_i) begin
    if (start_i) begin
      position_q <= '0;
      offsets_q  <= '0;
    end else if (next_i) begin
      logic [Dims-1:0] turns;  // the dimension that moves, and those that go back to their start
      logic [$clog2(Dims)-1:0] moving;
      moving = '0;
      for (int d = 0; d < Dims; d++) begin
        logic [Dims-1:0] lower, faster;
        lower = ~({Dims{1'b1}} << d);
        faster = in_depth_i[d] ? in_depth_i & lower : in_depth_i | lower;
        turns[d] = &(at_end | ~faster);
        if (turns[d] && !at_end[d]) moving = $bits(moving)'(d);
        if (turns[d]) position_q[d] <= at_end[d] ? '0 : position_q[d] + (28'd1 << extent_bits[d]);
      end
      for (int i = 0; i < Operands; i++) begin
        offset_t moved;
        moved = offsets_q[moving][i] + (operands_i[i].strides[moving] << extent_bits[moving]);
        for (int d = 0; d < Dims; d++) begin
          if (turns[d]) offsets_q[d][i] <= moved;
        end
      end
    end
  end

endmodule
