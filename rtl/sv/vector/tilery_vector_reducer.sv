// Takes the lanes' values in order, and has each combined with its total, or passed on as a result.
// After a result's last beat come the levels of the tree, and then what `out` holds.
//
// An fp32 addition takes two cycles, and the rest one. So two sums take turns throughout.
module tilery_vector_reducer
  import tilery_vector_pkg::*;
(
    input  logic             clk_i,
    input  logic             rst_ni,
    input  logic             start_i,
    input  plan_t            plan_i,
    // Each beat, before its value.
    input  logic             expects_i,
    input  beat_t            beat_i,
    input  logic             lands_i,  // the lanes' latest value is a beat's
    output logic             credit_o,
    output reducer_command_t command_o,
    output shape_t           shape_o,  // the lanes that take part
    output count_t           operations_o,
    input  logic             writer_free_i,
    output logic             gives_o,
    output beat_t            beat_o
);

  typedef enum logic [1:0] {
    Terms,
    Tree,
    Accumulate
  } stage_e;

  stage_e stage_q, stage_d, after_tree;
  beat_t head, closed_q[2];
  logic no_beats, unused_full, unused_plan;
  logic [$clog2(ValueBeats+1)-1:0] stored_q;
  value_slot_t write_slot_q, read_slot_q;
  out_slot_t out_slot_q;
  lane_t distance_q;
  shape_t shape_q;
  logic twin_q, twin, opens, has_tree, issues;
  logic combines_q, counts_q, last_twin_q;  // of the last cycle's operation

  function automatic value_slot_t following(value_slot_t slot);
    return slot == value_slot_t'(ValueBeats - 1) ? '0 : slot + 1'b1;
  endfunction

  tilery_fifo #(
      .Bits ($bits(beat_t)),
      .Depth(BeatsUnderWay)
  ) u_beats (
      .clk_i,
      .rst_ni,
      .push_i (expects_i),
      .data_i (beat_i),
      .full_o (unused_full),
      .pop_i  (credit_o),
      .data_o (head),
      .empty_o(no_beats)
  );

  assign unused_plan = ^{plan_i.from_scratchpad, plan_i.from_accumulators, plan_i.reduction,
                         plan_i.steps, no_beats};
  assign has_tree = plan_i.across && plan_i.width_bits != '0;
  assign after_tree = plan_i.accumulates ? Accumulate : Terms;
  assign beat_o = stage_q == Terms ? head : closed_q[twin_q];
  assign twin = beat_o.is_twin;
  assign opens = stage_q == Terms && head.opens;

  // The stage after this one, once both of a pair have had their turn.
  always_comb begin
    case (stage_q)
      Terms: stage_d = !head.closes ? Terms : has_tree ? Tree : after_tree;
      Tree: stage_d = distance_q[0] ? after_tree : Tree;
      default: stage_d = Terms;
    endcase
  end

  always_comb begin
    logic has_result, is_adding;
    has_result = stage_d == Terms && beat_o.closes;
    is_adding = plan_i.in_pairs && combines_q && last_twin_q == twin && !opens;
    issues = (stage_q != Terms || stored_q != '0 || lands_i) && !is_adding
        && (!has_result || writer_free_i);
    gives_o = issues && has_result;
  end

  always_comb begin
    shape_o = beat_o.shape;
    if (stage_q == Tree) shape_o.last_column = distance_q - 1'b1;
    if (stage_q == Accumulate && plan_i.across) shape_o.last_column = '0;
  end

  assign credit_o = issues && stage_q == Terms;
  assign command_o = '{
          takes: stage_q != Terms || stored_q != '0 || lands_i,
          takes_latest: stored_q == '0,
          takes_out: stage_q == Accumulate,
          write_slot: write_slot_q,
          read_slot: read_slot_q,
          out_slot: out_slot_q,
          opens: opens,
          distance: stage_q == Tree ? distance_q : '0,
          twin: twin,
          issues: issues,
          has_result: gives_o
      };

  always_ff @(posedge clk_i) begin
    if (!rst_ni || start_i) begin
      stage_q <= Terms;
      {stored_q, write_slot_q, read_slot_q, out_slot_q, twin_q} <= '0;
    end else begin
      if (lands_i != credit_o) stored_q <= lands_i ? stored_q + 1'b1 : stored_q - 1'b1;
      if (lands_i) write_slot_q <= following(write_slot_q);
      if (credit_o) read_slot_q <= following(read_slot_q);
      if (gives_o) out_slot_q <= out_slot_q + 1'b1;
      if (issues) twin_q <= beat_o.has_twin;
      if (issues && !beat_o.has_twin) stage_q <= stage_d;
    end
  end

  always_ff @(posedge clk_i) begin
    if (stage_q == Terms) begin
      closed_q[head.is_twin] <= head;
      distance_q <= lane_t'(count_t'(1) << plan_i.width_bits >> 1);
    end else if (issues && !beat_o.has_twin) begin
      distance_q <= distance_q >> 1;
    end

    combines_q <= rst_ni && issues && plan_i.reduces;
    counts_q <= rst_ni && credit_o && plan_i.reduces;
    last_twin_q <= twin;
    shape_q <= head.shape;
    operations_o <= rst_ni && counts_q ? points_of(shape_q) : '0;
  end

`ifndef SYNTHESIS
  always_ff @(posedge clk_i) begin
    if (rst_ni) begin
      value_follows_beat : assert (!credit_o || !no_beats);
      value_needs_room : assert (!lands_i || 32'(stored_q) < ValueBeats);
      result_needs_writer : assert (!gives_o || writer_free_i);
      twins_take_turns : assert (!issues || twin == twin_q);
    end
  end
`endif

endmodule
