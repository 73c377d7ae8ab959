// Asserts the rule of a valid/ready channel: what is offered stays, unchanged, until it is taken.
module tilery_handshake_checker #(
    parameter int Bits = 1
) (
    input logic            clk_i,
    input logic            rst_ni,
    input logic            valid_i,
    input logic            ready_i,
    input logic [Bits-1:0] data_i
);

`ifndef SYNTHESIS
  logic refused_q;
  logic [Bits-1:0] data_q;

  always_ff @(posedge clk_i) begin
    refused_q <= rst_ni && valid_i && !ready_i;
    if (valid_i && !ready_i) data_q <= data_i;
    if (rst_ni && refused_q) begin
      valid_is_held : assert (valid_i);
      data_is_stable : assert (data_i == data_q);
    end
  end
`endif

endmodule
