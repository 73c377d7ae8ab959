// The running loops. It acts with the last word of a `loop` or an `end`, so neither costs a cycle
// beyond its words. The outermost that fits the instruction buffer stays there, and those around it
// are fetched in every iteration.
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
    output logic    refused_o,    // the loop being opened is malformed, or too deep
    output offset_t next_o,
    output logic    active_o,
    output offset_t body_o,       // of the innermost loop
    output offset_t end_o,
    output offset_t oldest_o,     // the first word that the buffer must keep
    output offset_t stop_o,       // the end of the innermost loop to be fetched again, or of the code
    output logic    restart_o     // fetching must go on from `next_o`
);

  typedef struct packed {
    offset_t body;
    offset_t past;
    logic [39:0] remaining;
    logic fits;
    offset_t outer_stop;
  } frame_t;

  frame_t top_q, outer;
  logic [$clog2(LoopDepth+1)-1:0] depth_q;
  offset_t held_q, past, limit;
  logic runs, repeats, pushes, fits, holds, refetches;

  assign active_o = depth_q != '0;
  assign body_o = top_q.body;
  assign end_o = top_q.past;
  assign holds = active_o && top_q.fits;
  assign oldest_o = holds ? held_q : start_i;

  assign past = following_i + offset_t'(loop_i.length);
  assign limit = active_o ? top_q.past - 1'b1 : code_words_i;
  assign fits = past - start_i <= offset_t'(InstructionBufferSize) / 8;
  assign refused_o = open_i && (loop_i.length == '0 || past > limit || int'(depth_q) == LoopDepth);
  assign runs = $signed(loop_i.count) > 0;
  assign pushes = open_i && runs && !refused_o;
  assign repeats = top_q.remaining > 40'd1;

  assign refetches = active_o && !top_q.fits && repeats;
  assign stop_o = refetches ? top_q.past : active_o ? top_q.outer_stop : code_words_i;
  assign restart_o = (close_i && refetches) || (open_i && !runs && !fits && !refused_o);

  always_comb begin
    next_o = following_i;
    if (open_i && !runs) next_o = past;
    if (close_i && repeats) next_o = top_q.body;
  end

  always_ff @(posedge clk_i) begin
    if (!rst_ni) begin
      depth_q <= '0;
    end else if (pushes) begin
      top_q <= '{
          body: following_i,
          past: past,
          remaining: loop_i.count,
          fits: fits,
          outer_stop: stop_o
      };
      depth_q <= depth_q + 1'b1;
      if (!holds) held_q <= start_i;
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

`ifndef SYNTHESIS
  always_ff @(posedge clk_i) begin
    if (rst_ni) begin
      depth_is_in_range : assert (int'(depth_q) <= LoopDepth);
    end
  end
`endif

endmodule
