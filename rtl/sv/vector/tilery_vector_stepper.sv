// Runs the lane program, a command a cycle. A value takes `LaneLatency` cycles, so a group of beats
// takes turns: a round gives one phase of one step to each of them. Only a short group, at an
// instruction's end, ever waits for a value.
module tilery_vector_stepper
  import tilery_isa_pkg::*;
  import tilery_core_pkg::*;
  import tilery_vector_pkg::*;
(
    input  logic                    clk_i,
    input  logic                    rst_ni,
    input  logic                    start_i,
    input  logic                    plans_i,  // the cycle after it
    input  logic [StepBits-1:0]     steps_i,
    input  logic [VectorInputs-1:0] inputs_i,
    output logic [StepBits-1:0]     step_number_o,
    input  step_word_t              step_i,
    // A beat, in the cycle before its last operand reaches the lanes.
    input  logic                    take_i,
    input  shape_t                  shape_i,
    input  logic                    is_final_i,
    output logic                    frees_o,   // a beat's inputs, in the next cycle
    input  logic                    credit_i,  // the reducer has taken a value
    output logic                    commands_o,
    output lane_command_t           command_o,
    output shape_t                  shape_o,
    output flight_t                 landing_o,  // the command whose value is the lanes' latest
    output count_t                  operations_o
);

  typedef struct packed {
    shape_t shape;
    logic   is_final;
  } member_t;

  step_word_t step_q;
  logic [2:0] operands_q;  // the sources that `step_q` uses
  logic [3:0] phase_q;
  logic is_last_step_q, is_first_round_q, half_q;
  slot_t slot_q;
  input_slot_t tail_q;
  logic [$clog2(InputBeats):0] waiting_q;  // beats that have not had their first round
  logic [$clog2(ValueBeats+1)-1:0] credits_q;
  logic [LaneRegisters-1:0] written_q;
  flight_t [LaneLatency:0] flights_q;
  member_t member;
  source_t [2:0] sources;
  logic is_last_phase, is_value, waits, issues, ends_round, ends_step, unused_reserved;

  tilery_register_file #(
      .Bits ($bits(member_t)),
      .Depth(InputBeats)
  ) u_members (
      .clk_i,
      .write_i(take_i),
      .write_addr_i(tail_q),
      .write_data_i({shape_i, is_final_i}),
      .read_addr_i({half_q, slot_q}),
      .read_data_o(member)
  );

  always_comb begin
    logic [2:0][4:0] named;
    logic [LaneLatency-1:0] own;  // the beat's earlier commands
    named = {step_q.c, step_q.b, step_q.a};
    for (int age = 0; age < LaneLatency; age++) begin
      own[age] = flights_q[age].valid && flights_q[age].slot == slot_q;
    end
    waits = phase_q != '0 && own[LaneLatency-2:0] != '0;
    for (int s = 0; s < 3; s++) begin
      logic [LaneLatency-1:0] makes;
      logic is_written;
      is_written = !named[s][4] && written_q[named[s][3:0]];
      for (int age = 0; age < LaneLatency; age++) begin
        makes[age] = own[age] && flights_q[age].writes && flights_q[age].dst == named[s][3:0];
      end
      waits |= operands_q[s] && is_written && makes[LaneLatency-2:0] != '0;
      sources[s] = '{
          inputs: is_written ? '0 : inputs_i & VectorInputs'(1) << named[s],
          is_register: is_written && !makes[LaneLatency-1],
          is_latest: is_written && makes[LaneLatency-1],
          is_immediate: named[s][4],
          number: named[s][3:0]
      };
    end
  end

  assign is_last_phase = 8'(phase_q) == lane_op_cycles(step_q.op) - 8'd1;
  assign is_value = is_last_step_q && is_last_phase;
  assign issues = (is_first_round_q ? waiting_q != '0 : !waits) && !(is_value && credits_q == '0);
  assign ends_round = issues && (&slot_q || member.is_final);
  assign ends_step = ends_round && is_last_phase;
  assign landing_o = flights_q[LaneLatency];
  assign commands_o = flights_q[0].valid;
  assign frees_o = flights_q[0].is_value;
  assign unused_reserved = ^step_q.reserved;

  // `step_number_o` is a step ahead of `step_q`.
  always_ff @(posedge clk_i) begin
    if (start_i) begin
      step_number_o <= '0;
    end else if (plans_i || ends_step) begin
      logic is_last_step;
      is_last_step = step_number_o + 1'b1 >= steps_i;
      step_number_o <= is_last_step ? '0 : step_number_o + 1'b1;
      is_last_step_q <= is_last_step;
      step_q <= steps_i == '0 ? '{op: LaneOpMov, default: '0} : step_i;
      operands_q <= ~(3'b111 << lane_op_operands(step_i.op));
    end
  end

  always_ff @(posedge clk_i) begin
    if (!rst_ni || start_i) begin
      {phase_q, half_q, slot_q, tail_q, waiting_q, written_q} <= '0;
      is_first_round_q <= 1'b1;
      credits_q <= $bits(credits_q)'(ValueBeats);
    end else begin
      if (take_i) tail_q <= tail_q + 1'b1;
      if (take_i != (issues && is_first_round_q)) begin
        waiting_q <= take_i ? waiting_q + 1'b1 : waiting_q - 1'b1;
      end
      if (credit_i != (issues && is_value)) begin
        credits_q <= credit_i ? credits_q + 1'b1 : credits_q - 1'b1;
      end
      if (issues) slot_q <= ends_round ? '0 : slot_q + 1'b1;
      if (ends_round) begin
        phase_q <= is_last_phase ? '0 : phase_q + 1'b1;
        is_first_round_q <= is_value;
        half_q <= half_q ^ is_value;
      end
      if (ends_step) written_q <= is_value ? '0 : written_q | LaneRegisters'(1) << step_q.dst;
    end
  end

  always_ff @(posedge clk_i) begin
    flights_q <= {
      flights_q[LaneLatency-1:0],
      flight_t'{
          valid: issues,
          writes: issues && is_last_phase,
          is_value: issues && is_value,
          slot: slot_q,
          dst: step_q.dst
      }
    };
    if (!rst_ni) flights_q <= '0;
    if (issues) begin
      command_o <= '{
          phase: '{op: step_q.op, number: phase_q, is_last: is_last_phase},
          slot: {half_q, slot_q},
          sources: sources,
          immediate: step_q.immediate
      };
      shape_o <= member.shape;
    end
    operations_o <= rst_ni && flights_q[0].writes && steps_i != '0 ? points_of(shape_o) : '0;
  end

`ifndef SYNTHESIS
  always_ff @(posedge clk_i) begin
    if (rst_ni) begin
      beat_needs_slot : assert (!take_i || 32'(waiting_q) < InputBeats);
      credit_follows_value : assert (!credit_i || 32'(credits_q) < ValueBeats);
      start_finds_lanes_idle : assert (!start_i || (is_first_round_q && waiting_q == '0));
    end
  end
`endif

endmodule
