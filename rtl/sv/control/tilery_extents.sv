// Sums how far each operand reaches while its strides are being decoded, so that checking an
// instruction's bounds takes two multipliers and keeps up with the decoder. Types and sizes come
// before strides, and strides before a copy's `begin` and `end`, which move the extents inward.
//
// An operand chooses its terms, is multiplied in the next cycle and is added in the one after.
module tilery_extents
  import tilery_isa_pkg::*;
  import tilery_core_pkg::*;
  import tilery_control_pkg::*;
(
    input  logic               clk_i,
    input  logic               header_i,
    input  logic         [7:0] opcode_i,
    input  operand_t           operand_i,
    output extent_t            extents_o[Extents],
    // How many bytes a copy's first inside element is from its origin.
    output global_addr_t       corners_o[CopySlabs+1]
);

  // `count * stride` joins one side of an extent. The stride is in bytes.
  typedef struct packed {
    logic valid;
    logic trims;
    logic moves_corner;
    logic below;
    logic [2:0] extent;
  } destination_t;

  typedef struct packed {
    destination_t to;
    logic [27:0] count;
    logic [42:0] stride;
  } term_t;

  // The fields so far. Synthesis keeps only those that terms are made of.
  copy_t copy_q;
  matmul_t matmul_q;
  vector_t vector_q;

  tilery_engine_fields u_fields (
      .clk_i,
      .header_i,
      .opcode_i,
      .operand_i,
      .copy_o  (copy_q),
      .matmul_o(matmul_q),
      .vector_o(vector_q)
  );

  logic [39:0] value;
  assign value = operand_i.value[39:0];

  function automatic logic is_slot(int slot);
    return int'(operand_i.slot) == slot;
  endfunction

  function automatic logic [42:0] in_bytes(logic [39:0] stride, logic [3:0] element_type);
    return 43'($signed(stride)) << element_shift(element_type);
  endfunction

  // A dimension of `size` elements reaches this far.
  function automatic term_t reach(logic [2:0] extent, logic [27:0] size, logic [39:0] stride,
                                  logic [3:0] element_type);
    return {3'b100, stride[39], extent, size - 1'b1, in_bytes(stride, element_type)};
  endfunction

  // A `begin` moves the side that the dimension starts from, and an `end` the side that it reaches.
  function automatic term_t trim(logic [2:0] extent, logic is_begin, logic [27:0] size, logic [39:0] stride);
    logic [27:0] bound = clip(value, size);
    logic [27:0] rest = value[39] ? size : value > 40'(size) ? '0 : size - value[27:0];
    logic [42:0] bytes = in_bytes(stride, copy_q.type_);
    if (is_begin) return {3'b111, !stride[39], extent, bound, bytes};
    return {3'b110, stride[39], extent, rest, -bytes};
  endfunction

  // The second multiplier serves one extent: a copy's local side, or a matmul's result.
  term_t terms[2];

  function automatic void choose_for_copy(output term_t global_term, output term_t local_term);
    logic [27:0] size = '0, local_stride = '0;
    logic [39:0] global_stride = '0;
    logic [3:0] kinds = '0;
    logic is_slab = 1'b0;
    for (int d = 0; d < Dims; d++) begin
      logic [3:0] matched = {
        is_slot(CopyEndSlot + d),
        is_slot(CopyBeginSlot + d),
        is_slot(CopyLocalStrideSlot + d),
        is_slot(CopyGlobalStrideSlot + d)
      };
      kinds |= matched;
      if (matched != '0) begin
        size |= copy_q.size[d];
        global_stride |= copy_q.global_stride[d];
        local_stride |= copy_q.local_stride[d];
        is_slab |= d == Dims - 1;
      end
    end
    {global_term, local_term} = '0;
    if (kinds[0]) global_term = reach(3'(is_slab ? CopySlabs : CopyGlobal), size, value, copy_q.type_);
    if (kinds[1]) local_term = reach(3'(CopyInside), size, value, copy_q.type_);
    if (kinds[3:2] != '0) begin
      global_term = trim(3'(is_slab ? CopySlabs : CopyGlobal), kinds[2], size, global_stride);
      local_term  = trim(3'(CopyInside), kinds[2], size, 40'(local_stride));
    end
  endfunction

  function automatic void choose_for_matmul(output term_t input_term, output term_t out_term);
    logic [27:0] size = matmul_q.batch;
    logic [39:0] stride = value;
    logic to_a = is_slot(MatmulABatchStrideSlot);
    logic to_b = is_slot(MatmulBBatchStrideSlot) || is_slot(MatmulNSlot);
    logic to_out = is_slot(MatmulOutBatchStrideSlot) || is_slot(MatmulNSlot);
    if (is_slot(MatmulNSlot)) {size, stride} = {value[27:0], 40'd1};
    for (int d = 0; d < MatmulDims; d++) begin
      if (is_slot(MatmulAMStrideSlot + d) || is_slot(MatmulOutMStrideSlot + d)) size = matmul_q.m[d];
      if (is_slot(MatmulAKStrideSlot + d) || is_slot(MatmulBKStrideSlot + d)) size = matmul_q.k[d];
      // This stride is 1 unless it is given, and that much is counted with its size.
      if (is_slot(MatmulKSlot + d)) {size, stride} = {value[27:0], 40'd1};
      if (is_slot(MatmulAKStrideSlot + d)) stride = value - 1'b1;
      to_a |= is_slot(MatmulKSlot + d) || is_slot(MatmulAMStrideSlot + d) ||
          is_slot(MatmulAKStrideSlot + d);
      to_b |= is_slot(MatmulBKStrideSlot + d);
      to_out |= is_slot(MatmulOutMStrideSlot + d);
    end
    input_term = reach(3'(to_a ? MatmulA : MatmulB), size, stride, matmul_q.type_);
    out_term = reach(3'(MatmulOut), size, stride, TypeFp32);
    {input_term.to.valid, input_term.to.below} = {to_a || to_b, 1'b0};
    out_term.to.valid = to_out;
  endfunction

  function automatic term_t vector_term();
    logic [27:0] size = '0;
    logic [3:0] element_type = '0;
    logic [2:0] extent = '0;
    logic valid = 1'b0;
    for (int d = 0; d < Dims; d++) begin
      for (int i = 0; i <= VectorOut; i++) begin
        if (is_slot(i == VectorOut ? VectorOutStrideSlot + d : VectorInStrideSlot + Dims * i + d)) begin
          size |= vector_q.size[d];
          element_type |= i == VectorOut ? vector_q.out_type : vector_q.in_type[i%VectorInputs];
          extent |= 3'(i);
          valid |= i != VectorOut || !is_reduced(vector_q.reduce, vector_q.depth, vector_q.across, d);
        end
      end
    end
    return valid ? reach(extent, size, value, element_type) : '0;
  endfunction

  term_t terms_q[2];
  destination_t destinations_q[2];
  far_addr_t rows[2][2];
  destination_t to, local_to;
  logic [1:0] headers_q;

  assign {to, local_to} = {destinations_q[0], destinations_q[1]};

  always_comb begin
    terms[0] = '0;
    terms[1] = '0;
    if (operand_i.valid) begin
      case (opcode_i)
        OpcodeLoad, OpcodeStore: choose_for_copy(terms[0], terms[1]);
        OpcodeMatmul: choose_for_matmul(terms[0], terms[1]);
        OpcodeVector: terms[0] = vector_term();
        default: ;
      endcase
    end
  end

  // Nothing here needs a reset: the first header follows whatever the stages held, and clears it.
  always_ff @(posedge clk_i) headers_q <= {headers_q[0], header_i};

  for (genvar i = 0; i < 2; i++) begin : g_multiplier
    logic [$bits(far_addr_t)-1:0] product[2];

    always_ff @(posedge clk_i) begin
      terms_q[i] <= terms[i];
      destinations_q[i] <= terms_q[i].to;
    end

    tilery_partial_products #(
        .Bits($bits(far_addr_t)),
        .MultiplierBits(28)
    ) u_multiplier (
        .clk_i,
        .valid_i(terms_q[i].to.valid),
        .a_i(far_addr_t'($signed(terms_q[i].stride))),
        .b_i(terms_q[i].count),
        .rows_o(product)
    );

    assign rows[i][0] = product[0];
    assign rows[i][1] = product[1];
  end

  always_ff @(posedge clk_i) begin
    far_addr_t side;
    if (to.valid) begin
      side = (to.below ? extents_o[to.extent].below : extents_o[to.extent].above) + rows[0][0] +
          rows[0][1];
      for (int i = 0; i < Extents; i++) begin
        if (int'(to.extent) == i && to.below) extents_o[i].below <= side;
        if (int'(to.extent) == i && !to.below) extents_o[i].above <= side;
      end
      if (to.moves_corner) begin
        corners_o[to.extent[0]] <=
            corners_o[to.extent[0]] + global_addr_t'(rows[0][0]) + global_addr_t'(rows[0][1]);
      end
    end
    if (local_to.valid) begin
      side = (local_to.below ? extents_o[CopyInside].below : extents_o[CopyInside].above) +
          rows[1][0] + rows[1][1];
      if (local_to.below) extents_o[CopyInside].below <= side;
      else extents_o[CopyInside].above <= side;
      if (!local_to.trims) extents_o[CopyTile].above <= side;
    end
    if (headers_q[1]) begin
      for (int i = 0; i < Extents; i++) extents_o[i] <= '0;
      for (int i = 0; i <= CopySlabs; i++) corners_o[i] <= '0;
    end
  end

  logic unused;
  assign unused = ^{copy_q, matmul_q, vector_q, to, local_to};

endmodule
