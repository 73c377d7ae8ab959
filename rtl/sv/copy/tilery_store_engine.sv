// The store engine. A piece holds its slot while it is gathered and sent, until memory answers.
module tilery_store_engine
  import tilery_chip_pkg::*;
  import tilery_core_pkg::*;
  import tilery_copy_pkg::*;
(
    input  logic          clk_i,
    input  logic          rst_ni,
    // The piece that will be offered from the next cycle on.
    input  logic          cuts_i,
    input  burst_t        next_burst_i,
    input  logic          next_adds_i,
    input  logic          valid_i,
    input  piece_t        piece_i,
    input  burst_t        burst_i,
    input  logic          adds_i,
    input  logic          is_float_i,
    input  receivers_t    receivers_i,
    output logic          take_o,
    output logic          busy_o,
    output logic          done_o,
    output bid_t          bid_o,
    output word_bytes_t   bytes_o,
    input  logic          granted_i,
    input  word_data_t    data_i,
    output logic          ar_valid_o,
    input  logic          ar_ready_i,
    output read_request_t ar_o,
    input  read_beat_t    r_i,
    output logic          aw_valid_o,
    input  logic          aw_ready_i,
    output burst_t        aw_o,
    output receivers_t    aw_receivers_o,
    output logic          w_valid_o,
    input  logic          w_ready_i,
    output write_beat_t   w_o,
    input  logic          b_valid_i
);

  // The 32-bit words that a request touches. Every address lies below 2^42.
  typedef struct packed {
    logic [41:RequestBits]  block;
    logic [RequestBits-1:2] first;
    logic [RequestBits-1:2] last;
  } reach_t;

  // Flip-flops, since an add is compared with all of them at once.
  reach_t reaches_q[RequestsInFlight];
  logic [RequestsInFlight-1:0] unanswered_q, ends_copy_q, overlaps_q;
  slot_t tail_q, head_q, sending;
  logic is_empty, must_wait, has_room, can_ask, pushes, done_q;
  logic full_q, any_unanswered_q;  // `unanswered_q` at the tail and at the head

  function automatic reach_t reach_of(burst_t request);
    logic [12:0] last_byte = request.addr[12:0] + request.bytes - 1'b1;
    return {request.addr[41:2], (RequestBits - 2)'(last_byte >> 2)};
  endfunction

  function automatic logic overlap(reach_t a, reach_t b);
    return a.block == b.block && a.first <= b.last && b.first <= a.last;
  endfunction

  // An add's read could pass an unanswered write. It is compared with them before it is offered.
  assign must_wait = (overlaps_q & unanswered_q) != '0;

  always_ff @(posedge clk_i) begin
    if (cuts_i) overlaps_q <= '0;
    if (cuts_i && next_adds_i) begin
      reach_t next;
      next = reach_of(next_burst_i);
      for (int i = 0; i < RequestsInFlight; i++) overlaps_q[i] <= overlap(reaches_q[i], next);
      if (pushes) overlaps_q[tail_q] <= overlap(reach_of(burst_i), next);
    end
  end

  // A store with nothing inside is one empty piece, which only has to finish in its turn.
  assign is_empty = !piece_i.has_request;
  assign pushes = valid_i && !is_empty && !full_q && has_room && can_ask && !must_wait;
  assign busy_o = any_unanswered_q || done_q;
  assign take_o = pushes || (valid_i && is_empty && !busy_o);
  assign done_o = done_q || (take_o && is_empty);

  always_ff @(posedge clk_i) begin
    done_q <= b_valid_i && ends_copy_q[head_q];
    if (b_valid_i) begin
      unanswered_q[head_q] <= 1'b0;
      head_q <= slot_after(head_q);
    end
    if (pushes) begin
      unanswered_q[tail_q] <= 1'b1;
      ends_copy_q[tail_q] <= piece_i.strip.ends_copy;
      reaches_q[tail_q] <= reach_of(burst_i);
      tail_q <= slot_after(tail_q);
    end
    if (pushes != b_valid_i) begin
      full_q <= pushes && slot_after(tail_q) == head_q;
      any_unanswered_q <= pushes || slot_after(head_q) != tail_q;
    end
    if (!rst_ni) begin
      unanswered_q <= '0;
      full_q <= 1'b0;
      any_unanswered_q <= 1'b0;
      done_q <= 1'b0;
      head_q <= '0;
      tail_q <= '0;
    end
  end

  logic gathered, arrived, reads, frees;
  logic [PortWidth-1:0] write_mask;
  buffer_addr_t write_addr;
  port_data_t write_data, new_data, old_data;
  beat_t beat;

  tilery_store_gatherer u_gatherer (
      .clk_i,
      .rst_ni,
      .piece_i,
      .room_o(has_room),
      .push_i(pushes),
      .bid_o,
      .bytes_o,
      .granted_i,
      .data_i,
      .gathered_o(gathered),
      .write_mask_o(write_mask),
      .write_addr_o(write_addr),
      .write_data_o(write_data)
  );

  tilery_slot_memory u_new_data (
      .clk_i,
      .write_mask_i(write_mask),
      .write_addr_i(write_addr),
      .write_data_i(write_data),
      .read_i(reads),
      .read_addr_i(buffer_addr(sending, beat)),
      .read_data_o(new_data)
  );

  tilery_read_buffer #(
      .Reader(ReaderStore)
  ) u_old_data (
      .clk_i,
      .rst_ni,
      .ready_o(can_ask),
      .ask_i(pushes && adds_i),
      .ask_slot_i(tail_q),
      .ask_burst_i(burst_i),
      .ar_valid_o,
      .ar_ready_i,
      .ar_o,
      .r_i,
      .slot_i(sending),
      .arrived_o(arrived),
      .read_i(reads && arrived),
      .beat_i(beat),
      .free_i(frees),
      .data_o(old_data)
  );

  tilery_store_sender u_sender (
      .clk_i,
      .rst_ni,
      .push_i(pushes),
      .burst_i,
      .adds_i,
      .is_float_i,
      .receivers_i,
      .gathered_i(gathered),
      .slot_o(sending),
      .arrived_i(arrived),
      .read_o(reads),
      .beat_o(beat),
      .free_o(frees),
      .data_i(new_data),
      .old_data_i(old_data),
      .aw_valid_o,
      .aw_ready_i,
      .aw_o,
      .aw_receivers_o,
      .w_valid_o,
      .w_ready_i,
      .w_o
  );

`ifndef SYNTHESIS
  always_ff @(posedge clk_i) begin
    if (rst_ni) begin
      answer_follows_write : assert (!b_valid_i || unanswered_q[head_q]);
      flags_follow_slots : assert ({full_q, any_unanswered_q} == {unanswered_q[tail_q], unanswered_q[head_q]});
      one_finishes_a_cycle : assert (!(done_q && take_o && is_empty));
    end
  end
`endif

endmodule
