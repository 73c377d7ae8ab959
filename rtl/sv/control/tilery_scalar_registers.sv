// The scalar registers. One that has not been written reads as the launch left it. A write
// reaches the register file a cycle late, and is forwarded meanwhile.
module tilery_scalar_registers
  import tilery_isa_pkg::*;
(
    input  logic             clk_i,
    input  logic             rst_ni,
    input  logic [2:0][63:0] arguments_i,
    input  logic [9:0]       core_number_i,
    input  logic [5:0]       read_number_i,
    output logic [63:0]      read_value_o,
    input  logic             write_i,
    input  logic [5:0]       write_number_i,
    input  logic [63:0]      write_value_i
);

  logic [ScalarRegisters-1:0] written_q;
  logic [63:0] stored;

  logic writes_q;
  logic [5:0] number_q;
  logic [63:0] value_q;

  always_ff @(posedge clk_i) begin
    writes_q <= rst_ni && write_i && write_number_i != '0;
    if (write_i) {number_q, value_q} <= {write_number_i, write_value_i};
    if (!rst_ni) written_q <= '0;
    else if (writes_q) written_q[number_q] <= 1'b1;
  end

  always_comb begin
    case (read_number_i)
      6'd1: read_value_o = arguments_i[0];
      6'd2: read_value_o = arguments_i[1];
      6'd3: read_value_o = arguments_i[2];
      6'(CoreNumberRegister): read_value_o = 64'(core_number_i);
      default: read_value_o = '0;
    endcase
    if (writes_q && number_q == read_number_i) read_value_o = value_q;
    else if (written_q[read_number_i]) read_value_o = stored;
  end

  tilery_register_file #(
      .Bits (64),
      .Depth(ScalarRegisters)
  ) u_values (
      .clk_i,
      .write_i     (writes_q),
      .write_addr_i(number_q),
      .write_data_i(value_q),
      .read_addr_i (read_number_i),
      .read_data_o (stored)
  );

endmodule
