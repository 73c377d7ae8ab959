// Adds a store's beats to what memory held, a beat a cycle. A beat is registered, and then takes the
// two cycles of an fp32 addition. All three stages wait while the last is refused.
module tilery_store_adder
  import tilery_chip_pkg::*;
  import tilery_core_pkg::*;
  import tilery_float_sum_pkg::*;
(
    input  logic        clk_i,
    input  logic        rst_ni,
    input  logic        valid_i,
    output logic        ready_o,
    input  logic        is_float_i,
    input  write_beat_t beat_i,
    input  port_data_t  old_data_i,
    output logic        empty_o,
    output logic        valid_o,
    input  logic        ready_i,
    output write_beat_t beat_o
);

  localparam int Words = PortWidth / 4;

  logic [1:0] valid_q, is_float_q;
  write_beat_t beat_q, integers_q;
  port_data_t old_data_q;
  fp_addends_t addends_q[Words];

  assign ready_o = !valid_o || ready_i;
  assign empty_o = valid_q == '0 && !valid_o;

  always_ff @(posedge clk_i) begin
    if (ready_o) begin
      {valid_o, valid_q} <= {valid_q, valid_i};
      is_float_q <= {is_float_q[0], is_float_i};
      if (valid_i) {beat_q, old_data_q} <= {beat_i, old_data_i};
      if (valid_q[0]) begin
        integers_q <= beat_q;
        for (int i = 0; i < Words; i++) begin
          fp_addends_t addends;
          fp_begin_sum(old_data_q[32*i+:32], beat_q.data[32*i+:32], addends);
          addends_q[i] <= addends;
          integers_q.data[32*i+:32] <= old_data_q[32*i+:32] + beat_q.data[32*i+:32];
        end
      end
      if (valid_q[1]) begin
        beat_o <= integers_q;
        if (is_float_q[1]) begin
          for (int i = 0; i < Words; i++) beat_o.data[32*i+:32] <= fp_end_sum(addends_q[i]);
        end
      end
    end
    if (!rst_ni) {valid_o, valid_q} <= '0;
  end

endmodule
