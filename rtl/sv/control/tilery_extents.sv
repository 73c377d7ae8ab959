// Sums how far each operand reaches while its strides are being decoded, so that checking an
// instruction's bounds takes two multipliers and no time. Sizes come before strides, and strides
// before a copy's `begin` and `end`, which take their share back off.
module tilery_extents
  import tilery_isa_pkg::*;
  import tilery_core_pkg::*;
  import tilery_control_pkg::*;
(
    input  logic            clk_i,
    input  logic            clear_i,
    input  logic      [7:0] opcode_i,
    input  operand_t        operand_i,
    // The fields so far.
    input  copy_t           copy_i,
    input  matmul_t         matmul_i,
    input  vector_t         vector_i,
    output extent_t         extents_o[Extents],
    // How many elements a copy's first inside one is from its origin.
    output far_addr_t       corners_o[CopyTile]
);

  // `count * stride` joins one side of an extent or, if it `trims`, leaves it.
  typedef struct packed {
    logic valid;
    logic trims;
    logic moves_corner;
    logic downward;
    logic [2:0] extent;
    logic [27:0] count;
    logic [39:0] stride;
  } term_t;

  int slot;
  logic [39:0] value;
  assign slot  = int'(operand_i.slot);
  assign value = operand_i.value[39:0];

  function automatic logic is_in(int first, int count);
    return slot >= first && slot < first + count;
  endfunction

  function automatic term_t reach(logic [2:0] extent, logic [27:0] size);
    return {3'b100, value[39], extent, size - 1'b1, value};
  endfunction

  function automatic logic [2:0] global_extent(int d);
    return d == Dims - 1 ? 3'(CopySlabs) : 3'(CopyGlobal);
  endfunction

  // Of the dimension that a `begin` or an `end` is for.
  function automatic term_t trim(logic is_local);
    logic is_begin = is_in(CopyBeginSlot, Dims);
    int d = slot - (is_begin ? CopyBeginSlot : CopyEndSlot);
    logic [27:0] bound = clip(value, copy_i.size[d]);
    logic [39:0] stride = is_local ? 40'(copy_i.local_stride[d]) : copy_i.global_stride[d];
    logic [2:0] extent = is_local ? 3'(CopyInside) : global_extent(d);
    return {
      2'b11, is_begin, stride[39], extent, is_begin ? bound : copy_i.size[d] - bound, stride
    };
  endfunction

  function automatic term_t matmul_term();
    term_t term = '0;
    for (int d = 0; d < MatmulDims; d++) begin
      if (slot == MatmulAMStrideSlot + d) term = reach(3'(MatmulA), matmul_i.m[d]);
      if (slot == MatmulBKStrideSlot + d) term = reach(3'(MatmulB), matmul_i.k[d]);
      if (slot == MatmulOutMStrideSlot + d) term = reach(3'(MatmulOut), matmul_i.m[d]);
      // This stride is 1 unless it is given, and the checker counts that much.
      if (slot == MatmulAKStrideSlot + d) begin
        term = reach(3'(MatmulA), matmul_i.k[d]);
        term.stride = value - 1'b1;
      end
    end
    if (slot == MatmulABatchStrideSlot) term = reach(3'(MatmulA), matmul_i.batch);
    if (slot == MatmulBBatchStrideSlot) term = reach(3'(MatmulB), matmul_i.batch);
    if (slot == MatmulOutBatchStrideSlot) term = reach(3'(MatmulOut), matmul_i.batch);
    return term;
  endfunction

  function automatic term_t vector_term();
    logic [4:0] entry = 5'(slot - VectorInStrideSlot);
    int d = slot - VectorOutStrideSlot;
    if (is_in(VectorInStrideSlot, Dims * VectorInputs)) begin
      return reach(3'(5'(entry / 5'(Dims))), vector_i.size[entry%5'(Dims)]);
    end
    if (!is_in(VectorOutStrideSlot, Dims)) return '0;
    if (is_reduced(vector_i.reduce, vector_i.depth, vector_i.across, d)) return '0;
    return reach(3'(VectorOut), vector_i.size[d]);
  endfunction

  // Only a copy's local side needs the second multiplier.
  term_t term, local_term;
  far_addr_t product, local_product;

  always_comb begin
    term = '0;
    local_term = '0;
    product = '0;
    local_product = '0;
    if (operand_i.valid) begin
      if (opcode_i == OpcodeMatmul) term = matmul_term();
      if (opcode_i == OpcodeVector) term = vector_term();
      if (opcode_i == OpcodeLoad || opcode_i == OpcodeStore) begin
        if (is_in(CopyGlobalStrideSlot, Dims)) begin
          term = reach(global_extent(slot - CopyGlobalStrideSlot),
                       copy_i.size[slot-CopyGlobalStrideSlot]);
        end else if (is_in(CopyLocalStrideSlot, Dims)) begin
          local_term = reach(3'(CopyInside), copy_i.size[slot-CopyLocalStrideSlot]);
        end else if (is_in(CopyBeginSlot, Dims) || is_in(CopyEndSlot, Dims)) begin
          term = trim(1'b0);
          local_term = trim(1'b1);
        end
      end
      product = far_addr_t'($signed({1'b0, term.count})) * far_addr_t'($signed(term.stride));
      local_product = far_addr_t'({56'(local_term.count) * 56'(local_term.stride[27:0])});
    end
  end

  always_ff @(posedge clk_i) begin
    if (clear_i) begin
      for (int i = 0; i < Extents; i++) extents_o[i] <= '0;
      for (int i = 0; i < CopyTile; i++) corners_o[i] <= '0;
    end else if (operand_i.valid) begin
      extent_t extent;
      far_addr_t side;
      extent = extents_o[term.extent];
      side   = (term.downward ? extent.below : extent.above) + (term.trims ? -product : product);
      if (term.valid) begin
        extents_o[term.extent] <= term.downward ? {side, extent.above} : {extent.below, side};
      end
      if (term.moves_corner) corners_o[term.extent[1:0]] <= corners_o[term.extent[1:0]] + product;
      if (local_term.valid) begin
        extents_o[CopyInside].above <=
            extents_o[CopyInside].above + (local_term.trims ? -local_product : local_product);
      end
      if (local_term.valid && !local_term.trims) begin
        extents_o[CopyTile].above <= extents_o[CopyTile].above + local_product;
      end
      if (local_term.moves_corner) corners_o[CopyInside] <= corners_o[CopyInside] + local_product;
    end
  end

  logic unused;
  assign unused = ^{copy_i, matmul_i, vector_i, operand_i.value[63:40], local_term};

endmodule
