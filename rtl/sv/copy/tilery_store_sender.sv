// Sends each slot as one burst once all of it is there, so that its beats leave without a gap. An
// add's beats leave through the adder, and others wait until that is empty.
module tilery_store_sender
  import tilery_chip_pkg::*;
  import tilery_core_pkg::*;
  import tilery_copy_pkg::*;
(
    input  logic        clk_i,
    input  logic        rst_ni,
    input  logic        push_i,
    input  burst_t      burst_i,
    input  logic        adds_i,
    input  logic        is_float_i,
    input  receivers_t  receivers_i,
    input  logic        gathered_i,
    // Both of a slot's memories are read together.
    output slot_t       slot_o,
    input  logic        arrived_i,
    output logic        read_o,
    output beat_t       beat_o,
    output logic        free_o,
    input  port_data_t  data_i,
    input  port_data_t  old_data_i,
    output logic        aw_valid_o,
    input  logic        aw_ready_i,
    output burst_t      aw_o,
    output receivers_t  aw_receivers_o,
    output logic        w_valid_o,
    input  logic        w_ready_i,
    output write_beat_t w_o
);

  burst_t burst;
  receivers_t receivers;
  logic adds, is_float, adds_q, is_float_q, last_q, is_first, is_last, unused_full, unused_empty;
  logic has_beat_q, beat_leaves;  // the beat that has been read from its slot
  logic [SlotBits:0] gathered_q;
  logic [12:0] last_byte;  // counted from the start of the first beat
  logic [PortWidth-1:0] strobes_q;

  tilery_fifo #(
      .Bits ($bits(burst_t) + $bits(receivers_t) + 2),
      .Depth(RequestsInFlight)
  ) u_bursts (
      .clk_i,
      .rst_ni,
      .push_i,
      .data_i ({adds_i, is_float_i, receivers_i, burst_i}),
      .full_o (unused_full),
      .pop_i  (free_o),
      .data_o ({adds, is_float, receivers, burst}),
      .empty_o(unused_empty)
  );

  assign last_byte = 13'(burst.addr[PortBits-1:0]) + burst.bytes - 1'b1;
  assign is_first = beat_o == '0;
  assign is_last = 13'(beat_o) == last_byte >> PortBits;
  assign read_o = gathered_q != '0 && (arrived_i || !adds) && (!has_beat_q || beat_leaves) &&
      (!is_first || !aw_valid_o || aw_ready_i);
  assign free_o = read_o && is_last;

  always_ff @(posedge clk_i) begin
    gathered_q <= gathered_q + (SlotBits + 1)'(gathered_i) - (SlotBits + 1)'(free_o);
    if (aw_ready_i) aw_valid_o <= 1'b0;
    if (beat_leaves) has_beat_q <= 1'b0;
    if (read_o) begin
      if (is_first) begin
        aw_valid_o <= 1'b1;
        aw_o <= burst;
        aw_receivers_o <= receivers;
      end
      has_beat_q <= 1'b1;
      {adds_q, is_float_q, last_q} <= {adds, is_float, is_last};
      strobes_q <= ({PortWidth{1'b1}} << (is_first ? burst.addr[PortBits-1:0] : '0)) &
          ({PortWidth{1'b1}} >> (is_last ? ~last_byte[PortBits-1:0] : '0));
      beat_o <= is_last ? '0 : beat_o + 1'b1;
      if (is_last) slot_o <= slot_after(slot_o);
    end
    if (!rst_ni) begin
      gathered_q <= '0;
      aw_valid_o <= 1'b0;
      has_beat_q <= 1'b0;
      beat_o <= '0;
      slot_o <= '0;
    end
  end

  write_beat_t beat, sum;
  logic adder_ready, adder_empty, has_sum;

  assign beat = '{last: last_q, strobes: strobes_q, data: data_i};
  assign beat_leaves = adds_q ? adder_ready : adder_empty && w_ready_i;
  assign w_valid_o = has_sum || (has_beat_q && !adds_q && adder_empty);
  assign w_o = has_sum ? sum : beat;

  tilery_store_adder u_adder (
      .clk_i,
      .rst_ni,
      .valid_i(has_beat_q && adds_q),
      .ready_o(adder_ready),
      .is_float_i(is_float_q),
      .beat_i(beat),
      .old_data_i,
      .empty_o(adder_empty),
      .valid_o(has_sum),
      .ready_i(w_ready_i),
      .beat_o(sum)
  );

`ifndef SYNTHESIS
  tilery_handshake_checker #(
      .Bits($bits(burst_t))
  ) u_aw_handshake (
      .clk_i,
      .rst_ni,
      .valid_i(aw_valid_o),
      .ready_i(aw_ready_i),
      .data_i (aw_o)
  );

  tilery_handshake_checker #(
      .Bits($bits(write_beat_t))
  ) u_w_handshake (
      .clk_i,
      .rst_ni,
      .valid_i(w_valid_o),
      .ready_i(w_ready_i),
      .data_i (w_o)
  );

  always_ff @(posedge clk_i) begin
    if (rst_ni) begin
      gathered_slots_are_in_range : assert (int'(gathered_q) <= RequestsInFlight);
    end
  end
`endif

endmodule
