// The beats of every slot of an engine, in an SRAM with one port each way.
module tilery_slot_memory
  import tilery_chip_pkg::*;
  import tilery_core_pkg::*;
  import tilery_copy_pkg::*;
(
    input  logic                         clk_i,
    input  logic         [PortWidth-1:0] write_mask_i,
    input  buffer_addr_t                 write_addr_i,
    input  port_data_t                   write_data_i,
    input  logic                         read_i,
    input  buffer_addr_t                 read_addr_i,
    output port_data_t                   read_data_o
);

  logic read[1];
  logic [PortWidth-1:0] write_mask[1];
  buffer_addr_t read_addr[1], write_addr[1];
  port_data_t read_data[1], write_data[1];

  assign read[0] = read_i;
  assign read_addr[0] = read_addr_i;
  assign read_data_o = read_data[0];
  assign write_mask[0] = write_mask_i;
  assign write_addr[0] = write_addr_i;
  assign write_data[0] = write_data_i;

  tilery_sram #(
      .Bytes(PortWidth),
      .Depth(BufferDepth)
  ) u_sram (
      .clk_i,
      .read_i(read),
      .read_addr_i(read_addr),
      .read_data_o(read_data),
      .write_mask_i(write_mask),
      .write_addr_i(write_addr),
      .write_data_i(write_data)
  );

endmodule
