// The lane operations that need no floating-point multiply-add.
package tilery_lane_logic_pkg;
  import tilery_isa_pkg::*;
  import tilery_float_pkg::*;
  import tilery_lane_convert_pkg::*;
  import tilery_lane_fma_pkg::lane_state_t;

  localparam int QuotientBitsPerPhase = 32 / int'(lane_op_cycles(LaneOpIdiv));

  function automatic logic uses_divider(logic [7:0] op);
    return op inside {LaneOpIdiv, LaneOpIrem};
  endfunction

  // One phase of long division. The dividend shifts out of `value` as the quotient shifts in.
  function automatic lane_state_t divide_phase(logic [7:0] op, logic is_first, logic is_last,
                                               logic [31:0] a, logic [31:0] b, lane_state_t state);
    /*verilator no_inline_task*/
    logic [31:0] divisor = b[31] ? -b : b;
    lane_state_t next = is_first ? {32'b0, a[31] ? -a : a} : state;
    logic is_negative = a[31] ^ (op == LaneOpIdiv && b[31]);
    logic [31:0] magnitude;
    for (int i = 0; i < QuotientBitsPerPhase; i++) begin
      logic [32:0] trial;
      next  = next << 1;
      trial = 33'(next.kept) - 33'(divisor);
      if (!trial[32]) next = {trial[31:0], next.value | 32'd1};
    end
    magnitude = op == LaneOpIdiv ? next.value : next.kept;
    if (is_last) next.value = b == '0 ? '0 : is_negative ? -magnitude : magnitude;
    return next;
  endfunction

  function automatic logic [31:0] compare_floats(logic [7:0] op, logic [31:0] a, logic [31:0] b);
    logic [31:0] x = fp_flush(a);
    logic [31:0] y = fp_flush(b);
    logic is_unordered = fp_is_nan(a[30:0]) || fp_is_nan(b[30:0]);
    logic is_equal = x == y || (x[30:0] | y[30:0]) == '0;
    logic is_below = x[31] != y[31] ? x[31] : (x < y) ^ x[31];  // -0 is below +0
    case (op)
      LaneOpFeq: return 32'(!is_unordered && is_equal);
      LaneOpFlt: return 32'(!is_unordered && is_below && !is_equal);
      LaneOpFle: return 32'(!is_unordered && (is_below || is_equal));
      default:   return is_unordered ? FpNan : is_below == (op == LaneOpFmin) ? x : y;
    endcase
  endfunction

  // These return whether the operation faults for overflow, and then its value.

  function automatic logic [32:0] add_integers(logic [7:0] op, logic [31:0] a, logic [31:0] b);
    logic subtracts = op inside {LaneOpIsub, LaneOpIsubChecked};
    logic [31:0] addend = subtracts ? ~b : b;
    logic [31:0] sum = a + addend + 32'(subtracts);
    logic overflows = a[31] == addend[31] && a[31] != sum[31];
    return {overflows && op inside {LaneOpIaddChecked, LaneOpIsubChecked}, sum};
  endfunction

  function automatic logic [32:0] multiply_integers(logic [7:0] op, logic [31:0] a, logic [31:0] b);
    logic [63:0] product = 64'(a) * 64'(b);
    logic [31:0] signed_high = product[63:32] - (a[31] ? b : '0) - (b[31] ? a : '0);
    if (op == LaneOpMulHigh) return {1'b0, product[63:32]};
    return {op == LaneOpImulChecked && signed_high != {32{product[31]}}, product[31:0]};
  endfunction

  function automatic logic [32:0] logic_op(logic [7:0] op, logic [31:0] a, logic [31:0] b,
                                           logic [31:0] c);
    /*verilator no_inline_task*/
    logic is_less = signed'(a) < signed'(b);
    logic [31:0] value;
    case (op)
      LaneOpIadd, LaneOpIsub, LaneOpIaddChecked, LaneOpIsubChecked: return add_integers(op, a, b);
      LaneOpImul, LaneOpImulChecked, LaneOpMulHigh: return multiply_integers(op, a, b);
      LaneOpFmin, LaneOpFmax, LaneOpFeq, LaneOpFlt, LaneOpFle: value = compare_floats(op, a, b);
      LaneOpSelect: value = a != '0 ? b : c;
      LaneOpFloor, LaneOpRound: value = fp_to_whole(a, op == LaneOpRound);
      LaneOpToFloat: value = fp_from_fixed(a, '0);
      LaneOpToInt: value = fp_to_int(a);
      LaneOpRoundBf16: value = {fp_to_bf16(a), 16'b0};
      LaneOpRoundFp16: value = fp_from_fp16(fp_to_fp16(a));
      LaneOpImin: value = is_less ? a : b;
      LaneOpImax: value = is_less ? b : a;
      LaneOpIeq: value = 32'(a == b);
      LaneOpIlt: value = 32'(is_less);
      LaneOpIle: value = 32'(is_less || a == b);
      LaneOpBitAnd: value = a & b;
      LaneOpBitOr: value = a | b;
      LaneOpBitXor: value = a ^ b;
      LaneOpShl: value = a << b;
      LaneOpShr: value = a >> b;
      LaneOpSar: value = signed'(a) >>> (b[4:0] | {5{|b[31:5]}});
      default: value = a;
    endcase
    return {1'b0, value};
  endfunction

endpackage
