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
    input  logic         [7:0] next_slot_i,           // of the next cycle's `operand_i`
    input  logic               header_i,
    input  logic         [7:0] opcode_i,
    input  operand_t           operand_i,
    output extent_t            extents_o[Extents],
    // How many bytes a copy's first inside element is from its origin.
    output global_addr_t       corners_o[CopyGlobal:CopySlabs]
);

  // `count * stride` joins one side of an extent. The stride is in bytes.
  typedef struct packed {
    logic moves_corner;
    logic below;
    logic [Extents-1:0] extents;  // a bit for the one that it joins, if any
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
  logic [63:0] slots_q;  // a bit for the operand's slot

  assign value = operand_i.value[39:0];

  always_ff @(posedge clk_i) slots_q <= 64'd1 << next_slot_i;

  function automatic logic is_slot(int slot);
    return (slots_q & 64'd1 << slot) != '0;
  endfunction

  function automatic logic [Extents-1:0] only(int extent, logic if_so);
    return Extents'(if_so) << extent;
  endfunction

  function automatic logic [42:0] in_bytes(logic [39:0] stride, logic [3:0] element_type);
    return 43'($signed(stride)) << element_shift(element_type);
  endfunction

  // A dimension of `size` elements reaches this far.
  function automatic term_t reach(logic [Extents-1:0] extents, logic [27:0] size,
                                  logic [39:0] stride, logic [3:0] element_type);
    return {1'b0, stride[39], extents, size - 1'b1, in_bytes(stride, element_type)};
  endfunction

  // A `begin` moves the side that the dimension starts from, and an `end` the side that it reaches.
  function automatic term_t trim(logic [Extents-1:0] extents, logic is_begin, logic [27:0] size,
                                 logic [39:0] stride);
    logic [27:0] rest = value[39] ? size : value > 40'(size) ? '0 : size - value[27:0];
    logic [42:0] bytes = in_bytes(stride, copy_q.type_);
    if (is_begin) return {1'b1, !stride[39], extents, clip(value, size), bytes};
    return {1'b0, stride[39], extents, rest, -bytes};
  endfunction

  // The second multiplier serves `CopyLocal` alone, which is `MatmulOut` too, and the first the rest.
  term_t terms[2];

  function automatic void choose_for_copy(output term_t global_term, output term_t local_term);
    logic [27:0] size = '0, local_stride = '0;
    logic [39:0] global_stride = '0;
    logic is_global = 1'b0, is_local = 1'b0, is_begin = 1'b0, is_end = 1'b0;
    logic [Extents-1:0] extents = '0;
    for (int d = 0; d < Dims; d++) begin
      logic is_bound = is_slot(CopyBeginSlot + d) || is_slot(CopyEndSlot + d);
      logic is_stride = is_slot(CopyGlobalStrideSlot + d) || is_slot(CopyLocalStrideSlot + d);
      is_global |= is_slot(CopyGlobalStrideSlot + d);
      is_local |= is_slot(CopyLocalStrideSlot + d);
      is_begin |= is_slot(CopyBeginSlot + d);
      is_end |= is_slot(CopyEndSlot + d);
      size |= is_bound || is_stride ? copy_q.size[d] : '0;
      global_stride |= is_bound ? copy_q.global_stride[d] : '0;
      local_stride |= is_bound ? copy_q.local_stride[d] : '0;
      extents |= only(d == Dims - 1 ? CopySlabs : CopyGlobal, is_bound || is_stride);
    end
    global_term = reach(is_global ? extents : '0, size, value, copy_q.type_);
    local_term  = reach(only(CopyLocal, is_local), size, value, copy_q.type_);
    if (is_begin || is_end) begin
      global_term = trim(extents, is_begin, size, global_stride);
      // A load fills what is outside.
      local_term = trim(only(CopyLocal, opcode_i == OpcodeStore), is_begin, size, 40'(local_stride));
    end
  endfunction

  function automatic void choose_for_matmul(output term_t input_term, output term_t out_term);
    logic to_a = is_slot(MatmulABatchStrideSlot);
    logic to_b = is_slot(MatmulBBatchStrideSlot);
    logic to_out = is_slot(MatmulOutBatchStrideSlot);
    logic is_size = is_slot(MatmulNSlot), is_along_k = 1'b0;
    logic [27:0] size = to_a || to_b || to_out ? matmul_q.batch : '0;
    logic [39:0] stride;
    to_b |= is_size;
    to_out |= is_size;
    for (int d = 0; d < MatmulDims; d++) begin
      size |= is_slot(MatmulAMStrideSlot + d) || is_slot(MatmulOutMStrideSlot + d) ? matmul_q.m[d] : '0;
      size |= is_slot(MatmulAKStrideSlot + d) || is_slot(MatmulBKStrideSlot + d) ? matmul_q.k[d] : '0;
      is_size |= is_slot(MatmulKSlot + d);
      is_along_k |= is_slot(MatmulAKStrideSlot + d);
      to_a |= is_slot(MatmulKSlot + d) || is_slot(MatmulAMStrideSlot + d);
      to_b |= is_slot(MatmulBKStrideSlot + d);
      to_out |= is_slot(MatmulOutMStrideSlot + d);
    end
    // A stride of `a` along the depth is 1 unless it is given, and that much is counted with its size.
    if (is_size) size = value[27:0];
    stride = is_size ? 40'd1 : is_along_k ? 40'(value[27:0]) - 1'b1 : value;
    input_term = reach(only(MatmulA, to_a || is_along_k) | only(MatmulB, to_b), size, stride,
                       matmul_q.type_);
    input_term.to.below = 1'b0;
    out_term = reach(only(MatmulOut, to_out), size, is_size ? 40'd1 : value, TypeFp32);
  endfunction

  function automatic term_t vector_term();
    logic [27:0] size = '0;
    logic [3:0] element_type = '0;
    logic [Extents-1:0] extents = '0;
    for (int d = 0; d < Dims; d++) begin
      logic is_along = is_slot(VectorOutStrideSlot + d);
      element_type |= is_along ? vector_q.out_type : '0;
      extents |= only(
          VectorOut, is_along && !is_reduced(vector_q.reduce, vector_q.depth, vector_q.across, d));
      for (int i = 0; i < VectorInputs; i++) begin
        logic is_input = is_slot(VectorInStrideSlot + Dims * i + d);
        element_type |= is_input ? vector_q.in_type[i] : '0;
        extents |= only(VectorIn + i, is_input);
        is_along |= is_input;
      end
      size |= is_along ? vector_q.size[d] : '0;
    end
    return reach(extents, size, value, element_type);
  endfunction

  term_t terms_q[2];
  destination_t destinations_q[2];
  far_addr_t rows[2][2];
  logic [1:0] headers_q;

  always_comb begin
    terms[0] = 'x;
    terms[1] = 'x;
    {terms[0].to.extents, terms[1].to.extents} = '0;
    if (operand_i.valid) begin
      case (opcode_i)
        OpcodeLoad, OpcodeStore: choose_for_copy(terms[0], terms[1]);
        OpcodeMatmul: choose_for_matmul(terms[0], terms[1]);
        OpcodeVector: begin
          terms[0] = vector_term();
          terms[1] = terms[0];
        end
        default: ;
      endcase
      terms[0].to.extents &= ~only(CopyLocal, 1'b1);
      terms[1].to.extents &= only(CopyLocal, 1'b1);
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
        .valid_i(terms_q[i].to.extents != '0),
        .a_i(far_addr_t'($signed(terms_q[i].stride))),
        .b_i(terms_q[i].count),
        .rows_o(product)
    );

    assign rows[i][0] = product[0];
    assign rows[i][1] = product[1];
  end

  for (genvar i = 0; i < Extents; i++) begin : g_extent
    localparam int Source = i == CopyLocal ? 1 : 0;

    always_ff @(posedge clk_i) begin
      if (destinations_q[Source].extents[i]) begin
        far_addr_t side;
        side = (destinations_q[Source].below ? extents_o[i].below : extents_o[i].above) +
            rows[Source][0] + rows[Source][1];
        if (destinations_q[Source].below) extents_o[i].below <= side;
        else extents_o[i].above <= side;
      end
      if (headers_q[1]) extents_o[i] <= '0;
    end
  end

  for (genvar i = CopyGlobal; i <= CopySlabs; i++) begin : g_corner
    always_ff @(posedge clk_i) begin
      if (destinations_q[0].extents[i] && destinations_q[0].moves_corner) begin
        corners_o[i] <= corners_o[i] + global_addr_t'(rows[0][0]) + global_addr_t'(rows[0][1]);
      end
      if (headers_q[1]) corners_o[i] <= '0;
    end
  end

  logic unused;
  assign unused = ^{copy_q, matmul_q, vector_q};

endmodule
