// The counting semaphores. What is given in one cycle can be taken in the next. Of two units that
// could take the same semaphore in a cycle, the one with the lower number does.
module tilery_semaphores
  import tilery_isa_pkg::*;
  import tilery_core_pkg::*;
  import tilery_control_pkg::*;
#(
    localparam int Takers = Engines + 1,  // the last is the sequencer
    localparam int Givers = Engines + 1   // the last is the network
) (
    input  logic                         clk_i,
    input  logic                         rst_ni,
    input  claim_t                       claims_i [Takers],
    output semaphore_mask_t              lacking_o[Takers],
    output logic            [Takers-1:0] granted_o,
    input  gift_t                        gifts_i  [Givers],
    // From the cycle after a count passed its limit.
    output fault_t                       fault_o,
    output logic            [       2:0] giver_o
);

  localparam int CountBits = $clog2(SemaphoreMax + 1);

  logic [Semaphores-1:0][CountBits-1:0] counts_q;
  semaphore_mask_t taken, given;

  always_comb begin
    logic sending;
    taken   = '0;
    sending = 1'b0;
    for (int unit = 0; unit < Takers; unit++) begin
      lacking_o[unit] = '0;
      if (claims_i[unit].valid && claims_i[unit].mask != '0) begin
        for (int i = 0; i < Semaphores; i++) lacking_o[unit][i] = counts_q[i] < claims_i[unit].amount;
        lacking_o[unit] &= claims_i[unit].mask;
      end
      granted_o[unit] = claims_i[unit].valid && lacking_o[unit] == '0 &&
          (claims_i[unit].mask & taken) == '0 && !(claims_i[unit].sends && sending);
      if (granted_o[unit]) begin
        taken |= claims_i[unit].mask;
        sending |= claims_i[unit].sends;
      end
    end
  end

  always_comb begin
    given = '0;
    for (int unit = 0; unit < Givers; unit++) given |= gifts_i[unit].mask;
  end

  always_ff @(posedge clk_i) begin
    if (!rst_ni) begin
      counts_q <= '0;
      fault_o  <= '0;
    end else if ((taken | given) != '0) begin
      for (int i = Semaphores - 1; i >= 0; i--) begin
        if (taken[i] || given[i]) begin
          logic [CountBits+2:0] count;
          logic [CountBits-1:0] take;
          logic [2:0] giver;
          take  = '0;
          giver = '0;
          for (int unit = 0; unit < Takers; unit++) begin
            if (granted_o[unit] && claims_i[unit].mask[i]) take = claims_i[unit].amount;
          end
          count = {3'd0, counts_q[i] - take};
          for (int unit = 0; unit < Givers; unit++) begin
            if (gifts_i[unit].mask[i]) begin
              if (int'(count) <= SemaphoreMax) giver = 3'(unit);
              count += {3'd0, gifts_i[unit].amount};
            end
          end
          counts_q[i] <= count[CountBits-1:0];
          if (int'(count) > SemaphoreMax) begin
            fault_o <= {FaultSemaphoreOverflow, 64'(i)};
            giver_o <= giver;
          end
        end
      end
    end
  end

`ifndef SYNTHESIS
  logic [Takers-1:0] senders;
  semaphore_mask_t contested, overdrawn;

  always_comb begin
    semaphore_mask_t seen;
    {senders, contested, overdrawn, seen} = '0;
    for (int unit = 0; unit < Takers; unit++) begin
      if (granted_o[unit]) begin
        senders[unit] = claims_i[unit].sends;
        contested |= seen & claims_i[unit].mask;
        seen |= claims_i[unit].mask;
        for (int i = 0; i < Semaphores; i++) begin
          overdrawn[i] |= claims_i[unit].mask[i] && counts_q[i] < claims_i[unit].amount;
        end
      end
    end
  end

  always_ff @(posedge clk_i) begin
    if (rst_ni) begin
      one_sender_a_cycle : assert ($onehot0(senders));
      one_taker_a_semaphore : assert (contested == '0);
      no_count_below_zero : assert (overdrawn == '0);
    end
  end
`endif

endmodule
