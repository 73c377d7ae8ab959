// Turns an indexed copy's indices into the addresses of its slabs, a slab being all that shares a
// position along dimension 4. It reads a word of indices, multiplies one a cycle, and checks it.
module tilery_copy_indices
  import tilery_isa_pkg::*;
  import tilery_core_pkg::*;
  import tilery_copy_pkg::*;
(
    input  logic          clk_i,
    input  logic          rst_ni,
    input  surroundings_t surroundings_i,
    input  logic          start_i,
    input  copy_task_t    task_i,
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
  typedef logic [$clog2(PerWord):0] held_t;

  logic signed [41:0] step_q;
  logic [30:0] limit_q;
  global_addr_t first_q;
  far_addr_t lowest_q, highest_q, offset_q;
  place_t place_q;
  logic [27:0] unread_q;
  word_data_t word_q;
  held_t held_q, arrivals;
  logic signed [31:0] index_q;
  logic arriving_q, multiplied_q, multiplies, runs_out;

  assign arrivals = unread_q < 28'(PerWord) ? held_t'(unread_q) : held_t'(PerWord);
  assign multiplies = held_q != '0 && (!multiplied_q || take_i);
  assign runs_out = held_q == held_t'(multiplies);
  assign read_o = {unread_q != '0 && !arriving_q && runs_out, local_addr_t'(place_q)};

  always_comb begin
    fault_o = '0;
    if (multiplied_q) begin
      if (index_q[31] || index_q[30:0] >= limit_q) fault_o = {FaultIndexBounds, 64'(index_q)};
      else begin
        fault_o = check_global(lowest_q + offset_q, highest_q + offset_q, surroundings_i.dram_size,
                               surroundings_i.shared_sram_size);
      end
    end
  end

  assign valid_o = multiplied_q && fault_o.code == FaultNone;
  assign addr_o  = first_q + global_addr_t'(offset_q);

  always_ff @(posedge clk_i) begin
    arriving_q <= granted_i;
    if (take_i) multiplied_q <= 1'b0;
    if (multiplies) begin
      multiplied_q <= 1'b1;
      index_q <= word_q[31:0];
      offset_q <= far_addr_t'($signed(word_q[31:0])) * far_addr_t'(step_q);
      word_q <= word_q >> 32;
      held_q <= held_q - 1'b1;
    end
    if (arriving_q) begin
      word_q   <= data_i;
      held_q   <= arrivals;
      unread_q <= unread_q - 28'(arrivals);
      place_q  <= place_q + place_t'(TransferWidth);
    end
    if (start_i && task_i.op.indexed && task_i.any_inside) begin
      step_q <= 42'($signed(task_i.op.global_stride[Dims-1])) <<< element_shift(task_i.op.type_);
      limit_q <= task_i.op.index_limit;
      first_q <= task_i.global_first;
      lowest_q <= task_i.global_lowest;
      highest_q <= task_i.global_highest;
      place_q <= place_t'(task_i.op.indices + 31'({task_i.first[Dims-1], 2'b00}));
      unread_q <= task_i.last[Dims-1] - task_i.first[Dims-1];
    end
    if (!rst_ni) begin
      unread_q <= '0;
      held_q <= '0;
      arriving_q <= 1'b0;
      multiplied_q <= 1'b0;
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
    end
  end
`endif

endmodule
