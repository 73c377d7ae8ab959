// A memory whose every port moves `Width` consecutive bytes a cycle, at any alignment.
//
// Such a run touches two neighbouring lines, so even and odd lines have separate banks. Byte `b` is
// in `g_bank[b / BankWidth % (2 * Banks)]`, in word `b / (2 * Width)`. A read may run past the end.
module tilery_banked_memory
  import tilery_core_pkg::*;
#(
    parameter int Size = 64,
    parameter int Banks = 1,
    parameter int BankWidth = 4,
    parameter int ReadPorts = 1,
    parameter int WritePorts = 1,
    localparam int Width = Banks * BankWidth
) (
    input  logic                      clk_i,
    input  local_read_t               read_i      [ ReadPorts],
    output logic        [8*Width-1:0] read_data_o [ ReadPorts],
    input  logic                      write_i     [WritePorts],
    input  local_addr_t               write_addr_i[WritePorts],
    input  logic        [  Width-1:0] write_mask_i[WritePorts],
    input  logic        [8*Width-1:0] write_data_i[WritePorts]
);

  localparam int LineBits = $clog2(Width);
  localparam int Depth = (Size + 2 * Width - 1) / (2 * Width);
  typedef logic [index_bits(Depth)-1:0] word_addr_t;

  // A run that starts in an odd line ends in the next pair's even one.
  function automatic word_addr_t word_of(local_addr_t addr, logic odd);
    return word_addr_t'((odd ? addr : addr + Width) >> (LineBits + 1));
  endfunction

  logic reads[ReadPorts];
  word_addr_t read_words[2][ReadPorts], write_words[2][WritePorts];
  logic [16*Width-1:0] read_pairs[ReadPorts];
  logic [2*Width-1:0] write_masks[WritePorts];
  logic [8*Width-1:0] write_lines[WritePorts];

  for (genvar port = 0; port < ReadPorts; port++) begin : g_read
    logic valid_q;
    logic [LineBits:0] offset_q;

    assign reads[port] = read_i[port].valid;
    assign read_words[0][port] = word_of(read_i[port].addr, 1'b0);
    assign read_words[1][port] = word_of(read_i[port].addr, 1'b1);

    always_ff @(posedge clk_i) begin
      valid_q  <= read_i[port].valid;
      offset_q <= read_i[port].addr[LineBits:0];
    end

    always_comb begin
      logic [24*Width-1:0] ring;
      ring = {read_pairs[port][8*Width-1:0], read_pairs[port]};
      read_data_o[port] = '0;
      if (valid_q) read_data_o[port] = ring[8*offset_q+:8*Width];
    end
  end

  for (genvar port = 0; port < WritePorts; port++) begin : g_write
    assign write_words[0][port] = word_of(write_addr_i[port], 1'b0);
    assign write_words[1][port] = word_of(write_addr_i[port], 1'b1);

    // No byte lane is written in both lines, so one rotated copy of the data serves both.
    always_comb begin
      logic [16*Width-1:0] data_ring;
      logic [ 2*Width-1:0] mask;
      data_ring = {2{write_data_i[port]}};
      mask = (2 * Width)'(write_mask_i[port]) << write_addr_i[port][LineBits-1:0];
      write_masks[port] = '0;
      write_lines[port] = '0;
      if (write_i[port]) begin
        write_masks[port] = write_addr_i[port][LineBits] ? {mask[0+:Width], mask[Width+:Width]} : mask;
        write_lines[port] = data_ring[8*(Width-32'(write_addr_i[port][LineBits-1:0]))+:8*Width];
      end
    end
  end

  for (genvar bank = 0; bank < 2 * Banks; bank++) begin : g_bank
    logic [8*BankWidth-1:0] read_data[ReadPorts], write_data[WritePorts];
    logic [BankWidth-1:0] write_mask[WritePorts];

    for (genvar port = 0; port < ReadPorts; port++) begin : g_read
      assign read_pairs[port][8*BankWidth*bank+:8*BankWidth] = read_data[port];
    end
    for (genvar port = 0; port < WritePorts; port++) begin : g_write
      assign write_mask[port] = write_masks[port][BankWidth*bank+:BankWidth];
      assign write_data[port] = write_lines[port][8*BankWidth*(bank%Banks)+:8*BankWidth];
    end

    tilery_sram #(
        .Bytes(BankWidth),
        .Depth(Depth),
        .ReadPorts(ReadPorts),
        .WritePorts(WritePorts)
    ) u_sram (
        .clk_i,
        .read_i(reads),
        .read_addr_i(read_words[bank/Banks]),
        .read_data_o(read_data),
        .write_mask_i(write_mask),
        .write_addr_i(write_words[bank/Banks]),
        .write_data_i(write_data)
    );
  end

endmodule
