#include "check/race_detector.hpp"

#include <algorithm>

#include "check/fault.hpp"

namespace tilery::simulator {

RaceChecker::RaceChecker(bool enabled, int core, int unit)
    : enabled_(enabled), unit_(core * arch::Site::kUnits + unit) {}

void RaceChecker::begin_instruction(uint64_t site) {
  if (!enabled_) return;
  if (history_.size() <= unit_) history_.resize(unit_ + 1);
  ++history_[unit_];
  site_ = site;
}

void RaceChecker::acquire(const SharedHistory& history) {
  if (!history) return;
  if (history_.size() < history->size()) history_.resize(history->size());
  std::ranges::transform(*history, history_, history_.begin(),
                         [](int64_t a, int64_t b) { return std::max(a, b); });
}

SharedHistory RaceChecker::release() const {
  return enabled_ ? std::make_shared<const History>(history_) : nullptr;
}

void RaceChecker::touch(AddressSpace& space, const Footprint& footprint, bool is_write) {
  if (!enabled_ || footprint.empty()) return;
  check(space, footprint, is_write);
  record(is_write ? space.writes_ : space.reads_, footprint);
}

void RaceChecker::write_to_peer(AddressSpace& space, const Footprint& footprint) {
  if (!enabled_) return;
  check(space, footprint, true);
  const AddressSpace::PeerWrite own{unit_, history_[unit_], site_, footprint};
  auto& writes = space.peer_writes_;
  // Whatever is ordered after this write is ordered after an earlier one to the same bytes.
  const auto same = std::ranges::find_if(writes, [&](const AddressSpace::PeerWrite& each) {
    return each.bytes.begin() == footprint.begin() && each.bytes.has_shape_of(footprint);
  });
  if (same != writes.end()) {
    *same = own;
  } else if (writes.size() < AddressSpace::kPeerWrites) {
    writes.push_back(own);
  } else {
    writes[space.oldest_peer_write_++ % writes.size()] = own;
  }
}

void RaceChecker::check(AddressSpace& space, const Footprint& footprint, bool is_write) const {
  check(space.writes_, footprint);
  if (is_write) check(space.reads_, footprint);
  for (const auto& [unit, epoch, site, bytes] : space.peer_writes_) {
    if (epoch <= known_of(unit)) continue;
    if (const auto address = bytes.overlap(footprint)) {
      throw Fault{arch::FaultCode::race, *address, site_, site};
    }
  }
}

void RaceChecker::check(Logs& logs, const Footprint& footprint) const {
  for (auto& [unit, log] : logs) {
    if (const auto conflict = log.find_after(known_of(unit), footprint)) {
      throw Fault{arch::FaultCode::race, conflict->address, site_, conflict->site};
    }
  }
}

void RaceChecker::record(Logs& logs, const Footprint& footprint) {
  const auto own = std::ranges::find(logs, unit_, &AddressSpace::UnitLog::unit);
  AccessLog& log =
      own != logs.end() ? own->log : logs.emplace_back(AddressSpace::UnitLog{unit_}).log;
  log.append(footprint, history_[unit_], site_);
}

}  // namespace tilery::simulator
