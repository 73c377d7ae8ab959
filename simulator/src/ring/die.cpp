#include "ring/die.hpp"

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
  }
}

void Die::connect(Die& next, Die& previous) {
  size_t place = board_.options.chips * cores_.size() + 2 * static_cast<size_t>(number_);
  for (const auto& [receiver, path] :
       {std::pair{&next, Tracer::Path::next_chip}, {&previous, Tracer::Path::previous_chip}}) {
    links_.push_back(std::make_unique<Link>(board_, place++, *receiver, path));
  }
  for (int core = 0; core < std::ssize(cores_); ++core) {
    memory_.core_port(core).route().connect({links_[0].get(), links_[1].get()});
  }
}

void Die::on_signal(int core, const Signal& signal) {
  if (signal.neighbour == 0) return deliver(core, signal);
  links_[signal.neighbour - 1]->signal(board_.kernel.now() + board_.chip.network.latency, core,
                                       signal);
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
  for (const auto& link : links_) link->restart(gauge);
  board_.global_accesses[number_] = {};
}

void Die::stop() {
  for (const auto& core : cores_) core->stop();
  for (const auto& link : links_) link->stop();
}

bool Die::is_sending() const {
  return std::ranges::any_of(links_, [](const auto& link) { return !link->is_empty(); });
}

void Die::add_counters(arch::Counters& counters) const {
  for (const auto& core : cores_) core->add_counters(board_.kernel.now(), counters);
  memory_.add_counters(counters);
  for (const auto& link : links_) link->add_counters(counters);
}

}  // namespace tilery::simulator
