// Reads a pass's weights, a row of `b` at a time, and lines them up for the arrays. In int8 two
// rows of `b` make one of the arrays. Weights past the pass's depth or its columns are +0.
module tilery_matrix_loader
  import tilery_chip_pkg::*;
  import tilery_core_pkg::*;
  import tilery_matrix_pkg::*;
(
    input  logic             clk_i,
    input  logic             rst_ni,
    input  logic             valid_i,
    input  shape_t           shape_i,
    input  pass_t            pass_i,
    output logic             loaded_o,   // this cycle makes the last read, or follows
    input  logic             advance_i,  // only while `loaded_o`
    output local_read_t      read_o,
    input  scratchpad_data_t data_i,
    output logic      [31:0] bytes_o,
    output load_t            load_o,     // two cycles after its row's last read
    output operand_t         weights_o[ResultColumns]
);

  // What the port's data is, in the cycle that it arrives.
  typedef struct packed {
    logic valid;
    logic ends_term;
    format_t format;
    depth_t term;
    beat_t beat;
    columns_t columns;  // 0 past the depth
  } arrival_t;

  depth_t term_q;
  beat_t beat_q;
  addr_t offset_q;
  arrival_t arrival_q;
  logic waits_q, loading, ends_term, last_term, in_depth;
  logic unused_inputs;

  // The rest describes the rows, and a port may be wider than a row of weights.
  assign unused_inputs = ^{shape_i, pass_i, data_i};

  assign loading = valid_i && !waits_q;
  assign ends_term = beat_q == shape_i.last_weight_beat;
  assign in_depth = term_q < pass_i.depth;
  assign last_term = term_q == full_depth(shape_i.format) - 1'b1;
  assign loaded_o = waits_q || (loading && ends_term && last_term);

  assign read_o.valid =
      loading && in_depth && beat_q <= last_beat(shape_i.format, count_t'(pass_i.columns));
  assign read_o.addr =
      local_addr_t'({pass_i.b + offset_q + addr_t'(beat_q) * addr_t'(ScratchpadWidth)});
  assign bytes_o =
      read_o.valid && beat_q == '0 ? 32'(pass_i.columns) << format_shift(shape_i.format) : '0;

  always_ff @(posedge clk_i) begin
    waits_q <= rst_ni && loaded_o && !advance_i;
    if (!rst_ni || loaded_o) begin
      term_q   <= '0;
      beat_q   <= '0;
      offset_q <= '0;
    end else if (loading && ends_term) begin
      term_q   <= term_q + 1'b1;
      beat_q   <= '0;
      offset_q <= offset_q + shape_i.b_stride;
    end else if (loading) begin
      beat_q <= beat_q + 1'b1;
    end
  end

  always_ff @(posedge clk_i) begin
    arrival_q <= '{
        valid: loading,
        ends_term: ends_term,
        format: shape_i.format,
        term: term_q,
        beat: beat_q,
        columns: in_depth ? pass_i.columns : '0
    };
    load_o.valid <=
        arrival_q.valid && arrival_q.ends_term && (!is_int8(arrival_q.format) || arrival_q.term[0]);
    load_o.row <= $bits(load_o.row)'(arrival_q.term >> is_int8(arrival_q.format));
  end

  for (genvar column = 0; column < ResultColumns; column++) begin : g_column
    localparam int Width = ScratchpadWidth;
    logic used;
    operand_t weight_q;

    assign used = arrival_q.columns > columns_t'(column);
    assign weights_o[column] = weight_q;

    always_ff @(posedge clk_i) begin
      if (arrival_q.valid) begin
        if (is_int8(arrival_q.format)) begin
          if (!used || arrival_q.beat == beat_t'(column / Width)) begin
            logic [7:0] term;
            term = used ? data_i[8*(column%Width)+:8] : '0;
            if (arrival_q.term[0]) weight_q[OperandBits-8+:8] <= term;
            else weight_q[OperandBits-16+:8] <= term;
          end
        end else if (!used) begin
          weight_q <= '0;
        end else if (is_fp32(arrival_q.format)) begin
          if (arrival_q.beat == beat_t'(4 * column / Width)) begin
            weight_q <= to_operand(data_i[8*(4*column%Width)+:32]);
          end
        end else if (arrival_q.beat == beat_t'(2 * column / Width)) begin
          weight_q <= widen(arrival_q.format, data_i[8*(2*column%Width)+:16]);
        end
      end
    end
  end

endmodule
