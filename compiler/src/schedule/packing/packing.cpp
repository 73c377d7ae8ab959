#include "schedule/packing/packing.hpp"

#include <algorithm>
#include <map>

#include "tilery/arch/numbers.hpp"

namespace tilery::compiler {
namespace {

int64_t packed_bytes(const PackedWeight& weight) {
  int64_t bytes = arch::round_up(chip_bytes({weight.load.dtype, weight.tile}), 4);
  for (size_t axis = 0; axis < weight.tile.size(); ++axis)
    bytes *= arch::ceil_div(weight.extents[axis], weight.tile[axis]);
  return bytes;
}

}  // namespace

void add_packing(std::vector<Phases>& kernels, std::vector<Buffer>& buffers,
                 const arch::ChipSpec& chip) {
  std::map<std::vector<Shape>, int> known;
  std::vector<Phases> packers;
  for (Phases& phases : kernels) {
    for (Phase& phase : phases) {
      for (int number = 0; number < std::ssize(phase.packed); ++number) {
        const PackedWeight& weight = phase.packed[number];
        const auto& [offset, steps] = weight.load.access.address;
        const auto [entry, is_new] = known.try_emplace(
            {{weight.load.access.buffer, offset}, steps, weight.extents, weight.tile},
            static_cast<int>(buffers.size()));
        phase.program.scalars.rename_buffer(-1 - number, entry->second);
        if (!is_new) continue;
        buffers.push_back({packed_bytes(weight), true, Buffer::Home::prepared});
        packers.emplace_back().push_back(packing_phase(weight, entry->second, chip));
      }
    }
  }
  std::ranges::move(packers, std::back_inserter(kernels));
}

}  // namespace tilery::compiler
