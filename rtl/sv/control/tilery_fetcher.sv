// The instruction buffer: a ring that is filled in order from global memory, as far ahead as there
// is room. A word's place in the ring is the low bits of its address.
module tilery_fetcher
  import tilery_chip_pkg::*;
  import tilery_core_pkg::*;
  import tilery_control_pkg::*;
(
    input  logic                 clk_i,
    input  logic                 rst_ni,
    input  global_addr_t         code_addr_i,
    input  offset_t              oldest_i,      // words before this are no longer needed
    input  offset_t              stop_i,        // words from this on are not fetched
    input  logic                 restart_i,     // empties the ring, to go on from `next_i`
    input  offset_t              demand_i,      // words before this are being waited for
    output offset_t              arrived_o,     // words before this have come
    input  offset_t              next_i,        // the word to give in the next cycle
    output logic          [63:0] word_o,
    output logic                 ar_valid_o,
    input  logic                 ar_ready_i,
    output burst_t               ar_o,
    input  logic                 r_valid_i,
    input  logic                 r_last_i,
    input  port_data_t           r_data_i
);

  localparam int RequestsAhead = 4;
  localparam int RequestWords = RequestSize / 8;
  localparam int RingWords = InstructionBufferSize / 8;
  localparam int RingBits = $clog2(InstructionBufferSize);
  localparam int LineBytes = greater(PortWidth, 8);
  localparam int LineBits = $clog2(LineBytes);
  typedef logic [RingBits-1:0] ring_addr_t;

  function automatic ring_addr_t place(offset_t offset);
    return ring_addr_t'(code_addr_i + (global_addr_t'(offset) << 3));
  endfunction

  offset_t requested_q, words, request_end;
  global_addr_t address;
  logic full, empty, issue, restarted_q, drains, keeps;

  // A request is cut short only for words that the sequencer is waiting for.
  always_comb begin
    offset_t room;
    address = code_addr_i + (global_addr_t'(requested_q) << 3);
    words = offset_t'(RequestWords) - offset_t'(address[$clog2(RequestSize)-1:3]);
    if (words > stop_i - requested_q) words = stop_i - requested_q;
    room = oldest_i + offset_t'(RingWords) - requested_q;
    if (words > room) words = demand_i > requested_q ? room : '0;
  end

  // What was requested before a restart is dropped, and nothing is requested until it is all back.
  assign drains = restarted_q && !empty;
  assign keeps = r_valid_i && !drains;
  assign issue = words != '0 && !full && !restart_i && !drains && (!ar_valid_o || ar_ready_i);

  tilery_fifo #(
      .Bits ($bits(offset_t)),
      .Depth(RequestsAhead)
  ) u_requests (
      .clk_i,
      .rst_ni,
      .push_i (issue),
      .data_i (requested_q + words),
      .full_o (full),
      .pop_i  (r_valid_i && r_last_i),
      .data_o (request_end),
      .empty_o(empty)
  );

  ring_addr_t cursor_q, beat_end, read_addr;
  logic [LineBits-1:0] read_offset_q;

  assign beat_end  = r_last_i ? place(request_end) : (cursor_q | ring_addr_t'(PortWidth - 1)) + 1'b1;
  assign read_addr = place(next_i);

  always_ff @(posedge clk_i) begin
    read_offset_q <= read_addr[LineBits-1:0];
    if (!rst_ni) begin
      requested_q <= '0;
      arrived_o <= '0;
      ar_valid_o <= 1'b0;
      restarted_q <= 1'b0;
      cursor_q <= place('0);
    end else begin
      if (ar_ready_i) ar_valid_o <= 1'b0;
      if (issue) begin
        ar_valid_o <= 1'b1;
        ar_o <= '{addr: address, bytes: 13'(words << 3)};
        requested_q <= requested_q + words;
      end
      if (keeps) cursor_q <= beat_end;
      if (keeps && r_last_i) arrived_o <= request_end;
      restarted_q <= restart_i || drains;
      if (restart_i) begin
        requested_q <= next_i;
        arrived_o <= next_i;
        cursor_q <= read_addr;
      end
    end
  end

  logic reads[1];
  logic [RingBits-LineBits-1:0] read_lines[1], write_lines[1];
  logic [8*LineBytes-1:0] read_data[1], write_data[1];
  logic [LineBytes-1:0] write_masks[1];

  assign reads[0] = 1'b1;
  assign read_lines[0] = read_addr[RingBits-1:LineBits];
  assign write_lines[0] = cursor_q[RingBits-1:LineBits];
  assign write_data[0] = {(LineBytes / PortWidth) {r_data_i}};
  assign word_o = read_data[0][8*read_offset_q+:64];

  // The rest of a beat would land on words that are still needed.
  always_comb begin
    ring_addr_t bytes;
    bytes = beat_end - cursor_q;
    write_masks[0] = '0;
    if (keeps) write_masks[0] = ~({LineBytes{1'b1}} << bytes) << cursor_q[LineBits-1:0];
  end

  tilery_sram #(
      .Bytes(LineBytes),
      .Depth(InstructionBufferSize / LineBytes)
  ) u_ring (
      .clk_i,
      .read_i(reads),
      .read_addr_i(read_lines),
      .read_data_o(read_data),
      .write_mask_i(write_masks),
      .write_addr_i(write_lines),
      .write_data_i(write_data)
  );

`ifndef SYNTHESIS
  always_ff @(posedge clk_i) begin
    if (rst_ni) begin
      answer_follows_request : assert (!r_valid_i || !empty);
      arrivals_were_requested : assert (arrived_o <= requested_q);
    end
  end
`endif

endmodule
