// Reads a beat's operands through one port, a run a cycle, and spreads each run over its lanes.
module tilery_vector_reader
  import tilery_isa_pkg::*;
  import tilery_chip_pkg::*;
  import tilery_core_pkg::*;
  import tilery_lane_convert_pkg::*;
  import tilery_vector_pkg::*;
#(
    parameter int PortBytes = 4,
    parameter logic [31:0] Base = '0,  // the memory's first address
    parameter bit MakesIndices = 1'b0  // each in the place of one read
) (
    input  logic                     clk_i,
    input  logic                     rst_ni,
    input  logic [Operands-1:0][3:0] types_i,
    input  operand_t                 operands_i[Operands],
    input  log_t                     width_bits_i,
    // The beat, which holds until `next_i`.
    input  operand_set_t             wanted_i,
    input  shape_t                   shape_i,
    input  offset_t [Operands-1:0]   offsets_i,
    output logic                     done_o,  // no read is left after this one
    input  logic                     next_i,
    output logic [31:0]              bytes_o,
    output local_read_t              read_o,
    input  logic [8*PortBytes-1:0]   data_i,
    // A cycle after each read: the operand it was for, and the lanes that take a value.
    output operand_set_t             arrives_o,
    output logic [Lanes-1:0]         lanes_o,
    output words_t                   values_o
);

  operand_set_t finished_q, pending, current;
  stream_t stream;
  logic is_index, last;
  logic [3:0] element_type, type_q;
  access_t access, access_q;
  local_addr_t addr;
  logic [31:0] first_index_q;
  offset_t column_stride_q, row_stride_q;

  assign pending = wanted_i & ~finished_q;
  assign current = pending & -pending;

  always_comb begin
    operand_number_t number;
    number = '0;
    stream = '0;
    element_type = '0;
    if (pending != '0) begin
      for (int i = 0; i < Operands; i++) begin
        if (current[i]) number = operand_number_t'(i);
      end
      element_type = types_i[number];
      stream.shift = element_shift(element_type);
      stream.column_stride = operands_i[number].strides[0];
      stream.row_stride = operands_i[number].strides[1];
      stream.origin = operands_i[number].origin;
      stream.offset = offsets_i[number];
    end
  end

  assign is_index = MakesIndices && element_type == TypeIndex;
  assign read_o = '{valid: pending != '0 && !is_index, addr: addr - Base};
  assign done_o = pending == '0 || (pending == current && (last || is_index));

  tilery_vector_walker #(
      .PortBytes(PortBytes)
  ) u_walker (
      .clk_i,
      .rst_ni,
      .valid_i (pending != '0 && !is_index),
      .stream_i(stream),
      .shape_i,
      .width_bits_i,
      .addr_o  (addr),
      .access_o(access),
      .last_o  (last),
      .bytes_o
  );

  always_ff @(posedge clk_i) begin
    if (!rst_ni || next_i) finished_q <= '0;
    else if (last || is_index) finished_q <= finished_q | current;
    arrives_o <= rst_ni ? current : '0;
    access_q <= access;
    type_q <= element_type;
    if (is_index) begin
      first_index_q <= stream.origin + stream.offset;
      column_stride_q <= stream.column_stride;
      row_stride_q <= stream.row_stride;
    end
  end

  always_comb begin
    words_t elements;  // repeated, if the port has fewer
    offset_t step;
    lane_t element;
    {step, element} = '0;
    elements = words_t'(0);
    lanes_o = '0;
    values_o = words_t'(0);
    if (arrives_o != '0 && MakesIndices && type_q == TypeIndex) begin
      // Each bit of a lane's number adds a step, so that a tree of adders makes every index.
      lanes_o = '1;
      values_o[0] = first_index_q;
      for (int b = 0; b < LaneBits; b++) begin
        step = log_t'(b) < width_bits_i ? column_stride_q << b
                                        : row_stride_q << (log_t'(b) - width_bits_i);
        for (int l = 0; l < 1 << b; l++) values_o[(1<<b)+l] = values_o[l] + step;
      end
    end else if (arrives_o != '0) begin
      case (element_shift(type_q))
        2'd0: for (int l = 0; l < Lanes; l++) elements[l] = 32'(data_i[8*(l%PortBytes)+:8]);
        2'd1: for (int l = 0; l < Lanes; l++) elements[l] = 32'(data_i[8*(2*l%PortBytes)+:16]);
        default: for (int l = 0; l < Lanes; l++) elements[l] = data_i[8*(4*l%PortBytes)+:32];
      endcase
      for (int l = 0; l < Lanes; l++) begin
        element = (lane_t'(l) & access_q.pick) >> (access_q.by_rows ? width_bits_i : '0);
        if ((lane_t'(l) & ~access_q.block) == access_q.first) begin
          lanes_o[l]  = 1'b1;
          values_o[l] = widen(type_q, elements[element]);
        end
      end
    end
  end

endmodule
