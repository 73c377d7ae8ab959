// Adds each row of sums into the accumulators. A read sees the write of its own cycle, so a row may
// follow straight after another to the same place.
module tilery_matrix_adder
  import tilery_core_pkg::*;
  import tilery_float_pkg::*;
  import tilery_matrix_pkg::*;
(
    input  logic               clk_i,
    input  logic               rst_ni,
    input  logic               valid_i,
    input  target_t            target_i,
    input  logic [31:0]        sums_i  [ResultColumns],  // in the cycle after their target
    output local_read_t        read_o,
    input  accumulator_data_t  data_i,
    output accumulator_write_t write_o,
    output logic [31:0]        bytes_o,
    output logic               done_o
);

  logic valid_q;
  target_t target_q;
  logic [AccumulatorWidth-1:0] mask;
  accumulator_data_t totals;
  logic unused_data;

  // The port may be wider than a row.
  assign unused_data = ^data_i;

  assign read_o = '{valid: valid_i && !target_i.overwrites, addr: local_addr_t'(target_i.out)};

  always_ff @(posedge clk_i) begin
    valid_q <= rst_ni && valid_i;
    if (valid_i) target_q <= target_i;
  end

  always_comb begin
    logic [31:0] total;
    total  = '0;
    totals = accumulator_data_t'(0);
    mask   = AccumulatorWidth'(0);
    if (valid_q) begin
      for (int column = 0; column < ResultColumns; column++) begin
        total = data_i[32*column+:32];
        if (target_q.overwrites) total = sums_i[column];
        else if (is_int8(target_q.format)) total += sums_i[column];
        else total = fp_add(total, sums_i[column]);
        totals[32*column+:32] = total;
        mask[4*column+:4] = {4{target_q.columns > columns_t'(column)}};
      end
    end
  end

  assign write_o = '{valid: valid_q, addr: local_addr_t'(target_q.out), mask: mask, data: totals};
  assign bytes_o = valid_q ? 32'(target_q.columns) << (target_q.overwrites ? 2 : 3) : '0;
  assign done_o  = valid_q && target_q.last;

endmodule
