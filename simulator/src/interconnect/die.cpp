#include "interconnect/die.hpp"

#include <string>

#include "interconnect/fabric.hpp"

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
  return board_.fabric.write(number_, at, address, bytes);
}

void Die::on_signal(int core, const Signal& signal) {
  if (signal.neighbour == 0) return deliver(core, signal);
  board_.fabric.signal(number_, board_.kernel.now() + board_.chip.network.latency, core, signal);
}

void Die::deliver(int core, const Signal& signal) {
  const Cycle arrival = board_.kernel.now() + board_.chip.network.latency;
  if (core != kAllCores) return cores_[core]->receive(arrival, signal);
  for (const auto& receiver : cores_) receiver->receive(arrival, signal);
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
