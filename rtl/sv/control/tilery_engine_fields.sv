// Gathers the fields of a copy, a matmul or a vector instruction from its operands.
module tilery_engine_fields
  import tilery_isa_pkg::*;
  import tilery_control_pkg::*;
(
    input  logic           clk_i,
    input  logic           header_i,
    input  logic     [7:0] opcode_i,
    input  operand_t       operand_i,
    output copy_t          copy_o,
    output matmul_t        matmul_o,
    output vector_t        vector_o
);

  always_ff @(posedge clk_i) begin
    if (header_i) begin
      copy_o   <= copy_defaults();
      matmul_o <= matmul_defaults();
      vector_o <= vector_defaults();
    end else if (operand_i.valid) begin
      case (opcode_i)
        OpcodeLoad, OpcodeStore: copy_o <= copy_with(copy_o, operand_i.slot, operand_i.value);
        OpcodeMatmul: matmul_o <= matmul_with(matmul_o, operand_i.slot, operand_i.value);
        OpcodeVector: vector_o <= vector_with(vector_o, operand_i.slot, operand_i.value);
        default: ;
      endcase
    end
  end

endmodule
