// Walks a tile, a row a cycle. A transposed plane is cut into bands of rows, and each band into
// strips, which are walked in turn. A store walks only the part that is inside.
module tilery_copy_walker
  import tilery_isa_pkg::*;
  import tilery_core_pkg::*;
  import tilery_copy_pkg::*;
#(
    parameter bit IsStore = 1'b0
) (
    input  logic         clk_i,
    input  logic         rst_ni,
    input  logic         task_valid_i,
    input  copy_task_t   task_i,
    output logic         task_take_o,
    // An indexed copy's slab, which is taken with its last row.
    input  logic         slab_valid_i,
    input  global_addr_t slab_addr_i,
    output logic         slab_take_o,
    output logic         valid_o,
    output row_t         row_o,
    input  logic         ready_i
);

  localparam int Slabs = Dims - 1;
  typedef logic [27:0] count_t;

  // The instruction. Steps are in bytes.
  count_t final_q[1:Slabs], first_q[1:Slabs], last_q[1:Slabs];
  global_addr_t global_step_q[Dims], origin_q;
  place_t local_step_q[Dims];
  logic [1:0] shift_q;
  mode_e mode_q;
  payload_t payload_q;
  logic busy_q, any_inside_q, indexed_q, by_element_q;

  // How many bytes there are from a strip's start to these places in its rows; 0 if they are behind.
  typedef struct packed {
    row_bytes_t to_first;
    row_bytes_t to_last;
    row_bytes_t to_end;
  } columns_t;

  columns_t whole_row_q, columns_q;
  row_bytes_t passed_q;  // of each row's data, in the strips before
  logic [TransferBits-1:0] row_q;  // within the band

  // Where the current band (1) and the current position along each outer dimension begin. Global
  // offsets are those of the nearest element that is inside, so they never need a product.
  count_t position_q[1:Slabs], band_q;
  global_addr_t global_q[1:Slabs], row_global_q;
  place_t local_q[1:Slabs], row_local_q;

  function automatic count_t walked(int d);
    if (!IsStore) return task_i.size[d];
    return task_i.any_inside ? task_i.last[d] - task_i.first[d] : 28'd1;
  endfunction

  // The transposer changes the order of a plane's elements, so they must not overlap.
  function automatic mode_e mode_of_task();
    logic [39:0] pitch = task_i.global_stride[1];
    if (task_i.global_stride[0] != 40'd1) return ModeElements;
    if (task_i.local_stride[0] == 28'd1) return ModeRuns;
    if (task_i.local_stride[1] != 28'd1 || task_i.local_stride[0] < walked(1)) return ModeElements;
    if (IsStore && (pitch[39] ? -pitch : pitch) < 40'(walked(0))) return ModeElements;
    return walked(0) == 28'd1 || walked(1) == 28'd1 ? ModeElements : ModeTransposed;
  endfunction

  function automatic logic is_inside(int d);
    return any_inside_q && position_q[d] >= first_q[d] && position_q[d] < last_q[d];
  endfunction

  function automatic global_addr_t global_after(int d, global_addr_t offset);
    return position_q[d] >= first_q[d] ? offset + global_step_q[d] : offset;
  endfunction

  function automatic logic passes_strip(row_bytes_t bytes);
    return mode_q == ModeTransposed && bytes > row_bytes_t'(StripSize);
  endfunction

  function automatic row_bytes_t within_strip(row_bytes_t bytes);
    return passes_strip(bytes) ? row_bytes_t'(StripSize) : bytes;
  endfunction

  function automatic row_bytes_t beyond_strip(row_bytes_t bytes);
    return passes_strip(bytes) ? bytes - row_bytes_t'(StripSize) : '0;
  endfunction

  logic [Slabs:1] is_final;
  logic takes, ends_strip, ends_band, ends_copy, needs_slab;

  always_comb begin
    row_bytes_t lead, limit, width;
    count_t more_rows;
    logic [TransferBits-1:0] last_row;
    logic has_data;
    {lead, limit, width, more_rows, last_row, has_data} = 'x;
    {is_final, ends_strip, ends_band, ends_copy, needs_slab} = 'x;
    row_o = 'x;
    if (busy_q) begin
      lead = within_strip(columns_q.to_first);
      limit = within_strip(columns_q.to_last);
      width = within_strip(columns_q.to_end);
      last_row = TransferBits'(TransferWidth - 1) >> shift_q;
      more_rows = final_q[1] - band_q;
      has_data = lead < limit;
      for (int d = 1; d < Dims; d++) begin
        has_data &= is_inside(d);
        is_final[d] = position_q[d] == final_q[d];
      end
      ends_strip = is_final[1] || (mode_q == ModeTransposed && row_q == last_row);
      ends_band = ends_strip && !passes_strip(columns_q.to_end);
      ends_copy = ends_band && &is_final;
      needs_slab = indexed_q && is_inside(Slabs);
      if (more_rows < count_t'(last_row)) last_row = TransferBits'(more_rows);

      row_o.addr = (indexed_q ? slab_addr_i : origin_q) + row_global_q + global_addr_t'(passed_q);
      {row_o.lead, row_o.data, row_o.tail} = {lead, limit - lead, width - limit};
      if (!has_data) begin
        row_o.addr[PortBits-1:0] = '0;
        {row_o.lead, row_o.data, row_o.tail} = {row_bytes_t'(0), row_bytes_t'(0), width};
      end
      row_o.by_element = by_element_q;
      row_o.element_step = global_step_q[0];
      row_o.mode = mode_q;
      row_o.starts_strip = row_q == '0;
      row_o.ends_strip = ends_strip;
      row_o.number = row_q;
      row_o.payload = payload_q;
      row_o.strip = '{
          shift: shift_q,
          place: row_local_q,
          step: local_step_q[0],
          column_bytes: (word_bytes_t'(last_row) + 1'b1) << shift_q,
          last_column: StripBits'(width - 1'b1) >> shift_q,
          ends_copy: ends_copy,
          stamp: '0
      };
    end
  end

  assign valid_o = busy_q && (!needs_slab || slab_valid_i);
  assign takes = valid_o && ready_i;
  assign slab_take_o = takes && needs_slab && ends_band && &is_final[Slabs-1:1];
  assign task_take_o = task_valid_i && (!busy_q || (takes && ends_copy));

  always_ff @(posedge clk_i) begin
    if (takes) begin
      row_q <= ends_strip ? '0 : row_q + 1'b1;
      if (!ends_strip) begin
        position_q[1] <= position_q[1] + 1'b1;
        row_global_q  <= global_after(1, row_global_q);
        if (mode_q != ModeTransposed) row_local_q <= row_local_q + local_step_q[1];
      end else if (!ends_band) begin
        columns_q <= {
          beyond_strip(columns_q.to_first),
          beyond_strip(columns_q.to_last),
          beyond_strip(columns_q.to_end)
        };
        passed_q <= passed_q + row_bytes_t'(StripSize) - within_strip(columns_q.to_first);
        position_q[1] <= band_q;
        row_global_q <= global_q[1];
        row_local_q <= row_local_q + (local_step_q[0] << StripBits - 32'(shift_q));
      end else begin
        global_addr_t next_global;
        place_t next_local;
        logic carries;
        // Every dimension's step is added at once. The innermost with a position to come is taken.
        next_global = '0;
        next_local  = '0;
        for (int d = Slabs; d > 0; d--) begin
          if (!is_final[d]) begin
            next_global = global_after(d, d == 1 ? row_global_q : global_q[d]);
            next_local  = local_q[d] + (d == 1 ? place_t'(TransferWidth) : local_step_q[d]);
          end
        end
        carries = 1'b1;
        for (int d = 1; d < Dims; d++) begin
          if (carries) begin
            position_q[d] <= is_final[d] ? '0 : position_q[d] + 1'b1;
            global_q[d] <= next_global;
            local_q[d] <= next_local;
          end
          carries &= is_final[d];
        end
        columns_q <= whole_row_q;
        passed_q <= '0;
        band_q <= is_final[1] ? '0 : position_q[1] + 1'b1;
        row_global_q <= next_global;
        row_local_q <= next_local;
        busy_q <= !ends_copy;
      end
    end

    if (task_take_o) begin
      logic [1:0] shift;
      columns_t columns;
      shift = element_shift(task_i.type_);
      columns = '{
          to_first: IsStore ? '0 : row_bytes_t'(task_i.first[0]) << shift,
          to_last: row_bytes_t'({IsStore ? walked(0) : task_i.last[0]}) << shift,
          to_end: row_bytes_t'(walked(0)) << shift
      };
      for (int d = 0; d < Dims; d++) begin
        global_step_q[d] <= global_addr_t'($signed(task_i.global_stride[d])) << shift;
        local_step_q[d]  <= place_t'(task_i.local_stride[d]) << shift;
      end
      if (task_i.indexed) global_step_q[Slabs] <= '0;
      for (int d = 1; d < Dims; d++) begin
        final_q[d] <= walked(d) - 1'b1;
        first_q[d] <= IsStore ? '0 : task_i.first[d];
        last_q[d] <= IsStore ? '1 : task_i.last[d];
        position_q[d] <= '0;
        global_q[d] <= '0;
        local_q[d] <= place_t'(task_i.local_first);
      end
      shift_q <= shift;
      mode_q <= mode_of_task();
      payload_q <= '{
          fill: shift == 2'd0 ? {4{task_i.fill[7:0]}} : shift == 2'd1 ? {2{task_i.fill[15:0]}} : task_i.fill,
          adds: task_i.add,
          is_float: task_i.type_ == TypeFp32,
          receivers: task_i.receivers
      };
      any_inside_q <= task_i.any_inside;
      indexed_q <= task_i.indexed;
      by_element_q <= task_i.global_stride[0] != 40'd1;
      origin_q <= task_i.global_first;
      whole_row_q <= columns;
      columns_q <= columns;
      passed_q <= '0;
      row_q <= '0;
      band_q <= '0;
      row_global_q <= '0;
      row_local_q <= place_t'(task_i.local_first);
      busy_q <= 1'b1;
    end

    if (!rst_ni) busy_q <= 1'b0;
  end

  logic unused;
  assign unused = ^task_i;

endmodule
