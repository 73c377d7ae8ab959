// Gathers each instruction's fields as it is decoded. In the cycle after its last word, runs it or
// hands its ticket to an engine's queue, where the checker's task and verdict follow.
module tilery_sequencer
  import tilery_isa_pkg::*;
  import tilery_core_pkg::*;
  import tilery_control_pkg::*;
(
    input  logic                        clk_i,
    input  logic                        rst_ni,
    input  surroundings_t               surroundings_i,
    input  logic          [        9:0] core_number_i,
    input  logic          [  2:0][63:0] arguments_i,
    input  offset_t                     code_words_i,
    // The instruction buffer.
    input  near_t                       first_place_i,
    output near_t                       place_o,
    input  logic          [       63:0] word_i,
    input  near_t                       arrived_i,
    output fetch_plan_t                 plan_o,
    // The queues.
    input  logic          [Engines-1:0] room_i,
    input  logic                        engines_idle_i,
    output logic          [Engines-1:0] push_o,
    output ticket_t                     ticket_o,
    output logic          [Engines-1:0] task_push_o,
    output copy_task_t                  copy_task_o,
    output matmul_t                     matmul_task_o,
    output vector_task_t                vector_task_o,
    output logic          [Engines-1:0] verdict_push_o,
    output verdict_t                    verdict_o,
    output logic                        step_o,          // `word_o` is step `steps_o`
    output logic          [StepBits-1:0] steps_o,
    // `read`.
    output claim_t                      claim_o,
    input  logic                        granted_i,
    output logic                        ar_valid_o,
    input  logic                        ar_ready_i,
    output burst_t                      ar_o,
    input  logic                        r_valid_i,
    input  logic                        r_last_i,
    input  port_data_t                  r_data_i,
    // The word that is decoded in this cycle.
    output logic                        decodes_o,
    output logic          [       63:0] word_o,
    output offset_t                     offset_o,
    output logic          [       63:0] value_o,
    output logic                        starved_o,
    // The whole instruction.
    output offset_t                     start_o,
    output logic                        executes_o,
    output logic                        stalled_o,
    output logic                        blocked_o,       // by the engines or by semaphores alone
    output logic                        halted_o,
    output fault_t                      fault_o
);

  logic header, whole, is_step, malformed, leaves;
  logic [7:0] opcode;
  logic [5:0] register_number;
  logic [63:0] register_value;
  operand_t operand, last_operand;
  fetch_plan_t plan;
  fault_t form_fault, read_fault;

  tilery_decoder u_decoder (
      .clk_i,
      .rst_ni,
      .code_words_i,
      .first_place_i,
      .place_o,
      .word_i,
      .arrived_i,
      .plan_o(plan),
      .starved_o,
      .passes_o(decodes_o),
      .word_o,
      .offset_o,
      .header_o(header),
      .register_o(register_number),
      .register_value_i(register_value),
      .operand_o(operand),
      .step_o(is_step),
      .last_operand_o(last_operand),
      .opcode_o(opcode),
      .start_o,
      .steps_o,
      .malformed_o(malformed),
      .fault_o(form_fault),
      .whole_o(whole),
      .taken_i(leaves)
  );

  scalar_t scalar_q;
  read_t read_q;
  sync_t sync_q;
  mark_t mark_q;

  // Every engine's instruction starts with the two masks that a `sync` does.
  logic is_checked;
  assign is_checked = opcode inside {OpcodeLoad, OpcodeStore, OpcodeMatmul, OpcodeVector};

  always_ff @(posedge clk_i) begin
    if (header) begin
      scalar_q <= scalar_defaults();
      read_q   <= read_defaults();
      sync_q   <= sync_defaults();
      mark_q   <= mark_defaults();
    end else if (operand.valid) begin
      if (opcode == OpcodeScalar) scalar_q <= scalar_with(scalar_q, operand.slot, operand.value);
      if (opcode == OpcodeRead) read_q <= read_with(read_q, operand.slot, operand.value);
      if (opcode == OpcodeMark) mark_q <= mark_with(mark_q, operand.slot, operand.value);
      if (opcode == OpcodeSync || (is_checked && int'(operand.slot) <= SyncSignalSlot)) begin
        sync_q <= sync_with(sync_q, operand.slot, operand.value);
      end
    end
  end

  logic to_group;
  assign to_group = sync_q.scope == ScopeGroup;

  function automatic int bad_sync_slot();
    logic names_core = sync_q.scope == ScopeOne || to_group;
    if (names_core && 11'(sync_q.core) >= surroundings_i.core_count) return SyncCoreSlot;
    if (to_group && 11'(sync_q.last_core) >= surroundings_i.core_count) return SyncLastCoreSlot;
    if (to_group && sync_q.core_stride == '0) return SyncCoreStrideSlot;
    return sync_q.chip != '0 ? SyncChipSlot : 0;
  endfunction

  // A bad `sync` faults without waiting.
  assign ticket_o = '{
          is_checked: is_checked,
          is_mark: opcode == OpcodeMark,
          wait_mask: bad_sync_slot() == 0 && sync_q.take != '0 ? sync_q.wait_ : '0,
          signal_mask: sync_q.signal,
          takes_many: bad_sync_slot() == 0 && sync_q.take >> 1 != '0 && sync_q.wait_ != '0,
          take: sync_q.take,
          give: sync_q.give,
          scope: sync_q.scope,
          target: opcode == OpcodeMark ? 30'(mark_q.slot)
              : {sync_q.core_stride, to_group ? sync_q.last_core : 10'd0, sync_q.core},
          offset: start_o,
          bad_slot: 4'(bad_sync_slot())
      };

  logic runs, stopped_q, waits, bad_scalar, computes, scalar_ready, read_done, halts;
  logic [Engines-1:0] destination;
  logic [63:0] scalar_value, read_value;

  assign value_o = operand.value;
  assign step_o = is_step && !malformed && !stopped_q;
  assign bad_scalar = opcode == OpcodeScalar && scalar_q.op > ScalarOpShiftRight;
  assign runs = whole && !malformed && !bad_scalar && !stopped_q;
  assign computes = whole && opcode == OpcodeScalar;
  assign halts = runs && opcode == OpcodeHalt;

  always_comb begin
    destination = '0;
    case (opcode)
      OpcodeSync: destination[sync_q.engine] = 1'b1;
      OpcodeMark, OpcodeLoad: destination[EngineLoad] = 1'b1;
      OpcodeStore: destination[EngineStore] = 1'b1;
      OpcodeMatmul: destination[EngineMatrix] = 1'b1;
      OpcodeVector: destination[EngineVector] = 1'b1;
      default: ;
    endcase
  end

  assign push_o = runs ? destination & room_i : '0;
  assign waits = opcode == OpcodeHalt || (opcode == OpcodeRead && !read_done) ||
      (opcode == OpcodeScalar && !scalar_ready) || (destination & ~room_i) != '0;
  assign executes_o = runs && !waits;

  // The decoder does not wait to hear of a fault, and is stopped an instruction later.
  assign leaves = whole && !waits && !stopped_q;

  always_ff @(posedge clk_i) stopped_q <= rst_ni && (stopped_q || (whole && !runs));

  assign halted_o = halts && engines_idle_i;
  assign stalled_o = runs && !halts && !executes_o;
  assign blocked_o = runs && !executes_o && !halted_o && !computes &&
      (opcode != OpcodeRead || (claim_o.valid && !granted_i));

  always_comb begin
    plan_o = plan;
    plan_o.holds |= stopped_q;
  end

  always_comb begin
    fault_o = read_fault;
    if (whole && bad_scalar) fault_o = bad_operand(ScalarOpSlot);
    if (whole && malformed) fault_o = form_fault;
  end

  tilery_scalar_unit u_scalar_unit (
      .clk_i,
      .rst_ni,
      .valid_i(computes),
      .op_i(scalar_q.op),
      .a_i(scalar_q.a),
      .b_i(scalar_q.b),
      .c_i(scalar_q.c),
      .ready_o(scalar_ready),
      .value_o(scalar_value)
  );

  // One write port is enough: no operand passes while an instruction executes.
  logic writes;
  logic [5:0] write_number;
  logic [63:0] write_value;

  always_comb begin
    writes = operand.valid && opcode == OpcodeEnd;
    write_number = register_number;
    write_value = operand.value;
    if (computes) begin
      writes = scalar_ready;
      write_number = scalar_q.dst;
      write_value = scalar_value;
    end else if (read_done) begin
      writes = 1'b1;
      write_number = read_q.dst;
      write_value = read_value;
    end
  end

  tilery_scalar_registers u_registers (
      .clk_i,
      .rst_ni,
      .arguments_i,
      .core_number_i,
      .read_number_i(register_number),
      .read_value_o(register_value),
      .write_i(writes),
      .write_number_i(write_number),
      .write_value_i(write_value)
  );

  tilery_reader u_reader (
      .clk_i,
      .rst_ni,
      .dram_size_i(surroundings_i.dram_size),
      .shared_sram_size_i(surroundings_i.shared_sram_size),
      .valid_i(runs && opcode == OpcodeRead),
      .wait_i(read_q.wait_),
      .addr_i(read_q.address),
      .bytes_i(read_q.bytes),
      .claim_o,
      .granted_i,
      .fault_o(read_fault),
      .done_o(read_done),
      .value_o(read_value),
      .ar_valid_o,
      .ar_ready_i,
      .ar_o,
      .r_valid_i,
      .r_last_i,
      .r_data_i
  );

  tilery_checker u_checker (
      .clk_i,
      .rst_ni,
      .core_count_i(surroundings_i.core_count),
      .dram_size_i(surroundings_i.dram_size),
      .shared_sram_size_i(surroundings_i.shared_sram_size),
      .header_i(header),
      .slot_i(operand.slot),
      .last_operand_i(last_operand),
      .opcode_i(opcode),
      .steps_i(steps_o),
      .push_i(is_checked ? push_o : '0),
      .task_push_o,
      .copy_task_o,
      .matmul_task_o,
      .vector_task_o,
      .verdict_push_o,
      .verdict_o
  );

`ifndef SYNTHESIS
  always_ff @(posedge clk_i) begin
    if (rst_ni) begin
      one_queue_a_push : assert ($onehot0(push_o));
      no_operand_while_executing : assert (!(whole && operand.valid));
    end
  end
`endif

endmodule
