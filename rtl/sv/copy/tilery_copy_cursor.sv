// Cuts pieces into words. A word ends where the global address, carried on through any fill, is a
// multiple of the transfer port's width, so it lies within one beat.
module tilery_copy_cursor
  import tilery_copy_pkg::*;
(
    input  logic   clk_i,
    input  logic   rst_ni,
    input  logic   valid_i,
    input  piece_t piece_i,
    output word_t  word_o,
    input  logic   take_i,
    output slot_t  slot_o
);

  logic [29:0] passed_q;
  place_t place_q;

  // How many of a word's bytes come before this one of the piece.
  function automatic word_bytes_t before_byte(logic [29:0] limit, word_bytes_t bytes);
    if (limit <= passed_q) return '0;
    return limit - passed_q < 30'(bytes) ? word_bytes_t'(limit - passed_q) : bytes;
  endfunction

  always_comb begin
    logic [29:0] in_slot;
    word_bytes_t most;
    in_slot = '0;
    most = '0;
    word_o = '0;
    if (valid_i) begin
      in_slot = 30'(piece_i.offset) + passed_q - piece_i.lead;
      most = word_bytes_t'(TransferWidth) - word_bytes_t'(in_slot[TransferBits-1:0]);
      if (piece_i.mode == ModeElements) most = word_bytes_t'(1) << piece_i.strip.shift;
      word_o.place = place_q;
      if (piece_i.starts_row && passed_q == '0) begin
        word_o.place = piece_i.mode == ModeTransposed ? '0 : piece_i.strip.place;
      end
      word_o.bytes = before_byte(piece_i.span, most);
      word_o.data_begin = before_byte(piece_i.lead, most);
      word_o.data_end = before_byte(piece_i.lead + 30'(piece_i.bytes), most);
      word_o.beat = beat_t'(in_slot >> PortBits);
      word_o.offset = in_slot[PortBits-1:0];
      word_o.ends_piece = piece_i.span - passed_q <= 30'(most);
    end
  end

  always_ff @(posedge clk_i) begin
    if (take_i) begin
      passed_q <= word_o.ends_piece ? '0 : passed_q + 30'(word_o.bytes);
      place_q <= word_o.place +
          (piece_i.mode == ModeElements ? piece_i.strip.step : place_t'(word_o.bytes));
      if (word_o.ends_piece) slot_o <= slot_after(slot_o);
    end
    if (!rst_ni) begin
      passed_q <= '0;
      slot_o   <= '0;
    end
  end

  logic unused;
  assign unused = ^piece_i;

`ifndef SYNTHESIS
  always_ff @(posedge clk_i) begin
    if (rst_ni) begin
      take_needs_piece : assert (!take_i || valid_i);
      word_is_not_empty : assert (!take_i || word_o.bytes != '0);
    end
  end
`endif

endmodule
