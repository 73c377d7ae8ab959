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
  check(space.writes_, footprint);
  if (is_write) check(space.reads_, footprint);
  record(is_write ? space.writes_ : space.reads_, footprint);
}

void RaceChecker::check(Logs& logs, const Footprint& footprint) const {
  for (auto& [unit, log] : logs) {
    const int64_t known = unit < history_.size() ? history_[unit] : 0;
    if (const auto conflict = log.find_after(known, footprint)) {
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
