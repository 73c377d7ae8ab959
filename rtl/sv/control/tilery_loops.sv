// The running loops. It acts with the last word of a `loop` or an `end`, so neither costs a cycle
// beyond its words.
module tilery_loops
  import tilery_isa_pkg::*;
  import tilery_chip_pkg::*;
  import tilery_control_pkg::*;
(
    input  logic    clk_i,
    input  logic    rst_ni,
    input  offset_t code_words_i,
    input  offset_t start_i,      // of the instruction being decoded
    input  offset_t following_i,  // the word after the one being decoded
    input  logic    open_i,
    input  loop_t   loop_i,
    input  logic    close_i,
    output logic    refused_o,    // the loop being opened does not fit
    output offset_t next_o,
    output logic    active_o,
    output offset_t body_o,       // of the innermost loop
    output offset_t end_o,
    output offset_t oldest_o      // the first word that may still run
);

  typedef struct packed {
    offset_t body;
    offset_t past;
    logic [39:0] remaining;
  } frame_t;

  frame_t top_q, outer;
  logic [$clog2(LoopDepth+1)-1:0] depth_q;
  offset_t outermost_q, past, limit;
  logic runs, repeats, pushes;

  assign active_o = depth_q != '0;
  assign body_o = top_q.body;
  assign end_o = top_q.past;
  assign oldest_o = active_o ? outermost_q : start_i;

  always_comb begin
    past  = following_i + offset_t'(loop_i.length);
    limit = start_i + offset_t'(InstructionBufferSize) / 8;
    if (limit > code_words_i) limit = code_words_i;
    if (active_o) limit = top_q.past - 1'b1;
  end

  assign refused_o = open_i && (loop_i.length == '0 || past > limit || int'(depth_q) == LoopDepth);
  assign runs = $signed(loop_i.count) > 0;
  assign pushes = open_i && runs && !refused_o;
  assign repeats = top_q.remaining > 40'd1;

  always_comb begin
    next_o = following_i;
    if (open_i && !runs) next_o = past;
    if (close_i && repeats) next_o = top_q.body;
  end

  always_ff @(posedge clk_i) begin
    if (!rst_ni) begin
      depth_q <= '0;
    end else if (pushes) begin
      top_q   <= '{body: following_i, past: past, remaining: loop_i.count};
      depth_q <= depth_q + 1'b1;
      if (!active_o) outermost_q <= start_i;
    end else if (close_i && repeats) begin
      top_q.remaining <= top_q.remaining - 1'b1;
    end else if (close_i && active_o) begin
      top_q   <= outer;
      depth_q <= depth_q - 1'b1;
    end
  end

  tilery_register_file #(
      .Bits ($bits(frame_t)),
      .Depth(LoopDepth)
  ) u_outer_frames (
      .clk_i,
      .write_i(pushes),
      .write_addr_i(depth_q),
      .write_data_i(top_q),
      .read_addr_i(depth_q - 1'b1),
      .read_data_o(outer)
  );

endmodule
