// Gathers each instruction's fields as it is decoded. In the cycle after its last word, runs it or
// hands it to an engine's queue.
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
    input  logic          [       63:0] word_i,
    input  offset_t                     arrived_i,
    output offset_t                     next_o,
    output offset_t                     oldest_o,
    output offset_t                     stop_o,
    output logic                        restart_o,
    output offset_t                     demand_o,
    // The queues.
    input  logic          [Engines-1:0] room_i,
    input  logic                        engines_idle_i,
    output logic          [Engines-1:0] push_o,
    output ticket_t                     ticket_o,
    output copy_task_t                  copy_task_o,
    output matmul_t                     matmul_task_o,
    output vector_task_t                vector_task_o,
    output logic                        step_o,          // `word_i` is step `vector_task_o.steps`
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

  logic header, whole, is_step;
  logic [7:0] opcode;
  logic [5:0] register_number;
  logic [63:0] register_value;
  logic [StepBits-1:0] steps;
  operand_t operand;
  fault_t form_fault, read_fault;

  tilery_decoder u_decoder (
      .clk_i,
      .rst_ni,
      .code_words_i,
      .word_i,
      .arrived_i,
      .next_o,
      .oldest_o,
      .stop_o,
      .restart_o,
      .demand_o,
      .starved_o,
      .passes_o(decodes_o),
      .offset_o,
      .header_o(header),
      .register_o(register_number),
      .register_value_i(register_value),
      .operand_o(operand),
      .step_o(is_step),
      .opcode_o(opcode),
      .start_o,
      .steps_o(steps),
      .fault_o(form_fault),
      .whole_o(whole),
      .taken_i(executes_o)
  );

  scalar_t scalar_q;
  read_t read_q;
  sync_t sync_q;
  mark_t mark_q;
  copy_t copy_q;
  matmul_t matmul_q;
  vector_t vector_q;

  always_ff @(posedge clk_i) begin
    if (header) begin
      scalar_q <= scalar_defaults();
      read_q   <= read_defaults();
      sync_q   <= sync_defaults();
      mark_q   <= mark_defaults();
      copy_q   <= copy_defaults();
      matmul_q <= matmul_defaults();
      vector_q <= vector_defaults();
    end else if (operand.valid) begin
      case (opcode)
        OpcodeScalar: scalar_q <= scalar_with(scalar_q, operand.slot, operand.value);
        OpcodeRead: read_q <= read_with(read_q, operand.slot, operand.value);
        OpcodeSync: sync_q <= sync_with(sync_q, operand.slot, operand.value);
        OpcodeMark: mark_q <= mark_with(mark_q, operand.slot, operand.value);
        OpcodeLoad, OpcodeStore: copy_q <= copy_with(copy_q, operand.slot, operand.value);
        OpcodeMatmul: matmul_q <= matmul_with(matmul_q, operand.slot, operand.value);
        OpcodeVector: vector_q <= vector_with(vector_q, operand.slot, operand.value);
        default: ;
      endcase
    end
  end

  assign value_o = operand.value;
  assign step_o = is_step && form_fault.code == FaultNone;
  assign matmul_task_o = matmul_q;
  assign vector_task_o = '{op: vector_q, steps: steps};

  logic runs, bad_scalar, read_done, halts;
  logic [Engines-1:0] destination;
  logic [63:0] read_value;

  assign bad_scalar = opcode == OpcodeScalar && scalar_q.op > ScalarOpShiftRight;
  assign runs = whole && form_fault.code == FaultNone && !bad_scalar;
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
  assign executes_o = runs && !halts &&
      (opcode == OpcodeRead ? read_done : (destination & ~room_i) == '0);
  assign halted_o = halts && engines_idle_i;
  assign stalled_o = runs && !halts && !executes_o;
  assign blocked_o = runs && !executes_o && !halted_o &&
      (opcode != OpcodeRead || (claim_o.valid && !granted_i));

  always_comb begin
    fault_o = read_fault;
    if (whole && bad_scalar) fault_o = bad_operand(ScalarOpSlot);
    if (whole && form_fault.code != FaultNone) fault_o = form_fault;
  end

  function automatic logic [63:0] apply(logic [3:0] op, logic signed [63:0] a,
                                        logic signed [63:0] b);
    case (op)
      ScalarOpAdd: return a + b;
      ScalarOpSub: return a - b;
      ScalarOpMul: return a * b;
      ScalarOpMin: return a < b ? a : b;
      ScalarOpMax: return a < b ? b : a;
      ScalarOpLess: return 64'(a < b);
      ScalarOpEqual: return 64'(a == b);
      ScalarOpBitAnd: return a & b;
      ScalarOpBitOr: return a | b;
      default: return a >>> b[5:0];
    endcase
  endfunction

  // One write port is enough: no operand passes while an instruction executes.
  logic writes;
  logic [5:0] write_number;
  logic [63:0] write_value;

  always_comb begin
    writes = operand.valid && opcode == OpcodeEnd;
    write_number = register_number;
    write_value = operand.value;
    if (runs && opcode == OpcodeScalar) begin
      writes = 1'b1;
      write_number = scalar_q.dst;
      write_value = apply(scalar_q.op, scalar_q.a, scalar_q.b) + scalar_q.c;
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

  extent_t extents[Extents];
  far_addr_t corners[CopyTile];

  tilery_extents u_extents (
      .clk_i,
      .clear_i(header),
      .opcode_i(opcode),
      .operand_i(operand),
      .copy_i(copy_q),
      .matmul_i(matmul_q),
      .vector_i(vector_q),
      .extents_o(extents),
      .corners_o(corners)
  );

  tilery_checker u_checker (
      .valid_i(push_o != '0),
      .surroundings_i,
      .opcode_i(opcode),
      .offset_i(start_o),
      .sync_i(sync_q),
      .mark_i(mark_q),
      .copy_i(copy_q),
      .matmul_i(matmul_q),
      .vector_i(vector_q),
      .extents_i(extents),
      .corners_i(corners),
      .ticket_o,
      .copy_task_o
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
