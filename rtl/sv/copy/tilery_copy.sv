// The load and store engines, which share the read channel. They share the scratchpad's transfer
// port too, with each other and with the stores that come from other cores.
module tilery_copy
  import tilery_isa_pkg::*;
  import tilery_chip_pkg::*;
  import tilery_core_pkg::*;
  import tilery_copy_pkg::*;
(
    input  logic              clk_i,
    input  logic              rst_ni,
    input  surroundings_t     surroundings_i,
    // The load engine's bit is the lower.
    input  logic        [1:0] task_push_i,
    input  copy_task_t        task_i,
    // A fault is about an index of the engine's latest instruction.
    output logic              load_ready_o,
    input  logic              load_start_i,
    output logic              load_done_o,
    output fault_t            load_fault_o,
    output activity_t         load_activity_o,
    output logic              store_ready_o,
    input  logic              store_start_i,
    output logic              store_done_o,
    output fault_t            store_fault_o,
    output activity_t         store_activity_o,
    // The scratchpad's transfer port, and whether it moved data and made an engine wait.
    input  sections_t         being_read_i,
    input  sections_t         next_written_i,    // in the next cycle
    output local_read_t       transfer_read_o,
    input  scratchpad_data_t  transfer_data_i,
    output scratchpad_write_t transfer_write_o,
    output logic              transfer_busy_o,
    output logic              transfer_stall_o,
    input  logic              inbound_valid_i,
    output logic              inbound_ready_o,
    input  inbound_word_t     inbound_word_i,
    output logic              inbound_written_o,
    // AXI4 channels, under its rules for valid and ready. `r_i` carries every reader's beats.
    output logic              ar_valid_o,
    input  logic              ar_ready_i,
    output read_request_t     ar_o,
    input  read_beat_t        r_i,
    output logic              aw_valid_o,
    input  logic              aw_ready_i,
    output burst_t            aw_o,
    output receivers_t        aw_receivers_o,
    output logic              w_valid_o,
    input  logic              w_ready_i,
    output write_beat_t       w_o,
    input  logic              b_valid_i
);

  localparam int Load = 0, Store = 1;

  stamp_t now_q;
  word_data_t read_data;
  logic [1:0] start, ready, walking, cuts, has_piece, takes_piece, takes_index, index_granted;
  cut_t next_cuts[2], stamped_cuts[2];
  local_read_t index_reads[2], load_index_read, store_index_read;
  fault_t faults[2];

  assign read_data = word_data_t'(transfer_data_i);
  assign start = {store_start_i, load_start_i};
  assign {store_ready_o, load_ready_o} = ready;
  assign {store_fault_o, load_fault_o} = {faults[Store], faults[Load]};
  assign {store_index_read, load_index_read} = {index_reads[Store], index_reads[Load]};

  always_ff @(posedge clk_i) now_q <= rst_ni ? now_q + 1'b1 : '0;

  for (genvar side = Load; side <= Store; side++) begin : g_side
    cut_t cut;

    tilery_copy_front #(
        .IsStore(side == Store)
    ) u_front (
        .clk_i,
        .rst_ni,
        .surroundings_i,
        .task_push_i(task_push_i[side]),
        .task_i,
        .ready_o(ready[side]),
        .start_i(start[side]),
        .busy_o(walking[side]),
        .fault_o(faults[side]),
        .index_read_o(index_reads[side]),
        .index_granted_i(index_granted[side]),
        .index_data_i(read_data),
        .uses_index_o(takes_index[side]),
        .cuts_o(cuts[side]),
        .next_o(next_cuts[side]),
        .valid_o(has_piece[side]),
        .cut_o(cut),
        .take_i(takes_piece[side])
    );

    always_comb begin
      stamped_cuts[side] = cut;
      stamped_cuts[side].piece.strip.stamp = now_q;
    end
  end

  logic [1:0] working, ar_valid, ar_ready;
  logic load_granted, store_granted;
  read_request_t ar_requests[2];
  bid_t load_bid, store_bid;
  word_bytes_t load_bytes, store_bytes;
  word_data_t write_data;

  tilery_load_engine u_load (
      .clk_i,
      .rst_ni,
      .valid_i(has_piece[Load]),
      .piece_i(stamped_cuts[Load].piece),
      .burst_i(stamped_cuts[Load].request),
      .fill_i(stamped_cuts[Load].payload.fill),
      .take_o(takes_piece[Load]),
      .busy_o(working[Load]),
      .done_o(load_done_o),
      .ar_valid_o(ar_valid[Load]),
      .ar_ready_i(ar_ready[Load]),
      .ar_o(ar_requests[Load]),
      .r_i,
      .bid_o(load_bid),
      .bytes_o(load_bytes),
      .data_o(write_data),
      .granted_i(load_granted)
  );

  tilery_store_engine u_store (
      .clk_i,
      .rst_ni,
      .cuts_i(cuts[Store]),
      .next_burst_i(next_cuts[Store].request),
      .next_adds_i(next_cuts[Store].payload.adds),
      .valid_i(has_piece[Store]),
      .piece_i(stamped_cuts[Store].piece),
      .burst_i(stamped_cuts[Store].request),
      .adds_i(stamped_cuts[Store].payload.adds),
      .is_float_i(stamped_cuts[Store].payload.is_float),
      .receivers_i(stamped_cuts[Store].payload.receivers),
      .take_o(takes_piece[Store]),
      .busy_o(working[Store]),
      .done_o(store_done_o),
      .bid_o(store_bid),
      .bytes_o(store_bytes),
      .granted_i(store_granted),
      .data_i(read_data),
      .ar_valid_o(ar_valid[Store]),
      .ar_ready_i(ar_ready[Store]),
      .ar_o(ar_requests[Store]),
      .r_i,
      .aw_valid_o,
      .aw_ready_i,
      .aw_o,
      .aw_receivers_o,
      .w_valid_o,
      .w_ready_i,
      .w_o,
      .b_valid_i
  );

  tilery_read_arbiter #(
      .Readers(2)
  ) u_read_arbiter (
      .clk_i,
      .rst_ni,
      .valid_i(ar_valid),
      .ready_o(ar_ready),
      .requests_i(ar_requests),
      .valid_o(ar_valid_o),
      .ready_i(ar_ready_i),
      .request_o(ar_o)
  );

  logic inbound_waits, inbound_writes;
  inbound_word_t inbound;

  tilery_inbound_port u_inbound (
      .clk_i,
      .rst_ni,
      .valid_i(inbound_valid_i),
      .ready_o(inbound_ready_o),
      .word_i(inbound_word_i),
      .written_o(inbound_written_o),
      .next_written_i,
      .waits_o(inbound_waits),
      .writes_o(inbound_writes),
      .word_o(inbound)
  );

  // The transfer port goes first to another core's word, which would hold up the network. That is
  // known from a register, and so can choose what is written. Then it goes to indices, which would
  // otherwise wait behind a whole round trip of data, and then to the older piece. Any of those that
  // finds its section taken stands aside.

  logic [1:0] index_blocked, index_bids, blocked, bids;
  logic reads_index, load_is_older;

  function automatic logic meets(local_read_t access, sections_t taken);
    return (scratchpad_sections(access) & taken) != '0;
  endfunction

  assign index_blocked = {meets(store_index_read, being_read_i), meets(load_index_read, being_read_i)};
  assign blocked = {
    meets({store_bid.valid, local_addr_t'(store_bid.place)}, being_read_i),
    meets({load_bid.valid, local_addr_t'(load_bid.place)}, next_written_i)
  };
  assign index_bids = {store_index_read.valid, load_index_read.valid} & ~{2{inbound_waits}} & ~index_blocked;
  assign bids = {store_bid.valid, load_bid.valid} & ~{2{inbound_waits}} & ~blocked;

  assign index_granted = {index_bids[Store] && !index_bids[Load], index_bids[Load]};
  assign reads_index = index_granted != '0;
  assign load_is_older = $signed(stamp_t'(store_bid.stamp - load_bid.stamp)) >= 0;
  assign load_granted = bids[Load] && !reads_index && (!bids[Store] || load_is_older);
  assign store_granted = bids[Store] && !reads_index && !load_granted;
  assign transfer_busy_o = reads_index || bids != '0 || inbound_writes;
  assign transfer_stall_o = bids != {store_granted, load_granted} ||
      (inbound_waits && (store_bid.valid || load_bid.valid));

  always_comb begin
    transfer_read_o = {store_granted, local_addr_t'(store_bid.place)};
    if (index_bids[Store]) transfer_read_o = store_index_read;
    if (index_bids[Load]) transfer_read_o = load_index_read;
  end

  // A write is registered on its way. A read in the cycle after `load_done_o` still sees it.
  always_ff @(posedge clk_i) begin
    transfer_write_o.valid <= rst_ni && (load_granted || inbound_writes);
    if (inbound_waits) begin
      transfer_write_o.addr <= local_addr_t'(inbound.place);
      transfer_write_o.mask <= ScratchpadWidth'(inbound.strobes);
      transfer_write_o.data <= scratchpad_data_t'(inbound.data);
    end else if (load_bid.valid) begin
      transfer_write_o.addr <= local_addr_t'(load_bid.place);
      transfer_write_o.mask <= ScratchpadWidth'(first_bytes(load_bytes));
      transfer_write_o.data <= scratchpad_data_t'(write_data);
    end
  end

  function automatic activity_t activity(logic side, word_bytes_t bytes);
    return '{
        busy: start[side] || walking[side] || working[side],
        awaits_bank: blocked[side] || index_blocked[side],
        scratchpad_bytes: 32'(bytes) + (takes_index[side] ? 32'd4 : '0),
        default: '0
    };
  endfunction

  always_comb begin
    load_activity_o  = activity(1'(Load), load_granted ? load_bytes : '0);
    store_activity_o = activity(1'(Store), store_granted ? store_bytes : '0);
  end

  logic unused;
  assign unused = ^{transfer_data_i, cuts[Load]};

`ifndef SYNTHESIS
  always_ff @(posedge clk_i) begin
    if (rst_ni) begin
      transfer_port_has_one_user : assert ($onehot0({inbound_waits, index_granted, load_granted, store_granted}));
    end
  end
`endif

endmodule
