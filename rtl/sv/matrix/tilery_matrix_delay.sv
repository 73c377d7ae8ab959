// A shift register: `data_o` is the `data_i` of `Cycles` enabled cycles ago.
module tilery_matrix_delay #(
    parameter int Bits   = 1,
    parameter int Cycles = 1
) (
    input  logic            clk_i,
    input  logic            enable_i,
    input  logic [Bits-1:0] data_i,
    output logic [Bits-1:0] data_o
);

  if (Cycles == 0) begin : g_wire
    logic unused_clock;
    assign unused_clock = clk_i & enable_i;
    assign data_o = data_i;
  end else begin : g_stages
    logic [Cycles-1:0][Bits-1:0] stages_q;

    always_ff @(posedge clk_i) begin
      if (enable_i) stages_q <= (Cycles * Bits)'({stages_q, data_i});
    end

    assign data_o = stages_q[Cycles-1];
  end

endmodule
