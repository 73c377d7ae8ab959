// The load engine. Pieces wait in their slots for their data, and leave in order, a word a cycle.
module tilery_load_engine
  import tilery_chip_pkg::*;
  import tilery_core_pkg::*;
  import tilery_copy_pkg::*;
(
    input  logic          clk_i,
    input  logic          rst_ni,
    input  logic          valid_i,
    input  piece_t        piece_i,
    input  burst_t        burst_i,
    input  logic   [31:0] fill_i,
    output logic          take_o,
    output logic          busy_o,
    output logic          done_o,
    output logic          ar_valid_o,
    input  logic          ar_ready_i,
    output read_request_t ar_o,
    input  read_beat_t    r_i,
    output bid_t          bid_o,
    output word_bytes_t   bytes_o,
    output word_data_t    data_o,
    input  logic          granted_i
);

  // The slots

  slot_t tail_q, head;
  piece_t piece;
  logic [31:0] fill;
  word_t word;
  port_data_t beat;
  logic full, empty, can_ask, arrived, reads, frees;

  assign take_o = valid_i && !full && can_ask;
  assign frees  = reads && word.ends_piece;

  tilery_fifo #(
      .Bits ($bits(piece_t) + 32),
      .Depth(RequestsInFlight)
  ) u_pieces (
      .clk_i,
      .rst_ni,
      .push_i (take_o),
      .data_i ({fill_i, piece_i}),
      .full_o (full),
      .pop_i  (frees),
      .data_o ({fill, piece}),
      .empty_o(empty)
  );

  tilery_read_buffer #(
      .Reader(ReaderLoad)
  ) u_buffer (
      .clk_i,
      .rst_ni,
      .ready_o(can_ask),
      .ask_i(take_o && piece_i.has_request),
      .ask_slot_i(tail_q),
      .ask_burst_i(burst_i),
      .ar_valid_o,
      .ar_ready_i,
      .ar_o,
      .r_i,
      .slot_i(head),
      .arrived_o(arrived),
      .read_i(reads),
      .beat_i(word.beat),
      .free_i(frees),
      .data_o(beat)
  );

  tilery_copy_cursor u_cursor (
      .clk_i,
      .rst_ni,
      .valid_i(!empty),
      .piece_i(piece),
      .word_o (word),
      .take_i (reads),
      .slot_o (head)
  );

  // The word that has been read from its slot. It goes to the transposer, or to the scratchpad
  // once the transposer is empty.

  word_t word_q;
  piece_t piece_q;
  logic [31:0] fill_q;
  word_data_t word_data;
  logic holds_q, half_q, strips_full, turns, is_direct, leaves;

  assign turns  = holds_q && piece_q.mode == ModeTransposed && !strips_full;
  assign leaves = turns || (is_direct && granted_i);
  assign reads  = !empty && (arrived || !piece.has_request) && (!holds_q || leaves);

  always_comb begin
    word_data = 'x;
    if (holds_q) begin
      word_data = word_data_t'(beat >> {word_q.offset, 3'b000});
      if (word_q.data_begin != '0 || word_q.data_end != word_q.bytes) begin
        for (int i = 0; i < TransferWidth; i++) begin
          if (word_bytes_t'(i) < word_q.data_begin || word_bytes_t'(i) >= word_q.data_end) begin
            word_data[8*i+:8] = fill_q[8*(i%4)+:8];
          end
        end
      end
    end
  end

  // The transposer, and the column that has been read from it. A row is written a cycle late, which
  // is still in time for the first column.

  line_t row, row_q, column, column_read;
  bid_t column_bid, column_bid_q;
  word_bytes_t column_bytes_q;
  word_data_t row_data_q, column_data;
  logic ends_strip, column_ends_copy, column_ends_copy_q, unused_ends_strip;

  assign ends_strip = turns && word_q.ends_piece && piece_q.ends_strip;
  assign is_direct = holds_q && piece_q.mode != ModeTransposed && !column.valid &&
      !column_bid_q.valid;
  assign row = '{
          valid: turns,
          half: half_q,
          shift: piece_q.strip.shift,
          row: piece_q.row,
          column: StripBits'(word_q.place) >> piece_q.strip.shift,
          bytes: word_q.bytes
      };

  always_comb begin
    column_read = column;
    column_read.valid = column.valid && (!column_bid_q.valid || granted_i);
  end

  tilery_strip_columns u_columns (
      .clk_i,
      .rst_ni,
      .push_i(ends_strip),
      .strip_i(piece_q.strip),
      .full_o(strips_full),
      .column_o(column),
      .bid_o(column_bid),
      .ends_strip_o(unused_ends_strip),
      .ends_copy_o(column_ends_copy),
      .take_i(column_read.valid)
  );

  tilery_transposer #(
      .WritesRows(1'b1)
  ) u_transposer (
      .clk_i,
      .write_i(row_q),
      .write_data_i(row_data_q),
      .read_i(column_read),
      .read_data_o(column_data)
  );

  assign bid_o = is_direct ? {1'b1, word_q.place, piece_q.strip.stamp} : column_bid_q;
  assign bytes_o = is_direct ? word_q.bytes : column_bytes_q;
  assign data_o = is_direct ? word_data : column_data;
  assign done_o = granted_i &&
      (is_direct ? word_q.ends_piece && piece_q.strip.ends_copy : column_ends_copy_q);
  assign busy_o = !empty || holds_q || column.valid || column_bid_q.valid;

  always_ff @(posedge clk_i) begin
    if (take_o) tail_q <= slot_after(tail_q);
    if (leaves) holds_q <= 1'b0;
    if (reads) begin
      holds_q <= 1'b1;
      word_q  <= word;
      piece_q <= piece;
      fill_q  <= fill;
    end
    row_q <= row;
    if (turns) row_data_q <= word_data;
    if (ends_strip) half_q <= !half_q;
    if (granted_i) column_bid_q.valid <= 1'b0;
    if (column_read.valid) begin
      column_bid_q <= column_bid;
      column_bytes_q <= column.bytes;
      column_ends_copy_q <= column_ends_copy;
    end
    if (!rst_ni) begin
      tail_q <= '0;
      holds_q <= 1'b0;
      half_q <= 1'b0;
      column_bid_q.valid <= 1'b0;
    end
  end

  logic unused;
  assign unused = ^{piece_q, word_q.beat};

`ifndef SYNTHESIS
  always_ff @(posedge clk_i) begin
    if (rst_ni) begin
      grant_needs_bid : assert (!granted_i || bid_o.valid);
    end
  end
`endif

endmodule
