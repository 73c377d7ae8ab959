// Follows the decoder, to make each engine's task and to find the first thing that is wrong with it.
// An engine therefore never uses an address outside a memory, unless an index tells it to.
//
// It works while the instruction is in its queue. Counted from `push_i`, the extents are complete
// in cycle 3, which adds up the spans; cycle 4 checks each, and cycle 5 chooses the verdict, which
// comes in cycle 6. A copy's task comes in cycle 4, in time to be cut into pieces by then.
module tilery_checker
  import tilery_isa_pkg::*;
  import tilery_chip_pkg::*;
  import tilery_core_pkg::*;
  import tilery_control_pkg::*;
(
    input  logic                         clk_i,
    input  logic                         rst_ni,
    input  logic          [        10:0] core_count_i,
    input  logic          [        40:0] dram_size_i,
    input  logic          [        40:0] shared_sram_size_i,
    input  logic                         header_i,
    input  logic          [         7:0] slot_i,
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
  global_addr_t corners[CopyGlobal:CopySlabs];
  copy_t copy;
  matmul_t matmul;
  vector_t vector;
  logic [Engines-1:0] push;
  logic is_store;

  assign push = events_q[3].push;
  assign is_store = push[EngineStore];

  tilery_extents u_extents (
      .clk_i,
      .next_slot_i(slot_i),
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
  logic strides_slabs_q;  // it is a copy that steps through dimension 4, and has no indices

  always_ff @(posedge clk_i) begin
    if (events_q[3].header) strides_slabs_q <= 1'b0;
    if (operand_q.valid && events_q[3].opcode inside {OpcodeLoad, OpcodeStore}) begin
      if (int'(operand_q.slot) == CopyGlobalStrideSlot + Dims - 1) strides_slabs_q <= 1'b1;
      if (int'(operand_q.slot) == CopyIndexedSlot && operand_q.value[0]) strides_slabs_q <= 1'b0;
    end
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

  // The fields of the other kinds of instruction are at their defaults, so they are joined by an OR.
  function automatic far_addr_t base_of(int span);
    far_addr_t base = '0;
    if (span == VectorOut) base = far(vector.out);
    for (int i = 0; i < VectorInputs; i++) begin
      if (span == VectorIn + i) base = far_addr_t'($signed(vector.in[i]));
    end
    if (span == MatmulA) base |= far(matmul.a);
    if (span == MatmulB) base |= far(matmul.b);
    if (span == MatmulOut) base |= far(matmul.out);
    if (span == MatmulAScales) base |= far(matmul.a_scales);
    if (span == MatmulBScales) base |= far(matmul.b_scales);
    if (span == CopyLocal) base |= far(copy.local_);
    if (span == CopyGlobal) base |= far_addr_t'($signed(copy.global_));
    return span == CopyIndices ? far(copy.indices) + (far(31'(first_q[Dims-1])) << 2) : base;
  endfunction

  function automatic logic is_scaled();
    return MatrixTypes[TypeFp4] && matmul.type_ inside {TypeFp4, TypeNvfp4};
  endfunction

  function automatic logic holds_scales(int span);
    return (span == MatmulAScales || span == MatmulBScales) && is_scaled();
  endfunction

  function automatic far_addr_t above_of(int span);
    far_addr_t operand = extents[span == MatmulAScales ? MatmulA : MatmulB].above;
    return holds_scales(span) ? operand >> block_shift(matmul.type_) : extents[span%Extents].above;
  endfunction

  function automatic logic [3:0] type_of(int span);
    logic [3:0] element_type = span == VectorOut ? vector.out_type : TypeFp32;
    for (int i = 0; i < VectorInputs; i++) if (span == VectorIn + i) element_type = vector.in_type[i];
    if (span == MatmulA || span == MatmulB || holds_scales(span)) element_type |= matmul.type_;
    if (span == CopyLocal || span == CopyGlobal) element_type |= copy.type_;
    return element_type;
  endfunction

  function automatic far_addr_t lowest_of(int span);
    far_addr_t slabs = span == CopyGlobal && strides_slabs_q ? extents[CopySlabs].below : '0;
    if (span == CopyIndices) return base_of(span);
    return base_of(span) + extents[span%Extents].below + slabs;
  endfunction

  // An element is aligned, or else that is the fault, so its last byte needs no sum.
  function automatic far_addr_t highest_of(int span);
    far_addr_t slabs = span == CopyGlobal && strides_slabs_q ? extents[CopySlabs].above : '0;
    if (span == CopyIndices) return far(copy.indices) + (far(31'(last_q[Dims-1])) << 2) - 1;
    return (base_of(span) + above_of(span) + slabs) | far(31'(low_bits(type_of(span))));
  endfunction

  function automatic copy_task_t describe_copy();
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
        indices: 31'(lowest_of(CopyIndices)),
        index_limit: copy.index_limit,
        receivers: {copy.core_stride, copy.last_core, copy.core},
        any_inside: any_inside,
        first: first_q,
        last: last_q,
        local_first: local_addr_t'(lowest_of(CopyLocal)),
        global_first: global_addr_t'(copy.global_) + corners[CopyGlobal] +
            (strides_slabs_q ? corners[CopySlabs] : '0),
        global_lowest: lowest_of(CopyGlobal),
        global_highest: highest_of(CopyGlobal)
    };
  endfunction

  // Fields that are wrong whatever the addresses. A matmul's alignments all come before its bounds.
  function automatic fault_t check_fields();
    logic adds_words = is_store && (copy.type_ == TypeFp32 || copy.type_ == TypeInt32);
    if (push[EngineMatrix]) begin
      if (!MatrixTypes[matmul.type_]) return bad_operand(MatmulTypeSlot);
      if (matmul.a_k_stride[0] != 28'd1) return bad_operand(MatmulAKStrideSlot);
      if (is_scaled()) begin
        if ((matmul.k[0][3:0] & ~(4'hf << block_shift(matmul.type_))) != '0) begin
          return bad_operand(MatmulKSlot);
        end
        if (matmul.b_k_stride[0] < matmul.n) return bad_operand(MatmulBKStrideSlot);
      end
      if (!has_products()) return '0;
      if ((matmul.a[1:0] & low_bits(matmul.type_)) != '0) return {FaultMisaligned, 64'(matmul.a)};
      if ((matmul.b[1:0] & low_bits(matmul.type_)) != '0) return {FaultMisaligned, 64'(matmul.b)};
      return matmul.out[1:0] != '0 ? {FaultMisaligned, 64'(matmul.out)} : '0;
    end
    if (push[EngineVector]) begin
      if (int'(vector.fold) > $clog2(Lanes)) return bad_operand(VectorFoldSlot);
      if (!is_in_memory(vector.out_type)) return bad_operand(VectorOutTypeSlot);
      if (int'(vector.inputs) > VectorInputs) return bad_operand(VectorInputsSlot);
      for (int i = 0; i < VectorInputs; i++) begin
        if (i < int'(vector.inputs) && vector.in_type[i] >= TypeFp4) begin
          return bad_operand(VectorInTypeSlot + i);
        end
      end
      return '0;
    end
    if (!is_in_memory(copy.type_)) return bad_operand(CopyTypeSlot);
    if (copy.add && !adds_words) return bad_operand(CopyAddSlot);
    if (11'(copy.core) >= core_count_i) return bad_operand(CopyCoreSlot);
    if (11'(copy.last_core) >= core_count_i) return bad_operand(CopyLastCoreSlot);
    return copy.core_stride == '0 ? bad_operand(CopyCoreStrideSlot) : '0;
  endfunction

  logic is_copy, has_work;
  copy_task_t copy_task;
  span_t spans_q[Spans];
  verdict_t verdict_q, fields_verdict_q;
  logic [Engines-1:0] judges_q, chooses_q;

  assign is_copy = push[EngineLoad] || is_store;

  function automatic logic is_used(int span);
    for (int i = 0; i < VectorInputs; i++) begin
      if (push[EngineVector] && span == VectorIn + i) begin
        return i < int'(vector.inputs) && vector.in_type[i] != TypeIndex;
      end
    end
    if (push[EngineVector]) return span == VectorOut;
    if (push[EngineMatrix]) return span <= MatmulOut || holds_scales(span);
    if (span == CopyGlobal) return copy_task.any_inside;
    return span == CopyLocal || (span == CopyIndices && copy_task.any_inside && copy.indexed);
  endfunction

  always_comb begin
    copy_task = 'x;
    has_work = 1'b0;
    if (is_copy) begin
      copy_task = describe_copy();
      has_work = has_points(copy.size);
    end
    if (push[EngineMatrix]) has_work = has_products();
    if (push[EngineVector]) has_work = has_points(vector.size);
  end

  always_ff @(posedge clk_i) begin
    judges_q <= rst_ni ? push : '0;
    chooses_q <= rst_ni ? judges_q : '0;
    verdict_push_o <= rst_ni ? chooses_q : '0;
    if (is_copy) copy_task_o <= copy_task;
    if (push != '0) begin
      verdict_q <= '{
          has_work: has_work,
          drains: !has_work || (is_copy && copy.indexed),
          fault: check_fields()
      };
      for (int i = 0; i < Spans; i++) begin
        span_t span;
        far_addr_t base;
        base = base_of(i);
        span = '{
            misaligned: (base[1:0] & low_bits(type_of(i))) != '0,
            bounded: 1'b1,
            is_global: is_copy && i == CopyGlobal,
            may_reach_peers: is_store && i == CopyGlobal && !copy.add,
            in_accumulators: i == MatmulOut && push[EngineMatrix],
            lowest: lowest_of(i),
            highest: highest_of(i)
        };
        if (span.misaligned) span.lowest = base;
        if (push[EngineVector] && i != VectorOut && i != CopyIndices) begin
          span.in_accumulators = base >= far_addr_t'(AccumulatorBase);
        end
        // A load fills the outside elements; a store does not even read them.
        if (is_store && i == CopyLocal) span.bounded = copy_task.any_inside;
        if (i == CopyGlobal) span.bounded = !copy.indexed;
        if (!has_work || !is_used(i)) {span.misaligned, span.bounded} = '0;
        spans_q[i] <= span;
      end
    end
  end

  function automatic fault_t check_span(span_t span, logic may_be_global);
    if (span.misaligned) return address_fault(FaultMisaligned, span.lowest);
    if (!span.bounded) return '0;
    if (may_be_global && span.is_global) begin
      if (span.may_reach_peers && span.lowest >= far_addr_t'(PeerScratchpadBase)) begin
        return check_within(FaultGlobalBounds, span.lowest, span.highest,
                            far_addr_t'(PeerScratchpadBase), far_addr_t'(ScratchpadSize));
      end
      return check_global(span.lowest, span.highest, dram_size_i, shared_sram_size_i);
    end
    if (span.in_accumulators) begin
      return check_within(FaultLocalBounds, span.lowest, span.highest, far_addr_t'(AccumulatorBase),
                          far_addr_t'(AccumulatorSize));
    end
    return check_within(FaultLocalBounds, span.lowest, span.highest, '0, far_addr_t'(ScratchpadSize));
  endfunction

  fault_t faults_q[Spans];

  always_ff @(posedge clk_i) begin
    if (judges_q != '0) begin
      fields_verdict_q <= verdict_q;
      for (int i = 0; i < Spans; i++) faults_q[i] <= check_span(spans_q[i], i == CopyGlobal);
    end
  end

  always_ff @(posedge clk_i) begin
    if (chooses_q != '0) begin
      verdict_o <= fields_verdict_q;
      if (fields_verdict_q.fault.code == FaultNone) begin
        for (int i = Spans - 1; i >= 0; i--) begin
          if (faults_q[i].code != FaultNone) verdict_o.fault <= faults_q[i];
        end
      end
    end
  end

  always_comb begin
    task_push_o = has_work ? push : '0;
    task_push_o[EngineLoad] = judges_q[EngineLoad] && verdict_q.has_work;
    task_push_o[EngineStore] = judges_q[EngineStore] && verdict_q.has_work;
  end

  assign matmul_task_o = matmul;
  assign vector_task_o = '{op: vector, steps: events_q[3].steps};

  logic unused;
  assign unused = ^copy;

endmodule
