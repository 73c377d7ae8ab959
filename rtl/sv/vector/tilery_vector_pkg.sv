// What passes between the parts of the vector engine. A lane's number is its row within the beat,
// followed by its column in `width_bits` bits.
package tilery_vector_pkg;
  import tilery_isa_pkg::*;
  import tilery_chip_pkg::*;
  import tilery_core_pkg::*;
  import tilery_float_pkg::*;

  localparam int LaneBits = $clog2(Lanes);

  typedef logic [index_bits(Lanes)-1:0] lane_t;
  typedef logic [LaneBits:0] count_t;  // from 0 to `Lanes`
  typedef logic [3:0] log_t;  // the base 2 logarithm of such a count
  // Cleared with a cast, since Verilator warns of a `'0` wider than 8,192 bits.
  typedef logic [Lanes-1:0][31:0] words_t;

  // The operands are the inputs and then the output, which `accumulate` also reads.
  localparam int Out = VectorInputs;
  localparam int Operands = VectorInputs + 1;

  typedef logic [$clog2(Operands)-1:0] operand_number_t;
  typedef logic [Operands-1:0] operand_set_t;
  typedef logic [31:0] offset_t;  // in elements; wraps

  typedef struct packed {
    offset_t [Dims-1:0] strides;
    logic [31:0] origin;  // an address, or an index's first value
  } operand_t;

  // An instruction, as it is held while it runs.
  typedef struct packed {
    logic [Operands-1:0][3:0] types;
    operand_set_t from_scratchpad;
    operand_set_t from_accumulators;  // and the indices
    logic [Dims-1:0] in_depth;
    logic across;
    logic accumulates;
    logic [2:0] reduction;
    logic [StepBits-1:0] steps;
    log_t width_bits;
    logic [Dims-1:0][27:0] size;
  } plan_t;

  // The lanes of a beat that have a point.
  typedef struct packed {
    count_t rows;
    count_t columns;
  } shape_t;

  typedef struct packed {
    shape_t shape;
    logic opens;  // the first of those that make one result
    logic closes;  // the last of them
    logic is_final;  // of the instruction
    offset_t out_offset;
  } beat_t;

  // One operand of one beat.
  typedef struct packed {
    logic [1:0] shift;  // the base 2 logarithm of an element's bytes
    offset_t column_stride;
    offset_t row_stride;
    logic [31:0] origin;
    offset_t offset;  // of lane 0's element
  } stream_t;

  // Which lanes a run of consecutive elements belongs to.
  typedef struct packed {
    lane_t first;
    lane_t block;  // the bits in which their numbers differ
    lane_t pick;  // those of the bits that choose an element
    logic by_rows;  // an element is a row's, so the column's bits are shifted out
  } access_t;

  // A lane register, or one of these.
  typedef logic [4:0] source_t;
  localparam source_t SourceImmediate = source_t'(LaneRegisters);
  localparam source_t SourceZero = SourceImmediate + 5'd1;
  localparam source_t SourceOut = SourceImmediate + 5'd2;

  // What the lanes do in one cycle.
  typedef struct packed {
    logic [7:0] op;
    logic [3:0] phase;
    logic is_last_phase;
    source_t [2:0] sources;
    logic [3:0] dst;
    logic combines;  // the first operand and the destination are the total
    logic in_tree;  // the second is the total of the lane `shape.columns` further on
    logic has_result;
    shape_t shape;
    logic [31:0] immediate;
  } lane_command_t;

  function automatic lane_t low_bits(log_t count);
    return ~(lane_t'('1) << count);
  endfunction

  function automatic logic has_point(lane_t lane, shape_t shape, log_t width_bits);
    /*verilator no_inline_task*/
    lane_t row = lane >> width_bits;
    lane_t column = lane & low_bits(width_bits);
    return count_t'(row) < shape.rows && count_t'(column) < shape.columns;
  endfunction

  function automatic logic [7:0] reduction_op(logic [2:0] reduction);
    case (reduction)
      ReductionFadd: return LaneOpFadd;
      ReductionFmax: return LaneOpFmax;
      ReductionFmin: return LaneOpFmin;
      ReductionIadd: return LaneOpIadd;
      ReductionImax: return LaneOpImax;
      ReductionImin: return LaneOpImin;
      default: return LaneOpIaddChecked;
    endcase
  endfunction

  function automatic logic [31:0] reduction_identity(logic [2:0] reduction);
    case (reduction)
      ReductionFmax: return {1'b1, FpInfinity};
      ReductionFmin: return {1'b0, FpInfinity};
      ReductionImax: return 32'h8000_0000;
      ReductionImin: return 32'h7fff_ffff;
      default: return '0;
    endcase
  endfunction

endpackage
