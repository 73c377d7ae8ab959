// One lane: its registers, its arithmetic and its totals. All lanes get the same orders.
module tilery_vector_lane
  import tilery_lane_convert_pkg::*;
  import tilery_vector_pkg::*;
(
    input  logic             clk_i,
    input  logic             rst_ni,
    input  logic [2:0]       reduction_i,
    input  logic [3:0]       out_type_i,
    input  arrival_t         arrivals_i[2],  // from the scratchpad and from the accumulators
    input  input_slot_t      arrival_slot_i,
    input  out_slot_t        out_slot_i,
    input  logic [31:0]      elements_i[2],
    input  logic             commands_i,
    input  lane_command_t    command_i,
    input  logic             computes_i,  // this lane has a point in it
    input  flight_t          landing_i,
    input  reducer_command_t reducer_command_i,
    input  logic             combines_i,  // likewise
    output logic [31:0]      total_o,
    input  partners_t        partners_i,
    output logic [31:0]      result_o,
    output logic             overflows_o,
    output logic             divides_by_zero_o
);

  logic [31:0] arriving[2], operands[3], latest;
  logic [Out-1:0] arrives[2];
  logic step_overflows, total_overflows;

  for (genvar r = 0; r < 2; r++) begin : g_reader
    assign arrives[r] = arrivals_i[r].operand[Out-1:0];
    assign arriving[r] = widen(arrivals_i[r].element_type, elements_i[r]);
  end

  assign overflows_o = step_overflows || total_overflows;

  tilery_lane_registers u_registers (
      .clk_i,
      .arrives_i(arrives),
      .arrival_slot_i,
      .arriving_i(arriving),
      .write_i(landing_i.writes),
      .write_slot_i(landing_i.slot),
      .dst_i(landing_i.dst),
      .latest_i(latest),
      .read_i(commands_i),
      .slot_i(command_i.slot),
      .sources_i(command_i.sources),
      .immediate_i(command_i.immediate),
      .operands_o(operands)
  );

  tilery_lane_pipeline u_pipeline (
      .clk_i,
      .rst_ni,
      .valid_i(commands_i),
      .has_point_i(computes_i),
      .phase_i(command_i.phase),
      .slot_i(slot_t'(command_i.slot)),
      .operands_i(operands),
      .lands_i(landing_i.valid),
      .landing_slot_i(landing_i.slot),
      .value_o(latest),
      .overflows_o(step_overflows),
      .divides_by_zero_o
  );

  tilery_lane_totals u_totals (
      .clk_i,
      .rst_ni,
      .reduction_i,
      .out_type_i,
      .lands_i(landing_i.is_value),
      .latest_i(latest),
      .out_arrives_i(arrivals_i[0].operand[Out]),
      .out_slot_i,
      .arriving_i(arriving[0]),
      .command_i(reducer_command_i),
      .has_point_i(combines_i),
      .total_o,
      .partners_i,
      .overflows_o(total_overflows),
      .result_o
  );

endmodule
