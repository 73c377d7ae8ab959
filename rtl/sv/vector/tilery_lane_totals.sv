// One lane's part of the reducer: the values that wait for it, two totals, and the result.
//
// An operation takes its term in the cycle of its command, and combines it in the next, or the next
// two. In the one after that it is narrowed, if it is a result.
module tilery_lane_totals
  import tilery_isa_pkg::*;
  import tilery_float_sum_pkg::*;
  import tilery_lane_convert_pkg::*;
  import tilery_lane_logic_pkg::*;
  import tilery_vector_pkg::*;
(
    input  logic             clk_i,
    input  logic             rst_ni,
    input  logic [2:0]       reduction_i,
    input  logic [3:0]       out_type_i,
    input  logic             lands_i,
    input  logic [31:0]      latest_i,
    input  logic             out_arrives_i,
    input  out_slot_t        out_slot_i,
    input  logic [31:0]      arriving_i,
    input  reducer_command_t command_i,
    input  logic             has_point_i,  // a lane without one keeps its total
    output logic [31:0]      total_o,  // that is being combined
    input  partners_t        partners_i,
    output logic             overflows_o,
    output logic [31:0]      result_o
);

  logic [31:0] stored, out, term_q, totals_q[2];
  fp_addends_t addends_q;
  logic has_point_q, keeps_q, clears_q;
  // Each lane has its own copy of what selects, as there is no time to send it to them all.
  logic [2:0] reduction_q, twins_q;
  logic [1:0] results_q;
  lane_t distance_q;
  logic reduces_q, adds_q, combines_q, opens_q, in_tree_q, rounds_q, narrows_q;

  tilery_register_file #(
      .Bits (32),
      .Depth(ValueBeats)
  ) u_values (
      .clk_i,
      .write_i(lands_i),
      .write_addr_i(command_i.write_slot),
      .write_data_i(latest_i),
      .read_addr_i(command_i.read_slot),
      .read_data_o(stored)
  );

  tilery_register_file #(
      .Bits (32),
      .Depth(BeatsUnderWay)
  ) u_outs (
      .clk_i,
      .write_i(out_arrives_i),
      .write_addr_i(out_slot_i),
      .write_data_i(arriving_i),
      .read_addr_i(command_i.out_slot),
      .read_data_o(out)
  );

  always_ff @(posedge clk_i) begin
    reduction_q <= reduction_i;
    distance_q <= command_i.distance;
    reduces_q <= reduction_i != ReductionNone;
    adds_q <= reduction_i == ReductionFadd;
    opens_q <= command_i.opens;
    has_point_q <= has_point_i;
    in_tree_q <= command_i.distance != '0;
    twins_q <= {twins_q[1] && adds_q, twins_q[0], command_i.twin};
    combines_q <= rst_ni && command_i.issues && reduces_q;
    rounds_q <= combines_q && adds_q;
    results_q <= {results_q[0], command_i.has_result};
    narrows_q <= adds_q ? results_q[1] : reduces_q ? results_q[0] : command_i.has_result;
  end

  always_ff @(posedge clk_i) begin
    logic [31:0] totals[2];
    totals = totals_q;
    overflows_o <= 1'b0;
    if (combines_q) begin
      logic [31:0] b;
      logic [32:0] combined;
      fp_addends_t addends;
      b = in_tree_q ? '0 : term_q;
      for (int level = 0; level < $bits(lane_t); level++) begin
        b |= partners_i[level] & {32{distance_q[level]}};
      end
      if (adds_q) begin
        fp_begin_sum(total_o, b, addends);
        addends_q <= addends;
        keeps_q   <= !has_point_q;
        clears_q  <= opens_q;
      end else begin
        combined  = combine(reduction_q, total_o, b);
        totals[0] = has_point_q ? combined[31:0] : total_o;
        overflows_o <= has_point_q && combined[32];
      end
    end
    if (rounds_q && (clears_q || !keeps_q)) totals[twins_q[1]] = keeps_q ? '0 : fp_end_sum(addends_q);
    totals_q <= totals;

    if (command_i.takes) begin
      term_q  <= command_i.takes_out ? out : command_i.takes_latest ? latest_i : stored;
      total_o <= command_i.opens ? reduction_identity(reduction_q) : totals[command_i.twin];
    end
    if (narrows_q) result_o <= narrow(out_type_i, reduces_q ? totals_q[twins_q[2]] : term_q);
  end

endmodule
