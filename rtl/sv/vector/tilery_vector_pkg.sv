// What passes between the parts of the vector engine. A lane's number is its row within the beat,
// followed by its column in `width_bits` bits.
package tilery_vector_pkg;
  import tilery_isa_pkg::*;
  import tilery_chip_pkg::*;
  import tilery_core_pkg::*;
  import tilery_float_pkg::*;
  import tilery_lane_stages_pkg::phase_t;

  localparam int LaneBits = $clog2(Lanes);

  typedef logic [index_bits(Lanes)-1:0] lane_t;
  typedef logic [LaneBits:0] count_t;  // from 0 to `Lanes`
  typedef logic [LaneBits+2:0] bytes_t;  // up to 4 for each lane
  typedef logic [3:0] log_t;  // the base 2 logarithm of a count
  // Cleared with a cast, since Verilator warns of a `'0` wider than 8,192 bits.
  typedef logic [Lanes-1:0][31:0] words_t;
  // For each level of the tree, the total of the lane that a lane meets there.
  typedef logic [$bits(lane_t)-1:0][31:0] partners_t;

  // From a command's reading its registers to the first that can use its value.
  localparam int LaneLatency = 6;
  // Beats that take turns in the lanes, each with its own registers.
  localparam int GroupBeats = 8;
  // The inputs of one group are read while the lanes work on another.
  localparam int InputBeats = 2 * GroupBeats;
  // Beats from their last command to the reducer. With the inputs' and the reducer's own two, they
  // come to `BeatsUnderWay`.
  localparam int ValueBeats = 14;
  localparam int BeatsUnderWay = 32;
  // From a run's turn in a reader to its reaching the lanes.
  localparam int ReadLatency = 4;

  typedef logic [$clog2(GroupBeats)-1:0] slot_t;
  typedef logic [$clog2(InputBeats)-1:0] input_slot_t;
  typedef logic [$clog2(ValueBeats)-1:0] value_slot_t;
  typedef logic [$clog2(BeatsUnderWay)-1:0] out_slot_t;

  // The operands are the inputs and then the output, which `accumulate` also reads.
  localparam int Out = VectorInputs;
  localparam int Operands = VectorInputs + 1;

  typedef logic [Operands-1:0] operand_set_t;
  typedef logic [31:0] offset_t;  // in bytes, or in an index's own units; wraps

  // How an operand's elements lie within a beat.
  typedef struct packed {
    logic [3:0] element_type;
    offset_t column_stride;
    offset_t row_stride;
    logic columns_repeat;
    logic columns_adjoin;
    logic rows_repeat;
    logic rows_adjoin;  // a row starts one element after the last row's start
    logic rows_follow_lanes;
  } layout_t;

  // The lanes of a beat that have a point.
  typedef struct packed {
    lane_t last_row;
    lane_t last_column;
  } shape_t;

  // An instruction, as it is held while it runs.
  typedef struct packed {
    operand_set_t from_scratchpad;
    operand_set_t from_accumulators;  // and the indices
    logic reduces;
    logic across;
    logic accumulates;
    logic in_pairs;  // the reduction takes two cycles, so two results take turns
    logic [2:0] reduction;
    logic [StepBits-1:0] steps;
    log_t width_bits;
  } plan_t;

  // An instruction's dimensions, counted in beats.
  typedef struct packed {
    logic [Dims-1:0][27:0] last;
    logic [Dims-1:0] is_single;
    logic [Dims-1:0] in_depth;
    shape_t corner;  // of a beat at the end of both its dimensions
  } loops_t;

  typedef struct packed {
    offset_t [Dims-1:0] moves;  // from beat to beat
    offset_t origin;
  } course_t;

  typedef struct packed {
    shape_t shape;
    logic opens;  // the first of those that make one result
    logic closes;  // the last of them
    logic is_twin;  // its result is the second of a pair
    logic has_twin;  // the first of a pair
    logic is_final;  // of the instruction
    local_addr_t out_addr;
  } beat_t;

  // How a port cuts an operand into runs of consecutive elements. A run serves a block of lanes.
  typedef struct packed {
    lane_t rows;  // the bits in which a block's rows differ
    lane_t columns;  // likewise
    lane_t block;  // both, as bits of a lane's number
    lane_t pick;  // those of them that choose an element
    logic by_rows;  // an element is a row's, so the column's bits are shifted out
    logic rows_repeat;
    logic is_one_column;
    logic [1:0] shift;  // the base 2 logarithm of an element's bytes
  } cut_t;

  // Which lanes a run belongs to.
  typedef struct packed {
    lane_t first;
    lane_t block;
    lane_t pick;
    logic  by_rows;
  } access_t;

  // Where a reader's words go.
  typedef struct packed {
    operand_set_t operand;  // one or none
    logic [3:0] element_type;
  } arrival_t;

  // At most one of the flags is set. With none, the operand is 0.
  typedef struct packed {
    logic [VectorInputs-1:0] inputs;
    logic is_register;
    logic is_latest;  // the value that is on its way to its register
    logic is_immediate;
    logic [3:0] number;  // of the register
  } source_t;

  // What the lanes start in one cycle.
  typedef struct packed {
    phase_t phase;
    input_slot_t slot;  // its low bits are the beat's place in its group
    source_t [2:0] sources;
    logic [31:0] immediate;
  } lane_command_t;

  // A command, on its way through the lanes.
  typedef struct packed {
    logic valid;
    logic writes;  // `dst`
    logic is_value;  // of the whole program
    slot_t slot;
    logic [3:0] dst;
  } flight_t;

  // The reducer's next operation. All but `issues` and `has_result` are known early in the cycle.
  typedef struct packed {
    logic takes;  // a term: the oldest value, or else as follows
    logic takes_latest;
    logic takes_out;
    value_slot_t write_slot;
    value_slot_t read_slot;
    out_slot_t out_slot;
    logic opens;
    lane_t distance;  // to the lane whose total the tree takes, or 0
    logic twin;
    logic issues;
    logic has_result;
  } reducer_command_t;

  function automatic lane_t low_bits(log_t count);
    return ~(lane_t'('1) << count);
  endfunction

  function automatic logic has_point(lane_t lane, shape_t shape, log_t width_bits);
    /*verilator no_inline_task*/
    return lane >> width_bits <= shape.last_row && (lane & low_bits(width_bits)) <= shape.last_column;
  endfunction

  function automatic count_t points_of(shape_t shape);
    return (count_t'(shape.last_row) + 1'b1) * (count_t'(shape.last_column) + 1'b1);
  endfunction

  // A Kogge-Stone adder, where what synthesis makes of `+` would be too slow.
  function automatic offset_t quick_sum(offset_t a, offset_t b);
    /*verilator no_inline_task*/
    offset_t makes = a & b;
    offset_t passes = a | b;
    for (int i = 0; i < 5; i++) begin
      makes |= passes & (makes << (1 << i));
      passes &= passes << (1 << i);
    end
    return a ^ b ^ makes << 1;
  endfunction

  // Two numbers with the sum of these three.
  function automatic offset_t [1:0] carry_save(offset_t a, offset_t b, offset_t c);
    /*verilator no_inline_task*/
    return {offset_t'((a & b | (a | b) & c) << 1), a ^ b ^ c};
  endfunction

  function automatic log_t at_most(log_t a, log_t b);
    return a < b ? a : b;
  endfunction

  // Rows share a run only when they repeat or lie exactly as the lanes do.
  function automatic cut_t cut_of(layout_t layout, logic has_one_column, log_t width_bits,
                                  int port_bytes);
    /*verilator no_inline_task*/
    logic [1:0] shift = element_shift(layout.element_type);
    log_t fold = log_t'(LaneBits) - width_bits;
    log_t run_bits = at_most(log_t'($clog2(port_bytes)) - log_t'(shift), log_t'(LaneBits));
    logic unused_strides = ^{layout.column_stride, layout.row_stride};
    cut_t cut = '{shift: shift, rows_repeat: layout.rows_repeat, default: '0};
    cut.is_one_column = layout.columns_repeat || has_one_column;
    cut.by_rows = cut.is_one_column && layout.rows_adjoin;

    if (cut.is_one_column) cut.columns = low_bits(width_bits);
    else if (layout.columns_adjoin) cut.columns = low_bits(run_bits) & low_bits(width_bits);

    if (layout.rows_repeat) cut.rows = low_bits(fold);
    else if (cut.by_rows) cut.rows = low_bits(run_bits) & low_bits(fold);
    else if (layout.columns_adjoin && layout.rows_follow_lanes)
      cut.rows = low_bits(run_bits) >> width_bits;

    cut.block = cut.rows << width_bits | cut.columns;
    cut.pick = (layout.rows_repeat ? '0 : cut.rows << width_bits)
        | (layout.columns_adjoin ? cut.columns : '0);
    return cut;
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
