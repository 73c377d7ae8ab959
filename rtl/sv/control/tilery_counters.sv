// The counters that a core keeps. Entry `i` is counter `i + 1`.
module tilery_counters
  import tilery_isa_pkg::*;
  import tilery_core_pkg::*;
(
    input  logic                                          clk_i,
    input  logic                                          rst_ni,
    input  logic                                          executes_i,
    input  logic                                          halted_i,
    input  logic                                          decodes_i,
    input  logic                                          stalled_i,
    input  logic                                          starved_i,
    input  activity_t                                     activities_i    [Engines],
    input  logic      [                Engines-1:0]       waiting_i,
    input  logic                                          transfer_busy_i,
    input  logic                                          transfer_stall_i,
    output logic      [CounterAccumulatorBytes-1:0][63:0] counters_o
);

  logic [31:0] rises[1:CounterAccumulatorBytes];

  // A `halt` counts once. Fetching stalls only from the cycle that it can show a request in.
  logic halted_q, fetching_q;

  always_ff @(posedge clk_i) begin
    halted_q   <= rst_ni && halted_i;
    fetching_q <= rst_ni;
  end

  always_comb begin
    rises[CounterInstructions] = 32'(executes_i || (halted_i && !halted_q));
    rises[CounterSequencerBusy] = 32'(decodes_i);
    rises[CounterSequencerStall] = 32'(stalled_i);
    rises[CounterFetchStall] = 32'(starved_i && fetching_q);
    rises[CounterLoadBusy] = 32'(activities_i[EngineLoad].busy);
    rises[CounterLoadStall] = 32'(waiting_i[EngineLoad]);
    rises[CounterStoreBusy] = 32'(activities_i[EngineStore].busy);
    rises[CounterStoreStall] = 32'(waiting_i[EngineStore]);
    rises[CounterMatrixBusy] = 32'(activities_i[EngineMatrix].busy);
    rises[CounterMatrixStall] = 32'(waiting_i[EngineMatrix]);
    rises[CounterMatrixMacs] = activities_i[EngineMatrix].operations;
    rises[CounterVectorBusy] = 32'(activities_i[EngineVector].busy);
    rises[CounterVectorStall] = 32'(waiting_i[EngineVector]);
    rises[CounterVectorLaneOps] = activities_i[EngineVector].operations;
    rises[CounterScratchpadBusy] = 32'(transfer_busy_i);
    rises[CounterScratchpadStall] = 32'(transfer_stall_i);
    rises[CounterScratchpadBytes] = '0;
    rises[CounterAccumulatorBytes] = '0;
    for (int engine = 0; engine < Engines; engine++) begin
      rises[CounterScratchpadBytes] += activities_i[engine].scratchpad_bytes;
      rises[CounterAccumulatorBytes] += activities_i[engine].accumulator_bytes;
    end
  end

  always_ff @(posedge clk_i) begin
    for (int i = 0; i < CounterAccumulatorBytes; i++) begin
      counters_o[i] <= rst_ni ? counters_o[i] + 64'(rises[i+1]) : '0;
    end
  end

endmodule
