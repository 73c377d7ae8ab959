#include "lower/protocol.hpp"

#include <algorithm>
#include <ranges>

namespace tilery::compiler {

using arch::Engine;

Protocol::Protocol(Core& core, const Layout& layout, std::vector<const tile::Op*> ops)
    : core_(core), ops_(std::move(ops)), free_(layout.tiles.size()), full_(free_.size()) {
  for (size_t tile = 0; tile < free_.size(); ++tile) {
    if (!core.program.tiles[tile].is_handed_over() || layout.tiles[tile].count == 0) continue;
    full_[tile] = core.take_semaphores();
    if (!layout.tiles[tile].is_reused) continue;
    free_[tile] = core.take_semaphores();
    credits_[layout.tiles[tile].count] |= free_[tile];
  }
}

Handshake Protocol::of(const tile::Op& op) const {
  // The masks to take, and to give, by the loops that lie between their tiles and the operation.
  std::map<AxisSet, int64_t> takes;
  std::map<AxisSet, int64_t> gives;
  const auto add_side = [&](int number, AxisSet kept, int64_t take, int64_t give, auto uses) {
    const AxisSet between = ((op.loops & ~core_.program.tiles[number].loops) | kept) & core_.loops;
    if (take != 0 && *std::ranges::find_if(ops_, uses) == &op) takes[between] |= take;
    if (give != 0 && *std::find_if(ops_.rbegin(), ops_.rend(), uses) == &op) gives[between] |= give;
  };
  if (const int tile = op.writes; tile >= 0) {
    add_side(tile, 0, free_[tile], full_[tile],
             [&](const tile::Op* each) { return each->writes == tile; });
  }
  for (const int tile : op.reads) {
    if (op.engine != core_.program.tiles[tile].reader) continue;
    add_side(tile, core_.program.tiles[tile].kept, full_[tile], free_[tile],
             [&](const tile::Op* each) {
               return each->engine == op.engine && std::ranges::count(each->reads, tile) > 0;
             });
  }
  Handshake handshake;
  for (const auto& [loops, mask] : takes)
    handshake.wait = core_.in_first(loops, mask, handshake.wait);
  for (const auto& [loops, mask] : gives) {
    handshake.signal = core_.in_last(loops, mask, handshake.signal);
  }
  return handshake;
}

void Protocol::begin(Steps& steps) const {
  for (const auto& [count, free] : credits_) {
    steps.sync({.signal = free, .engine = Engine::load, .give = count});
  }
}

void Protocol::end(Steps& steps) const {
  // An engine is waited for through the tiles that it hands over. Any load may be its engine's
  // last, as those of kept tiles stop early.
  std::array<bool, arch::kEngines> is_loose{};
  for (const tile::Op* op : ops_) {
    const bool hands_over = op->writes >= 0 && full_[op->writes] != 0;
    is_loose[op->engine] = !hands_over || (op->engine == Engine::load && is_loose[op->engine]);
  }
  int64_t done = 0;
  int64_t count = 0;
  for (const Engine::Code engine : {Engine::load, Engine::matrix, Engine::vector}) {
    if (!is_loose[engine]) continue;
    if (count++ == 0) done = core_.take_semaphores();
    steps.sync({.signal = done, .engine = engine});
  }
  if (count > 0) steps.sync({.wait = done, .engine = Engine::store, .take = count});
  for (const auto& [slots, free] : credits_) {
    steps.sync({.wait = free, .engine = Engine::store, .take = slots});
  }
}

}  // namespace tilery::compiler
