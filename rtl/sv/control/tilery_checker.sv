// Makes an instruction's ticket, with the first thing that is wrong with it. An engine therefore
// never forms an address outside a memory, unless an index tells it to.
module tilery_checker
  import tilery_isa_pkg::*;
  import tilery_chip_pkg::*;
  import tilery_core_pkg::*;
  import tilery_control_pkg::*;
(
    input  logic                valid_i,
    input  surroundings_t       surroundings_i,
    input  logic          [7:0] opcode_i,
    input  offset_t             offset_i,
    input  sync_t               sync_i,
    input  mark_t               mark_i,
    input  copy_t               copy_i,
    input  matmul_t             matmul_i,
    input  vector_t             vector_i,
    input  extent_t             extents_i     [ Extents],
    input  far_addr_t           corners_i     [CopyTile],
    output ticket_t             ticket_o,
    output copy_task_t          copy_task_o
);

  function automatic fault_t first_of(fault_t a, fault_t b);
    return a.code != FaultNone ? a : b;
  endfunction

  function automatic far_addr_t far(logic [30:0] value);
    return far_addr_t'({value});
  endfunction

  function automatic fault_t check_aligned(far_addr_t addr, logic [1:0] shift);
    return (addr[1:0] & ~(2'b11 << shift)) != '0 ? address_fault(FaultMisaligned, addr) : '0;
  endfunction

  // Of the elements from `below` to `above`, counted from `addr`.
  function automatic fault_t check_local(far_addr_t addr, logic [1:0] shift, far_addr_t below,
                                         far_addr_t above, logic in_accumulators);
    return check_within(FaultLocalBounds, addr + (below <<< shift),
                        addr + ((above + 1) <<< shift) - 1,
                        in_accumulators ? far_addr_t'(AccumulatorBase) : '0,
                        in_accumulators ? far_addr_t'(AccumulatorSize) : far_addr_t'(ScratchpadSize));
  endfunction

  function automatic fault_t check_sync();
    if (sync_i.scope > ScopeAll) return bad_operand(SyncScopeSlot);
    if (sync_i.scope == ScopeOne && 11'(sync_i.core) >= surroundings_i.core_count) begin
      return bad_operand(SyncCoreSlot);
    end
    return sync_i.chip != '0 ? bad_operand(SyncChipSlot) : '0;
  endfunction

  function automatic logic has_points(logic [Dims-1:0][27:0] size);
    logic all = 1'b1;
    for (int d = 0; d < Dims; d++) all &= size[d] != '0;
    return all;
  endfunction

  function automatic copy_task_t describe_copy();
    copy_task_t copy;
    logic [1:0] shift = element_shift(copy_i.type_);
    far_addr_t corner = corners_i[CopyGlobal];
    far_addr_t below = extents_i[CopyGlobal].below;
    far_addr_t above = extents_i[CopyGlobal].above;
    copy.op = copy_i;
    copy.any_inside = 1'b1;
    for (int d = 0; d < Dims; d++) begin
      copy.first[d] = clip(copy_i.begin_[d], copy_i.size[d]);
      copy.last[d]  = clip(copy_i.end_[d], copy_i.size[d]);
      copy.any_inside &= copy.first[d] < copy.last[d];
    end
    if (!copy_i.indexed) begin
      corner += corners_i[CopySlabs];
      below += extents_i[CopySlabs].below;
      above += extents_i[CopySlabs].above;
    end
    corner = far_addr_t'($signed(copy_i.global_)) + (corner <<< shift);
    copy.global_first = global_addr_t'(corner);
    copy.global_lowest = corner + (below <<< shift);
    copy.global_highest = corner + ((above + 1) <<< shift) - 1;
    copy.local_first = local_addr_t'(copy_i.local_) + (local_addr_t'(corners_i[CopyInside]) << shift);
    return copy;
  endfunction

  function automatic fault_t check_copy(logic is_store);
    logic [1:0] shift = element_shift(copy_i.type_);
    logic adds_words = is_store && (copy_i.type_ == TypeFp32 || copy_i.type_ == TypeInt32);
    // A load fills the outside elements; a store does not even read them.
    far_addr_t below = is_store ? corners_i[CopyInside] : '0;
    far_addr_t above = is_store ? below + extents_i[CopyInside].above : extents_i[CopyTile].above;
    far_addr_t first_index = far(31'(copy_task_o.first[Dims-1]));
    far_addr_t last_index = far(31'(copy_task_o.last[Dims-1])) - 1;
    fault_t fault;
    if (copy_i.type_ >= TypeIndex) return bad_operand(CopyTypeSlot);
    if (copy_i.add && !adds_words) return bad_operand(CopyAddSlot);
    if (!has_points(copy_i.size)) return '0;

    fault = check_aligned(far(copy_i.local_), shift);
    if (!is_store || copy_task_o.any_inside) begin
      fault = first_of(fault, check_local(far(copy_i.local_), shift, below, above, 1'b0));
    end
    if (!copy_task_o.any_inside) return fault;
    fault = first_of(fault, check_aligned(far_addr_t'($signed(copy_i.global_)), shift));
    if (copy_i.indexed) begin
      fault = first_of(fault, check_aligned(far(copy_i.indices) + (first_index <<< 2), 2'd2));
      return first_of(fault, check_local(far(copy_i.indices), 2'd2, first_index, last_index, 1'b0));
    end
    return first_of(
        fault,
        check_global(
            copy_task_o.global_lowest,
            copy_task_o.global_highest,
            surroundings_i.dram_size,
            surroundings_i.shared_sram_size)
    );
  endfunction

  function automatic logic has_products();
    logic all = matmul_i.n != '0 && matmul_i.batch != '0;
    for (int d = 0; d < MatmulDims; d++) all &= matmul_i.m[d] != '0 && matmul_i.k[d] != '0;
    return all;
  endfunction

  function automatic fault_t check_matmul();
    logic [1:0] shift = element_shift(matmul_i.type_);
    far_addr_t columns = far(31'(matmul_i.n)) - 1;
    far_addr_t a_above = extents_i[MatmulA].above;
    far_addr_t b_above = extents_i[MatmulB].above + columns;
    far_addr_t out_above = extents_i[MatmulOut].above + columns;
    fault_t fault;
    if (!MatrixTypes[matmul_i.type_]) return bad_operand(MatmulTypeSlot);
    if (matmul_i.a_k_stride[0] != 28'd1) return bad_operand(MatmulAKStrideSlot);
    if (!has_products()) return '0;

    for (int d = 0; d < MatmulDims; d++) a_above += far(31'(matmul_i.k[d])) - 1;
    fault = check_aligned(far(matmul_i.a), shift);
    fault = first_of(fault, check_aligned(far(matmul_i.b), shift));
    fault = first_of(fault, check_aligned(far(matmul_i.out), 2'd2));
    fault = first_of(fault, check_local(far(matmul_i.a), shift, '0, a_above, 1'b0));
    fault = first_of(fault, check_local(far(matmul_i.b), shift, '0, b_above, 1'b0));
    return first_of(fault, check_local(far(matmul_i.out), 2'd2, '0, out_above, 1'b1));
  endfunction

  function automatic fault_t check_vector();
    logic [1:0] shift = element_shift(vector_i.out_type);
    fault_t fault = '0;
    if (int'(vector_i.fold) > $clog2(Lanes)) return bad_operand(VectorFoldSlot);
    if (vector_i.out_type >= TypeIndex) return bad_operand(VectorOutTypeSlot);
    if (int'(vector_i.inputs) > VectorInputs) return bad_operand(VectorInputsSlot);
    for (int i = 0; i < VectorInputs; i++) begin
      if (i < int'(vector_i.inputs) && int'(vector_i.in_type[i]) >= ElementTypes) begin
        fault = first_of(fault, bad_operand(VectorInTypeSlot + i));
      end
    end
    if (fault.code != FaultNone || !has_points(vector_i.size)) return fault;

    fault = first_of(check_aligned(far(vector_i.out), shift),
                     check_local(far(vector_i.out), shift, '0, extents_i[VectorOut].above, 1'b0));
    for (int i = 0; i < VectorInputs; i++) begin
      far_addr_t addr = far_addr_t'($signed(vector_i.in[i]));
      logic in_accumulators = addr >= far_addr_t'(AccumulatorBase);
      shift = element_shift(vector_i.in_type[i]);
      if (i < int'(vector_i.inputs) && vector_i.in_type[i] != TypeIndex) begin
        fault = first_of(fault, check_aligned(addr, shift));
        fault = first_of(
            fault, check_local(addr, shift, extents_i[i].below, extents_i[i].above, in_accumulators));
      end
    end
    return fault;
  endfunction

  logic is_copy;
  assign is_copy = opcode_i == OpcodeLoad || opcode_i == OpcodeStore;

  always_comb begin
    copy_task_o = '0;
    if (valid_i && is_copy) copy_task_o = describe_copy();
  end

  always_comb begin
    ticket_o = '0;
    if (valid_i) begin
      ticket_o.offset = offset_i;
      ticket_o.take   = 16'd1;
      ticket_o.give   = 16'd1;
      if (is_copy) begin
        {ticket_o.wait_mask, ticket_o.signal_mask} = {copy_i.wait_, copy_i.signal};
        ticket_o.has_work = has_points(copy_i.size);
        ticket_o.verdict = check_copy(opcode_i == OpcodeStore);
      end else if (opcode_i == OpcodeMatmul) begin
        {ticket_o.wait_mask, ticket_o.signal_mask} = {matmul_i.wait_, matmul_i.signal};
        ticket_o.has_work = has_products();
        ticket_o.verdict = check_matmul();
      end else if (opcode_i == OpcodeVector) begin
        {ticket_o.wait_mask, ticket_o.signal_mask} = {vector_i.wait_, vector_i.signal};
        ticket_o.has_work = has_points(vector_i.size);
        ticket_o.verdict = check_vector();
      end else if (opcode_i == OpcodeSync) begin
        {ticket_o.wait_mask, ticket_o.signal_mask} = {sync_i.wait_, sync_i.signal};
        {ticket_o.take, ticket_o.give} = {sync_i.take, sync_i.give};
        ticket_o.is_sync = 1'b1;
        ticket_o.scope = sync_i.scope;
        ticket_o.target = 24'(sync_i.core);
        ticket_o.verdict = check_sync();
      end else begin
        ticket_o.is_mark = 1'b1;
        ticket_o.target  = mark_i.slot;
      end
      ticket_o.drains = !ticket_o.has_work || (is_copy && copy_i.indexed);
    end
  end

  logic unused;
  assign unused = ^{sync_i.engine, matmul_i, vector_i};

endmodule
