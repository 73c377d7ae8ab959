// Walks the code a word a cycle, once all of an instruction's words have arrived, and finds what is
// wrong with its form. The instruction is `whole_o` from the cycle after its last word, until the
// cycle of `taken_i`, in which the next header may pass. What follows a malformed one is nonsense.
//
// The word being decoded is in a register, and the instruction buffer is read one word ahead of it.
module tilery_decoder
  import tilery_isa_pkg::*;
  import tilery_core_pkg::*;
  import tilery_control_pkg::*;
(
    input  logic                    clk_i,
    input  logic                    rst_ni,
    input  offset_t                 code_words_i,
    // The instruction buffer.
    input  near_t                   first_place_i,     // of the code's first word
    output near_t                   place_o,           // of the next cycle's `word_i`
    input  logic     [        63:0] word_i,
    input  near_t                   arrived_i,
    output fetch_plan_t             plan_o,
    output logic                    starved_o,
    // The word that passes in this cycle.
    output logic                    passes_o,
    output logic     [        63:0] word_o,
    output offset_t                 offset_o,
    output logic                    header_o,
    output logic     [         5:0] register_o,
    input  logic     [        63:0] register_value_i,
    output operand_t                operand_o,
    output logic                    step_o,
    // The instruction, from the cycle after its header.
    output operand_t                last_operand_o,    // `operand_o` a cycle later
    output logic     [         7:0] opcode_o,
    output offset_t                 start_o,
    output logic     [StepBits-1:0] steps_o,           // those that have passed
    output logic                    malformed_o,
    output fault_t                  fault_o,
    output logic                    whole_o,
    input  logic                    taken_i
);

  header_word_t header, header_q;
  operand_word_t operand;
  step_word_t step;
  assign header = word_o;
  assign operand = word_o;
  assign step = word_o;

  logic [7:0] operands_left_q, steps_left_q;
  logic [8:0] least_slot_q, words_q;  // of the instruction, if `word_o` is its header
  logic at_header_q, has_word_q, skipped_q, is_last, ends_body, in_loop;
  near_t readable_q;  // a word can be in the register two cycles after it was written to the buffer
  offset_t left_q;  // words from this one to the end of the innermost loop, or else of the code
  offset_t loop_body, left_after_loop;
  logic [23:0] loop_length;

  assign opcode_o = header_q.opcode;

  function automatic logic [8:0] words_of(logic [15:0] counts);
    return 9'(counts[15:8]) + 9'(counts[7:0]) + 1'b1;
  endfunction

  // Faults that stop an instruction before any of its words pass.
  fault_t early_fault, loop_fault;
  logic may_begin, has_words, stops_early;

  assign loop_fault = {FaultBadLoop, in_loop ? 64'(loop_length) : 64'd0};
  assign may_begin = at_header_q && (!whole_o || taken_i);
  assign has_words = has_word_q && near_t'(words_q) <= near_t'(readable_q - near_t'(offset_o));
  assign stops_early = !skipped_q && left_q[39:9] == '0 &&
      (left_q[8:0] == '0 || (has_word_q && words_q > left_q[8:0]));
  assign early_fault = in_loop ? loop_fault : {FaultIllegalInstruction, left_q == '0 ? '0 : word_o};

  assign starved_o = may_begin && !has_words;
  assign header_o = may_begin && has_words && !stops_early;
  assign passes_o = header_o || !at_header_q;
  assign step_o = operands_left_q == '0 && steps_left_q != '0;
  assign register_o = operand.reg_;
  assign operand_o = '{
          valid: operands_left_q != '0,
          slot: operand.slot,
          value: register_value_i + 64'($signed(operand.constant))
      };
  assign ends_body = 9'(operands_left_q) + 9'(steps_left_q) == 9'd1;
  assign is_last = at_header_q ? header.operands == '0 && header.steps == '0 : ends_body;

  // Where to go on. A loop's last word is its length, or else it is refused.

  logic [39:0] count_q;
  logic [63:0] first_word;
  offset_t past;
  near_t demand_q;
  fault_t fault_q;
  logic is_bad_loop;
  logic opens, closes, skips, repeats, returns, refetches, is_too_deep, has_word_d;

  assign past = offset_o + register_value_i[39:0] + operand.constant[39:0] + 1'b1;
  assign opens = ends_body && opcode_o == OpcodeLoop;
  assign closes = at_header_q ? header_o && is_last && header.opcode == OpcodeEnd
                              : ends_body && opcode_o == OpcodeEnd;
  assign skips = opens && $signed(count_q) <= 0;
  assign returns = closes && repeats;

  tilery_loops u_loops (
      .clk_i,
      .rst_ni,
      .code_words_i,
      .offset_i(offset_o),
      .word_i(word_o),
      .passes_i(passes_o),
      .start_i(near_t'({at_header_q ? offset_o : start_o})),
      .open_i(opens),
      .operands_i(header_q.operands[1:0]),
      .count_i(count_q),
      .length_i(operand_o.value[23:0]),
      .past_i(past),
      .left_i(left_q - 1'b1),
      .close_i(closes),
      .too_deep_o(is_too_deep),
      .active_o(in_loop),
      .repeats_o(repeats),
      .refetches_o(refetches),
      .body_o(loop_body),
      .first_word_o(first_word),
      .length_o(loop_length),
      .left_after_o(left_after_loop),
      .oldest_o(plan_o.oldest),
      .stop_o(plan_o.stop),
      .restart_o(plan_o.restart)
  );

  assign plan_o.target = opens ? past : loop_body;
  assign plan_o.demand = demand_q;
  assign plan_o.holds = is_bad_loop || fault_q.code != FaultNone;

  // Each way's place is added up before it is known which is taken.
  always_comb begin
    near_t here, arrived;
    here = first_place_i + near_t'(offset_o);
    arrived = arrived_i - near_t'(offset_o);
    if (skips) begin
      has_word_d = 1'b0;
      place_o = here + near_t'(register_value_i) + near_t'(operand.constant) + 1;
    end else if (returns) begin
      has_word_d = !refetches;
      place_o = first_place_i + near_t'(loop_body) + 1;
    end else if (passes_o) begin
      has_word_d = arrived > 1;
      place_o = has_word_d ? here + 2 : here + 1;
    end else begin
      has_word_d = arrived > 0;
      place_o = has_word_d ? here + 1 : here;
    end
  end

  // Faults in the words that pass. Those that depend on an operand's value are found a cycle later.

  offset_t longest_q;  // that the last word's loop may be
  logic ends_loop_q, is_out_of_range, has_length;

  function automatic logic is_illegal();
    if (at_header_q) begin
      return !is_opcode(header.opcode) || header.reserved != '0 ||
          int'(header.steps) > (header.opcode == OpcodeVector ? LaneProgramLength : 0);
    end
    if (operand_o.valid) begin
      return 9'(operand.slot) < least_slot_q || operand.slot >= slot_count(opcode_o);
    end
    return step.reserved != '0 || int'(step.op) >= LaneOps || int'(step.a) > LaneRegisters ||
        int'(step.b) > LaneRegisters || int'(step.c) > LaneRegisters;
  endfunction

  assign is_out_of_range = last_operand_o.valid &&
      !slot_holds(opcode_o, last_operand_o.slot, last_operand_o.value);
  assign has_length = last_operand_o.valid && int'(last_operand_o.slot) == LoopLengthSlot;
  assign is_bad_loop = ends_loop_q && (!has_length || is_too_deep || last_operand_o.value[23:0] == '0 ||
                                       offset_t'(last_operand_o.value[23:0]) > longest_q);
  assign malformed_o = fault_q.code != FaultNone || is_out_of_range || is_bad_loop;

  // An illegal word outranks every other fault; of those the first found stands.
  always_comb begin
    fault_o = '0;
    if (is_bad_loop) fault_o = {FaultBadLoop, has_length ? 64'(last_operand_o.value[23:0]) : 64'd0};
    if (is_out_of_range) fault_o = bad_operand(int'(last_operand_o.slot));
    if (fault_q.code != FaultNone) fault_o = fault_q;
  end

  always_ff @(posedge clk_i) begin
    has_word_q <= has_word_d;
    readable_q <= arrived_i;
    last_operand_o <= operand_o;
    ends_loop_q <= opens || (header_o && is_last && header.opcode == OpcodeLoop);
    fault_q <= fault_o;
    skipped_q <= skips;
    demand_q <= near_t'(offset_o) + (!at_header_q ? '0 : has_word_q ? near_t'(words_q) : 1);
    // A loop within another must leave room for that one's `end`.
    if (opens) longest_q <= in_loop && left_q != 1 ? left_q - 2 : left_q - 1'b1;
    if (skipped_q) left_q <= left_q - offset_t'(last_operand_o.value[23:0]);
    if (returns) {word_o, words_q} <= {first_word, words_of(first_word[23:8])};
    else if (passes_o || !has_word_q) {word_o, words_q} <= {word_i, words_of(word_i[23:8])};

    if (passes_o) begin
      offset_o <= skips ? past : returns ? loop_body : offset_o + 1'b1;
      if (opens && !skips) left_q <= offset_t'(operand_o.value[23:0]);
      else if (closes) left_q <= repeats ? offset_t'(loop_length) : left_after_loop;
      else left_q <= left_q - 1'b1;
      at_header_q <= is_last;
      whole_o <= is_last;
      if (at_header_q) begin
        header_q <= header;
        start_o <= offset_o;
        operands_left_q <= header.operands;
        steps_left_q <= header.steps;
        least_slot_q <= '0;
        steps_o <= '0;
        count_q <= 40'd1;
        if ((in_loop && left_q == offset_t'(words_q)) != (header.opcode == OpcodeEnd)) begin
          fault_q <= loop_fault;
        end
      end else if (operand_o.valid) begin
        operands_left_q <= operands_left_q - 1'b1;
        least_slot_q <= 9'(operand.slot) + 1'b1;
        count_q <= operand_o.value[39:0];
      end else begin
        steps_left_q <= steps_left_q - 1'b1;
        steps_o <= steps_o + 1'b1;
      end
      if (is_illegal()) fault_q <= {FaultIllegalInstruction, at_header_q ? header : header_q};
    end else if (may_begin) begin
      whole_o <= stops_early;
      start_o <= offset_o;
      if (stops_early) fault_q <= early_fault;
    end

    if (!rst_ni) begin
      offset_o <= '0;
      at_header_q <= 1'b1;
      left_q <= code_words_i;
      has_word_q <= 1'b0;
      skipped_q <= 1'b0;
      operands_left_q <= '0;
      steps_left_q <= '0;
      whole_o <= 1'b0;
      last_operand_o.valid <= 1'b0;
      ends_loop_q <= 1'b0;
      fault_q <= '0;
    end
  end

  logic unused;
  assign unused = ^{step.dst, step.immediate};

`ifndef SYNTHESIS
  always_ff @(posedge clk_i) begin
    if (rst_ni) begin
      only_whole_is_taken : assert (!taken_i || whole_o);
      word_has_arrived : assert (!passes_o || has_word_q);
    end
  end
`endif

endmodule
