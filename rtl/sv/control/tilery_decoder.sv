// Walks the code a word a cycle, once all of an instruction's words have arrived, and finds what is
// wrong with its form. The instruction is `whole_o` from the cycle after its last word, until the
// cycle of `taken_i`, in which the next header may pass.
module tilery_decoder
  import tilery_isa_pkg::*;
  import tilery_core_pkg::*;
  import tilery_control_pkg::*;
(
    input  logic                    clk_i,
    input  logic                    rst_ni,
    input  offset_t                 code_words_i,
    // The instruction buffer.
    input  logic     [        63:0] word_i,
    input  offset_t                 arrived_i,
    output offset_t                 next_o,
    output offset_t                 oldest_o,
    output offset_t                 stop_o,
    output logic                    restart_o,
    output offset_t                 demand_o,
    output logic                    starved_o,
    // The word that passes in this cycle.
    output logic                    passes_o,
    output offset_t                 offset_o,
    output logic                    header_o,
    output logic     [         5:0] register_o,
    input  logic     [        63:0] register_value_i,
    output operand_t                operand_o,
    output logic                    step_o,
    // The instruction, from the cycle after its header.
    output logic     [         7:0] opcode_o,
    output offset_t                 start_o,
    output logic     [StepBits-1:0] steps_o,           // those that have passed
    output fault_t                  fault_o,
    output logic                    whole_o,
    input  logic                    taken_i
);

  header_word_t header;
  operand_word_t operand;
  step_word_t step;
  assign header = word_i;
  assign operand = word_i;
  assign step = word_i;

  logic [63:0] header_q;
  logic [7:0] operands_left_q, steps_left_q;
  logic [8:0] least_slot_q;
  loop_t loop_q, loop_d;
  logic at_header, is_last, in_loop, loop_refused;
  offset_t instruction_end, loop_body, loop_end, jump;
  logic [7:0] opcode;
  header_word_t latest_header;

  assign latest_header = header_q;
  assign at_header = operands_left_q == '0 && steps_left_q == '0;
  assign opcode_o = latest_header.opcode;
  assign opcode = at_header ? header.opcode : opcode_o;
  assign instruction_end = offset_o + 1'b1 + offset_t'(header.operands) + offset_t'(header.steps);

  // Faults that stop an instruction before any of its words pass.
  fault_t early_fault, loop_fault;
  logic may_begin, has_header;

  assign loop_fault = {FaultBadLoop, in_loop ? 64'(offset_t'(loop_end - loop_body)) : 64'd0};
  assign may_begin = at_header && (!whole_o || taken_i);
  assign has_header = offset_o < arrived_i;

  always_comb begin
    early_fault = '0;
    if (offset_o >= code_words_i) early_fault = {FaultIllegalInstruction, 64'd0};
    else if (!has_header) early_fault = '0;
    else if (in_loop && instruction_end > loop_end) early_fault = loop_fault;
    else if (instruction_end > code_words_i) early_fault = {FaultIllegalInstruction, word_i};
  end

  assign demand_o = !at_header ? offset_o : has_header ? instruction_end : offset_o + 1'b1;
  assign starved_o = may_begin && demand_o > arrived_i;
  assign header_o = may_begin && demand_o <= arrived_i && early_fault.code == FaultNone;
  assign passes_o = header_o || !at_header;
  assign step_o = operands_left_q == '0 && steps_left_q != '0;
  assign register_o = operand.reg_;
  assign operand_o = '{
          valid: operands_left_q != '0,
          slot: operand.slot,
          value: register_value_i + 64'($signed(operand.constant))
      };
  assign is_last = at_header ? header_o && header.operands == '0 && header.steps == '0
                             : 9'(operands_left_q) + 9'(steps_left_q) == 9'd1;
  assign next_o = passes_o ? jump : offset_o;

  always_comb begin
    loop_d = at_header ? loop_defaults() : loop_q;
    if (operand_o.valid) loop_d = loop_with(loop_q, operand_o.slot, operand_o.value);
  end

  tilery_loops u_loops (
      .clk_i,
      .rst_ni,
      .code_words_i,
      .start_i(at_header ? offset_o : start_o),
      .following_i(offset_o + 1'b1),
      .open_i(is_last && opcode == OpcodeLoop),
      .loop_i(loop_d),
      .close_i(is_last && opcode == OpcodeEnd),
      .refused_o(loop_refused),
      .next_o(jump),
      .active_o(in_loop),
      .body_o(loop_body),
      .end_o(loop_end),
      .oldest_o,
      .stop_o,
      .restart_o
  );

  function automatic logic is_illegal();
    if (at_header) begin
      return !is_opcode(header.opcode) || header.reserved != '0 ||
          int'(header.steps) > (header.opcode == OpcodeVector ? LaneProgramLength : 0);
    end
    if (operand_o.valid) begin
      return 9'(operand.slot) < least_slot_q || operand.slot >= slot_count(opcode_o);
    end
    return step.reserved != '0 || int'(step.op) >= LaneOps || int'(step.a) > LaneRegisters ||
        int'(step.b) > LaneRegisters || int'(step.c) > LaneRegisters;
  endfunction

  // An illegal word outranks every other fault; of those the first found stands.
  function automatic fault_t fault_so_far();
    if (is_illegal()) return {FaultIllegalInstruction, at_header ? word_i : header_q};
    if (!at_header && fault_o.code != FaultNone) return fault_o;
    if (at_header && (in_loop && instruction_end == loop_end) != (header.opcode == OpcodeEnd)) begin
      return loop_fault;
    end
    if (operand_o.valid && !slot_holds(opcode_o, operand_o.slot, operand_o.value)) begin
      return bad_operand(int'(operand_o.slot));
    end
    return loop_refused ? {FaultBadLoop, 64'(loop_d.length)} : '0;
  endfunction

  always_ff @(posedge clk_i) begin
    if (!rst_ni) begin
      offset_o <= '0;
      operands_left_q <= '0;
      steps_left_q <= '0;
      whole_o <= 1'b0;
    end else if (passes_o) begin
      offset_o <= next_o;
      whole_o  <= is_last;
      loop_q   <= loop_d;
      fault_o  <= fault_so_far();
      if (at_header) begin
        header_q <= word_i;
        start_o <= offset_o;
        operands_left_q <= header.operands;
        steps_left_q <= header.steps;
        least_slot_q <= '0;
        steps_o <= '0;
      end else if (operand_o.valid) begin
        operands_left_q <= operands_left_q - 1'b1;
        least_slot_q <= 9'(operand.slot) + 1'b1;
      end else begin
        steps_left_q <= steps_left_q - 1'b1;
        steps_o <= steps_o + 1'b1;
      end
    end else if (may_begin) begin
      whole_o <= early_fault.code != FaultNone;
      fault_o <= early_fault;
      start_o <= offset_o;
    end
  end

  logic unused;
  assign unused = ^{step.dst, step.immediate, latest_header[63:8]};

`ifndef SYNTHESIS
  always_ff @(posedge clk_i) begin
    if (rst_ni) begin
      only_whole_is_taken : assert (!taken_i || whole_o);
      word_has_arrived : assert (!passes_o || offset_o < arrived_i);
    end
  end
`endif

endmodule
