// What passes between the parts of the matrix engine, and the arithmetic of one element.
package tilery_matrix_pkg;
  import tilery_isa_pkg::*;
  import tilery_chip_pkg::*;
  import tilery_core_pkg::*;
  import tilery_float_pkg::*;

  // Formats. Each test is a constant 0 on a chip without the type, which removes its logic.

  localparam bit HasFp32 = MatrixTypes[TypeFp32];
  localparam bit HasBf16 = MatrixTypes[TypeBf16];
  localparam bit HasFp16 = MatrixTypes[TypeFp16];
  localparam bit HasInt8 = MatrixTypes[TypeInt8];
  localparam bit HasFloats = HasFp32 || HasBf16 || HasFp16;

  typedef logic [3:0] format_t;  // an element type

  function automatic logic is_fp32(format_t format);
    return HasFp32 && (format == TypeFp32 || !(HasBf16 || HasFp16 || HasInt8));
  endfunction

  function automatic logic is_int8(format_t format);
    return HasInt8 && (format == TypeInt8 || !HasFloats);
  endfunction

  function automatic logic [1:0] format_shift(format_t format);
    return is_fp32(format) ? 2'd2 : is_int8(format) ? 2'd0 : 2'd1;
  endfunction

  // The leading bits of an fp32, or two int8 terms in the leading 16.
  localparam int OperandBits = HasFp32 ? 32 : HasFp16 ? 19 : 16;
  typedef logic [OperandBits-1:0] operand_t;

  function automatic operand_t to_operand(logic [31:0] word);
    return operand_t'(word >> (32 - OperandBits));
  endfunction

  function automatic operand_t widen(format_t format, logic [15:0] bits);
    if (HasFp16 && format == TypeFp16) return to_operand(fp_from_fp16(bits));
    return to_operand({bits, 16'b0});
  endfunction

  // Passes

  // Sums of addresses may wrap, since the checker has seen that all those used are in range.
  typedef logic [$clog2(greater(ScratchpadSize, AccumulatorSize))-1:0] addr_t;
  typedef logic [27:0] count_t;
  typedef logic [$clog2(2*MatrixRows+1)-1:0] depth_t;
  typedef logic [$clog2(ResultColumns+1)-1:0] columns_t;

  function automatic depth_t full_depth(format_t format);
    return depth_t'(is_int8(format) ? 2 * MatrixRows : MatrixRows);
  endfunction

  // Numbers the cycles that one row of `a` or `b` takes.
  localparam int MostBeats = 4 * greater(MatrixRows, ResultColumns) / ScratchpadWidth + 1;
  typedef logic [$clog2(greater(MostBeats, 4))-1:0] beat_t;

  // The beat in which the scratchpad's port reaches the last of `elements`.
  function automatic beat_t last_beat(format_t format, count_t elements);
    return beat_t'(((elements << format_shift(format)) - 1'b1) >> $clog2(ScratchpadWidth));
  endfunction

  // What all the passes of an instruction share. Strides are in bytes.
  typedef struct packed {
    format_t format;
    beat_t last_weight_beat;
    beat_t last_row_beat;
    addr_t b_stride;
    count_t [MatmulDims-1:0] rows;
    addr_t [MatmulDims-1:0] a_strides;
    addr_t [MatmulDims-1:0] out_strides;
  } shape_t;

  // One block of weights, and where the rows that meet it start.
  typedef struct packed {
    addr_t a;
    addr_t b;
    addr_t out;
    depth_t depth;
    columns_t columns;
    logic overwrites;
    logic last;  // of its instruction
  } pass_t;

  // Where one row's sums go.
  typedef struct packed {
    addr_t out;
    columns_t columns;
    format_t format;
    logic overwrites;
    logic last;  // of its instruction
  } target_t;

  // The arrays

  // What an element does in a cycle. Its multiplier takes 12 bits of each significand, which is all
  // of a bf16 or an fp16. An fp32 product takes the last four steps, named for the halves they use.
  typedef enum logic [2:0] {
    StepIdle,
    StepInteger,
    StepShort,
    StepLowLow,
    StepLowHigh,
    StepHighLow,
    StepHighHigh
  } step_e;

  // Travels through the arrays with the operands, a diagonal a cycle.
  typedef struct packed {
    logic swap;  // a pass begins: take the next weight
    logic [2:0] step;  // a `step_e`
  } wave_t;

  localparam int Diagonals = MatrixRows + MatrixColumns - 1;

  function automatic logic begins_row(logic [2:0] step);
    return step == StepInteger || step == StepShort || step == StepLowLow;
  endfunction

  function automatic logic ends_row(logic [2:0] step);
    return step == StepInteger || step == StepShort || step == StepHighHigh;
  endfunction

  // Names the row of the arrays that takes a row of weights.
  typedef struct packed {
    logic valid;
    logic [index_bits(MatrixRows)-1:0] row;
  } load_t;

  // An element's sum. The element below takes it at once, so between two sums the same register
  // holds the unfinished fp32 product.
  typedef logic [(HasFp32 ? 37 : 32)-1:0] sum_t;

  function automatic sum_t element_step(logic [2:0] step, operand_t operand, operand_t weight,
                                        logic [31:0] above, sum_t own);
    /*verilator no_inline_task*/
    logic [31:0] a = 32'(operand) << (32 - OperandBits);
    logic [31:0] b = 32'(weight) << (32 - OperandBits);
    logic a_low = HasFp32 && (step == StepLowLow || step == StepLowHigh);
    logic b_low = HasFp32 && (step == StepLowLow || step == StepHighLow);
    logic [11:0] a_half = a_low ? a[11:0] : {1'b1, a[22:12]};
    logic [11:0] b_half = b_low ? b[11:0] : {1'b1, b[22:12]};
    logic [23:0] piece = 24'(a_half) * 24'(b_half);
    logic [47:0] product = a_low && b_low ? 48'(piece) : 48'(piece) << (a_low || b_low ? 12 : 24);

    if (HasInt8 && (step == StepInteger || !HasFloats)) begin
      logic signed [15:0] even = 16'(signed'(a[23:16])) * 16'(signed'(b[23:16]));
      logic signed [15:0] odd = 16'(signed'(a[31:24])) * 16'(signed'(b[31:24]));
      return sum_t'({above + 32'(even) + 32'(odd)});
    end
    if (HasFp32 && !begins_row(step)) product += 48'(own);
    if (a_low || b_low) return sum_t'(product);
    return sum_t'(fp_accumulate(fp_product(a, b, product), above, !HasFp32));
  endfunction

endpackage
