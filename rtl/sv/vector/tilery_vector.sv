// The vector engine. A beat passes through three stages: the readers, the stepper and the writer.
// A stage holds one beat, and hands it on in its own last cycle if the next stage is free by then.
//
// The stages only decide. The data follows one cycle behind them all, which is the time that memory
// takes to answer, and so it never has to stall.
module tilery_vector
  import tilery_isa_pkg::*;
  import tilery_chip_pkg::*;
  import tilery_core_pkg::*;
  import tilery_vector_pkg::*;
(
    input  logic                             clk_i,
    input  logic                             rst_ni,
    output logic                             ready_o,
    input  logic                             start_i,
    input  vector_task_t                     task_i,
    output logic                             done_o,
    // In place of `done_o`, when the instruction met an arithmetic fault.
    output fault_t                           fault_o,
    output activity_t                        activity_o,
    // The latest instruction's lane program, from the cycle after its start. The step comes in the
    // cycle it is asked for.
    output logic              [StepBits-1:0] step_number_o,
    input  step_word_t                       step_i,
    output local_read_t                      scratchpad_read_o,
    input  scratchpad_data_t                 scratchpad_data_i,
    output scratchpad_write_t                scratchpad_write_o,
    output local_read_t                      accumulator_read_o,
    input  accumulator_data_t                accumulator_data_i
);

  localparam int LaneBytes = 4 * Lanes;

  plan_t plan;
  operand_t operands[Operands];
  beat_t read_beat, lane_beat;
  offset_t [Operands-1:0] offsets;
  operand_set_t used, wanted, arrives[2];
  logic [Lanes-1:0] arriving_lanes[2];
  words_t arriving[2], sources[3], values, result;
  lane_command_t command;
  logic has_beat, advances, stepper_free, writer_free, gives, loads, commands, finishes;
  logic [1:0] has_read;
  logic [31:0] scratchpad_bytes, accumulator_bytes, written_bytes, operations;
  logic running_q, overflows, overflowed_q, divides_by_zero, divided_by_zero_q;

  // `accumulate` reads the output with the last beat of each result.
  assign used = plan.from_scratchpad | plan.from_accumulators;
  assign wanted = has_beat ? {read_beat.closes, {VectorInputs{1'b1}}} : '0;
  assign advances = has_beat && &has_read && stepper_free;

  always_ff @(posedge clk_i) begin
    running_q <= rst_ni && (start_i || (running_q && !finishes));
    overflowed_q <= !start_i && (overflowed_q || overflows);
    divided_by_zero_q <= !start_i && (divided_by_zero_q || divides_by_zero);
  end

  always_comb begin
    fault_o = '0;
    if (finishes && overflowed_q) fault_o.code = FaultIntegerOverflow;
    if (finishes && divided_by_zero_q) fault_o.code = FaultDivideByZero;
  end

  assign ready_o = !running_q;
  assign done_o = finishes && !overflowed_q && !divided_by_zero_q;
  assign activity_o = '{
          busy: start_i || running_q,
          operations: operations,
          scratchpad_bytes: scratchpad_bytes + written_bytes,
          accumulator_bytes: accumulator_bytes
      };

  if (AccumulatorWidth > LaneBytes) begin : g_wide_accumulators
    logic unused_data;
    assign unused_data = ^accumulator_data_i[8*AccumulatorWidth-1:8*LaneBytes];
  end

  tilery_vector_plan u_plan (
      .clk_i,
      .start_i,
      .task_i,
      .plan_o(plan),
      .operands_o(operands)
  );

  tilery_vector_nest u_nest (
      .clk_i,
      .rst_ni,
      .start_i,
      .size_i(plan.size),
      .in_depth_i(plan.in_depth),
      .across_i(plan.across),
      .width_bits_i(plan.width_bits),
      .operands_i(operands),
      .valid_o(has_beat),
      .beat_o(read_beat),
      .offsets_o(offsets),
      .next_i(advances)
  );

  tilery_vector_reader #(
      .PortBytes(ScratchpadWidth)
  ) u_scratchpad_reader (
      .clk_i,
      .rst_ni,
      .types_i(plan.types),
      .operands_i(operands),
      .width_bits_i(plan.width_bits),
      .wanted_i(wanted & plan.from_scratchpad),
      .shape_i(read_beat.shape),
      .offsets_i(offsets),
      .done_o(has_read[0]),
      .next_i(advances),
      .bytes_o(scratchpad_bytes),
      .read_o(scratchpad_read_o),
      .data_i(scratchpad_data_i),
      .arrives_o(arrives[0]),
      .lanes_o(arriving_lanes[0]),
      .values_o(arriving[0])
  );

  tilery_vector_reader #(
      .PortBytes(LaneBytes),
      .Base(AccumulatorBase),
      .MakesIndices(1'b1)
  ) u_accumulator_reader (
      .clk_i,
      .rst_ni,
      .types_i(plan.types),
      .operands_i(operands),
      .width_bits_i(plan.width_bits),
      .wanted_i(wanted & plan.from_accumulators),
      .shape_i(read_beat.shape),
      .offsets_i(offsets),
      .done_o(has_read[1]),
      .next_i(advances),
      .bytes_o(accumulator_bytes),
      .read_o(accumulator_read_o),
      .data_i(accumulator_data_i[8*LaneBytes-1:0]),
      .arrives_o(arrives[1]),
      .lanes_o(arriving_lanes[1]),
      .values_o(arriving[1])
  );

  tilery_vector_stepper u_stepper (
      .clk_i,
      .rst_ni,
      .steps_i(plan.steps),
      .inputs_i(used[VectorInputs-1:0]),
      .reduction_i(plan.reduction),
      .across_i(plan.across),
      .accumulates_i(plan.accumulates),
      .width_bits_i(plan.width_bits),
      .step_number_o,
      .step_i,
      .free_o(stepper_free),
      .take_i(advances),
      .beat_i(read_beat),
      .writer_free_i(writer_free),
      .gives_o(gives),
      .beat_o(lane_beat),
      .operations_o(operations),
      .loads_o(loads),
      .commands_o(commands),
      .command_o(command)
  );

  tilery_vector_registers u_registers (
      .clk_i,
      .arrives_i(arrives),
      .lanes_i(arriving_lanes),
      .values_i(arriving),
      .load_i(loads ? used : '0),
      .read_i(commands),
      .sources_i(command.sources),
      .immediate_i(command.immediate),
      .data_o(sources),
      .write_i(commands && command.is_last_phase && !command.combines),
      .dst_i(command.dst),
      .data_i(values)
  );

  tilery_vector_lanes u_lanes (
      .clk_i,
      .width_bits_i(plan.width_bits),
      .opens_i(loads && lane_beat.opens),
      .identity_i(reduction_identity(plan.reduction)),
      .valid_i(commands),
      .command_i(command),
      .sources_i(sources),
      .values_o(values),
      .result_o(result),
      .overflows_o(overflows),
      .divides_by_zero_o(divides_by_zero)
  );

  tilery_vector_writer u_writer (
      .clk_i,
      .rst_ni,
      .type_i(plan.types[Out]),
      .out_i(operands[Out]),
      .width_bits_i(plan.width_bits),
      .free_o(writer_free),
      .take_i(gives),
      .beat_i(lane_beat),
      .bytes_o(written_bytes),
      .result_i(result),
      .write_o(scratchpad_write_o),
      .finishes_o(finishes)
  );

endmodule
