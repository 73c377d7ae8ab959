#pragma once

#include <memory>
#include <string>

#include "axi/inbound_port.hpp"
#include "banked_memory.hpp"
#include "model.hpp"
#include "monitor.hpp"
#include "platform.hpp"
#include "tilery/arch/files.hpp"

namespace tilery::rtl {

/// A Verilated core in the platform. From its start until it halts it is clocked in every cycle,
/// within its own tick, so whatever it reports takes effect in the same cycle as the simulator's.
/// At other times it is clocked only to take in other cores' stores.
class RtlCore final : public simulator::Process, public simulator::Core, private Probe {
 public:
  using Cycle = simulator::Cycle;

  /// `waves` is empty unless the model is traced.
  RtlCore(const sc_core::sc_module_name& name, const simulator::CoreAdapter& adapter,
          MakeModel& make_model, uint64_t stall_seed, uint64_t register_seed,
          const std::string& waves);
  ~RtlCore() override;

  void clear() override;
  void start(Cycle at, arch::CodeRange code, const std::array<uint64_t, 3>& arguments) override;
  void stop() override;
  void receive(Cycle at, const simulator::Signal& signal) override;
  [[nodiscard]] State state() const override { return state_; }
  [[nodiscard]] Wait wait(int unit) const override;
  void add_counters(Cycle now, arch::Counters& counters) const override;

 private:
  struct Launch;

  [[nodiscard]] RtlCore& peer(int core) const;
  /// Makes sure that it is clocked from the next cycle on.
  InboundPort& open_inbound_port();
  void prepare(arch::CodeRange code, const std::array<uint64_t, 3>& arguments);

  void act(Cycle now) override;
  /// Clocks the model through the cycle that is `early` before this one.
  void clock(Cycle early);
  void begin_cycle(Cycle now);
  void end_cycle();
  void report_events();
  [[nodiscard]] uint64_t site(uint32_t unit, uint64_t word) const;

  void read_local(int64_t address, std::span<std::byte> bytes) const override;
  void read_global(int64_t address, std::span<std::byte> bytes) const override;

  simulator::CoreAdapter adapter_;
  uint64_t stall_seed_;
  mutable simulator::Master master_;
  std::unique_ptr<arch::Draft> waves_;
  std::unique_ptr<Model> model_;
  BankedMemory scratchpad_;
  BankedMemory accumulators_;

  std::unique_ptr<Launch> launch_;
  simulator::AddressSpace local_accesses_;
  State state_ = State::halted;
  bool is_clocked_ = false;
};

}  // namespace tilery::rtl
