// The steps of the vector instructions, which are too many to travel through a queue.
module tilery_lane_programs
  import tilery_isa_pkg::*;
  import tilery_core_pkg::*;
  import tilery_control_pkg::*;
(
    input  logic                      clk_i,
    input  logic                      rst_ni,
    input  logic                      write_i,
    input  logic       [StepBits-1:0] write_number_i,
    input  step_word_t                write_step_i,
    input  logic                      push_i,          // an instruction joins the vector queue
    input  logic                      pop_i,           // one leaves it
    input  logic       [StepBits-1:0] read_number_i,   // in the program of the last to leave
    output step_word_t                read_step_o
);

  localparam program_addr_t Last = program_addr_t'(ProgramWords - LaneProgramLength);

  program_addr_t decoding_q, running_q;

  function automatic program_addr_t following(program_addr_t base);
    return base == Last ? '0 : base + program_addr_t'(LaneProgramLength);
  endfunction

  always_ff @(posedge clk_i) begin
    if (!rst_ni) begin
      decoding_q <= '0;
      running_q  <= Last;
    end else begin
      if (push_i) decoding_q <= following(decoding_q);
      if (pop_i) running_q <= following(running_q);
    end
  end

  tilery_register_file #(
      .Bits ($bits(step_word_t)),
      .Depth(ProgramWords)
  ) u_steps (
      .clk_i,
      .write_i,
      .write_addr_i(decoding_q + program_addr_t'(write_number_i)),
      .write_data_i(write_step_i),
      .read_addr_i (running_q + program_addr_t'(read_number_i)),
      .read_data_o (read_step_o)
  );

endmodule
