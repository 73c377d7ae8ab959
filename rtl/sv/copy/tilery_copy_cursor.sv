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

  // What is left of a piece after its first word.
  typedef struct packed {
    row_bytes_t lead;
    row_bytes_t data_end;
    row_bytes_t span;
    in_slot_t in_slot;
    word_bytes_t most;
  } rest_t;

  rest_t rest, rest_q;
  place_t place_q;
  logic is_first_q;

  function automatic logic is_within_word(row_bytes_t limit);
    return limit >> $bits(word_bytes_t) == '0 && word_bytes_t'(limit) <= rest.most;
  endfunction

  // How many of the word's bytes come before this one.
  function automatic word_bytes_t bytes_before(row_bytes_t limit);
    return is_within_word(limit) ? word_bytes_t'(limit) : rest.most;
  endfunction

  function automatic row_bytes_t after_word(row_bytes_t limit);
    return is_within_word(limit) ? '0 : limit - row_bytes_t'(rest.most);
  endfunction

  always_comb begin
    rest   = 'x;
    word_o = 'x;
    if (valid_i) begin
      rest = rest_q;
      if (is_first_q) begin
        rest = {piece_i.lead, piece_i.data_end, piece_i.span, piece_i.start, piece_i.first_word};
      end
      word_o.place = place_q;
      if (piece_i.starts_row && is_first_q) begin
        word_o.place = piece_i.mode == ModeTransposed ? '0 : piece_i.strip.place;
      end
      word_o.bytes = bytes_before(rest.span);
      word_o.data_begin = bytes_before(rest.lead);
      word_o.data_end = bytes_before(rest.data_end);
      {word_o.beat, word_o.offset} = rest.in_slot;
      word_o.ends_piece = is_within_word(rest.span);
    end
  end

  always_ff @(posedge clk_i) begin
    if (take_i) begin
      is_first_q <= word_o.ends_piece;
      rest_q <= '{
          lead: after_word(rest.lead),
          data_end: after_word(rest.data_end),
          span: rest.span - row_bytes_t'(rest.most),
          in_slot: rest.in_slot + in_slot_t'(rest.most),
          most: piece_i.mode == ModeElements ? rest.most : word_bytes_t'(TransferWidth)
      };
      if (piece_i.mode == ModeElements) place_q <= word_o.place + piece_i.strip.step;
      else if (word_o.ends_piece) place_q <= word_o.place + place_t'(word_bytes_t'(rest.span));
      else place_q <= word_o.place + place_t'(rest.most);
      if (word_o.ends_piece) slot_o <= slot_after(slot_o);
    end
    if (!rst_ni) begin
      is_first_q <= 1'b1;
      slot_o <= '0;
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
