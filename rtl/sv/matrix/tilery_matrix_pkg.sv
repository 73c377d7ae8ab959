// What passes between the parts of the matrix engine.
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
  localparam bit HasFp8 = MatrixTypes[TypeFp8];
  localparam bit HasWideFloats = HasFp32 || HasBf16 || HasFp16;
  localparam bit HasFloats = HasWideFloats || HasFp8;

  typedef logic [3:0] format_t;  // an element type

  function automatic logic is_fp32(format_t format);
    return HasFp32 && (format == TypeFp32 || !(HasBf16 || HasFp16 || HasInt8 || HasFp8));
  endfunction

  function automatic logic is_int8(format_t format);
    return HasInt8 && (format == TypeInt8 || !HasFloats);
  endfunction

  function automatic logic is_fp8(format_t format);
    return HasFp8 && (format == TypeFp8 || format == TypeFp8E5m2 || !(HasWideFloats || HasInt8));
  endfunction

  // Then an element takes two terms.
  function automatic logic is_byte(format_t format);
    return is_int8(format) || is_fp8(format);
  endfunction

  function automatic logic [1:0] format_shift(format_t format);
    return is_fp32(format) ? 2'd2 : is_byte(format) ? 2'd0 : 2'd1;
  endfunction

  // Either kind of fp8, made normal. The exponent's bias is 31; it is 0 for a zero, and 63 for an
  // infinity or a NaN.
  typedef struct packed {
    logic sign;
    logic [5:0] exponent;
    logic [2:0] fraction;
  } small_t;

  function automatic small_t to_small(format_t format, logic [7:0] bits);
    /* verilator lint_off UNUSEDSIGNAL */
    logic [31:0] value = fp_from_fp8(bits, format == TypeFp8E5m2);
    /* verilator lint_on UNUSEDSIGNAL */
    return {value[31:30], value[27:20]};
  endfunction

  // The leading bits of an fp32; or two terms, of int8 in the leading 16 or of fp8 in the leading 20.
  localparam int OperandBits = HasFp32 ? 32 : HasFp8 ? 20 : HasFp16 ? 19 : 16;
  typedef logic [OperandBits-1:0] operand_t;

  function automatic operand_t to_operand(logic [31:0] word);
    return operand_t'(word >> (32 - OperandBits));
  endfunction

  function automatic operand_t widen(format_t format, logic [15:0] bits);
    /*verilator no_inline_task*/
    if (is_fp8(format)) begin
      return to_operand({to_small(format, bits[15:8]), to_small(format, bits[7:0]), 12'b0});
    end
    return to_operand(HasFp16 && format == TypeFp16 ? fp_from_fp16(bits) : {bits, 16'b0});
  endfunction

  // Passes

  // Sums of addresses may wrap, since the checker has seen that all those used are in range.
  typedef logic [$clog2(greater(ScratchpadSize, AccumulatorSize))-1:0] addr_t;
  typedef logic [27:0] count_t;
  typedef logic [$clog2(2*MatrixRows+1)-1:0] depth_t;
  typedef logic [$clog2(ResultColumns+1)-1:0] columns_t;

  function automatic depth_t full_depth(format_t format);
    return depth_t'(is_byte(format) ? 2 * MatrixRows : MatrixRows);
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

  // What an element starts in a cycle. Its multipliers take 12 bits of each significand, or all
  // of a bf16 or an fp16. An fp32 product takes the last four steps, named for the halves they use.
  typedef enum logic [2:0] {
    StepIdle,
    StepInteger,
    StepPair,
    StepShort,
    StepLowLow,
    StepLowHigh,
    StepHighLow,
    StepHighHigh
  } step_e;

  // Travels through the arrays with the operands.
  typedef struct packed {
    logic swap;  // a pass begins: take the next weight
    logic [2:0] step;  // a `step_e`
  } wave_t;

  // A wave takes two cycles for each row of an array, as a sum does, and one for each segment.
  localparam int RowCycles = 2;
  localparam int SegmentColumns = 8;
  localparam int Segments = (MatrixColumns + SegmentColumns - 1) / SegmentColumns;
  // A segment swaps weights, multiplies, aligns and adds, in consecutive cycles.
  localparam int SegmentStages = 4;
  localparam int WaveStages = RowCycles * (MatrixRows - 1) + Segments - 1 + SegmentStages;

  // From a row's read of the accumulators to its write.
  localparam int AccumulateCycles = 5;

  function automatic logic begins_row(logic [2:0] step);
    return step == StepInteger || step == StepPair || step == StepShort || step == StepLowLow;
  endfunction

  function automatic logic ends_row(logic [2:0] step);
    return step == StepInteger || step == StepPair || step == StepShort || step == StepHighHigh;
  endfunction

  // Names the row of the arrays that takes a row of weights.
  typedef struct packed {
    logic valid;
    logic [index_bits(MatrixRows)-1:0] row;
  } load_t;

  // One cycle of a row of `a`.
  typedef struct packed {
    local_read_t read;
    wave_t wave;
    depth_t depth;
    target_t target;
  } row_beat_t;

  // One cycle of a row of `b`.
  typedef struct packed {
    logic valid;
    logic reads;
    addr_t addr;
    logic ends_term;
    format_t format;
    depth_t term;
    beat_t beat;
    columns_t columns;  // 0 past the depth
  } weight_beat_t;

endpackage
