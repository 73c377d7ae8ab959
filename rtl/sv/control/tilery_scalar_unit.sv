// Computes `op(a, b) + c`. A product takes a second cycle, through which the operands are held.
module tilery_scalar_unit
  import tilery_isa_pkg::*;
(
    input  logic        clk_i,
    input  logic        rst_ni,
    input  logic        valid_i,
    input  logic [ 3:0] op_i,
    input  logic [63:0] a_i,
    input  logic [63:0] b_i,
    input  logic [63:0] c_i,
    output logic        ready_o,  // with `valid_i`: the value is there
    output logic [63:0] value_o
);

  localparam int Rows = 5;

  logic [63:0] rows[Rows];
  logic multiplied_q;

  assign ready_o = op_i != ScalarOpMul || multiplied_q;

  always_ff @(posedge clk_i) multiplied_q <= rst_ni && valid_i && !ready_o;

  tilery_partial_products #(
      .Bits(64),
      .MultiplierBits(64),
      .Rows(Rows)
  ) u_multiplier (
      .clk_i,
      .valid_i(valid_i && !ready_o),
      .a_i,
      .b_i,
      .rows_o(rows)
  );

  function automatic logic [63:0] bitwise();
    case (op_i)
      ScalarOpBitAnd: return a_i & b_i;
      ScalarOpBitOr: return a_i | b_i;
      default: return $signed(a_i) >>> b_i[5:0];
    endcase
  endfunction

  // A comparison chooses between two sums, which are made beside it.
  always_comb begin
    logic [63:0] if_true, if_false, product;
    logic is_less, is_predicate, subtracts;
    {value_o, if_true, if_false, product, is_less, is_predicate, subtracts} = 'x;
    if (valid_i) begin
      is_less = $signed(a_i) < $signed(b_i);
      is_predicate = op_i == ScalarOpLess || op_i == ScalarOpEqual;
      subtracts = op_i == ScalarOpSub;
      if_true = (is_predicate ? 64'd1 : a_i) + c_i;
      if_false = (is_predicate ? 64'd0 : b_i) + c_i;
      product = c_i;
      for (int i = 0; i < Rows; i++) product += rows[i];
      case (op_i)
        ScalarOpAdd, ScalarOpSub: value_o = a_i + (subtracts ? ~b_i : b_i) + c_i + 64'(subtracts);
        ScalarOpMul: value_o = product;
        ScalarOpMin, ScalarOpLess: value_o = is_less ? if_true : if_false;
        ScalarOpMax: value_o = is_less ? if_false : if_true;
        ScalarOpEqual: value_o = a_i == b_i ? if_true : if_false;
        default: value_o = bitwise() + c_i;
      endcase
    end
  end

endmodule
