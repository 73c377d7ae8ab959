#include "interconnect/fabric.hpp"

#include <algorithm>

#include "interconnect/die.hpp"
#include "interconnect/hops.hpp"

namespace tilery::simulator {
namespace {

/// One event takes in the packets that a wire brings in this many cycles, each at its own time.
constexpr Cycle kArrivalQuantum = 32;

}  // namespace

Fabric::Fabric(const arch::ChipSpec& chip, const Kernel& kernel, EventQueue& event_queue,
               Supervisor& supervisor)
    : chip_(chip), kernel_(kernel), event_queue_(event_queue), supervisor_(supervisor) {}

void Fabric::stop() {
  if (working_ > 1) event_queue_.cancel(number_);
}

void Fabric::restart(int64_t working_chips, const Mirror& mirror, Tracer* tracer) {
  wires_.clear();
  stand_ins_.clear();
  arrivals_ = {};
  notices_.clear();
  packets_ = injected_ = 0;
  working_ = working_chips;
  mirror_ = mirror.period > 0 ? mirror : Mirror{working_};
  if (working_ == 1) return;
  number_ = dies_.size() * chip_.core.count;
  event_queue_.enrol(number_, *this);
  topology_ = arch::LinkTopology::make(chip_, working_);
  // A chip's wires are listed after those of the chips before it. One between switches is its own.
  std::map<std::pair<int64_t, arch::LinkTopology::Way>, Wire*> firsts;
  for (const arch::LinkTopology::Wire& plan : topology_->wires()) {
    const int64_t end = plan.from < working_ ? plan.from : plan.to;
    const int64_t owner = end < working_ ? end % mirror_.period : working_ + std::ssize(wires_);
    Wire*& first = firsts[{owner, plan.way}];
    std::unique_ptr<Wire>& wire = wires_.emplace_back();
    if (first == nullptr) {
      wire = std::make_unique<Wire>(chip_, *topology_, wires_.size() - 1, working_, tracer);
      first = wire.get();
    }
    stand_ins_.push_back(first);
  }
}

void Fabric::add_counters(arch::Counters& counters) const {
  for (const auto& wire : wires_) {
    if (wire) wire->add_counters(counters);
  }
}

// A name is the distance to the sender. But a mirror of switched chips does not know which chip
// would send, so it counts the signals of all that one chip stands for together.
std::pair<int64_t, int64_t> Fabric::link_names(int64_t from, int64_t code) const {
  if (is_mirrored() && topology_->switch_ports() > 0) return {chip_at(from, code), from};
  const int64_t distance = arch::chip_distance(code);
  return {(working_ + distance) % working_, (working_ - distance) % working_};
}

int64_t Fabric::hops(int64_t from, int64_t code) const {
  return hops_between(*topology_, mirror_.origin + from, destination(from, code));
}

Cycle Fabric::accepts_at(int64_t from, int64_t code) const {
  return stand_ins_[topology_->route(mirror_.origin + from, destination(from, code))]->accepts_at(
      kernel_.now());
}

Cycle Fabric::write(int64_t from, Cycle at, int64_t address, int64_t bytes) {
  return whole(inject(from, {.at = static_cast<double>(at),
                             .chip = destination(from, arch::chip_of(address)),
                             .bytes = static_cast<int32_t>(bytes),
                             .address = arch::within_chip(address)}));
}

void Fabric::signal(int64_t from, Cycle at, int core, const Signal& signal) {
  inject(from, {.at = static_cast<double>(at),
                .chip = destination(from, signal.neighbour),
                .notice = std::make_unique<Packet::Notice>(Packet::Notice{core, signal})});
}

Wire& Fabric::route(Packet& packet) const {
  const size_t wire = topology_->route(packet.node, packet.chip);
  packet.node = static_cast<int16_t>(topology_->wires()[wire].to);
  return *stand_ins_[wire];
}

double Fabric::inject(int64_t from, Packet packet) {
  const int64_t shift = mirror_.alternates ? injected_++ % 2 * mirror_.period : 0;
  packet.node = static_cast<int16_t>(mirror_.origin + from + shift);
  packet.chip = static_cast<int16_t>((packet.chip + shift) % working_);
  Wire& wire = route(packet);
  ++packets_;
  const Cycle due = next_due();
  const double promised = wire.offer(std::move(packet));
  pump(wire);
  if (next_due() < due) event_queue_.hasten(number_, next_due());
  return promised;
}

void Fabric::pump(Wire& first) {
  const Cycle now = kernel_.now();
  unblocked_.push_back(&first);
  while (!unblocked_.empty()) {
    Wire& wire = *unblocked_.back();
    unblocked_.pop_back();
    while (wire.send_next(now)) {
      const Packet& sent = wire.flying.back();
      if (sent.came_by != nullptr) unblocked_.push_back(sent.came_by);
      if (wire.flying.size() == 1)
        arrivals_.emplace(std::max(whole(sent.at), now + 1), wire.number);
    }
  }
}

Cycle Fabric::next_due() const {
  return std::min(arrivals_.empty() ? kNever : arrivals_.top().first,
                  notices_.empty() ? kNever : notices_.begin()->first);
}

Cycle Fabric::act(Cycle now) {
  while (!arrivals_.empty() && arrivals_.top().first <= now) {
    Wire& wire = *wires_[arrivals_.top().second];
    arrivals_.pop();
    take_arrivals(wire, now);
  }
  for (; !notices_.empty() && notices_.begin()->first <= now; --packets_) {
    const Packet packet = std::move(notices_.extract(notices_.begin()).mapped());
    dies_[packet.chip % mirror_.period]->deliver(packet.notice->core, packet.notice->signal);
  }
  if (is_empty()) supervisor_.on_rest();
  return next_due();
}

void Fabric::take_arrivals(Wire& wire, Cycle now) {
  for (bool has_more = true; has_more;) {
    const Packet& first = wire.flying.front();
    const Cycle due = whole(first.at);
    const bool is_there = first.chip == first.node;
    // A DRAM bank serves requests in the order of booking, so those are booked only on time.
    const bool meets_dram = is_there && first.bytes > 0 && first.address < arch::kSharedSramBase;
    if (due > now + (meets_dram ? 0 : kArrivalQuantum)) {
      arrivals_.emplace(due, wire.number);
      break;
    }
    Packet packet = std::move(wire.flying.front());
    wire.flying.pop_front();
    // If it is now empty, the next packet to leave on it puts it among the arrivals again.
    has_more = !wire.flying.empty();
    if (is_there) {
      deliver(wire, std::move(packet));
      continue;
    }
    Wire& next = route(packet);
    packet.came_by = &wire;
    next.offer(std::move(packet));
    pump(next);
  }
  pump(wire);
}

void Fabric::deliver(Wire& wire, Packet packet) {
  const Cycle at = std::max(whole(packet.at), kernel_.now());
  if (packet.notice) {
    wire.free_place(packet.at);
    wire.written = std::max(wire.written, at);
    notices_.emplace(wire.written, std::move(packet));
    return;
  }
  const Cycle done =
      dies_[packet.chip % mirror_.period]->entrance().write(at, packet.address, packet.bytes);
  wire.written = std::max(wire.written, done);
  wire.free_place(static_cast<double>(done));
  --packets_;
}

}  // namespace tilery::simulator
