#include "lower/layout.hpp"

#include <algorithm>
#include <tuple>

namespace tilery::compiler {

Layout::Layout(Core& core, const TilePlacement& placement, const arch::ChipSpec& chip)
    : core_(core), is_from_top_(placement.top > 0) {
  const tile::Program& program = core.program;
  // Cores that store in each other's tiles must all lay them out alike, as the busiest does.
  const bool is_shared =
      std::ranges::any_of(program.ops, [](const tile::Op& op) { return op.multicast.is_direct(); });
  const auto iterations = [&](AxisSet loops) {
    return is_shared ? program.iterations(loops) : core.iterations(loops);
  };
  for (const tile::Tile& tile : program.tiles) {
    const int64_t fills = iterations(tile.loops & ~tile.kept);
    const int64_t count = tile.kept != 0 ? iterations(program.inside(tile.loops, tile.kept))
                                         : std::min(tile.slots, fills);
    tiles.push_back({count, fills > count});
  }
  for (const tile::Op& op : program.ops) {
    if (op.multicast.has_ring()) slices[op.writes].count = op.multicast.lead + 1;
  }
  Slots* early = nullptr;
  AxisSet early_loops = 0;
  if (placement.op >= 0) {
    const tile::Op& op = program.ops[placement.op];
    early = op.multicast.has_ring() ? &slices[op.writes] : &tiles[op.writes];
    early_loops = program.inside(op.loops, op.kept);
    early->prefetched = std::min({placement.prefetched, iterations(early_loops), early->count});
  }
  place(false, {chip.scratchpad_section(), chip.scratchpad_width(), placement.top, placement.room});
  place(true,
        {chip.accumulator_section(), chip.accumulator_width(), 0, chip.core.accumulators.size});

  // This core may use fewer of those slots.
  if (early != nullptr)
    early->prefetched = std::min(early->prefetched, core.iterations(early_loops));
  for (size_t number = 0; number < tiles.size(); ++number) {
    const tile::Tile& tile = program.tiles[number];
    if (tile.kept != 0)
      tiles[number].count = core.iterations(program.inside(tile.loops, tile.kept));
  }
}

bool Layout::rotates(size_t tile) const {
  return tiles[tile].is_reused && tiles[tile].count > 1 && core_.program.tiles[tile].kept == 0;
}

std::vector<Layout::Group> Layout::groups(bool in_accumulators) {
  const std::vector<tile::Tile>& all = core_.program.tiles;
  const auto may_share = [&](size_t tile) {
    return rotates(tile) && tiles[tile].prefetched == 0 && !meets_itself(all[tile].ports);
  };
  std::vector<Group> found;
  for (size_t tile = 0; tile < all.size(); ++tile) {
    const tile::Tile& own = all[tile];
    if (own.in_accumulators != in_accumulators) continue;
    auto group = std::ranges::find_if(found, [&](const Group& each) {
      const size_t other = each.members.front();
      return may_share(tile) && may_share(other) && tiles[other].count == tiles[tile].count &&
             all[other].loops == own.loops && all[other].ports == own.ports;
    });
    if (group == found.end()) {
      group = found.insert(group, {&tiles[tile], {.slots = tiles[tile].count, .ports = own.ports}});
    }
    group->members.push_back(tile);
    group->block.bytes += own.bytes;
  }
  for (const tile::Op& op : core_.program.ops) {
    if (in_accumulators || !op.multicast.has_ring()) continue;
    Slots& slots = slices[op.writes];
    found.push_back(
        {&slots,
         {op.multicast.slice_bytes, slots.count, tile::Port::transfer | tile::Port::loaded}});
  }
  return found;
}

void Layout::place(bool in_accumulators, const Memory& memory) {
  std::vector<Group> all = groups(in_accumulators);
  // Tiles with the same ports lie together, after the prefetched slots.
  const auto is_early = [](const Group& group) { return group.slots->prefetched > 0; };
  const auto early = std::ranges::find_if(all, is_early);
  const tile::Ports first = early == all.end() ? 0 : early->block.ports;
  std::ranges::stable_sort(all, {}, [&](const Group& group) {
    return std::tuple(!is_early(group), group.block.ports != first, group.block.ports);
  });

  std::vector<Block> blocks;
  for (const Group& group : all) {
    Block& block = blocks.emplace_back(group.block);
    block.is_packed = is_early(group);
    // A core that never fills a tile has no slot for it.
    if (block.slots == 0) block = {.ports = block.ports};
  }
  space_out(blocks, memory);

  for (size_t i = 0; i < all.size(); ++i) {
    Slots& slots = *all[i].slots;
    slots.address =
        blocks[i].address + (in_accumulators ? arch::kAccumulatorBase : arch::kScratchpadBase);
    slots.stride = blocks[i].stride;
    if (is_from_top_ && slots.prefetched > 0) slots.first = slots.count - slots.prefetched;
    if (all[i].members.empty()) continue;
    rotates(all[i].members.front()) ? add_ring(all[i].members)
                                    : index_slots(all[i].members.front());
  }
}

void Layout::index_slots(size_t tile) {
  Slots& slots = tiles[tile];
  if (is_from_top_ && slots.prefetched > 0) {
    slots.address += (slots.count - 1) * slots.stride;
    slots.stride = -slots.stride;
    slots.first = 0;
  }
  const tile::Tile& own = core_.program.tiles[tile];
  const AxisSet over = slots.count > 1 ? core_.program.inside(own.loops, own.kept) : 0;
  core_.tiles[tile] = core_.iteration(over, slots.stride) + slots.address;
}

void Layout::add_ring(std::span<const size_t> members) {
  const std::vector<tile::Tile>& all = core_.program.tiles;
  const Slots slots = tiles[members.front()];
  const Ring& ring = rings_.emplace_back(Ring{all[members.front()].loops & core_.loops, slots,
                                              core_.variable(slots.first * slots.stride)});
  int64_t address = slots.address;
  for (const size_t member : members) {
    tiles[member] = slots;
    tiles[member].address = std::exchange(address, address + all[member].bytes);
    core_.tiles[member] = ring.offset + tiles[member].address;
  }
}

void Layout::rotate(AxisSet loops, Steps& steps) const {
  for (const auto& [own, slots, offset] : rings_) {
    if (own != loops) continue;
    if (slots.count == 2) {
      core_.set(steps, offset, slots.stride, arch::ScalarOp::sub, offset);
      continue;
    }
    core_.set(steps, offset, offset + slots.stride);
    steps.within({offset - (slots.count * slots.stride - 1)}, [&] { core_.set(steps, offset, 0); });
  }
}

}  // namespace tilery::compiler
