// One core: a sequencer, four engines and their memories, behind an AXI4 master.
//
// It starts fetching in the first cycle out of reset. Reset is synchronous, must also empty the bus,
// and clears no memory; a write that was under way may still land. No output depends
// combinationally on an input that changes during a launch. A unit is an engine's code, or
// `SequencerUnit`.
module tilery_core
  import tilery_isa_pkg::*;
  import tilery_chip_pkg::*;
  import tilery_core_pkg::*;
  import tilery_control_pkg::*;
  import tilery_copy_pkg::TransferWidth;
(
    input logic clk_i,
    input logic rst_ni,

    // Held from reset to the end of the launch.
    input logic [ 9:0] core_number_i,
    input logic [10:0] core_count_i,
    input logic [40:0] dram_size_i,
    input logic [40:0] shared_sram_size_i,
    input logic [48:0] code_addr_i,
    input logic [39:0] code_words_i,
    input logic [63:0] argument1_i,
    input logic [63:0] argument2_i,
    input logic [63:0] argument3_i,

    output logic halted_o,
    output logic stuck_o,  // only a signal from another core can move it

    // The first fault, held until reset. From its second cycle no instruction starts, though those
    // under way go on. Its unit is 7 if the signal that arrived two cycles before caused it.
    output logic [ 7:0] fault_code_o,
    output logic [63:0] fault_value_o,
    output logic [ 2:0] fault_unit_o,
    output logic [39:0] fault_word_o,

    // For each unit, the semaphores that it lacks, and the instruction that waits for them.
    output logic [Engines:0][31:0] lacking_o,
    output logic [Engines:0][63:0] waiting_word_o,

    output logic [CoreCounters-1:0][63:0] counters_o,
    output logic                          mark_o,
    output logic [            23:0]       mark_slot_o,

    // Signals to and from the network, one a cycle each way. One sent in this cycle belongs to an
    // instruction that finishes in the next, and one received can be taken in the next.
    output logic        send_o,
    output logic        send_to_all_o,
    output logic [ 9:0] send_core_o,
    output logic [ 9:0] send_last_core_o,    // with the next, a group; 0 for one core
    output logic [ 9:0] send_core_stride_o,
    output logic [31:0] send_mask_o,
    output logic [15:0] send_amount_o,
    output logic [ 2:0] send_unit_o,
    output logic [39:0] send_word_o,
    input  logic        receive_i,
    input  logic [31:0] receive_mask_i,
    input  logic [15:0] receive_amount_i,

    // Other cores' stores, an aligned word at a time, under AXI4's rules for valid and ready. Each
    // is answered, in order, in the cycle that it is written. It works while halted too.
    input  logic                       inbound_valid_i,
    output logic                       inbound_ready_o,
    input  logic [               31:0] inbound_addr_i,
    input  logic [  TransferWidth-1:0] inbound_strb_i,
    input  logic [8*TransferWidth-1:0] inbound_data_i,
    output logic                       inbound_written_o,

    // The user signals give a burst's bytes and, above those on AW, its `receivers_t`.
    output logic                   axi_arvalid_o,
    input  logic                   axi_arready_i,
    output logic [           15:0] axi_arid_o,
    output logic [           48:0] axi_araddr_o,
    output logic [            7:0] axi_arlen_o,
    output logic [            2:0] axi_arsize_o,
    output logic [            1:0] axi_arburst_o,
    output logic [           12:0] axi_aruser_o,
    input  logic                   axi_rvalid_i,
    output logic                   axi_rready_o,
    input  logic [           15:0] axi_rid_i,
    input  logic [8*PortWidth-1:0] axi_rdata_i,
    input  logic                   axi_rlast_i,
    output logic                   axi_awvalid_o,
    input  logic                   axi_awready_i,
    output logic [           48:0] axi_awaddr_o,
    output logic [            7:0] axi_awlen_o,
    output logic [            2:0] axi_awsize_o,
    output logic [            1:0] axi_awburst_o,
    output logic [           42:0] axi_awuser_o,
    output logic                   axi_wvalid_o,
    input  logic                   axi_wready_i,
    output logic [8*PortWidth-1:0] axi_wdata_o,
    output logic [  PortWidth-1:0] axi_wstrb_o,
    output logic                   axi_wlast_o,
    input  logic                   axi_bvalid_i,
    output logic                   axi_bready_o,

    // The trace. Nothing in the core depends on it.
    output logic               trace_decode_o,   // a word of code passes the decoder
    output logic [       39:0] trace_offset_o,   // its place in the code
    output logic [       63:0] trace_word_o,
    output logic [       63:0] trace_value_o,    // an operand word's register plus its constant
    output logic               trace_execute_o,  // the last whole instruction leaves the sequencer
    output logic [  Engines:0] trace_start_o,    // a unit's next instruction takes its semaphores
    output logic [Engines-1:0] trace_done_o,     // the engine's `done_o`
    output logic [Engines-1:0] trace_retire_o    // an engine's oldest instruction gives its signal
);

  surroundings_t surroundings;
  assign surroundings = '{
          core_count: core_count_i,
          dram_size: dram_size_i,
          shared_sram_size: shared_sram_size_i
      };

  // The AXI master

  localparam int BySequencer = 0, ByFetcher = 1, ByCopies = 2;

  logic [2:0] ar_valid, ar_ready;
  read_request_t ar_requests[3];
  read_request_t ar, copy_request;
  burst_t fetch_burst, read_burst, aw;
  receivers_t aw_receivers;
  read_beat_t r;
  write_beat_t w;

  function automatic logic [7:0] beats_after_first(logic [12:0] start, logic [12:0] bytes);
    return 8'((start % 13'(PortWidth) + bytes - 1'b1) / 13'(PortWidth));
  endfunction

  assign ar_requests[BySequencer] = {ReaderSequencer, SlotBits'(0), read_burst};
  assign ar_requests[ByFetcher] = {ReaderFetch, SlotBits'(0), fetch_burst};
  assign ar_requests[ByCopies] = copy_request;

  tilery_read_arbiter #(
      .Readers(3)
  ) u_read_arbiter (
      .clk_i,
      .rst_ni,
      .valid_i(ar_valid),
      .ready_o(ar_ready),
      .requests_i(ar_requests),
      .valid_o(axi_arvalid_o),
      .ready_i(axi_arready_i),
      .request_o(ar)
  );

  assign axi_arid_o = 16'(ar.id);
  assign {axi_araddr_o, axi_aruser_o} = ar.burst;
  assign axi_arlen_o = beats_after_first(axi_araddr_o[12:0], axi_aruser_o);
  assign axi_awaddr_o = aw.addr;
  assign axi_awuser_o = {aw_receivers, aw.bytes};
  assign axi_awlen_o = beats_after_first(aw.addr[12:0], aw.bytes);
  assign {axi_arsize_o, axi_awsize_o} = {2{3'($clog2(PortWidth))}};
  assign {axi_arburst_o, axi_awburst_o} = {2{2'b01}};
  assign {axi_wlast_o, axi_wstrb_o, axi_wdata_o} = w;
  assign {axi_rready_o, axi_bready_o} = '1;
  assign r = {axi_rvalid_i, axi_rlast_i, axi_rid_i[$bits(read_id_t)-1:0], axi_rdata_i};

  logic unused_pins;
  assign unused_pins = ^{axi_rid_i[15:$bits(read_id_t)], inbound_addr_i};

  // Instructions, from memory to the engines

  fetch_plan_t fetch_plan;
  near_t fetch_place, arrived_word;
  logic [63:0] fetched_word;
  offset_t sequencer_offset;
  logic [Engines-1:0] room, push, task_push, verdict_push, idle, stuck, waiting, ready, start;
  ticket_t ticket;
  verdict_t verdict;
  copy_task_t decoded_copy;
  matmul_t decoded_matmul, matmul_task;
  vector_task_t decoded_vector, vector_task;
  claim_t read_claim;
  logic decodes_step, starved, stalled, blocked, settled, overflowed, faulted;
  fault_t sequencer_fault, overflow, fault;
  fault_t engine_faults[Engines];
  logic [2:0] overflow_giver;
  gift_t gifts[Engines];
  queue_status_t statuses[Engines];
  semaphore_mask_t lacking[Engines+1];
  logic [StepBits-1:0] decoded_steps, step_number;
  step_word_t step;

  tilery_fetcher u_fetcher (
      .clk_i,
      .rst_ni,
      .code_addr_i,
      .plan_i(fetch_plan),
      .arrived_o(arrived_word),
      .place_i(fetch_place),
      .word_o(fetched_word),
      .ar_valid_o(ar_valid[ByFetcher]),
      .ar_ready_i(ar_ready[ByFetcher]),
      .ar_o(fetch_burst),
      .r_valid_i(r.valid && r.id.reader == ReaderFetch),
      .r_last_i(r.last),
      .r_data_i(r.data)
  );

  tilery_sequencer u_sequencer (
      .clk_i,
      .rst_ni,
      .surroundings_i(surroundings),
      .core_number_i,
      .arguments_i({argument3_i, argument2_i, argument1_i}),
      .code_words_i,
      .first_place_i(near_t'(code_addr_i >> 3)),
      .place_o(fetch_place),
      .word_i(fetched_word),
      .arrived_i(arrived_word),
      .plan_o(fetch_plan),
      .room_i(room),
      .engines_idle_i(&idle),
      .push_o(push),
      .ticket_o(ticket),
      .task_push_o(task_push),
      .copy_task_o(decoded_copy),
      .matmul_task_o(decoded_matmul),
      .vector_task_o(decoded_vector),
      .verdict_push_o(verdict_push),
      .verdict_o(verdict),
      .step_o(decodes_step),
      .steps_o(decoded_steps),
      .claim_o(read_claim),
      .granted_i(trace_start_o[SequencerUnit]),
      .ar_valid_o(ar_valid[BySequencer]),
      .ar_ready_i(ar_ready[BySequencer]),
      .ar_o(read_burst),
      .r_valid_i(r.valid && r.id.reader == ReaderSequencer),
      .r_last_i(r.last),
      .r_data_i(r.data),
      .decodes_o(trace_decode_o),
      .word_o(trace_word_o),
      .offset_o(trace_offset_o),
      .value_o(trace_value_o),
      .starved_o(starved),
      .start_o(sequencer_offset),
      .executes_o(trace_execute_o),
      .stalled_o(stalled),
      .blocked_o(blocked),
      .halted_o,
      .fault_o(sequencer_fault)
  );

  tilery_queues u_queues (
      .clk_i,
      .rst_ni,
      .faulted_i(faulted),
      .push_i(push),
      .ticket_i(ticket),
      .matmul_push_i(task_push[EngineMatrix]),
      .vector_push_i(task_push[EngineVector]),
      .matmul_task_i(decoded_matmul),
      .vector_task_i(decoded_vector),
      .verdict_push_i(verdict_push),
      .verdict_i(verdict),
      .room_o(room),
      .read_claim_i(read_claim),
      .read_granted_o(trace_start_o[SequencerUnit]),
      .ready_i(ready),
      .start_o(start),
      .matmul_task_o(matmul_task),
      .vector_task_o(vector_task),
      .done_i(trace_done_o),
      .faults_i(engine_faults),
      .received_i({receive_amount_i, receive_i ? receive_mask_i : '0}),
      .gifts_o(gifts),
      .statuses_o(statuses),
      .lacking_o(lacking),
      .settled_o(settled),
      .overflowed_o(overflowed),
      .overflow_o(overflow),
      .overflow_giver_o(overflow_giver)
  );

  tilery_lane_programs u_lane_programs (
      .clk_i,
      .rst_ni,
      .write_i(decodes_step),
      .write_number_i(decoded_steps),
      .write_step_i(trace_word_o),
      .push_i(push[EngineVector]),
      .pop_i(trace_start_o[int'(EngineVector)]),
      .read_number_i(step_number),
      .read_step_o(step)
  );

  // The engines and their memories

  activity_t activities[Engines];
  logic transfer_busy, transfer_stall, vector_waits, results_wait;
  sections_t being_read;
  local_read_t next_vector_write;
  local_read_t rows_read, scales_read, weights_read, vector_read, transfer_read, sums_read, results_read;
  scratchpad_data_t rows_data, scales_data, weights_data, vector_data, transfer_data;
  scratchpad_write_t vector_write, transfer_write;
  accumulator_data_t sums_data, results_data;
  accumulator_write_t sums_write;

  tilery_copy u_copy (
      .clk_i,
      .rst_ni,
      .surroundings_i(surroundings),
      .task_push_i({task_push[EngineStore], task_push[EngineLoad]}),
      .task_i(decoded_copy),
      .load_ready_o(ready[EngineLoad]),
      .load_start_i(start[EngineLoad]),
      .load_done_o(trace_done_o[EngineLoad]),
      .load_fault_o(engine_faults[EngineLoad]),
      .load_activity_o(activities[EngineLoad]),
      .store_ready_o(ready[EngineStore]),
      .store_start_i(start[EngineStore]),
      .store_done_o(trace_done_o[EngineStore]),
      .store_fault_o(engine_faults[EngineStore]),
      .store_activity_o(activities[EngineStore]),
      .being_read_i(being_read),
      .next_written_i(scratchpad_sections(next_vector_write)),
      .transfer_read_o(transfer_read),
      .transfer_data_i(transfer_data),
      .transfer_write_o(transfer_write),
      .transfer_busy_o(transfer_busy),
      .transfer_stall_o(transfer_stall),
      .inbound_valid_i,
      .inbound_ready_o,
      .inbound_word_i({inbound_addr_i[$clog2(ScratchpadSize)-1:0], inbound_strb_i, inbound_data_i}),
      .inbound_written_o,
      .ar_valid_o(ar_valid[ByCopies]),
      .ar_ready_i(ar_ready[ByCopies]),
      .ar_o(copy_request),
      .r_i(r),
      .aw_valid_o(axi_awvalid_o),
      .aw_ready_i(axi_awready_i),
      .aw_o(aw),
      .aw_receivers_o(aw_receivers),
      .w_valid_o(axi_wvalid_o),
      .w_ready_i(axi_wready_i),
      .w_o(w),
      .b_valid_i(axi_bvalid_i)
  );

  assign engine_faults[EngineMatrix] = '0;

  tilery_matrix u_matrix (
      .clk_i,
      .rst_ni,
      .ready_o(ready[EngineMatrix]),
      .start_i(start[EngineMatrix]),
      .task_i(matmul_task),
      .done_o(trace_done_o[EngineMatrix]),
      .activity_o(activities[EngineMatrix]),
      .rows_read_o(rows_read),
      .rows_data_i(rows_data),
      .scales_read_o(scales_read),
      .scales_data_i(scales_data),
      .weights_read_o(weights_read),
      .weights_data_i(weights_data),
      .accumulator_read_o(sums_read),
      .accumulator_data_i(sums_data),
      .accumulator_write_o(sums_write)
  );

  tilery_vector u_vector (
      .clk_i,
      .rst_ni,
      .ready_o(ready[EngineVector]),
      .start_i(start[EngineVector]),
      .task_i(vector_task),
      .done_o(trace_done_o[EngineVector]),
      .fault_o(engine_faults[EngineVector]),
      .activity_o(activities[EngineVector]),
      .step_number_o(step_number),
      .step_i(step),
      .waits_i(vector_waits || results_wait),
      .scratchpad_read_o(vector_read),
      .scratchpad_data_i(vector_data),
      .next_write_o(next_vector_write),
      .scratchpad_write_o(vector_write),
      .accumulator_read_o(results_read),
      .accumulator_data_i(results_data)
  );

  tilery_scratchpad u_scratchpad (
      .clk_i,
      .rst_ni,
      .rows_read_i(rows_read),
      .rows_data_o(rows_data),
      .scales_read_i(scales_read),
      .scales_data_o(scales_data),
      .weights_read_i(weights_read),
      .weights_data_o(weights_data),
      .vector_read_i(vector_read),
      .vector_waits_o(vector_waits),
      .vector_data_o(vector_data),
      .vector_write_i(vector_write),
      .being_read_o(being_read),
      .transfer_read_i(transfer_read),
      .transfer_data_o(transfer_data),
      .transfer_write_i(transfer_write)
  );

  tilery_accumulators u_accumulators (
      .clk_i,
      .matrix_read_i(sums_read),
      .matrix_data_o(sums_data),
      .matrix_write_i(sums_write),
      .vector_read_i(results_read),
      .vector_waits_o(results_wait),
      .vector_data_o(results_data)
  );

  // What the rest of the chip sees

  for (genvar engine = 0; engine < Engines; engine++) begin : g_status
    assign idle[engine] = statuses[engine].idle;
    assign stuck[engine] = statuses[engine].stuck;
    assign waiting[engine] = stuck[engine] && !idle[engine];
    assign lacking_o[engine] = lacking[engine];
    assign waiting_word_o[engine] = 64'(statuses[engine].next_offset);
    assign trace_start_o[engine] = statuses[engine].started;
    assign trace_retire_o[engine] = statuses[engine].retired;
  end

  assign lacking_o[SequencerUnit] = lacking[SequencerUnit];
  assign waiting_word_o[SequencerUnit] = 64'(sequencer_offset);
  assign stuck_o = blocked && &stuck && settled;
  assign mark_o = statuses[EngineLoad].marks;
  assign mark_slot_o = 24'(statuses[EngineLoad].target);
  assign {fault_code_o, fault_value_o} = fault;

  // The semaphores let one queue send in a cycle, and say which too late for a chain of choices.
  always_comb begin
    {send_o, send_to_all_o, send_amount_o, send_mask_o, send_unit_o, send_word_o} = '0;
    {send_core_stride_o, send_last_core_o, send_core_o} = '0;
    for (int engine = 0; engine < Engines; engine++) begin
      logic sends;
      sends = statuses[engine].sends;
      send_o |= sends;
      send_to_all_o |= sends && statuses[engine].to_all;
      {send_core_stride_o, send_last_core_o, send_core_o} |= sends ? statuses[engine].target : '0;
      {send_amount_o, send_mask_o} |= sends ? gifts[engine] : '0;
      send_unit_o |= sends ? 3'(engine) : '0;
      send_word_o |= sends ? statuses[engine].next_offset : '0;
    end
  end

  tilery_fault_register u_fault_register (
      .clk_i,
      .rst_ni,
      .statuses_i(statuses),
      .sequencer_fault_i(sequencer_fault),
      .sequencer_offset_i(sequencer_offset),
      .overflowed_i(overflowed),
      .overflow_i(overflow),
      .overflow_giver_i(overflow_giver),
      .faulted_o(faulted),
      .fault_o(fault),
      .unit_o(fault_unit_o),
      .offset_o(fault_word_o)
  );

  tilery_counters u_counters (
      .clk_i,
      .rst_ni,
      .executes_i(trace_execute_o),
      .halted_i(halted_o),
      .decodes_i(trace_decode_o),
      .stalled_i(stalled),
      .starved_i(starved),
      .activities_i(activities),
      .waiting_i(waiting),
      .transfer_busy_i(transfer_busy),
      .transfer_stall_i(transfer_stall),
      .counters_o
  );

`ifndef SYNTHESIS
  always_ff @(posedge clk_i) begin
    if (rst_ni) begin
      no_write_after_halt : assert (!halted_o || !(axi_awvalid_o || axi_wvalid_o));
    end
  end
`endif

endmodule
