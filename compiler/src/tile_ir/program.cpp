#include "tile_ir/program.hpp"

#include <algorithm>

#include "tilery/arch/numbers.hpp"

namespace tilery::compiler::tile {

size_t Program::add_loop(Axis axis) {
  axes.push_back(axis);
  return nesting.emplace_back(axes.size() - 1);
}

Operand Program::add_tile(std::string_view name, int64_t bytes, int64_t slots,
                          bool in_accumulators) {
  tiles.push_back({name, arch::round_up(bytes, 4), slots, in_accumulators});
  return scalars.leaf(Scalar::Kind::tile, std::ssize(tiles) - 1,
                      in_accumulators ? arch::kAccumulatorBase : arch::kScratchpadBase);
}

Op& Program::add(Op&& op) {
  const auto use = [&](Operand address, bool writes, Ports ports) {
    if (address.reg == 0 || scalars[address].kind != Scalar::Kind::tile) return;
    const auto number = static_cast<int>(scalars[address].id);
    Tile& tile = tiles[number];
    tile.loops &= op.loops;
    tile.ports |= ports;
    if (writes) {
      op.writes = number;
      tile.writer = op.engine;
    } else if (std::ranges::count(op.reads, number) == 0) {
      op.reads.reserve(arch::kVectorInputs);
      op.reads.push_back(number);
      if (tile.writer >= 0 && tile.writer != op.engine) tile.reader = op.engine;
    }
  };
  if (const auto* copy = std::get_if<Copy>(&op.fields)) {
    const bool loads = op.engine == arch::Engine::load;
    use(copy->local, loads, loads ? Port::loaded : Port::transfer);
    use(copy->indices, false, Port::transfer);
  } else if (const auto* matmul = std::get_if<Matmul>(&op.fields)) {
    use(matmul->out, true, Port::sums);
    use(matmul->a, false, Port::rows);
    use(matmul->b, false, Port::weights);
    use(matmul->a_scales, false, Port::scales);
    use(matmul->b_scales, false, Port::weights);
  } else {
    const auto& vector = std::get<Vector>(op.fields);
    use(vector.out, true, Port::computed | (vector.accumulate == Operand(0) ? 0 : Port::lanes));
    for (const Operand address : vector.in) use(address, false, Port::lanes);
  }
  return ops.emplace_back(std::move(op));
}

void Program::find_tile_loops() {
  for (Tile& tile : tiles) tile.loops = ~AxisSet{0};
  for (const Op& op : ops) {
    if (op.writes >= 0) tiles[op.writes].loops &= op.loops;
    for (const int tile : op.reads) tiles[tile].loops &= op.loops;
  }
}

bool Program::is_placed() const {
  return std::ranges::any_of(axes, [](const Axis& axis) { return axis.core_stride > 0; });
}

int64_t Program::core_of(int64_t worker) const {
  if (!is_placed()) return worker;
  int64_t core = 0;
  for (const Axis& axis : axes) {
    core += worker % axis.split * axis.core_stride;
    worker /= axis.split;
  }
  return core;
}

bool Program::uses(arch::Engine::Code engine) const {
  return std::ranges::count(ops, engine, &Op::engine) > 0;
}

AxisSet Program::inside(AxisSet loops, AxisSet outer) const {
  AxisSet found = 0;
  for (const size_t axis : nesting) found = contains(outer, axis) ? 0 : found | only(axis);
  return found & loops;
}

int64_t Program::iterations(AxisSet loops) const {
  int64_t count = 1;
  for (const size_t axis : nesting) {
    if (contains(loops, axis)) count *= arch::ceil_div(axes[axis].count.constant, axes[axis].split);
  }
  return count;
}

Footprint::Footprint(const Program& program) {
  for (const Tile& tile : program.tiles) {
    (tile.in_accumulators ? accumulators : scratchpad) +=
        static_cast<double>(tile.bytes) * static_cast<double>(tile.slots);
    if (tile.is_handed_over()) semaphores += tile.loops == 0 ? 1 : 2;
  }
  for (const Op& op : program.ops) {
    const Multicast& multicast = op.multicast;
    if (multicast.is_direct()) semaphores += 4;
    if (!multicast.has_ring()) continue;
    const int64_t rings = program.cores / multicast.sharers;
    scratchpad += static_cast<double>(multicast.slice_bytes * (multicast.lead + 1));
    shared_sram +=
        static_cast<double>(multicast.slot_bytes) * static_cast<double>(multicast.slots * rings);
    semaphores += 1 + multicast.sharers;
  }
}

}  // namespace tilery::compiler::tile
