// First in, first out. An entry is at the head from the cycle after its push. A push while full
// needs a pop in the same cycle. Every output comes straight from a register.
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

  // Every entry is written to the ring, but the head's place there may be used again.
  localparam int RingDepth = tilery_core_pkg::greater(Depth - 1, 1);
  typedef logic [tilery_core_pkg::index_bits(RingDepth)-1:0] addr_t;
  typedef logic [$clog2(Depth+1)-1:0] count_t;

  addr_t second_q, tail_q;
  count_t count_q;
  logic [Bits-1:0] second;
  logic has_second;

  function automatic addr_t following(addr_t addr);
    return addr == addr_t'(RingDepth - 1) ? '0 : addr + 1'b1;
  endfunction

  assign has_second = count_q >> 1 != '0;

  always_ff @(posedge clk_i) begin
    if (pop_i && has_second) data_o <= second;
    else if (push_i && (pop_i || empty_o)) data_o <= data_i;

    if (!rst_ni) begin
      second_q <= following('0);
      tail_q   <= '0;
      count_q  <= '0;
      empty_o  <= 1'b1;
      full_o   <= 1'b0;
    end else begin
      if (push_i) tail_q <= following(tail_q);
      if (pop_i) second_q <= following(second_q);
      if (push_i != pop_i) begin
        count_q <= push_i ? count_q + 1'b1 : count_q - 1'b1;
        empty_o <= pop_i && !has_second;
        full_o  <= push_i && count_q == count_t'(Depth - 1);
      end
    end
  end

  tilery_register_file #(
      .Bits (Bits),
      .Depth(RingDepth)
  ) u_ring (
      .clk_i,
      .write_i(push_i),
      .write_addr_i(tail_q),
      .write_data_i(data_i),
      .read_addr_i(second_q),
      .read_data_o(second)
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
