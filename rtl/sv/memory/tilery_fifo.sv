// First in, first out. An entry is at the head from the cycle after its push. A push while full
// needs a pop in the same cycle.
module tilery_fifo #(
    parameter int Bits  = 1,
    parameter int Depth = 2
) (
    input  logic            clk_i,
    input  logic            rst_ni,
    input  logic            push_i,
    input  logic [Bits-1:0] data_i,
    output logic            full_o,
    input  logic            pop_i,
    output logic [Bits-1:0] data_o,
    output logic            empty_o
);

  localparam int AddrBits = tilery_core_pkg::index_bits(Depth);
  typedef logic [AddrBits-1:0] addr_t;

  addr_t head_q, tail_q;
  logic [AddrBits:0] count_q;

  function automatic addr_t following(addr_t addr);
    return addr == addr_t'(Depth - 1) ? '0 : addr + 1'b1;
  endfunction

  assign empty_o = count_q == '0;
  assign full_o  = count_q == (AddrBits + 1)'(Depth);

  always_ff @(posedge clk_i) begin
    if (!rst_ni) begin
      head_q  <= '0;
      tail_q  <= '0;
      count_q <= '0;
    end else begin
      if (push_i) tail_q <= following(tail_q);
      if (pop_i) head_q <= following(head_q);
      if (push_i != pop_i) count_q <= push_i ? count_q + 1'b1 : count_q - 1'b1;
    end
  end

  tilery_register_file #(
      .Bits (Bits),
      .Depth(Depth)
  ) u_entries (
      .clk_i,
      .write_i(push_i),
      .write_addr_i(tail_q),
      .write_data_i(data_i),
      .read_addr_i(head_q),
      .read_data_o(data_o)
  );

`ifndef SYNTHESIS
  always_ff @(posedge clk_i) begin
    if (rst_ni) begin
      no_push_when_full : assert (!push_i || !full_o || pop_i);
      no_pop_when_empty : assert (!pop_i || !empty_o);
    end
  end
`endif

endmodule
