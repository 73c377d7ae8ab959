// Follows the decoder, to make each engine's task and to find the first thing that is wrong with it.
// An engine therefore never uses an address outside a memory, unless an index tells it to.
//
// It works while the instruction is in its queue. Counted from `push_i`, the extents are complete
// in cycle 3, which gives the task and its spans; cycle 4 checks those, and cycle 5 gives the verdict.
module tilery_checker
  import tilery_isa_pkg::*;
  import tilery_chip_pkg::*;
  import tilery_core_pkg::*;
  import tilery_control_pkg::*;
(
    input  logic                         clk_i,
    input  logic                         rst_ni,
    input  logic          [        40:0] dram_size_i,
    input  logic          [        40:0] shared_sram_size_i,
    input  logic                         header_i,
    input  operand_t                     last_operand_i,      // passed the decoder a cycle ago
    input  logic          [         7:0] opcode_i,
    input  logic          [StepBits-1:0] steps_i,
    input  logic          [ Engines-1:0] push_i,              // unless it is a `sync` or a `mark`
    // Only an instruction with work has a task.
    output logic          [ Engines-1:0] task_push_o,
    output copy_task_t                   copy_task_o,
    output matmul_t                      matmul_task_o,
    output vector_task_t                 vector_task_o,
    output logic          [ Engines-1:0] verdict_push_o,
    output verdict_t                     verdict_o
);

  typedef struct packed {
    logic header;
    logic [Engines-1:0] push;
    logic [7:0] opcode;
    logic [StepBits-1:0] steps;
  } event_t;

  // Entry `i` is what the decoder did `i` cycles ago.
  event_t events_q[1:3];
  operand_t second_operand_q, operand_q;

  always_ff @(posedge clk_i) begin
    events_q[1] <= '{header: header_i, push: push_i, opcode: opcode_i, steps: steps_i};
    events_q[2] <= events_q[1];
    events_q[3] <= events_q[2];
    second_operand_q <= last_operand_i;
    operand_q <= second_operand_q;
    if (!rst_ni) begin
      for (int i = 1; i <= 3; i++) events_q[i].push <= '0;
    end
  end

  extent_t extents[Extents];
  global_addr_t corners[CopySlabs+1];
  copy_t copy;
  matmul_t matmul;
  vector_t vector;
  logic [Engines-1:0] push;
  logic is_store;

  assign push = events_q[3].push;
  assign is_store = push[EngineStore];

  tilery_extents u_extents (
      .clk_i,
      .header_i (events_q[1].header),
      .opcode_i (events_q[1].opcode),
      .operand_i(last_operand_i),
      .extents_o(extents),
      .corners_o(corners)
  );

  tilery_engine_fields u_fields (
      .clk_i,
      .header_i (events_q[3].header),
      .opcode_i (events_q[3].opcode),
      .operand_i(operand_q),
      .copy_o   (copy),
      .matmul_o (matmul),
      .vector_o (vector)
  );

  // A copy's `begin` and `end`, clipped to the tile as they come.
  logic [Dims-1:0][27:0] first_q, last_q;

  always_ff @(posedge clk_i) begin
    for (int d = 0; d < Dims; d++) begin
      if (events_q[3].header) begin
        {first_q[d], last_q[d]} <= {28'd0, 28'd1};
      end else if (operand_q.valid) begin
        case (int'(operand_q.slot))
          CopySizeSlot + d: last_q[d] <= operand_q.value[27:0];
          CopyBeginSlot + d: first_q[d] <= clip(operand_q.value[39:0], copy.size[d]);
          CopyEndSlot + d: last_q[d] <= clip(operand_q.value[39:0], copy.size[d]);
          default: ;
        endcase
      end
    end
  end

  function automatic far_addr_t far(logic [30:0] value);
    return far_addr_t'({value});
  endfunction

  function automatic logic [1:0] low_bits(logic [3:0] element_type);
    return ~(2'b11 << element_shift(element_type));
  endfunction

  function automatic logic has_points(logic [Dims-1:0][27:0] size);
    logic all = 1'b1;
    for (int d = 0; d < Dims; d++) all &= size[d] != '0;
    return all;
  endfunction

  function automatic logic has_products();
    logic all = matmul.n != '0 && matmul.batch != '0;
    for (int d = 0; d < MatmulDims; d++) all &= matmul.m[d] != '0 && matmul.k[d] != '0;
    return all;
  endfunction

  function automatic copy_task_t describe_copy();
    far_addr_t base = far_addr_t'($signed(copy.global_));
    extent_t slabs = copy.indexed ? '0 : extents[CopySlabs];
    logic any_inside = 1'b1;
    for (int d = 0; d < Dims; d++) any_inside &= first_q[d] < last_q[d];
    return '{
        type_: copy.type_,
        size: copy.size,
        global_stride: copy.global_stride,
        local_stride: copy.local_stride,
        fill: copy.fill,
        add: copy.add,
        indexed: copy.indexed,
        indices: copy.indices + 31'({first_q[Dims-1], 2'b00}),
        index_limit: copy.index_limit,
        any_inside: any_inside,
        first: first_q,
        last: last_q,
        local_first:
            local_addr_t'(copy.local_) + (is_store ? local_addr_t'(extents[CopyInside].below) : '0),
        global_first:
            global_addr_t'(base) + corners[CopyGlobal] + (copy.indexed ? '0 : corners[CopySlabs]),
        global_lowest: base + extents[CopyGlobal].below + slabs.below,
        global_highest:
            (base + extents[CopyGlobal].above + slabs.above) | far(31'(low_bits(copy.type_)))
    };
  endfunction

  // Fields that are wrong whatever the addresses. A matmul's alignments all come before its bounds.
  function automatic fault_t check_fields();
    logic adds_words = is_store && (copy.type_ == TypeFp32 || copy.type_ == TypeInt32);
    if (push[EngineMatrix]) begin
      if (!MatrixTypes[matmul.type_]) return bad_operand(MatmulTypeSlot);
      if (matmul.a_k_stride[0] != 28'd1) return bad_operand(MatmulAKStrideSlot);
      if (!has_products()) return '0;
      if ((matmul.a[1:0] & low_bits(matmul.type_)) != '0) return {FaultMisaligned, 64'(matmul.a)};
      if ((matmul.b[1:0] & low_bits(matmul.type_)) != '0) return {FaultMisaligned, 64'(matmul.b)};
      return matmul.out[1:0] != '0 ? {FaultMisaligned, 64'(matmul.out)} : '0;
    end
    if (push[EngineVector]) begin
      if (int'(vector.fold) > $clog2(Lanes)) return bad_operand(VectorFoldSlot);
      if (vector.out_type >= TypeIndex) return bad_operand(VectorOutTypeSlot);
      if (int'(vector.inputs) > VectorInputs) return bad_operand(VectorInputsSlot);
      for (int i = 0; i < VectorInputs; i++) begin
        if (i < int'(vector.inputs) && int'(vector.in_type[i]) >= ElementTypes) begin
          return bad_operand(VectorInTypeSlot + i);
        end
      end
      return '0;
    end
    if (copy.type_ >= TypeIndex) return bad_operand(CopyTypeSlot);
    return copy.add && !adds_words ? bad_operand(CopyAddSlot) : '0;
  endfunction

  // The operands, in the order in which they are checked.

  typedef struct packed {
    logic valid;
    logic in_accumulators;
    logic [3:0] type_;
    far_addr_t addr;
    extent_t extent;
  } placement_t;

  function automatic placement_t place(logic valid, logic in_accumulators, logic [3:0] element_type,
                                       far_addr_t addr, extent_t extent);
    return {valid, in_accumulators, element_type, addr, extent};
  endfunction

  function automatic placement_t placement(int number, logic any_inside);
    if (push[EngineVector]) begin
      int i = greater(number - 1, 0);
      far_addr_t addr = far_addr_t'($signed(vector.in[i]));
      if (number == 0) return place(1'b1, 1'b0, vector.out_type, far(vector.out), extents[VectorOut]);
      return place(i < int'(vector.inputs) && vector.in_type[i] != TypeIndex,
                   addr >= far_addr_t'(AccumulatorBase), vector.in_type[i], addr, extents[i]);
    end
    if (push[EngineMatrix]) begin
      if (number == 0) return place(1'b1, 1'b0, matmul.type_, far(matmul.a), extents[MatmulA]);
      if (number == 1) return place(1'b1, 1'b0, matmul.type_, far(matmul.b), extents[MatmulB]);
      return place(number == 2, 1'b1, TypeFp32, far(matmul.out), extents[MatmulOut]);
    end
    // A load fills the outside elements; a store does not even read them.
    if (number == 0) begin
      return place(1'b1, 1'b0, copy.type_, far(copy.local_), extents[is_store?CopyInside : CopyTile]);
    end
    if (number == GlobalSpan) begin
      return place(any_inside, 1'b0, copy.type_, far_addr_t'($signed(copy.global_)), '0);
    end
    return place(number == 2 && any_inside && copy.indexed, 1'b0, TypeInt32, far(copy.indices),
                 {far(31'(first_q[Dims-1])) << 2, far(31'(last_q[Dims-1]) - 1'b1) << 2});
  endfunction

  logic has_work;
  span_t spans_q[Extents];
  verdict_t verdict_q;
  logic [Engines-1:0] judges_q;

  always_comb begin
    copy_task_o = '0;
    has_work  = 1'b0;
    if (push[EngineLoad] || is_store) begin
      copy_task_o = describe_copy();
      has_work  = has_points(copy.size);
    end
    if (push[EngineMatrix]) has_work = has_products();
    if (push[EngineVector]) has_work = has_points(vector.size);
  end

  always_ff @(posedge clk_i) begin
    judges_q <= rst_ni ? push : '0;
    verdict_push_o <= rst_ni ? judges_q : '0;
    if (push != '0) begin
      logic is_copy;
      is_copy = push[EngineLoad] || is_store;
      verdict_q <= '{
          has_work: has_work,
          drains: !has_work || (is_copy && copy.indexed),
          fault: check_fields()
      };
      for (int i = 0; i < Extents; i++) begin
        placement_t operand;
        span_t span;
        operand = placement(i, copy_task_o.any_inside);
        span = '{
            misaligned: (operand.addr[1:0] & low_bits(operand.type_)) != '0,
            bounded: 1'b1,
            is_global: 1'b0,
            in_accumulators: operand.in_accumulators,
            lowest: operand.addr + operand.extent.below,
            highest: (operand.addr + operand.extent.above) | far(31'(low_bits(operand.type_)))
        };
        if (is_copy && i == 0) span.bounded = !is_store || copy_task_o.any_inside;
        if (is_copy && i == GlobalSpan) begin
          {span.bounded, span.is_global} = {!copy.indexed, 1'b1};
          {span.lowest, span.highest} = {copy_task_o.global_lowest, copy_task_o.global_highest};
        end
        // Indices are named by the first that is read.
        if (span.misaligned && !(is_copy && i == 2)) span.lowest = operand.addr;
        if (!has_work || !operand.valid) {span.misaligned, span.bounded} = '0;
        spans_q[i] <= span;
      end
    end
  end

  function automatic fault_t check_span(span_t span, logic may_be_global);
    if (span.misaligned) return address_fault(FaultMisaligned, span.lowest);
    if (!span.bounded) return '0;
    if (may_be_global && span.is_global) begin
      return check_global(span.lowest, span.highest, dram_size_i, shared_sram_size_i);
    end
    if (span.in_accumulators) begin
      return check_within(FaultLocalBounds, span.lowest, span.highest, far_addr_t'(AccumulatorBase),
                          far_addr_t'(AccumulatorSize));
    end
    return check_within(FaultLocalBounds, span.lowest, span.highest, '0, far_addr_t'(ScratchpadSize));
  endfunction

  always_ff @(posedge clk_i) begin
    if (judges_q != '0) begin
      verdict_o <= verdict_q;
      for (int i = Extents - 1; i >= 0; i--) begin
        fault_t fault;
        fault = check_span(spans_q[i], i == GlobalSpan);
        if (verdict_q.fault.code == FaultNone && fault.code != FaultNone) verdict_o.fault <= fault;
      end
    end
  end

  assign task_push_o = has_work ? push : '0;
  assign matmul_task_o = matmul;
  assign vector_task_o = '{op: vector, steps: events_q[3].steps};

  logic unused;
  assign unused = ^copy;

endmodule
