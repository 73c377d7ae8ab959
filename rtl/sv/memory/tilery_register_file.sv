// A register file macro; synthesis leaves it a black box. A read is combinational, and sees a write
// from the next cycle on.
module tilery_register_file #(
    parameter int Bits = 1,
    parameter int Depth = 2,
    localparam int AddrBits = tilery_core_pkg::index_bits(Depth)
) (
    input  logic                clk_i,
    input  logic                write_i,
    input  logic [AddrBits-1:0] write_addr_i,
    input  logic [    Bits-1:0] write_data_i,
    input  logic [AddrBits-1:0] read_addr_i,
    output logic [    Bits-1:0] read_data_o
);

  logic [Bits-1:0] words[Depth];

  always_ff @(posedge clk_i) begin
    if (write_i) words[write_addr_i] <= write_data_i;
  end

  assign read_data_o = words[read_addr_i];

endmodule
