// The table functions. Each uses the multiply-add unit once in each of its phases, for the steps of
// arithmetic_tables.cpp, and splits its argument afresh each time.
package tilery_lane_function_pkg;
  import tilery_isa_pkg::*;
  import tilery_float_pkg::*;
  import tilery_float_sum_pkg::*;
  import tilery_lane_convert_pkg::*;
  import tilery_lane_fma_pkg::*;

  localparam int Exp2RestBits = 24;
  // Below this exponent field, the argument is nearest to entry 0 and is its own rest.
  localparam logic [7:0] Exp2SmallField = 8'(150 - Exp2IndexBits - Exp2RestBits);

  // An argument's magnitude. For exp2 it is in fixed point; for the others, it has an exponent
  // without a bias, and a significand with at most three leading zeros.
  typedef struct packed {
    logic [14:0] upper;
    logic [Exp2RestBits-1:0] lower;
  } argument_t;

  typedef struct packed {
    fma_operands_t operands;
    logic [8:0] power;  // signed: the last phase's result is multiplied by 2 to this
  } function_phase_t;

  function automatic argument_t to_fixed(logic [30:0] magnitude);
    return 39'({1'b1, magnitude[22:0]}) << 4'(magnitude[30:23] - Exp2SmallField);
  endfunction

  function automatic argument_t split_argument(logic [7:0] op, logic [31:0] a);
    /*verilator no_inline_task*/
    logic [30:0] limit = a[31] ? Exp2Least[30:0] : Exp2Greatest[30:0];
    argument_t split = '0;
    if (op == LaneOpExp2) begin
      if (a[30:23] < Exp2SmallField) return '0;
      return a[30:0] > limit ? to_fixed(limit) : to_fixed(a[30:0]);
    end
    if (a[30:23] != '0) return {15'(a[30:23]) - 15'd127, 1'b1, a[22:0]};
    for (int zeros = 20; zeros >= 0; zeros -= 4) begin
      if (4'(a[22:0] >> (20 - zeros)) != '0) split = {15'(-126 - zeros), 24'(a[22:0]) << zeros};
    end
    return split;
  endfunction

  // Whether the argument is special, and then the result.
  function automatic logic [32:0] function_special(logic [7:0] op, logic [31:0] a);
    logic is_zero = a[30:0] == '0;
    logic is_infinite = a[30:0] == FpInfinity;
    if (fp_is_nan(a[30:0])) return {1'b1, FpNan};
    if (op == LaneOpExp2) return '0;
    if (is_zero) return {1'b1, a[31] || op == LaneOpLog2, FpInfinity};
    if (op == LaneOpRecip) return {is_infinite, a[31], 31'b0};
    if (a[31]) return {1'b1, FpNan};
    return {is_infinite, op == LaneOpLog2 ? a : '0};
  endfunction

  function automatic logic [8:0] nearest_entry(logic [23:0] above_one, int index_bits);
    return 9'((25'(above_one) + (25'd1 << (22 - index_bits))) >> (23 - index_bits));
  endfunction

  function automatic fma_operands_t real_operands(logic [31:0] p, logic [31:0] q, logic [31:0] r);
    return {real_factor(p), real_factor(q), r};
  endfunction

  // The definition finds `t` with three additions, which are exact but for one rounding.
  function automatic function_phase_t exp2_phase(logic [2:0] phase, logic [31:0] a, argument_t x,
                                                 logic [31:0] v);
    logic rounds_up = x.lower[23] && (x.upper[0] || x.lower[22:0] != '0);
    logic [14:0] inverted = x.upper ^ {15{a[31]}};
    logic [14:0] steps = rounds_up ^ a[31] ? inverted + 15'd1 : inverted;
    logic [23:0] rest = rounds_up ? -x.lower : x.lower;
    factor_t t = a[30:23] < Exp2SmallField ? real_factor(a)
        : {a[31] ^ rounds_up, Exp2SmallField, 32'(rest)};
    logic [31:0] y = Exp2Table[steps[Exp2IndexBits-1:0]];
    case (phase)
      3'd0: return {t, real_factor(Exp2Series[1]), Exp2Series[0], 9'b0};
      3'd1: return {t, real_factor(v), FpSign, 9'b0};
      default: return {real_operands(y, v, y), steps[14:Exp2IndexBits]};
    endcase
  endfunction

  // `e` is the first phase's result, and `v` the latest one's.
  function automatic function_phase_t function_phase(logic [7:0] op, logic [2:0] phase,
                                                     logic [31:0] a, argument_t x, logic [31:0] e,
                                                     logic [31:0] v);
    logic [1:0] zeros = x.lower[23] ? 2'd0 : x.lower[22] ? 2'd1 : x.lower[21] ? 2'd2 : 2'd3;
    logic [22:0] fraction = x.lower[22:0] << zeros;
    logic signed [8:0] exponent = x.upper[8:0] - 9'(zeros);
    logic is_odd = op == LaneOpRsqrt && exponent[0];
    logic [31:0] minus_m = {1'b1, is_odd ? 8'd128 : 8'd127, fraction};
    logic [8:0] entry = nearest_entry(24'(fraction), RecipIndexBits);
    logic [8:0] root_entry = nearest_entry({exponent[0], fraction}, RsqrtIndexBits);
    logic [31:0] y = RecipTable[entry];
    // A reciprocal that may be subnormal is rounded once, from a seed that is scaled already.
    logic is_huge = a[30:23] > 8'd252;
    logic [30:0] scaled_y = 31'({1'b1, y[22:0]}) >> !y[23] >> !a[23];
    logic [31:0] seed = {a[31], is_huge ? scaled_y : y[30:0]};
    logic [31:0] root = RsqrtTable[root_entry];
    logic [8:0] whole = entry >= 9'(Log2Split) ? exponent + 9'd1 : exponent;
    factor_t whole_part = whole_factor(whole[8], 32'(9'(whole[8] ? -whole : whole)));
    if (op == LaneOpExp2) return exp2_phase(phase, a, x, v);
    case ({op, phase})
      {LaneOpRecip, 3'd0}, {LaneOpLog2, 3'd0}: return {real_operands(minus_m, y, FpOne), 9'b0};
      {LaneOpRecip, 3'd1}: return {real_operands(e, e, e), 9'b0};
      {LaneOpRecip, 3'd2}: return {real_operands(seed, v, seed), is_huge ? 9'b0 : -exponent};
      {LaneOpLog2, 3'd1}: return {real_operands(e, Log2Series[2], Log2Series[1]), 9'b0};
      {LaneOpLog2, 3'd2}: return {real_operands(e, v, Log2Series[0]), 9'b0};
      {LaneOpLog2, 3'd3}: return {real_operands(e, v, Log2Table[entry]), 9'b0};
      {LaneOpLog2, 3'd4}: return {whole_part, real_factor(FpOne), v, 9'b0};
      {LaneOpRsqrt, 3'd0}: return {real_operands(minus_m, RsqrtSquareTable[root_entry], FpOne), 9'b0};
      {LaneOpRsqrt, 3'd1}: return {real_operands(e, RsqrtSeries[1], RsqrtSeries[0]), 9'b0};
      {LaneOpRsqrt, 3'd2}: return {real_operands(e, v, FpSign), 9'b0};
      default: return {real_operands(root, v, root), -(exponent >>> 1)};
    endcase
  endfunction

endpackage
