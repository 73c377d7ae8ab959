#include "interconnect/die.hpp"

#include <algorithm>
#include <string>

namespace tilery::simulator {

Die::Die(const sc_core::sc_module_name& name, const Board& board, int number,
         const CoreFactory& make_core)
    : sc_module(name),
      board_(board),
      number_(number),
      memory_("memory", board.kernel, board.chip, board.values, number) {
  const auto count = static_cast<int>(board.chip.core.count);
  for (int core = 0; core < count; ++core) {
    const CoreAdapter adapter{board, number * count + core, *this, memory_.core_port(core)};
    cores_.push_back(make_core(("core" + std::to_string(core)).c_str(), adapter));
    memory_.core_port(core).route().connect(*this);
  }
}

Cycle Die::write(Cycle at, int64_t address, int64_t bytes) {
  return board_.links.write(number_, at, address, bytes);
}

void Die::on_signal(int core, const Signal& signal) {
  const int64_t sender = arch::Site::unpack(signal.site).core % std::ssize(cores_);
  const Noc::End from{Noc::End::Kind::core, sender};
  if (signal.neighbour == 0) return deliver(from, core, signal);
  const Cycle leaves = board_.kernel.now() + board_.chip.network.latency +
                       memory_.noc().latency(from, gateway_above(sender));
  board_.links.signal(number_, leaves, core, signal);
}

void Die::deliver(int core, const Signal& signal) {
  deliver(gateway_above(std::max(core, 0)), core, signal);
}

void Die::deliver(Noc::End from, int core, const Signal& signal) {
  const Cycle at = board_.kernel.now() + board_.chip.network.latency;
  const int end = core == kAllCores ? static_cast<int>(cores_.size()) : core + 1;
  for (core = std::max(core, 0); core < end; ++core) {
    cores_[core]->receive(memory_.noc().signal(at, from, core), signal);
  }
}

void Die::restart(Tracer* tracer) {
  const Gauge gauge{tracer, number_};
  memory_.restart(gauge);
  for (const auto& core : cores_) core->clear();
  board_.global_accesses[number_] = {};
}

void Die::stop() {
  for (const auto& core : cores_) core->stop();
}

void Die::add_counters(arch::Counters& counters) const {
  for (const auto& core : cores_) core->add_counters(board_.kernel.now(), counters);
  memory_.add_counters(counters);
}

}  // namespace tilery::simulator
