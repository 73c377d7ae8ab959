// Cuts a tile into pieces, row by row. A transposed plane is cut into bands of rows, and each band
// into strips, which are walked in turn. A store walks only the part that is inside.
module tilery_copy_walker
  import tilery_isa_pkg::*;
  import tilery_chip_pkg::*;
  import tilery_core_pkg::*;
  import tilery_copy_pkg::*;
#(
    parameter bit IsStore = 1'b0
) (
    input  logic         clk_i,
    input  logic         rst_ni,
    input  stamp_t       now_i,
    output logic         ready_o,
    input  logic         start_i,
    input  copy_task_t   task_i,
    output logic         busy_o,
    input  logic         slab_valid_i,
    input  global_addr_t slab_addr_i,
    output logic         slab_take_o,
    output logic         valid_o,
    output piece_t       piece_o,
    output global_addr_t addr_o,        // of the piece's request
    input  logic         take_i         // only while `valid_o`
);

  localparam int Slabs = Dims - 1;
  typedef logic [27:0] count_t;

  // The instruction. Strides are in elements.
  count_t size_q[Dims], first_q[Dims], last_q[Dims];
  logic [39:0] global_stride_q[Dims];
  place_t local_stride_q[Dims];
  logic [1:0] shift_q;
  mode_e mode_q;
  logic any_inside_q, indexed_q, by_element_q;

  // Where the current band (1) and the current position along each outer dimension begin. Global
  // addresses are those of the nearest element that is inside, so they never need a product.
  count_t position_q[Dims], strip_q, band_q;
  global_addr_t global_q[1:Slabs], row_global_q, along_q;
  place_t local_q[1:Slabs], row_local_q;
  logic busy_q, lacks_slab_q;

  function automatic count_t least(count_t a, count_t b);
    return a < b ? a : b;
  endfunction

  function automatic count_t walked(int d);
    if (!IsStore) return task_i.op.size[d];
    return task_i.any_inside ? task_i.last[d] - task_i.first[d] : 28'd1;
  endfunction

  // The transposer changes the order of a plane's elements, so they must not overlap.
  function automatic mode_e mode_of_task();
    logic [39:0] pitch = task_i.op.global_stride[1];
    if (task_i.op.global_stride[0] != 40'd1) return ModeElements;
    if (task_i.op.local_stride[0] == 28'd1) return ModeRuns;
    if (task_i.op.local_stride[1] != 28'd1 || task_i.op.local_stride[0] < walked(1)) begin
      return ModeElements;
    end
    if (IsStore && (pitch[39] ? -pitch : pitch) < 40'(walked(0))) return ModeElements;
    return walked(0) == 28'd1 || walked(1) == 28'd1 ? ModeElements : ModeTransposed;
  endfunction

  function automatic logic is_inside(logic [2:0] d, count_t position);
    return any_inside_q && position >= first_q[d] && position < last_q[d];
  endfunction

  function automatic global_addr_t global_step(logic [2:0] d);
    return global_addr_t'($signed(global_stride_q[d])) << shift_q;
  endfunction

  function automatic global_addr_t global_after(logic [2:0] d, global_addr_t addr);
    return position_q[d] >= first_q[d] ? addr + global_step(d) : addr;
  endfunction

  count_t strip_end, band_end, piece_end;
  logic [2:0] level;  // the innermost dimension with a position to come, from 1; 0 if none has
  logic transposed, ends_band, wants_slab;

  assign transposed = mode_q == ModeTransposed;

  always_comb begin
    count_t data_begin, data_limit, passed, count;
    logic [12:0] room;
    logic has_data;
    {data_begin, data_limit, passed, count, room, has_data} = '0;
    {strip_end, band_end, piece_end} = '0;
    level = '0;
    ends_band = 1'b0;
    piece_o = '0;
    addr_o = '0;
    if (busy_q) begin
      strip_end = size_q[0];
      band_end  = size_q[1];
      if (transposed) begin
        strip_end = strip_q + least(size_q[0] - strip_q, count_t'(StripSize) >> shift_q);
        band_end  = band_q + least(size_q[1] - band_q, count_t'(TransferWidth) >> shift_q);
      end
      data_begin = position_q[0] < first_q[0] ? first_q[0] : position_q[0];
      data_limit = least(strip_end, last_q[0]);
      has_data   = data_begin < data_limit;
      for (int d = Slabs; d > 0; d--) begin
        has_data &= is_inside(3'(d), position_q[d]);
        if (position_q[d] + 1'b1 != size_q[d]) level = 3'(d);
      end

      piece_end = strip_end;
      if (has_data) begin
        passed = data_begin - first_q[0];
        addr_o = row_global_q + (by_element_q ? along_q : global_addr_t'(passed) << shift_q);
        room   = 13'(RequestSize) - 13'(addr_o[RequestBits-1:0]);
        count  = by_element_q ? 28'd1 : least(count_t'(room) >> shift_q, data_limit - data_begin);
        if (data_begin + count != data_limit) piece_end = data_begin + count;
        piece_o.lead = 30'({data_begin - position_q[0]}) << shift_q;
      end

      piece_o.mode = mode_q;
      piece_o.bytes = 13'(count) << shift_q;
      piece_o.span = 30'({piece_end - position_q[0]}) << shift_q;
      piece_o.offset = addr_o[PortBits-1:0];
      piece_o.starts_row = position_q[0] == strip_q;
      piece_o.starts_strip = piece_o.starts_row && position_q[1] == band_q;
      piece_o.ends_strip = piece_end == strip_end && position_q[1] + 1'b1 == band_end;
      ends_band = piece_o.ends_strip && strip_end == size_q[0];
      piece_o.row = TransferBits'(position_q[1] - band_q);
      piece_o.strip = '{
          shift: shift_q,
          place: row_local_q,
          step: local_stride_q[0] << shift_q,
          column_bytes: word_bytes_t'(band_end - band_q) << shift_q,
          last_column: StripBits'(strip_end - strip_q - 1'b1),
          ends_copy: ends_band && level == '0,
          stamp: now_i
      };
    end
  end

  always_comb begin
    wants_slab = lacks_slab_q;
    if (take_i && indexed_q && ends_band && level == 3'(Slabs)) begin
      wants_slab = is_inside(3'(Slabs), position_q[Slabs] + 1'b1);
    end
  end

  assign busy_o = busy_q;
  assign valid_o = busy_q && !lacks_slab_q;
  assign ready_o = !busy_q || (take_i && piece_o.strip.ends_copy);
  assign slab_take_o = wants_slab && slab_valid_i;

  always_ff @(posedge clk_i) begin
    if (take_i) begin
      along_q <= '0;
      if (piece_end != strip_end) begin
        position_q[0] <= piece_end;
        along_q <= along_q + global_step(3'd0);
      end else if (!piece_o.ends_strip) begin
        position_q[0] <= strip_q;
        position_q[1] <= position_q[1] + 1'b1;
        row_global_q  <= global_after(3'd1, row_global_q);
        if (!transposed) row_local_q <= row_local_q + (local_stride_q[1] << shift_q);
      end else if (!ends_band) begin
        strip_q <= strip_end;
        position_q[0] <= strip_end;
        position_q[1] <= band_q;
        row_global_q <= global_q[1];
        row_local_q <= row_local_q + (local_stride_q[0] << StripBits);
      end else if (level != '0) begin
        global_addr_t next_global;
        place_t next_local;
        next_global = global_after(level, level == 3'd1 ? row_global_q : global_q[level]);
        next_local = local_q[level] +
            (level == 3'd1 ? place_t'(TransferWidth) : local_stride_q[level] << shift_q);
        for (int d = 1; d < Dims; d++) begin
          if (3'(d) <= level) begin
            position_q[d] <= 3'(d) == level ? position_q[d] + 1'b1 : '0;
            global_q[d] <= next_global;
            local_q[d] <= next_local;
          end
        end
        position_q[0] <= '0;
        strip_q <= '0;
        band_q <= level == 3'd1 ? band_end : '0;
        row_global_q <= next_global;
        row_local_q <= next_local;
      end else begin
        busy_q <= 1'b0;
      end
    end

    if (wants_slab) begin
      lacks_slab_q <= !slab_valid_i;
      row_global_q <= slab_addr_i;
      for (int d = 1; d < Dims; d++) global_q[d] <= slab_addr_i;
    end

    if (start_i) begin
      place_t origin;
      origin = IsStore ? place_t'(task_i.local_first) : place_t'(task_i.op.local_);
      for (int d = 0; d < Dims; d++) begin
        size_q[d] <= walked(d);
        first_q[d] <= IsStore ? '0 : task_i.first[d];
        last_q[d] <= IsStore ? walked(d) : task_i.last[d];
        global_stride_q[d] <= task_i.op.global_stride[d];
        local_stride_q[d] <= place_t'(task_i.op.local_stride[d]);
        position_q[d] <= '0;
      end
      for (int d = 1; d < Dims; d++) begin
        global_q[d] <= task_i.global_first;
        local_q[d]  <= origin;
      end
      shift_q <= element_shift(task_i.op.type_);
      mode_q <= mode_of_task();
      any_inside_q <= task_i.any_inside;
      indexed_q <= task_i.op.indexed;
      by_element_q <= task_i.op.global_stride[0] != 40'd1;
      strip_q <= '0;
      band_q <= '0;
      along_q <= '0;
      row_global_q <= task_i.global_first;
      row_local_q <= origin;
      busy_q <= 1'b1;
      lacks_slab_q <= task_i.op.indexed && task_i.any_inside &&
          (IsStore || task_i.first[Slabs] == '0);
    end

    if (!rst_ni) begin
      busy_q <= 1'b0;
      lacks_slab_q <= 1'b0;
    end
  end

  logic unused;
  assign unused = ^task_i;

`ifndef SYNTHESIS
  always_ff @(posedge clk_i) begin
    if (rst_ni) begin
      start_needs_ready : assert (!start_i || ready_o);
      take_needs_piece : assert (!take_i || valid_o);
      request_is_within_a_block :
      assert (!valid_o || int'(addr_o[RequestBits-1:0]) + int'(piece_o.bytes) <= RequestSize);
    end
  end
`endif

endmodule
