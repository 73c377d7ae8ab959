// Walks nested loops, level 0 innermost, and keeps a running offset for each of `Offsets` operands.
// Advancing from the last point returns to the first, where all are 0 and the inputs may change.
module tilery_matrix_nest
  import tilery_matrix_pkg::*;
#(
    parameter int Levels  = 1,
    parameter int Offsets = 1
) (
    input  logic   clk_i,
    input  logic   rst_ni,
    input  count_t limits_i [Levels],
    input  count_t steps_i  [Levels],
    input  addr_t  strides_i[Offsets][Levels],  // for each step
    input  logic   advance_i,
    output count_t indices_o[Levels],
    output addr_t  offsets_o[Offsets],
    output logic   last_o
);

  logic [Levels-1:0] ends;
  addr_t starts_q[Offsets][Levels];  // the offset at which each level's present step began

  for (genvar level = 0; level < Levels; level++) begin : g_level
    assign ends[level] = 32'(indices_o[level]) + 32'(steps_i[level]) >= 32'(limits_i[level]);
  end

  for (genvar i = 0; i < Offsets; i++) begin : g_offset
    assign offsets_o[i] = starts_q[i][0];
  end

  assign last_o = &ends;

  always_ff @(posedge clk_i) begin
    if (!rst_ni || (advance_i && last_o)) begin
      for (int level = 0; level < Levels; level++) begin
        indices_o[level] <= '0;
        for (int i = 0; i < Offsets; i++) starts_q[i][level] <= '0;
      end
    end else if (advance_i) begin
      addr_t start[Offsets], stride[Offsets];
      logic carry;
      // The innermost level that has not ended takes a step, and those within it start again.
      start  = '{default: '0};
      stride = '{default: '0};
      for (int level = Levels - 1; level >= 0; level--) begin
        for (int i = 0; i < Offsets; i++) begin
          if (!ends[level]) {start[i], stride[i]} = {starts_q[i][level], strides_i[i][level]};
        end
      end
      carry = 1'b1;
      for (int level = 0; level < Levels; level++) begin
        if (carry) begin
          indices_o[level] <= ends[level] ? '0 : indices_o[level] + steps_i[level];
          for (int i = 0; i < Offsets; i++) starts_q[i][level] <= start[i] + stride[i];
        end
        carry &= ends[level];
      end
    end
  end

endmodule
