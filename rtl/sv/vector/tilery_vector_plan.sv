// Holds the running instruction, with the fields that it ignores cleared.
module tilery_vector_plan
  import tilery_isa_pkg::*;
  import tilery_core_pkg::*;
  import tilery_vector_pkg::*;
(
    input  logic         clk_i,
    input  logic         start_i,
    input  vector_task_t task_i,
    output plan_t        plan_o,
    output operand_t     operands_o[Operands]
);

  logic unused_semaphores;
  assign unused_semaphores = ^{task_i.op.wait_, task_i.op.signal};

  always_ff @(posedge clk_i) begin
    if (start_i) begin
      logic reduces, across, accumulates;
      logic [Dims-1:0] in_depth;
      reduces = task_i.op.reduce != ReductionNone;
      across = reduces && task_i.op.across;
      accumulates = reduces && task_i.op.accumulate != '0;
      in_depth = reduces ? ~({Dims{1'b1}} << task_i.op.depth) << 2 : '0;

      plan_o.size <= task_i.op.size;
      plan_o.width_bits <= log_t'(LaneBits) - task_i.op.fold;
      plan_o.steps <= task_i.steps;
      plan_o.reduction <= task_i.op.reduce;
      plan_o.in_depth <= in_depth;
      plan_o.across <= across;
      plan_o.accumulates <= accumulates;
      plan_o.types <= {task_i.op.out_type, task_i.op.in_type};

      for (int i = 0; i < VectorInputs; i++) begin
        logic is_used, in_scratchpad;
        is_used = 3'(i) < task_i.op.inputs;
        in_scratchpad = task_i.op.in_type[i] != TypeIndex && task_i.op.in[i] < AccumulatorBase;
        plan_o.from_scratchpad[i] <= is_used && in_scratchpad;
        plan_o.from_accumulators[i] <= is_used && !in_scratchpad;
        operands_o[i] <= '{strides: task_i.op.in_stride[Dims*i+:Dims], origin: task_i.op.in[i]};
      end

      plan_o.from_scratchpad[Out] <= accumulates;
      plan_o.from_accumulators[Out] <= 1'b0;
      operands_o[Out].origin <= 32'(task_i.op.out);
      for (int d = 0; d < Dims; d++) begin
        logic is_reduced;
        is_reduced = d == 0 ? across : in_depth[d];
        operands_o[Out].strides[d] <= is_reduced ? '0 : offset_t'(task_i.op.out_stride[d]);
      end
    end
  end

endmodule
