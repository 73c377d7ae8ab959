// A phase of a lane operation, cut into stages of a cycle each.
//
//   stage      multiply-add unit               divider       the rest
//   prepare    chooses operands, reads tables  magnitudes    `logic_op`
//   multiply   multiplies, aligns the addend   a bit         `convert_op`
//   add        adds                            another bit   widens an fp16 or fp8
//   normalise  shifts, or signs an integer     sign          signs an int32
//   finish     rounds
//
// A function is shared among the lanes, by Verilator, only if it returns at most 64 bits, hence `out`.
package tilery_lane_stages_pkg;
  import tilery_isa_pkg::*;
  import tilery_float_pkg::*;
  import tilery_lane_convert_pkg::*;
  import tilery_lane_fma_pkg::*;
  import tilery_lane_function_pkg::*;
  import tilery_lane_logic_pkg::*;

  typedef struct packed {
    logic [7:0] op;
    logic [3:0] number;
    logic is_last;
  } phase_t;

  // What a phase leaves for the next. After the last, `value` is the result.
  typedef struct packed {
    logic [31:0] kept;
    logic [31:0] value;
  } lane_state_t;

  // What every stage hands on.
  typedef struct packed {
    phase_t phase;
    logic rounds;  // the multiply-add unit has the result, and not `state.value`
    logic negates;  // an integer product, quotient, remainder or conversion
    logic overflows;
    logic divides_by_zero;
    logic [8:0] power;
    lane_state_t state;
  } work_t;

  typedef struct packed {
    work_t work;
    fma_operands_t operands;
  } prepared_t;

  typedef struct packed {
    work_t work;
    logic [31:0] divisor;
    fma_terms_t terms;
  } multiplied_t;

  typedef struct packed {
    work_t work;
    fma_sum_t sum;
  } added_t;

  typedef struct packed {
    work_t work;
    fma_unrounded_t unrounded;
  } normalised_t;

  function automatic logic divides(logic [7:0] op);
    return op inside {LaneOpIdiv, LaneOpIrem};
  endfunction

  function automatic logic multiplies_integers(logic [7:0] op);
    return op inside {LaneOpImul, LaneOpImulChecked, LaneOpMulHigh};
  endfunction

  function automatic logic [31:0] negated_if(logic negates, logic [31:0] a);
    return negates ? -a : a;
  endfunction

  // A step of long division. The dividend shifts out of `value` as the quotient shifts in.
  function automatic lane_state_t divide_bit(lane_state_t state, logic [31:0] divisor);
    lane_state_t next = state << 1;
    logic [32:0] trial = 33'(next.kept) - 33'(divisor);
    return trial[32] ? next : {trial[31:0], next.value | 32'd1};
  endfunction

  // The operands stay the same throughout an operation. `x` is `split_argument` of `a`.
  function automatic void prepare_stage(phase_t phase, logic [31:0] a, logic [31:0] b,
                                        logic [31:0] c, argument_t x, lane_state_t state,
                                        output prepared_t out);
    /*verilator no_inline_task*/
    logic [31:0] a_size = negated_if(a[31], a);
    logic [31:0] b_size = negated_if(b[31], b);
    work_t work = '{phase: phase, rounds: 1'b1, state: state, default: '0};
    fma_operands_t operands = '0;
    logic is_special;
    case (phase.op)
      LaneOpFma: operands = real_operands(a, b, c);
      LaneOpFadd: operands = real_operands(a, FpOne, b);
      LaneOpFsub: operands = real_operands(a, FpOne, b ^ FpSign);
      LaneOpFmul: operands = real_operands(a, b, FpSign);
      LaneOpToFloat: operands = {whole_factor(a[31], a_size), whole_factor(1'b0, 32'd1), FpSign};
      LaneOpExp2, LaneOpLog2, LaneOpRecip, LaneOpRsqrt: begin
        {operands, work.power} =
            function_phase(phase.op, phase.number[2:0], a, x, state.kept, state.value);
        {is_special, work.state.value} = function_special(phase.op, a);
        work.rounds = !is_special;
      end
      LaneOpMulHigh: begin
        work.rounds = 1'b0;
        operands = {whole_factor(1'b0, a), whole_factor(1'b0, b), 32'b0};
      end
      LaneOpImul, LaneOpImulChecked, LaneOpIdiv, LaneOpIrem: begin
        work.rounds = 1'b0;
        work.negates = a[31] ^ (b[31] && phase.op != LaneOpIrem);
        work.divides_by_zero = divides(phase.op) && b == '0;
        if (phase.number == '0) work.state = {32'b0, a_size};
        operands = {whole_factor(1'b0, a_size), whole_factor(1'b0, b_size), 32'b0};
      end
      default: begin
        work.rounds = 1'b0;
        work.negates = a[31];
        {work.overflows, work.state.value} = logic_op(phase.op, a, b, c);
      end
    endcase
    out = {work, operands};
  endfunction

  function automatic void multiply_stage(prepared_t in, output multiplied_t out);
    /*verilator no_inline_task*/
    work_t work = in.work;
    logic [32:0] special = fma_special(in.operands);
    fma_terms_t terms = '0;
    if (work.rounds || multiplies_integers(work.phase.op)) terms = fma_multiply(in.operands);
    if (work.rounds) {work.rounds, work.state.value} = {!special[32], special[31:0]};
    else if (divides(work.phase.op)) work.state = divide_bit(work.state, in.operands.q.significand);
    else work.state.value = convert_op(work.phase.op, work.state.value);
    out = {work, in.operands.q.significand, terms};
  endfunction

  function automatic void add_stage(multiplied_t in, output added_t out);
    /*verilator no_inline_task*/
    work_t work = in.work;
    if (divides(work.phase.op)) work.state = divide_bit(work.state, in.divisor);
    if (work.phase.op == LaneOpRoundFp16) work.state.value = fp_from_fp16(in.work.state.value[15:0]);
    if (work.phase.op == LaneOpRoundFp8 || work.phase.op == LaneOpRoundFp8E5m2) begin
      work.state.value = fp_from_fp8(in.work.state.value[7:0], work.phase.op == LaneOpRoundFp8E5m2);
    end
    out = {work, fma_add(in.terms)};
  endfunction

  function automatic void normalise_stage(added_t in, output normalised_t out);
    /*verilator no_inline_task*/
    work_t work = in.work;
    logic [7:0] op = work.phase.op;
    logic [63:0] product = in.sum.magnitude[ProductLow+:64];
    logic [31:0] size = multiplies_integers(op) ? product[31:0]
        : op == LaneOpIrem ? work.state.kept : work.state.value;
    fma_unrounded_t unrounded = '0;
    if (work.rounds) unrounded = fma_normalise(in.sum, work.power);
    if (op == LaneOpMulHigh) begin
      work.state.value = product[63:32];
    end else if (multiplies_integers(op) || op == LaneOpToInt || (divides(op) && work.phase.is_last)) begin
      work.state.value = work.divides_by_zero ? '0 : negated_if(work.negates, size);
    end
    if (op == LaneOpImulChecked) begin
      work.overflows = product[63:31] != '0 && !(work.negates && product == 64'h8000_0000);
    end
    out = {work, unrounded};
  endfunction

  function automatic lane_state_t finish_stage(normalised_t in);
    /*verilator no_inline_task*/
    lane_state_t state = in.work.state;
    logic unused_work = ^in.work;
    if (in.work.rounds) state.value = fma_round(in.unrounded);
    if (in.work.phase.number == '0 && !divides(in.work.phase.op)) state.kept = state.value;
    return state;
  endfunction

endpackage
