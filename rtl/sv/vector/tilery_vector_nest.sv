// Steps through an instruction's beats: the reduced dimensions fastest, and then the others from 0.
//
// The other dimensions move as soon as a result has its first beat, and its later beats start from
// what that one saved. So two results can take turns, sharing their place in the reduced dimensions.
module tilery_vector_nest
  import tilery_isa_pkg::*;
  import tilery_vector_pkg::*;
(
    input  logic                   clk_i,
    input  logic                   rst_ni,
    input  logic                   start_i,
    input  logic                   across_i,
    input  logic                   in_pairs_i,
    input  log_t                   width_bits_i,
    input  loops_t                 loops_i,
    input  course_t                courses_i[Operands],
    output logic                   valid_o,
    output beat_t                  beat_o,
    output offset_t [Operands-1:0] addrs_o,  // of lane 0's elements
    input  logic                   next_i
);

  logic running_q, emits;
  logic [Dims-1:0][27:0] count_q;  // one more than the position
  logic [Dims-1:0] at_start_q, at_end_q, at_end, reduced, turns;
  offset_t offsets_q[Dims][Operands];

  logic opens_q, is_twin_q, in_pair_q, is_last_q, is_last, closes, has_twin;
  shape_t first_shapes_q[2], live_shape, shape;
  offset_t [Operands-1:0] first_addrs_q[2];

  // Two beats wait for the readers, whose late answer then moves nothing but `head_q`.
  logic head_q, tail_q;
  logic [1:0] waiting_q;
  beat_t beats_q[2];
  offset_t [Operands-1:0] addrs_q[2];

  assign emits = running_q && !waiting_q[1];
  assign reduced = loops_i.in_depth | Dims'(across_i);
  assign at_end = at_start_q & loops_i.is_single | at_end_q;
  assign closes = &(at_end | ~reduced);
  assign is_last = opens_q ? &(at_end | reduced) : is_last_q;
  assign has_twin = in_pairs_i && !is_twin_q && (opens_q ? !is_last : in_pair_q);
  assign live_shape = '{
          last_row: at_end[1] ? loops_i.corner.last_row : low_bits(log_t'(LaneBits) - width_bits_i),
          last_column: at_end[0] ? loops_i.corner.last_column : low_bits(width_bits_i)
      };

  always_comb begin
    shape = opens_q ? live_shape : first_shapes_q[is_twin_q];
    if (across_i) shape.last_column = live_shape.last_column;
    // A dimension that turns moves on, or goes back to its start.
    for (int d = 0; d < Dims; d++) begin
      logic [Dims-1:0] lower, faster;
      lower = ~({Dims{1'b1}} << d);
      faster = loops_i.in_depth[d] ? loops_i.in_depth & lower : loops_i.in_depth | lower;
      turns[d] = reduced[d] ? !has_twin && &(at_end | ~faster)
                            : opens_q && &(at_end | ~faster | reduced);
    end
  end

  always_ff @(posedge clk_i) begin
    for (int d = 0; d < Dims; d++) begin
      if (start_i || (emits && turns[d] && at_end[d])) begin
        count_q[d] <= 28'd1;
        at_start_q[d] <= 1'b1;
        at_end_q[d] <= 1'b0;
      end else if (emits && turns[d]) begin
        count_q[d] <= count_q[d] + 1'b1;
        at_start_q[d] <= 1'b0;
        at_end_q[d] <= count_q[d] == loops_i.last[d];
      end
    end
  end

  for (genvar d = 0; d < Dims; d++) begin : g_dimension
    for (genvar i = 0; i < Operands; i++) begin : g_operand
      always_ff @(posedge clk_i) begin
        if (start_i || (emits && turns[d] && at_end[d])) offsets_q[d][i] <= '0;
        else if (emits && turns[d])
          offsets_q[d][i] <= quick_sum(offsets_q[d][i], courses_i[i].moves[d]);
      end
    end
  end

  always_ff @(posedge clk_i) begin
    if (start_i) begin
      opens_q   <= 1'b1;
      is_twin_q <= 1'b0;
    end else if (emits) begin
      offset_t [Operands-1:0] addrs;
      for (int i = 0; i < Operands; i++) begin
        offset_t [Dims-1:0] terms;
        offset_t [1:0] low, high, sum;
        for (int d = 0; d < Dims; d++) terms[d] = opens_q || reduced[d] ? offsets_q[d][i] : '0;
        low = carry_save(terms[0], terms[1], terms[2]);
        high = carry_save(terms[3], terms[4],
                          opens_q ? courses_i[i].origin : first_addrs_q[is_twin_q][i]);
        sum = carry_save(low[0], low[1], high[1]);
        sum = carry_save(high[0], sum[1], sum[0]);
        addrs[i] = quick_sum(sum[0], sum[1]);
      end
      addrs_q[tail_q] <= addrs;
      beats_q[tail_q] <= '{
          shape: shape,
          opens: opens_q,
          closes: closes,
          is_twin: is_twin_q,
          has_twin: has_twin,
          is_final: closes && is_last && !has_twin,
          out_addr: addrs[Out]
      };
      if (opens_q) begin
        first_addrs_q[is_twin_q] <= addrs;
        first_shapes_q[is_twin_q] <= shape;
        in_pair_q <= is_twin_q;
        is_last_q <= is_last;
      end
      is_twin_q <= has_twin;
      if (!has_twin) opens_q <= closes;
    end
  end

  always_ff @(posedge clk_i) begin
    if (!rst_ni) begin
      running_q <= 1'b0;
      head_q <= 1'b0;
      tail_q <= 1'b0;
      waiting_q <= '0;
    end else begin
      running_q <= start_i || (running_q && !(emits && closes && is_last && !has_twin));
      head_q <= head_q ^ next_i;
      tail_q <= tail_q ^ emits;
      waiting_q <= next_i ? waiting_q + 2'(emits) - 2'd1 : waiting_q + 2'(emits);
    end
  end

  assign valid_o = waiting_q != '0;
  assign beat_o  = beats_q[head_q];
  assign addrs_o = addrs_q[head_q];

`ifndef SYNTHESIS
  always_ff @(posedge clk_i) begin
    if (rst_ni) begin
      next_needs_beat : assert (!next_i || valid_o);
      start_finds_no_beat : assert (!start_i || !(running_q || valid_o));
    end
  end
`endif

endmodule
