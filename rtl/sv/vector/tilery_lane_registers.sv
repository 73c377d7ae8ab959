// What one lane keeps for the beats that it works on: their inputs and their registers.
module tilery_lane_registers
  import tilery_isa_pkg::*;
  import tilery_vector_pkg::*;
(
    input  logic                    clk_i,
    input  logic [VectorInputs-1:0] arrives_i[2],  // from the two readers
    input  input_slot_t             arrival_slot_i,
    input  logic [31:0]             arriving_i[2],
    input  logic                    write_i,
    input  slot_t                   write_slot_i,
    input  logic [3:0]              dst_i,
    input  logic [31:0]             latest_i,
    input  logic                    read_i,
    input  input_slot_t             slot_i,
    input  source_t [2:0]           sources_i,
    input  logic [31:0]             immediate_i,
    output logic [31:0]             operands_o[3]
);

  logic [31:0] inputs[VectorInputs];

  for (genvar i = 0; i < VectorInputs; i++) begin : g_input
    tilery_register_file #(
        .Bits (32),
        .Depth(InputBeats)
    ) u_beats (
        .clk_i,
        .write_i(arrives_i[0][i] || arrives_i[1][i]),
        .write_addr_i(arrival_slot_i),
        .write_data_i(arrives_i[1][i] ? arriving_i[1] : arriving_i[0]),
        .read_addr_i(slot_i),
        .read_data_o(inputs[i])
    );
  end

  // A macro has one read port, so each source has a copy.
  for (genvar s = 0; s < 3; s++) begin : g_source
    logic [31:0] stored;

    tilery_register_file #(
        .Bits (32),
        .Depth(GroupBeats * LaneRegisters)
    ) u_registers (
        .clk_i,
        .write_i,
        .write_addr_i({write_slot_i, dst_i}),
        .write_data_i(latest_i),
        .read_addr_i({slot_t'(slot_i), sources_i[s].number}),
        .read_data_o(stored)
    );

    always_comb begin
      operands_o[s] = '0;
      if (read_i) begin
        for (int i = 0; i < VectorInputs; i++) begin
          operands_o[s] |= inputs[i] & {32{sources_i[s].inputs[i]}};
        end
        operands_o[s] |= latest_i & {32{sources_i[s].is_latest}};
        operands_o[s] |= immediate_i & {32{sources_i[s].is_immediate}};
        operands_o[s] |= stored & {32{sources_i[s].is_register}};
      end
    end
  end

endmodule
