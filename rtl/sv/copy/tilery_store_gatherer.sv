// Brings a store's pieces from the scratchpad into their slots, in order, a word a cycle.
module tilery_store_gatherer
  import tilery_chip_pkg::*;
  import tilery_core_pkg::*;
  import tilery_copy_pkg::*;
(
    input  logic                         clk_i,
    input  logic                         rst_ni,
    input  piece_t                       piece_i,
    output logic                         room_o,      // for this piece, if it has a slot
    input  logic                         push_i,
    output bid_t                         bid_o,
    output word_bytes_t                  bytes_o,
    input  logic                         granted_i,
    input  word_data_t                   data_i,
    output logic                         gathered_o,  // the next cycle's write completes a slot
    output logic         [PortWidth-1:0] write_mask_o,
    output buffer_addr_t                 write_addr_o,
    output port_data_t                   write_data_o
);

  piece_t piece;
  word_t word;
  slot_t slot;
  logic empty, is_direct, takes, unused_full;

  tilery_fifo #(
      .Bits ($bits(piece_t)),
      .Depth(RequestsInFlight)
  ) u_pieces (
      .clk_i,
      .rst_ni,
      .push_i,
      .data_i (piece_i),
      .full_o (unused_full),
      .pop_i  (takes && word.ends_piece),
      .data_o (piece),
      .empty_o(empty)
  );

  tilery_copy_cursor u_cursor (
      .clk_i,
      .rst_ni,
      .valid_i(!empty),
      .piece_i(piece),
      .word_o (word),
      .take_i (takes),
      .slot_o (slot)
  );

  // A strip claims a half of the transposer with its first piece, and gives it up with its last.

  line_t row, column, column_q, arrived_column_q;
  bid_t column_bid;
  word_data_t row_data, column_data_q;
  logic [1:0] claimed_q, filled_q;
  logic half_q, needs_half, claims, takes_column, is_last_column, fills_q, gives_up;
  logic unused_strips_full, unused_ends_copy;

  assign needs_half = piece_i.mode == ModeTransposed && piece_i.starts_strip;
  assign room_o = !needs_half || claimed_q != 2'd2;
  assign claims = push_i && needs_half;
  assign gives_up = row.valid && word.ends_piece && piece.ends_strip;
  assign row = '{
          valid: !empty && piece.mode == ModeTransposed && filled_q != '0,
          half: half_q,
          shift: piece.strip.shift,
          row: piece.row,
          column: StripBits'(word.place) >> piece.strip.shift,
          bytes: word.bytes
      };

  tilery_strip_columns u_columns (
      .clk_i,
      .rst_ni,
      .push_i(claims),
      .strip_i(piece_i.strip),
      .full_o(unused_strips_full),
      .column_o(column),
      .bid_o(column_bid),
      .ends_strip_o(is_last_column),
      .ends_copy_o(unused_ends_copy),
      .take_i(takes_column)
  );

  tilery_transposer #(
      .WritesRows(1'b0)
  ) u_transposer (
      .clk_i,
      .write_i(arrived_column_q),
      .write_data_i(column_data_q),
      .read_i(row),
      .read_data_o(row_data)
  );

  assign is_direct = !empty && piece.mode != ModeTransposed;
  assign bid_o = is_direct ? {1'b1, word.place, piece.strip.stamp} : column_bid;
  assign bytes_o = is_direct ? word.bytes : column.bytes;
  assign takes_column = granted_i && !is_direct;
  assign takes = is_direct ? granted_i : row.valid;

  // The word whose data is arriving, and then the one whose data has been registered.

  typedef struct packed {
    word_bytes_t bytes;
    logic [PortBits-1:0] offset;
    buffer_addr_t addr;
  } target_t;

  logic arrives_q, arrived_q, is_direct_q;
  target_t arriving_q, target_q;
  word_data_t data_q;

  assign write_addr_o = target_q.addr;

  always_comb begin
    write_mask_o = '0;
    write_data_o = 'x;
    if (arrived_q) begin
      write_mask_o = PortWidth'(first_bytes(target_q.bytes)) << target_q.offset;
      write_data_o = port_data_t'(data_q) << {target_q.offset, 3'b000};
    end
  end

  always_ff @(posedge clk_i) begin
    arrives_q  <= takes;
    arrived_q  <= arrives_q;
    gathered_o <= takes && word.ends_piece;
    if (takes) begin
      is_direct_q <= is_direct;
      arriving_q  <= {word.bytes, word.offset, buffer_addr(slot, word.beat)};
    end
    if (arrives_q) begin
      target_q <= arriving_q;
      data_q   <= is_direct_q ? data_i : row_data;
    end
    column_q <= column;
    column_q.valid <= takes_column;
    arrived_column_q <= column_q;
    if (column_q.valid) column_data_q <= data_i;
    fills_q <= takes_column && is_last_column;
    claimed_q <= claimed_q + 2'(claims) - 2'(gives_up);
    filled_q <= filled_q + 2'(fills_q) - 2'(gives_up);
    half_q <= half_q ^ gives_up;
    if (!rst_ni) begin
      gathered_o <= 1'b0;
      fills_q <= 1'b0;
      claimed_q <= '0;
      filled_q <= '0;
      half_q <= 1'b0;
    end
  end

  logic unused;
  assign unused = ^{word.data_begin, word.data_end};

`ifndef SYNTHESIS
  always_ff @(posedge clk_i) begin
    if (rst_ni) begin
      push_needs_room : assert (!push_i || room_o);
      grant_needs_bid : assert (!granted_i || bid_o.valid);
      filled_halves_are_claimed : assert (filled_q <= claimed_q && claimed_q <= 2'd2);
    end
  end
`endif

endmodule
