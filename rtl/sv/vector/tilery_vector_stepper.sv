// Tells the lanes what to do with a beat, a command a cycle: the program, and then the reduction.
module tilery_vector_stepper
  import tilery_isa_pkg::*;
  import tilery_core_pkg::*;
  import tilery_vector_pkg::*;
(
    input  logic                    clk_i,
    input  logic                    rst_ni,
    input  logic [StepBits-1:0]     steps_i,
    input  logic [VectorInputs-1:0] inputs_i,
    input  logic [2:0]              reduction_i,
    input  logic                    across_i,
    input  logic                    accumulates_i,
    input  log_t                    width_bits_i,
    output logic [StepBits-1:0]     step_number_o,
    input  step_word_t              step_i,
    output logic                    free_o,   // it can take a beat in this cycle
    input  logic                    take_i,
    input  beat_t                   beat_i,
    input  logic                    writer_free_i,
    output logic                    gives_o,  // `beat_o` moves on to the writer
    output beat_t                   beat_o,
    output logic [31:0]             operations_o,
    // These run a cycle behind, as the operands do.
    output logic                    loads_o,  // the lanes take `beat_o`'s operands
    output logic                    commands_o,
    output lane_command_t           command_o
);

  typedef enum logic [2:0] {
    Idle,
    Program,
    Combine,
    Tree,
    Accumulate
  } stage_e;

  stage_e stage_q, stage_d;
  logic [3:0] phase_q, value_q;  // `value_q` is the register that the last step wrote
  logic [LaneRegisters-1:0] written_q;  // the others read as 0
  count_t half_q;
  lane_command_t command;
  logic reduces, ends, issues, retires, unused_reserved;

  function automatic source_t source_of(source_t source, logic [LaneRegisters-1:0] written);
    return source == SourceImmediate || written[source[3:0]] ? source : SourceZero;
  endfunction

  assign reduces = reduction_i != ReductionNone;
  assign unused_reserved = ^step_i.reserved;

  always_comb begin
    stage_e after_tree;
    after_tree = accumulates_i ? Accumulate : Idle;
    stage_d = Idle;
    command = '0;
    if (stage_q != Idle) begin
      command.op = reduction_op(reduction_i);
      command.combines = stage_q != Program;
      command.phase = phase_q;
      command.is_last_phase = 1'b1;
      command.shape = beat_o.shape;
    end
    case (stage_q)
      Program: begin
        if (steps_i == '0) begin
          command.op = LaneOpMov;
          command.sources[0] = source_of('0, written_q);
        end else begin
          command.op = step_i.op;
          command.is_last_phase = 8'(phase_q) + 8'd1 == lane_op_cycles(step_i.op);
          command.sources[0] = source_of(step_i.a, written_q);
          command.sources[1] = source_of(step_i.b, written_q);
          command.sources[2] = source_of(step_i.c, written_q);
          command.dst = step_i.dst;
          command.immediate = step_i.immediate;
        end
        if (!command.is_last_phase || step_number_o + 1'b1 < steps_i) stage_d = Program;
        else if (reduces) stage_d = Combine;
      end
      Combine: begin
        command.sources[1] = source_of(source_t'(value_q), written_q);
        if (beat_o.closes) stage_d = across_i && width_bits_i != '0 ? Tree : after_tree;
      end
      Tree: begin
        command.in_tree = 1'b1;
        command.shape.columns = half_q;
        stage_d = half_q == count_t'(1) ? after_tree : Tree;
      end
      Accumulate: begin
        command.sources[1] = SourceOut;
        if (across_i) command.shape.columns = count_t'(1);
      end
      default: ;
    endcase
    command.has_result = stage_d == Idle && beat_o.closes;
  end

  // The last cycle overwrites the result register, so it waits for the writer.
  assign issues = stage_q != Idle && (!command.has_result || writer_free_i);
  assign retires = issues && command.is_last_phase;
  assign ends = issues && stage_d == Idle;
  assign free_o = stage_q == Idle || ends;
  assign gives_o = ends && beat_o.closes;
  assign operations_o = retires && (stage_q == Combine || (stage_q == Program && steps_i != '0))
      ? 32'(beat_o.shape.rows) * 32'(beat_o.shape.columns) : '0;

  always_ff @(posedge clk_i) begin
    if (!rst_ni) stage_q <= Idle;
    else if (take_i) stage_q <= reduces && steps_i == '0 ? Combine : Program;
    else if (issues) stage_q <= stage_d;
    loads_o <= rst_ni && take_i;
    commands_o <= rst_ni && issues;
  end

  always_ff @(posedge clk_i) begin
    if (issues) command_o <= command;
    if (take_i) begin
      beat_o <= beat_i;
      step_number_o <= '0;
      phase_q <= '0;
      value_q <= '0;
      written_q <= LaneRegisters'(inputs_i);
      half_q <= count_t'(1) << width_bits_i >> 1;
    end else if (issues) begin
      phase_q <= retires ? '0 : phase_q + 1'b1;
      if (stage_q == Tree) half_q <= half_q >> 1;
      if (stage_q == Program && retires) begin
        if (stage_d == Program) step_number_o <= step_number_o + 1'b1;
        value_q <= command.dst;
        written_q[command.dst] <= 1'b1;
      end
    end
  end

endmodule
