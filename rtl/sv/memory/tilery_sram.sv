// An SRAM macro; synthesis leaves it a black box. A read's data comes in the next cycle, and
// includes that cycle's writes. Two ports may write different bytes of one word at once.
module tilery_sram #(
    parameter int Bytes = 4,
    parameter int Depth = 2,
    parameter int ReadPorts = 1,
    parameter int WritePorts = 1,
    localparam int AddrBits = tilery_core_pkg::index_bits(Depth)
) (
    input  logic                clk_i,
    input  logic                read_i      [ ReadPorts],
    input  logic [AddrBits-1:0] read_addr_i [ ReadPorts],
    output logic [ 8*Bytes-1:0] read_data_o [ ReadPorts],
    input  logic [   Bytes-1:0] write_mask_i[WritePorts],
    input  logic [AddrBits-1:0] write_addr_i[WritePorts],
    input  logic [ 8*Bytes-1:0] write_data_i[WritePorts]
);

  // Visible to the monitor, which compares results without disturbing the core.
  logic [8*Bytes-1:0] words[Depth]  /*verilator public_flat_rd*/;

  // Only this block touches `words`, so blocking writes race with nothing.
  /* verilator lint_off BLKSEQ */
  always_ff @(posedge clk_i) begin
    for (int port = 0; port < WritePorts; port++) begin
      if (&write_mask_i[port]) begin
        words[write_addr_i[port]] = write_data_i[port];
      end else if (|write_mask_i[port]) begin
        for (int i = 0; i < Bytes; i++) begin
          if (write_mask_i[port][i]) words[write_addr_i[port]][8*i+:8] = write_data_i[port][8*i+:8];
        end
      end
    end
    for (int port = 0; port < ReadPorts; port++) begin
      if (read_i[port]) read_data_o[port] <= words[read_addr_i[port]];
    end
  end
  /* verilator lint_on BLKSEQ */

endmodule
