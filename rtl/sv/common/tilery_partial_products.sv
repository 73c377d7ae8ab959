// The first stage of a multiplier: a Wallace tree, registered. From the cycle after `valid_i`, the
// rows add up to `a_i * b_i`, modulo 2 ** `Bits`. `b_i` is unsigned.
module tilery_partial_products #(
    parameter int Bits = 8,
    parameter int MultiplierBits = 4,
    parameter int Rows = 2
) (
    input  logic                      clk_i,
    input  logic                      valid_i,
    input  logic [          Bits-1:0] a_i,
    input  logic [MultiplierBits-1:0] b_i,
    output logic [          Bits-1:0] rows_o [Rows]
);

  localparam int Adders = MultiplierBits - Rows;

  // The rows form a queue. Each carry-save adder takes three from its front and adds two to its back.
  always_ff @(posedge clk_i) begin
    if (valid_i) begin
      logic [Bits-1:0] rows[MultiplierBits+2*Adders];
      for (int i = 0; i < MultiplierBits; i++) rows[i] = b_i[i] ? a_i << i : '0;
      for (int i = 0; i < Adders; i++) begin
        logic [Bits-1:0] x, y, z;
        x = rows[3*i];
        y = rows[3*i+1];
        z = rows[3*i+2];
        rows[MultiplierBits+2*i] = x ^ y ^ z;
        rows[MultiplierBits+2*i+1] = (x & y | (x | y) & z) << 1;
      end
      for (int i = 0; i < Rows; i++) rows_o[i] <= rows[3*Adders+i];
    end
  end

endmodule
