// Adds one column's sum to what its accumulator holds, as one more element would.
module tilery_matrix_total
  import tilery_matrix_pkg::*;
  import tilery_matrix_product_pkg::*;
  import tilery_matrix_sum_pkg::*;
(
    input  logic              clk_i,
    input  logic       [ 3:0] valid_i,       // at each stage
    input  logic       [ 4:0] integer_i,     // likewise
    input  logic              overwrites_i,  // at stage 0
    input  logic       [31:0] stored_i,      // at stage 0
    input  sum_scale_t        scale_i,       // at stage 1
    input  digits_t           digits_i,
    output logic       [31:0] total_o        // at stage 4
);

  logic [3:0][31:0] words_q;  // the stored value, or from stage 2 on an integer total
  addition_t addition_q;
  sum_scale_t scale_q;
  digits_t digits_q;
  normal_t normal_q;
  logic unused_integer;

  assign unused_integer = ^integer_i[3:2];

  always_ff @(posedge clk_i) begin
    if (valid_i[3]) begin
      words_q[3] <= words_q[2];
      normal_q   <= normalise_last(scale_q, digits_q);
    end
    if (valid_i[2]) begin
      words_q[2] <= words_q[1];
      scale_q <= add_scales(addition_q);
      digits_q <=
          add_digits(addition_q, significand_t'({1'b1, words_q[1][22:0]}) << (SignificandBits - 24));
    end
    if (valid_i[1]) begin
      words_q[1] <= words_q[0] + (integer_i[1] ? 32'(signed'(integer_of(digits_i))) : '0);
      addition_q <= prepare(scale_i, digits_i, scale_of(words_q[0]));
    end
    // Adding -0 changes no float.
    if (valid_i[0]) words_q[0] <= overwrites_i ? {!integer_i[0], 31'b0} : stored_i;
  end

  assign total_o = !HasFloats || (HasInt8 && integer_i[4]) ? words_q[3] : round_last(normal_q);

endmodule
