// Shares the AXI read address channel. The lowest number goes first, but a request that has been
// shown stays until it is taken.
module tilery_read_arbiter
  import tilery_core_pkg::*;
#(
    parameter int Readers = 2
) (
    input  logic                        clk_i,
    input  logic                        rst_ni,
    input  logic          [Readers-1:0] valid_i,
    output logic          [Readers-1:0] ready_o,
    input  read_request_t               requests_i[Readers],
    output logic                        valid_o,
    input  logic                        ready_i,
    output read_request_t               request_o
);

  logic [Readers-1:0] first, chosen, shown_q;

  always_comb begin
    first = '0;
    for (int i = Readers - 1; i >= 0; i--) if (valid_i[i]) first = Readers'(1) << i;
  end

  assign chosen  = shown_q != '0 ? shown_q : first;
  assign valid_o = valid_i != '0;
  assign ready_o = ready_i ? chosen : '0;

  always_comb begin
    request_o = requests_i[Readers-1];  // whose `valid_i` may so come late
    for (int i = 0; i < Readers - 1; i++) begin
      if (chosen[i]) request_o = requests_i[i];
    end
  end

  always_ff @(posedge clk_i) begin
    shown_q <= rst_ni && !ready_i ? chosen : '0;
  end

`ifndef SYNTHESIS
  for (genvar i = 0; i < Readers; i++) begin : g_reader
    tilery_handshake_checker #(
        .Bits($bits(read_request_t))
    ) u_ar_handshake (
        .clk_i,
        .rst_ni,
        .valid_i(valid_i[i]),
        .ready_i(ready_o[i]),
        .data_i (requests_i[i])
    );
  end

  always_ff @(posedge clk_i) begin
    if (rst_ni) begin
      one_reader_chosen : assert ($onehot0(chosen));
      chosen_reader_asks : assert ((chosen & ~valid_i) == '0);
    end
  end
`endif

endmodule
