// Cuts rows into pieces, one a cycle. A row is taken into a register, and each piece into another.
// Fill goes with the request beside it.
module tilery_copy_cutter
  import tilery_chip_pkg::*;
  import tilery_core_pkg::*;
  import tilery_copy_pkg::*;
(
    input  logic clk_i,
    input  logic rst_ni,
    input  logic row_valid_i,
    input  row_t row_i,
    output logic row_ready_o,
    output logic cuts_o,       // `next_o` is the next cycle's `cut_o`
    output cut_t next_o,
    output logic valid_o,
    output cut_t cut_o,
    input  logic take_i
);

  row_t row_q;  // what is left of it
  logic has_row_q, starts_row_q, is_last;
  logic [12:0] room;

  always_comb begin
    in_slot_t start;
    {room, is_last, start} = 'x;
    next_o = 'x;
    if (has_row_q) begin
      room = 13'(RequestSize) - 13'(row_q.addr[RequestBits-1:0]);
      if (row_q.by_element) room = 13'd1 << row_q.strip.shift;
      is_last = row_q.data <= row_bytes_t'(room);
      start = in_slot_t'(row_q.addr[PortBits-1:0]) - in_slot_t'(row_q.lead);
      next_o.request = '{addr: row_q.addr, bytes: is_last ? 13'(row_q.data) : room};
      next_o.payload = row_q.payload;
      next_o.piece = '{
          mode: row_q.mode,
          lead: row_q.lead,
          data_end: is_last ? row_q.lead + row_q.data : row_q.lead + row_bytes_t'(room),
          span: is_last ? row_q.lead + row_q.data + row_q.tail : row_q.lead + row_bytes_t'(room),
          has_request: row_q.data != '0,
          start: start,
          first_word: row_q.mode == ModeElements ? word_bytes_t'(1) << row_q.strip.shift
              : word_bytes_t'(TransferWidth) - word_bytes_t'(start[TransferBits-1:0]),
          starts_row: starts_row_q,
          starts_strip: starts_row_q && row_q.starts_strip,
          ends_strip: is_last && row_q.ends_strip,
          row: row_q.number,
          strip: row_q.strip
      };
      next_o.piece.strip.ends_copy &= is_last;
    end
  end

  assign cuts_o = has_row_q && (!valid_o || take_i);
  assign row_ready_o = !has_row_q || (cuts_o && is_last);

  always_ff @(posedge clk_i) begin
    if (take_i) valid_o <= 1'b0;
    if (cuts_o) begin
      valid_o <= 1'b1;
      cut_o <= next_o;
      starts_row_q <= 1'b0;
      row_q.lead <= '0;
      row_q.data <= row_q.data - row_bytes_t'(room);
      row_q.addr <= row_q.by_element ? row_q.addr + row_q.element_step
                                     : {row_q.addr[48:RequestBits] + 1'b1, RequestBits'(0)};
    end
    if (row_ready_o) has_row_q <= row_valid_i;
    if (row_ready_o && row_valid_i) begin
      row_q <= row_i;
      starts_row_q <= 1'b1;
    end
    if (!rst_ni) begin
      has_row_q <= 1'b0;
      valid_o   <= 1'b0;
    end
  end

`ifndef SYNTHESIS
  always_ff @(posedge clk_i) begin
    if (rst_ni && take_i) begin
      take_needs_piece : assert (valid_o);
      request_is_within_a_block :
      assert (int'(cut_o.request.addr[RequestBits-1:0]) + int'(cut_o.request.bytes) <= RequestSize);
    end
  end
`endif

endmodule
