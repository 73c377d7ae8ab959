// Holds the running instruction, with the fields that it ignores cleared and its strides in bytes.
module tilery_vector_plan
  import tilery_isa_pkg::*;
  import tilery_core_pkg::*;
  import tilery_vector_pkg::*;
(
    input  logic         clk_i,
    input  logic         start_i,
    input  vector_task_t task_i,
    output plan_t        plan_o,
    output loops_t       loops_o,
    output course_t      courses_o[Operands],
    output layout_t      layouts_o[Operands]
);

  // The checker lets no larger fold through, and this shortens the shifters.
  localparam log_t LogMask = log_t'((1 << $clog2(LaneBits + 1)) - 1);

  logic unused_semaphores;
  assign unused_semaphores = ^{task_i.op.wait_, task_i.op.signal};

  always_ff @(posedge clk_i) begin
    if (start_i) begin
      logic reduces, across, accumulates;
      logic [Dims-1:0] in_depth, reduced;
      log_t [Dims-1:0] extent_bits;  // a beat's, along each dimension
      reduces = task_i.op.reduce != ReductionNone;
      across = reduces && task_i.op.across;
      accumulates = reduces && task_i.op.accumulate != '0;
      in_depth = reduces ? ~({Dims{1'b1}} << task_i.op.depth) << 2 : '0;
      reduced = in_depth | Dims'(across);
      extent_bits = '0;
      extent_bits[0] = (log_t'(LaneBits) - task_i.op.fold) & LogMask;
      extent_bits[1] = task_i.op.fold & LogMask;

      plan_o.reduces <= reduces;
      plan_o.across <= across;
      plan_o.accumulates <= accumulates;
      plan_o.in_pairs <= task_i.op.reduce == ReductionFadd;
      plan_o.reduction <= task_i.op.reduce;
      plan_o.steps <= task_i.steps;
      plan_o.width_bits <= extent_bits[0];

      loops_o.in_depth <= in_depth;
      loops_o.corner <= '{
          last_row: lane_t'(task_i.op.size[1] - 1'b1) & low_bits(extent_bits[1]),
          last_column: lane_t'(task_i.op.size[0] - 1'b1) & low_bits(extent_bits[0])
      };
      for (int d = 0; d < Dims; d++) begin
        loops_o.last[d] <= (task_i.op.size[d] - 1'b1) >> extent_bits[d];
        loops_o.is_single[d] <= task_i.op.size[d] <= 28'd1 << extent_bits[d];
      end

      for (int i = 0; i < VectorInputs; i++) begin
        logic is_used, in_scratchpad;
        is_used = 3'(i) < task_i.op.inputs;
        in_scratchpad = task_i.op.in_type[i] != TypeIndex && task_i.op.in[i] < AccumulatorBase;
        plan_o.from_scratchpad[i] <= is_used && in_scratchpad;
        plan_o.from_accumulators[i] <= is_used && !in_scratchpad;
        courses_o[i].origin <= task_i.op.in[i];
      end
      plan_o.from_scratchpad[Out] <= accumulates;
      plan_o.from_accumulators[Out] <= 1'b0;
      courses_o[Out].origin <= offset_t'(task_i.op.out);

      for (int i = 0; i < Operands; i++) begin
        offset_t [Dims-1:0] strides;
        logic [3:0] element_type;
        logic [1:0] shift;
        if (i == Out) begin
          element_type = task_i.op.out_type;
          for (int d = 0; d < Dims; d++) begin
            strides[d] = reduced[d] ? '0 : offset_t'(task_i.op.out_stride[d]);
          end
        end else begin
          element_type = task_i.op.in_type[i%VectorInputs];
          strides = task_i.op.in_stride[Dims*(i%VectorInputs)+:Dims];
        end
        shift = element_type == TypeIndex ? '0 : element_shift(element_type);
        for (int d = 0; d < Dims; d++) courses_o[i].moves[d] <= strides[d] << shift << extent_bits[d];
        layouts_o[i] <= '{
            element_type: element_type,
            column_stride: strides[0] << shift,
            row_stride: strides[1] << shift,
            columns_repeat: strides[0] == 0,
            columns_adjoin: strides[0] == 1,
            rows_repeat: strides[1] == 0,
            rows_adjoin: strides[1] == 1,
            rows_follow_lanes: strides[1] == 1 << extent_bits[0]
        };
      end
    end
  end

endmodule
