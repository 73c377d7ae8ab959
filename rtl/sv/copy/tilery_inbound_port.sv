// Takes the words that other cores store in this one's scratchpad. A word is aligned, and within the
// scratchpad, as its sender has checked. Two can wait, so that `ready_o` comes from a register.
module tilery_inbound_port
  import tilery_core_pkg::*;
  import tilery_copy_pkg::*;
(
    input  logic          clk_i,
    input  logic          rst_ni,
    input  logic          valid_i,
    output logic          ready_o,
    input  inbound_word_t word_i,
    output logic          written_o,       // the oldest word reaches the scratchpad in this cycle
    // The transfer port is the word's for as long as it `waits_o`, whether or not its section is free.
    input  sections_t     next_written_i,
    output logic          waits_o,
    output logic          writes_o,
    output inbound_word_t word_o
);

  logic full, empty;

  assign ready_o = !full;
  assign waits_o = !empty;
  assign writes_o = waits_o &&
      (scratchpad_sections({1'b1, local_addr_t'(word_o.place)}) & next_written_i) == '0;

  always_ff @(posedge clk_i) written_o <= rst_ni && writes_o;

  tilery_fifo #(
      .Bits ($bits(inbound_word_t)),
      .Depth(2)
  ) u_words (
      .clk_i,
      .rst_ni,
      .push_i (valid_i && ready_o),
      .data_i (word_i),
      .full_o (full),
      .pop_i  (writes_o),
      .data_o (word_o),
      .empty_o(empty)
  );

`ifndef SYNTHESIS
  tilery_handshake_checker #(
      .Bits($bits(inbound_word_t))
  ) u_handshake (
      .clk_i,
      .rst_ni,
      .valid_i,
      .ready_i(ready_o),
      .data_i (word_i)
  );
`endif

endmodule
