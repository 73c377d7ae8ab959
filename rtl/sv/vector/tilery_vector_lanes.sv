// All the lanes, and the wires between them that make the tree.
module tilery_vector_lanes
  import tilery_chip_pkg::*;
  import tilery_vector_pkg::*;
(
    input  logic             clk_i,
    input  logic             rst_ni,
    input  log_t             width_bits_i,
    input  logic [2:0]       reduction_i,
    input  logic [3:0]       out_type_i,
    input  arrival_t         arrivals_i[2],
    input  input_slot_t      arrival_slot_i,
    input  out_slot_t        out_slot_i,
    input  words_t           elements_i[2],
    input  logic             commands_i,
    input  lane_command_t    command_i,
    input  shape_t           shape_i,
    input  flight_t          landing_i,
    input  reducer_command_t reducer_command_i,
    input  shape_t           reducer_shape_i,
    output words_t           result_o,
    output logic             overflows_o,
    output logic             divides_by_zero_o
);

  logic [31:0] totals[Lanes];
  logic [Lanes-1:0] overflows, divides_by_zero;

  assign overflows_o = overflows != '0;
  assign divides_by_zero_o = divides_by_zero != '0;

  for (genvar l = 0; l < Lanes; l++) begin : g_lane
    logic [31:0] elements[2];
    partners_t partners;

    assign elements = '{elements_i[0][l], elements_i[1][l]};

    // Only lanes in the lower half of what is left of a row take part in a level.
    for (genvar b = 0; b < $bits(lane_t); b++) begin : g_level
      assign partners[b] = (l >> b) % 2 == 0 ? totals[(l|1<<b)%Lanes] : '0;
    end

    tilery_vector_lane u_lane (
        .clk_i,
        .rst_ni,
        .reduction_i,
        .out_type_i,
        .arrivals_i,
        .arrival_slot_i,
        .out_slot_i,
        .elements_i(elements),
        .commands_i,
        .command_i,
        .computes_i(has_point(lane_t'(l), shape_i, width_bits_i)),
        .landing_i,
        .reducer_command_i,
        .combines_i(has_point(lane_t'(l), reducer_shape_i, width_bits_i)),
        .total_o(totals[l]),
        .partners_i(partners),
        .result_o(result_o[l]),
        .overflows_o(overflows[l]),
        .divides_by_zero_o(divides_by_zero[l])
    );
  end

endmodule
