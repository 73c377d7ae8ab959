// Reads global memory into slots. Each slot has an ID of its own, so answers may come in any order.
module tilery_read_buffer
  import tilery_chip_pkg::*;
  import tilery_core_pkg::*;
  import tilery_copy_pkg::*;
#(
    parameter reader_e Reader = ReaderLoad
) (
    input  logic          clk_i,
    input  logic          rst_ni,
    output logic          ready_o,      // depends on state alone
    input  logic          ask_i,
    input  slot_t         ask_slot_i,
    input  burst_t        ask_burst_i,
    output logic          ar_valid_o,
    input  logic          ar_ready_i,
    output read_request_t ar_o,
    input  read_beat_t    r_i,
    // A beat comes in the cycle after its `read_i`, and stays until the next.
    input  slot_t         slot_i,
    output logic          arrived_o,
    input  logic          read_i,
    input  beat_t         beat_i,
    input  logic          free_i,
    output port_data_t    data_o
);

  logic refused_q;
  read_request_t request_q;

  assign ready_o = !refused_q;
  assign ar_valid_o = refused_q || ask_i;
  assign ar_o = refused_q ? request_q : {Reader, ask_slot_i, ask_burst_i};

  logic [RequestsInFlight-1:0] begun_q, arrived_q;
  logic receives;
  beat_t beat, expected_beat;

  assign receives = r_i.valid && r_i.id.reader == Reader;
  assign beat = begun_q[r_i.id.slot] ? expected_beat : '0;
  assign arrived_o = arrived_q[slot_i];

  always_ff @(posedge clk_i) begin
    refused_q <= ar_valid_o && !ar_ready_i;
    if (ask_i) request_q <= ar_o;
    if (free_i) arrived_q[slot_i] <= 1'b0;
    if (receives) begin
      begun_q[r_i.id.slot]   <= !r_i.last;
      arrived_q[r_i.id.slot] <= r_i.last;
    end
    if (!rst_ni) begin
      refused_q <= 1'b0;
      begun_q   <= '0;
      arrived_q <= '0;
    end
  end

  tilery_register_file #(
      .Bits ($bits(beat_t)),
      .Depth(RequestsInFlight)
  ) u_expected_beats (
      .clk_i,
      .write_i(receives),
      .write_addr_i(r_i.id.slot),
      .write_data_i(beat + 1'b1),
      .read_addr_i(r_i.id.slot),
      .read_data_o(expected_beat)
  );

  tilery_slot_memory u_beats (
      .clk_i,
      .write_mask_i({PortWidth{receives}}),
      .write_addr_i(buffer_addr(r_i.id.slot, beat)),
      .write_data_i(r_i.data),
      .read_i,
      .read_addr_i (buffer_addr(slot_i, beat_i)),
      .read_data_o (data_o)
  );

`ifndef SYNTHESIS
  always_ff @(posedge clk_i) begin
    if (rst_ni) begin
      ask_needs_ready : assert (!ask_i || ready_o);
      slot_is_free_when_asked : assert (!ask_i || !(begun_q[ask_slot_i] || arrived_q[ask_slot_i]));
      slot_is_answered_once : assert (!receives || !arrived_q[r_i.id.slot]);
    end
  end
`endif

endmodule
