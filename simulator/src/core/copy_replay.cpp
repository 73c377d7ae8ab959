// A copy engine in a steady state, where it takes its time from earlier copies.
#include <algorithm>
#include <cmath>
#include <utility>

#include "core/copy_engine.hpp"
#include "core/peer_stores.hpp"
#include "tilery/arch/address.hpp"
#include "tilery/arch/invariant.hpp"

namespace tilery::simulator {
namespace {

/// A replayed copy looks so often whether the replay has ended.
constexpr Cycle kPollCycles = 512;

}  // namespace

void CopyEngine::begin_timing(Cycle now) {
  using enum SteadyState::Traffic;
  int64_t inside = int64_t{1} << element_bits_;
  for (int d = 0; d < arch::kDims; ++d) inside *= last_[d] - first_[d];
  const double share = static_cast<double>(inside) / static_cast<double>(bytes_left_);
  traffics_ = {};
  if (shape_.to_peers) {
    traffics_[multicast] = share;
    for_each_peer(arch::CoreSet::of(op_), core_.number_on_chip(),
                  [&](int /*core*/) { traffics_[received] += share; });
  } else {
    const bool in_dram = op_.global < arch::kSharedSramBase;
    if (is_store_) traffics_[in_dram ? dram_write : sram_write] = share;
    if (!is_store_ || op_.add != 0) traffics_[in_dram ? dram_read : sram_read] = share;
  }
  const int64_t hops = neighbour_ == 0 ? 0 : core_.links.hops(core_.place_of(), neighbour_);
  if (hops > 0) {
    traffics_[linked] = share;
    traffics_[forwarded] = share * static_cast<double>(hops - 1);
  }
  bytes_uncounted_ = bytes_left_;
  times_->begin({arch::Site::unpack(site()).word, hops, bytes_left_, inside}, now);
  core_.steady.on_copy(now);
}

bool CopyEngine::replay(Cycle now) {
  SteadyState& steady = core_.steady;
  if (!pace_) {
    // Values and given indices are needed piece by piece.
    if (!moves_bytes_ && !(has_indices_ && op_.indexed != 0)) pace_ = times_->replay();
    if (!pace_) {
      steady.on_unmeasured(now);
      return false;
    }
    count_booked();
    replayed_until_ = now;
    replay_end_ =
        now + std::llround(static_cast<double>(bytes_left_) * present(pace_).cycles_per_byte);
  }
  const Cycle span = std::max<Cycle>(replay_end_ - replayed_until_, 1);
  const double share = static_cast<double>(now - replayed_until_) / static_cast<double>(span);
  count_replayed(now >= replay_end_
                     ? bytes_left_
                     : static_cast<int64_t>(share * static_cast<double>(bytes_left_)),
                 now);

  if (bytes_left_ == 0 && unsent_ == 0) {
    finish_ = std::max(finish_, now + present(pace_).tail);
    pace_.reset();
    busy_.cover(now, finish_);
    end_issue(now, finish_);
    return true;
  }
  if (bytes_left_ > 0 && !steady.is_replaying()) {
    pace_.reset();
    next_issue_ = std::max(next_issue_, now);
    return false;
  }
  const Cycle next = bytes_left_ == 0 ? behind_ : std::min(replay_end_, now + kPollCycles);
  busy_.cover(now, next);
  continue_at(next);
  return true;
}

void CopyEngine::count_booked() {
  const int64_t bytes = std::exchange(bytes_uncounted_, bytes_left_) - bytes_left_;
  core_.steady.count_booked(traffics_, bytes);
}

void CopyEngine::count_replayed(int64_t bytes, Cycle now) {
  core_.steady.count_replayed(traffics_, bytes);
  bytes_uncounted_ = bytes_left_ -= bytes;
  replayed_until_ = now;
}

}  // namespace tilery::simulator
