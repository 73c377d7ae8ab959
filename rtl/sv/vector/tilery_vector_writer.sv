// Writes the lanes' result to the scratchpad, a run a cycle.
module tilery_vector_writer
  import tilery_isa_pkg::*;
  import tilery_chip_pkg::*;
  import tilery_core_pkg::*;
  import tilery_lane_convert_pkg::*;
  import tilery_vector_pkg::*;
(
    input  logic              clk_i,
    input  logic              rst_ni,
    input  logic [3:0]        type_i,
    input  operand_t          out_i,
    input  log_t              width_bits_i,
    output logic              free_o,     // it can take a beat in this cycle
    input  logic              take_i,
    input  beat_t             beat_i,
    output logic [31:0]       bytes_o,
    // These run a cycle behind, as the lanes do.
    input  words_t            result_i,
    output scratchpad_write_t write_o,
    output logic              finishes_o  // this is the instruction's last write
);

  // The most elements of each size in a run.
  localparam int Bytes = lesser(Lanes, ScratchpadWidth);
  localparam int Halves = lesser(Lanes, ScratchpadWidth / 2);
  localparam int Words = lesser(Lanes, ScratchpadWidth / 4);

  logic valid_q, last, writes_q, unused_fields;
  beat_t beat_q;
  shape_t shape_q;
  stream_t stream;
  access_t access, access_q;
  local_addr_t addr, addr_q;

  assign free_o = !valid_q || last;
  assign stream = '{
          shift: element_shift(type_i),
          column_stride: out_i.strides[0],
          row_stride: out_i.strides[1],
          origin: out_i.origin,
          offset: beat_q.out_offset
      };
  assign unused_fields = ^{beat_q.opens, beat_q.closes, access_q.block, out_i.strides[Dims-1:2]};

  tilery_vector_walker #(
      .PortBytes(ScratchpadWidth)
  ) u_walker (
      .clk_i,
      .rst_ni,
      .valid_i (valid_q),
      .stream_i(stream),
      .shape_i (beat_q.shape),
      .width_bits_i,
      .addr_o  (addr),
      .access_o(access),
      .last_o  (last),
      .bytes_o
  );

  always_ff @(posedge clk_i) begin
    valid_q <= rst_ni && (take_i || !free_o);
    writes_q <= rst_ni && valid_q;
    finishes_o <= rst_ni && last && beat_q.is_final;
    if (take_i) beat_q <= beat_i;
    shape_q  <= beat_q.shape;
    access_q <= access;
    addr_q   <= addr;
  end

  always_comb begin
    words_t lanes;
    logic [Bytes-1:0][31:0] values;
    logic [Bytes-1:0] kept;
    log_t spacing;
    lane_t lane;
    {spacing, lane} = '0;
    lanes = words_t'(0);
    values = $bits(values)'(0);
    kept = '0;
    write_o = $bits(write_o)'(0);

    if (writes_q) begin
      write_o.valid = 1'b1;
      write_o.addr = addr_q;
      lanes = result_i >> {access_q.first, 5'b0};
      if (access_q.by_rows) spacing = width_bits_i;
      for (int e = 0; e < Bytes; e++) begin
        lane = lane_t'(e) << spacing;
        values[e] = lanes[lane];
        kept[e] = lane_t'(e) <= access_q.pick >> spacing
            && has_point(access_q.first | lane, shape_q, width_bits_i);
      end
      case (stream.shift)
        2'd0:
        for (int e = 0; e < Bytes; e++) begin
          write_o.mask[e] = kept[e];
          write_o.data[8*e+:8] = values[e][7:0];
        end
        2'd1:
        for (int e = 0; e < Halves; e++) begin
          write_o.mask[2*e+:2] = {2{kept[e]}};
          write_o.data[16*e+:16] = narrow(type_i, values[e]);
        end
        default:
        for (int e = 0; e < Words; e++) begin
          write_o.mask[4*e+:4] = {4{kept[e]}};
          write_o.data[32*e+:32] = values[e];
        end
      endcase
    end
  end

endmodule
