// Turns an indexed copy's indices into the addresses of its slabs, a slab being all that shares a
// position along dimension 4. It reads a word of indices, and one a cycle is multiplied, added in the
// next cycle and checked in the third. None sets out unless it will have a place in the queue.
module tilery_copy_indices
  import tilery_isa_pkg::*;
  import tilery_core_pkg::*;
  import tilery_copy_pkg::*;
(
    input  logic          clk_i,
    input  logic          rst_ni,
    input  surroundings_t surroundings_i,
    input  logic          task_take_i,
    input  copy_task_t    task_i,
    input  logic          started_i,       // the last task to be taken has its semaphores
    output local_read_t   read_o,
    input  logic          granted_i,
    input  word_data_t    data_i,
    // The next slab's first inside element. A bad index stays here for ever, and is not valid.
    output logic          valid_o,
    output global_addr_t  addr_o,
    input  logic          take_i,
    output fault_t        fault_o
);

  localparam int PerWord = TransferWidth / 4;
  localparam int Ahead = 4;
  typedef logic [$clog2(PerWord):0] held_t;

  logic signed [41:0] step_q;
  logic [30:0] limit_q;
  global_addr_t first_q, addr_q;
  far_addr_t lowest_q, highest_q, slab_lowest_q, slab_highest_q;
  logic [$bits(far_addr_t)-1:0] rows[3];
  place_t place_q;
  logic [27:0] unread_q;
  word_data_t word_q;
  held_t held_q, arrivals;
  logic [$clog2(Ahead):0] ahead_q;
  logic signed [31:0] multiplied_index_q, added_index_q;
  logic has_unread_q, arriving_q, multiplied_q, added_q, multiplies, runs_out;

  assign arrivals = unread_q < 28'(PerWord) ? held_t'(unread_q) : held_t'(PerWord);
  assign multiplies = held_q != '0 && int'(ahead_q) != Ahead;
  assign runs_out = held_q == held_t'(multiplies);
  assign read_o = {started_i && has_unread_q && !arriving_q && runs_out, local_addr_t'(place_q)};

  tilery_partial_products #(
      .Bits($bits(far_addr_t)),
      .MultiplierBits(31),
      .Rows(3)
  ) u_multiplier (
      .clk_i,
      .valid_i(multiplies),
      .a_i(far_addr_t'(step_q)),
      .b_i(word_q[30:0]),
      .rows_o(rows)
  );

  // Only the first fault can be raised, so its value needs no place in the queue.
  fault_t checked;
  logic [63:0] fault_value_q;
  logic [7:0] code;
  logic has_fault_q, empty, unused_full;

  always_comb begin
    checked = 'x;
    if (added_q) begin
      checked = check_global(slab_lowest_q, slab_highest_q, surroundings_i.dram_size,
                             surroundings_i.shared_sram_size);
      if (added_index_q[31] || added_index_q[30:0] >= limit_q) begin
        checked = {FaultIndexBounds, 64'(added_index_q)};
      end
    end
  end

  tilery_fifo #(
      .Bits (8 + $bits(global_addr_t)),
      .Depth(Ahead)
  ) u_slabs (
      .clk_i,
      .rst_ni,
      .push_i (added_q),
      .data_i ({checked.code, addr_q}),
      .full_o (unused_full),
      .pop_i  (take_i),
      .data_o ({code, addr_o}),
      .empty_o(empty)
  );

  assign valid_o = !empty && code == FaultNone;
  assign fault_o = {empty ? 8'(FaultNone) : code, fault_value_q};

  always_ff @(posedge clk_i) begin
    arriving_q <= granted_i;
    multiplied_q <= multiplies;
    added_q <= multiplied_q;
    if (multiplies != take_i) ahead_q <= multiplies ? ahead_q + 1'b1 : ahead_q - 1'b1;
    if (multiplies) begin
      multiplied_index_q <= word_q[31:0];
      word_q <= word_q >> 32;
      held_q <= held_q - 1'b1;
    end
    if (multiplied_q) begin
      added_index_q <= multiplied_index_q;
      addr_q <= first_q + global_addr_t'(rows[0]) + global_addr_t'(rows[1]) + global_addr_t'(rows[2]);
      slab_lowest_q <= lowest_q + rows[0] + rows[1] + rows[2];
      slab_highest_q <= highest_q + rows[0] + rows[1] + rows[2];
    end
    if (added_q && !has_fault_q) begin
      has_fault_q   <= checked.code != FaultNone;
      fault_value_q <= checked.value;
    end
    if (arriving_q) begin
      word_q <= data_i;
      held_q <= arrivals;
      unread_q <= unread_q - 28'(PerWord);
      has_unread_q <= unread_q > 28'(PerWord);
      place_q <= place_q + place_t'(TransferWidth);
    end
    if (task_take_i) begin
      step_q <= 42'($signed(task_i.global_stride[Dims-1])) <<< element_shift(task_i.type_);
      limit_q <= task_i.index_limit;
      first_q <= task_i.global_first;
      lowest_q <= task_i.global_lowest;
      highest_q <= task_i.global_highest;
      place_q <= place_t'(task_i.indices);
      unread_q <= task_i.last[Dims-1] - task_i.first[Dims-1];
      has_unread_q <= task_i.indexed && task_i.any_inside;
    end
    if (!rst_ni) begin
      has_unread_q <= 1'b0;
      held_q <= '0;
      ahead_q <= '0;
      arriving_q <= 1'b0;
      multiplied_q <= 1'b0;
      added_q <= 1'b0;
      has_fault_q <= 1'b0;
    end
  end

  logic unused;
  assign unused = ^{task_i, surroundings_i.core_count};

`ifndef SYNTHESIS
  always_ff @(posedge clk_i) begin
    if (rst_ni) begin
      grant_needs_bid : assert (!granted_i || read_o.valid);
      take_needs_index : assert (!take_i || valid_o);
      no_index_is_overwritten : assert (!arriving_q || held_q == '0);
      task_follows_the_last_index : assert (!task_take_i || (!has_unread_q && held_q == '0));
    end
  end
`endif

endmodule
