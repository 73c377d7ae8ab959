// The lanes' registers, and the buffers in which the next beat's operands gather meanwhile. A beat
// loads all its operands at once, so these are flip-flops and not a register file.
module tilery_vector_registers
  import tilery_isa_pkg::*;
  import tilery_chip_pkg::*;
  import tilery_vector_pkg::*;
(
    input  logic             clk_i,
    // From the two readers.
    input  operand_set_t     arrives_i[2],
    input  logic [Lanes-1:0] lanes_i[2],
    input  words_t           values_i[2],
    input  operand_set_t     load_i,   // includes what arrives in this cycle
    input  logic             read_i,
    input  source_t [2:0]    sources_i,
    input  logic [31:0]      immediate_i,
    output words_t           data_o[3],
    input  logic             write_i,  // gives way to `load_i`
    input  logic [3:0]       dst_i,
    input  words_t           data_i
);

  words_t gathered_q[Operands], registers_q[LaneRegisters], out_q;

  always_ff @(posedge clk_i) begin
    if (write_i) registers_q[dst_i] <= data_i;
    for (int i = 0; i < Operands; i++) begin
      if (arrives_i[0][i] || arrives_i[1][i] || load_i[i]) begin
        words_t gathered, values;
        logic [Lanes-1:0] lanes;
        gathered = gathered_q[i];
        values = arrives_i[1][i] ? values_i[1] : values_i[0];
        lanes = arrives_i[1][i] ? lanes_i[1] : arrives_i[0][i] ? lanes_i[0] : '0;
        for (int l = 0; l < Lanes; l++) begin
          if (lanes[l]) gathered[l] = values[l];
        end
        gathered_q[i] <= gathered;
        if (load_i[i] && i == Out) out_q <= gathered;
        if (load_i[i] && i != Out) registers_q[i] <= gathered;
      end
    end
  end

  for (genvar port = 0; port < 3; port++) begin : g_read
    always_comb begin
      data_o[port] = words_t'(0);
      if (read_i) begin
        case (sources_i[port])
          SourceImmediate: for (int l = 0; l < Lanes; l++) data_o[port][l] = immediate_i;
          SourceZero: ;
          SourceOut: data_o[port] = out_q;
          default: data_o[port] = registers_q[sources_i[port][3:0]];
        endcase
      end
    end
  end

endmodule
