// The lane operations that run on a lane's one multiply-add unit. A table function uses it once in
// each of its phases, for the steps of arithmetic_tables.cpp.
package tilery_lane_fma_pkg;
  import tilery_isa_pkg::*;
  import tilery_float_pkg::*;
  import tilery_lane_convert_pkg::*;

  // What a phase leaves for the next. After the last, `value` is the result.
  typedef struct packed {
    logic [31:0] kept;
    logic [31:0] value;
  } lane_state_t;

  // A table function's argument, split into what the table covers and a small rest.
  typedef struct packed {
    logic [8:0] entry;
    logic [8:0] power;  // signed: of two, for the result; log2 adds it instead
    logic [31:0] rest;  // exp2's `t`, or the others' `m`
  } reduced_t;

  localparam int Exp2RestBits = 24;
  localparam logic [7:0] Exp2Point = 8'(Exp2IndexBits + Exp2RestBits);
  // Below this exponent field, the argument is nearest to entry 0 and is its own rest.
  localparam logic [7:0] Exp2SmallField = 8'd150 - Exp2Point;

  function automatic logic uses_fma(logic [7:0] op);
    return op inside {LaneOpFadd, LaneOpFsub, LaneOpFmul, LaneOpFma, LaneOpExp2, LaneOpLog2,
                      LaneOpRecip, LaneOpRsqrt};
  endfunction

  // The definition does this with three additions, which are exact but for one rounding.
  function automatic reduced_t reduce_exp2(logic [31:0] a);
    logic [30:0] limit = a[31] ? Exp2Least[30:0] : Exp2Greatest[30:0];
    logic [30:0] magnitude = a[30:0] > limit ? limit : a[30:0];
    logic [38:0] fixed = 39'({1'b1, magnitude[22:0]}) << 4'(magnitude[30:23] - Exp2SmallField);
    logic [14:0] steps;
    logic rounds_up;
    if (a[30:23] < Exp2SmallField) return {18'b0, a};
    if (a[31]) fixed = -fixed;
    rounds_up = fixed[23] & (|{fixed[24], fixed[22:0]});
    steps = fixed[38:Exp2RestBits] + 15'(rounds_up);
    return {
      9'(steps[Exp2IndexBits-1:0]),
      steps[14:Exp2IndexBits],
      fp_from_fixed({{8{rounds_up}}, fixed[Exp2RestBits-1:0]}, Exp2Point)
    };
  endfunction

  function automatic logic [8:0] nearest_entry(logic [23:0] above_one, int index_bits);
    return 9'((25'(above_one) + (25'd1 << (22 - index_bits))) >> (23 - index_bits));
  endfunction

  function automatic reduced_t reduce_argument(logic [7:0] op, logic [31:0] a);
    logic signed [8:0] exponent = 9'(a[30:23]) - 9'd127;
    logic [23:0] above_one = {op == LaneOpRsqrt && exponent[0], a[22:0]};
    logic [31:0] m = FpOne + 32'(above_one);
    logic [8:0] entry = nearest_entry(above_one, RecipIndexBits);
    case (op)
      LaneOpExp2: return reduce_exp2(a);
      LaneOpLog2: return {entry, exponent + 9'(entry >= 9'(Log2Split)), m};
      LaneOpRecip: return {entry, -exponent, m};
      LaneOpRsqrt: return {nearest_entry(above_one, RsqrtIndexBits), -(exponent >>> 1), m};
      default: return '0;
    endcase
  endfunction

  // Sets the exponent of a table function's `refined` value, and deals with special arguments.
  function automatic logic [31:0] finish(logic [7:0] op, logic [31:0] a, logic [31:0] refined,
                                         logic signed [8:0] power);
    logic signed [9:0] field = signed'(10'(refined[30:23])) + 10'(power);
    logic [30:0] scaled = field <= 0 ? '0 : {field[7:0], refined[22:0]};
    logic is_zero = a[30:23] == '0;
    if (!(op inside {LaneOpExp2, LaneOpLog2, LaneOpRecip, LaneOpRsqrt})) return refined;
    if (fp_is_nan(a[30:0])) return FpNan;
    if (op == LaneOpExp2) return {1'b0, scaled};
    if (is_zero) return {a[31] || op == LaneOpLog2, FpInfinity};
    if (op == LaneOpRecip) return {a[31], scaled};
    if (a[31]) return FpNan;
    if (a[30:0] == FpInfinity) return op == LaneOpLog2 ? a : '0;
    return op == LaneOpLog2 ? refined : {1'b0, scaled};
  endfunction

  function automatic logic [31:0] seed_of(logic [7:0] op, logic [8:0] entry);
    case (op)
      LaneOpExp2: return Exp2Table[entry[Exp2IndexBits-1:0]];
      LaneOpLog2, LaneOpRecip: return RecipTable[entry];
      LaneOpRsqrt: return RsqrtTable[entry];
      default: return '0;
    endcase
  endfunction

  // One phase. The operands stay the same throughout an operation.
  function automatic lane_state_t fma_phase(logic [7:0] op, logic [2:0] phase, logic is_last,
                                            logic [31:0] a, logic [31:0] b, logic [31:0] c,
                                            lane_state_t state);
    /*verilator no_inline_task*/
    reduced_t reduced = reduce_argument(op, a);
    logic [31:0] y = seed_of(op, reduced.entry);
    logic [31:0] minus_m = reduced.rest | FpSign;
    logic [31:0] e = state.kept;  // `t`, for exp2
    logic [31:0] v = state.value;
    logic [31:0] p, q, r, sum;
    case ({op, phase})
      {LaneOpFma, 3'd0}: {p, q, r} = {a, b, c};
      {LaneOpFadd, 3'd0}: {p, q, r} = {a, FpOne, b};
      {LaneOpFsub, 3'd0}: {p, q, r} = {a, FpOne, b ^ FpSign};
      {LaneOpFmul, 3'd0}: {p, q, r} = {a, b, FpSign};
      {LaneOpExp2, 3'd0}: {p, q, r} = {reduced.rest, Exp2Series[1], Exp2Series[0]};
      {LaneOpExp2, 3'd1}, {LaneOpRsqrt, 3'd2}: {p, q, r} = {e, v, FpSign};
      {LaneOpRecip, 3'd0}, {LaneOpLog2, 3'd0}: {p, q, r} = {minus_m, y, FpOne};
      {LaneOpRecip, 3'd1}: {p, q, r} = {e, e, e};
      {LaneOpLog2, 3'd1}: {p, q, r} = {e, Log2Series[2], Log2Series[1]};
      {LaneOpLog2, 3'd2}: {p, q, r} = {e, v, Log2Series[0]};
      {LaneOpLog2, 3'd3}: {p, q, r} = {e, v, Log2Table[reduced.entry]};
      {LaneOpLog2, 3'd4}: {p, q, r} = {v, FpOne, fp_from_fixed(32'(signed'(reduced.power)), '0)};
      {LaneOpRsqrt, 3'd0}: {p, q, r} = {minus_m, RsqrtSquareTable[reduced.entry], FpOne};
      {LaneOpRsqrt, 3'd1}: {p, q, r} = {e, RsqrtSeries[1], RsqrtSeries[0]};
      default: {p, q, r} = {y, v, y};  // the last phase of exp2, recip and rsqrt
    endcase
    sum = fp_fma(p, q, r);
    if (phase == '0) e = op == LaneOpExp2 ? reduced.rest : sum;
    return {e, is_last ? finish(op, a, sum, reduced.power) : sum};
  endfunction

endpackage
