#include "schedule/packing/packing.hpp"

#include <algorithm>
#include <map>

#include "kernel/bracket.hpp"
#include "schedule/builder.hpp"
#include "tilery/arch/invariant.hpp"
#include "tilery/arch/numbers.hpp"

namespace tilery::compiler {
namespace {

int64_t packed_bytes(const PackedWeight& weight) {
  int64_t bytes = arch::round_up(chip_bytes({weight.load.dtype, weight.tile}), 4);
  for (size_t axis = 0; axis < weight.tile.size(); ++axis)
    bytes *= arch::ceil_div(weight.extents[axis], weight.tile[axis]);
  return bytes;
}

/// The buffer that `id` is another name for, or else `id`.
int unaliased(int id, const std::vector<Buffer>& buffers) {
  const std::optional<Buffer::Alias>& alias = buffers[id].alias;
  return alias && alias->stride == 0 ? unaliased(alias->whole, buffers) : id;
}

/// Adds the buffer and its kernel. A row of a loop's weights is packed for every iteration.
void add_packer(const PackedWeight& weight, std::vector<Buffer>& buffers,
                const arch::ChipSpec& chip, std::vector<Phases>& packers) {
  const auto packed = static_cast<int>(buffers.size());
  buffers.push_back({packed_bytes(weight), true, Buffer::Home::prepared});
  std::vector<Phases> kernels = {{packing_phase(weight, packed, chip)}};
  int rows = packed;
  for (int id = weight.load.access.buffer; buffers[id].alias;) {
    const Buffer::Alias alias = present(buffers[id].alias);
    id = alias.whole;
    if (alias.stride == 0) continue;
    give_rows(rows, alias.limit, alias.depth, buffers);
    rows = owner(buffers, rows);
    const Kernel opening = setup_bracket(alias.limit, alias.depth, weight.source, buffers);
    kernels.insert(kernels.begin(), {bracket_phase(opening, chip)});
    kernels.push_back({bracket_phase(on_side(opening, Bracket::Side::closes), chip)});
  }
  std::ranges::move(kernels, std::back_inserter(packers));
}

}  // namespace

void add_packing(std::vector<Phases>& kernels, std::vector<Buffer>& buffers,
                 const arch::ChipSpec& chip) {
  std::map<std::vector<Shape>, int> known;
  std::vector<Phases> packers;
  for (Phases& phases : kernels) {
    for (Phase& phase : phases) {
      for (int number = 0; number < std::ssize(phase.packed); ++number) {
        PackedWeight& weight = phase.packed[number];
        const auto& [offset, steps] = weight.load.access.address;
        const auto [entry, is_new] =
            known.try_emplace({{unaliased(weight.load.access.buffer, buffers), offset},
                               steps,
                               weight.extents,
                               weight.tile},
                              static_cast<int>(buffers.size()));
        weight.copy = entry->second;
        phase.program.scalars.rename_buffer(-1 - number, weight.copy);
        if (is_new) add_packer(weight, buffers, chip, packers);
      }
    }
  }
  std::ranges::move(packers, std::back_inserter(kernels));
}

}  // namespace tilery::compiler
