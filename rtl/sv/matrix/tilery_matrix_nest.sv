// Walks nested loops, level 0 innermost, and keeps a running address for each of `Operands`.
// `load_i` takes the other inputs and goes to the first point; it overrides `advance_i`.
module tilery_matrix_nest
  import tilery_matrix_pkg::*;
#(
    parameter int Levels   = 1,
    parameter int Operands = 1
) (
    input  logic                clk_i,
    input  logic                load_i,
    input  count_t              limits_i [  Levels],
    input  count_t              steps_i  [  Levels],
    input  addr_t               bases_i  [Operands],
    input  addr_t               strides_i[Operands][Levels],  // for each step
    input  logic                advance_i,
    output count_t              lefts_o  [  Levels],          // the present step included
    output logic   [Levels-1:0] ends_o,                       // this is the level's last step
    output addr_t               addrs_o  [Operands]
);

  count_t limits_q[Levels], steps_q[Levels];
  addr_t strides_q[Operands][Levels];
  addr_t starts_q[Operands][Levels];  // the address at which each level's present step began

  for (genvar i = 0; i < Operands; i++) begin : g_operand
    assign addrs_o[i] = starts_q[i][0];
  end

  always_ff @(posedge clk_i) begin
    if (load_i) begin
      for (int level = 0; level < Levels; level++) begin
        limits_q[level] <= limits_i[level];
        steps_q[level] <= steps_i[level];
        lefts_o[level] <= limits_i[level];
        ends_o[level] <= limits_i[level] <= steps_i[level];
        for (int i = 0; i < Operands; i++) begin
          starts_q[i][level]  <= bases_i[i];
          strides_q[i][level] <= strides_i[i][level];
        end
      end
    end else if (advance_i) begin
      addr_t start[Operands], stride[Operands];
      logic carry;
      // The innermost level that has not ended takes a step, and those within it start again.
      start  = '{default: '0};
      stride = '{default: '0};
      for (int level = Levels - 1; level >= 0; level--) begin
        for (int i = 0; i < Operands; i++) begin
          if (!ends_o[level]) {start[i], stride[i]} = {starts_q[i][level], strides_q[i][level]};
        end
      end
      carry = 1'b1;
      for (int level = 0; level < Levels; level++) begin
        if (carry) begin
          if (ends_o[level]) begin
            lefts_o[level] <= limits_q[level];
            ends_o[level]  <= limits_q[level] <= steps_q[level];
          end else begin
            lefts_o[level] <= lefts_o[level] - steps_q[level];
            ends_o[level]  <= lefts_o[level] <= steps_q[level] << 1;
          end
          for (int i = 0; i < Operands; i++) starts_q[i][level] <= start[i] + stride[i];
        end
        carry &= ends_o[level];
      end
    end
  end

endmodule
