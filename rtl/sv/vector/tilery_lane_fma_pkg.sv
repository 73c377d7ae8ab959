// A lane's multiply-add unit, as four functions of a cycle each. It keeps subnormals, and also
// multiplies integers and converts them.
//
// The sum is made in a window of 77 bits. A product of two fp32 significands lies in bits 50 to 3.
// The addend starts in bits 76 to 53 and shifts right, and bit 0 stands for all that it loses.
package tilery_lane_fma_pkg;
  import tilery_float_pkg::*;
  import tilery_float_sum_pkg::*;

  localparam int ProductLow = 3;
  typedef logic [76:0] window_t;

  // Worth `significand * 2 ** (binade - 150)`. One factor of the two may have leading zeros.
  typedef struct packed {
    logic sign;
    logic [7:0] binade;
    logic [31:0] significand;
  } factor_t;

  // `p * q + r`
  typedef struct packed {
    factor_t p;
    factor_t q;
    logic [31:0] r;
  } fma_operands_t;

  // In these three, `binade` is the exponent field that goes with the highest bit.

  typedef struct packed {
    logic product_sign;
    logic subtracts;
    logic [8:0] binade;
    logic [1:0][63:0] product;  // in carry-save form
    window_t addend;  // inverted, if it subtracts
  } fma_terms_t;

  typedef struct packed {
    logic sign;
    logic zero_sign;  // if `magnitude` is 0
    logic [8:0] binade;
    window_t magnitude;
  } fma_sum_t;

  typedef struct packed {
    logic sign;
    logic [9:0] binade;  // signed
    logic [23:0] significand;
    logic rounds_up;
  } fma_unrounded_t;

  function automatic factor_t real_factor(logic [31:0] a);
    /*verilator no_inline_task*/
    return {a[31], fp_binade(a[30:23]), 32'(fp_significand(a[30:0]))};
  endfunction

  function automatic factor_t whole_factor(logic sign, logic [31:0] magnitude);
    return {sign, 8'd150, magnitude};
  endfunction

  // Whether an operand is infinite or NaN, and then the result.
  function automatic logic [32:0] fma_special(fma_operands_t x);
    logic sign = x.p.sign ^ x.q.sign;
    logic p_is_special = x.p.binade == '1;
    logic q_is_special = x.q.binade == '1;
    logic is_nan = x.r[30:0] > FpInfinity
        || (p_is_special && (x.p.significand[22:0] != '0 || x.q.significand == '0))
        || (q_is_special && (x.q.significand[22:0] != '0 || x.p.significand == '0));
    if (!p_is_special && !q_is_special) return {x.r[30:23] == '1, is_nan ? FpNan : x.r};
    return {1'b1, is_nan || x.r == {~sign, FpInfinity} ? FpNan : {sign, FpInfinity}};
  endfunction

  // A Wallace tree, which takes 32 rows down to 2 in 8 levels.
  function automatic logic [1:0][63:0] carry_save_product(logic [31:0] a, logic [31:0] b);
    localparam int Rows[8] = '{32, 22, 15, 10, 7, 5, 4, 3};
    logic [63:0] rows[32];
    for (int i = 0; i < 32; i++) rows[i] = {32'b0, a & {32{b[i]}}} << i;
    for (int level = 0; level < 8; level++) begin
      for (int i = 0; i < Rows[level] / 3; i++) begin
        logic [63:0] x, y, z;
        x = rows[3*i];
        y = rows[3*i+1];
        z = rows[3*i+2];
        rows[2*i] = x ^ y ^ z;
        rows[2*i+1] = (x & y | (x | y) & z) << 1;
      end
      for (int i = 0; i < Rows[level] % 3; i++) rows[Rows[level]/3*2+i] = rows[Rows[level]/3*3+i];
    end
    return {rows[1], rows[0]};
  endfunction

  function automatic fma_terms_t fma_multiply(fma_operands_t x);
    logic subtracts = x.p.sign ^ x.q.sign ^ x.r[31];
    logic [7:0] addend_binade = fp_binade(x.r[30:23]);
    logic [9:0] binades = 10'(x.p.binade) + 10'(x.q.binade) - 10'd100;
    logic [9:0] gap = 10'(x.p.binade) + 10'(x.q.binade) - 10'd100 - 10'(addend_binade);
    // A product that far below the addend changes nothing, wherever it lies.
    logic stays = gap[9] || x.p.significand == '0 || x.q.significand == '0;
    window_t addend = {fp_significand(x.r[30:0]), 53'b0};
    window_t lost = ~(~window_t'(1) << gap[6:0]);
    window_t aligned = gap[8:7] != '0 ? window_t'(addend != '0)
        : addend >> gap[6:0] | window_t'((addend & lost) != '0);
    return {
      x.p.sign ^ x.q.sign,
      subtracts,
      9'(stays ? 10'(addend_binade) : binades),
      carry_save_product(x.p.significand, x.q.significand),
      (stays ? addend : aligned) ^ {77{subtracts}}
    };
  endfunction

  function automatic fma_sum_t fma_add(fma_terms_t terms);
    logic [77:0] x = 78'(terms.product[0]) << ProductLow;
    logic [77:0] y = 78'(terms.product[1]) << ProductLow;
    logic [77:0] z = {terms.subtracts, terms.addend};
    logic [77:0] carries = (x & y | (x | y) & z) << 1;
    logic [77:0] odd = x ^ y ^ z ^ carries;
    logic [77:0] makes = (x ^ y ^ z) & carries;
    logic [77:0] passes = (x ^ y ^ z) | carries;
    logic [77:0] sum;
    window_t whole;
    // A Kogge-Stone tree. A difference comes out 1 short, so inverting it negates the true one.
    passes[0] &= terms.subtracts;
    for (int i = 0; i < 7; i++) begin
      makes |= passes & (makes << (1 << i));
      passes &= ~(~passes << (1 << i));
    end
    sum = odd ^ makes << 1;
    whole = odd[76:0] ^ {makes[75:0] | passes[75:0], terms.subtracts};
    return {
      terms.product_sign ^ sum[77],
      terms.product_sign && !terms.subtracts,
      terms.binade,
      sum[77] ? ~sum[76:0] : whole
    };
  endfunction

  // Shifts left, but not below binade 1. Then multiplies by 2 ** `power`.
  function automatic fma_unrounded_t fma_normalise(fma_sum_t sum, logic signed [8:0] power);
    logic [95:0] limit = sum.binade[8:7] == '0 ? 96'({1'b1, 96'b0} >> sum.binade[6:0]) : '0;
    logic [2:0][31:0] marked = {sum.magnitude, 19'b0} | limit;
    logic [6:0] zeros = marked[2] != '0 ? {2'd0, fp_leading_zeros(marked[2])}
        : marked[1] != '0 ? {2'd1, fp_leading_zeros(marked[1])} : {2'd2, fp_leading_zeros(marked[0])};
    window_t bits = sum.magnitude << {zeros[6:5], 5'b0} << zeros[4:0];
    return {
      sum.magnitude == '0 ? sum.zero_sign : sum.sign,
      10'(sum.binade) + 10'(power) - 10'(zeros),
      bits[76:53],
      bits[52] && (bits[53] || bits[51:0] != '0)
    };
  endfunction

  // Only a `power` leaves a binade below 1, down to -24. Such a value is rounded to 24 bits and then
  // again as a subnormal, and one increment does both.
  function automatic logic [31:0] fma_round(fma_unrounded_t x);
    logic is_normal = x.significand[23];
    logic [4:0] shift = 5'd1 - x.binade[4:0];
    logic [49:0] shifted = {x.significand, 26'b0} >> shift;
    logic rest_is_full = &25'({x.significand, {26{1'b1}}} >> shift);
    logic rises = shifted[25] ? shifted[24:0] != '0 || x.rounds_up || shifted[26]
        : rest_is_full && x.rounds_up && shifted[26];
    logic [30:0] plain = {is_normal ? x.binade[7:0] : 8'b0, x.significand[22:0]};
    if (x.binade[9] || x.binade == '0) begin
      return {x.sign, 7'b0, rises ? shifted[49:26] + 24'd1 : shifted[49:26]};
    end
    if (is_normal && x.binade >= 10'd255) return {x.sign, FpInfinity};
    return {x.sign, plain + 31'(x.rounds_up)};
  endfunction

endpackage
