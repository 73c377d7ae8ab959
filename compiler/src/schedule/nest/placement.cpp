#include "schedule/nest/placement.hpp"

#include <algorithm>
#include <limits>

#include "tilery/arch/noc.hpp"
#include "tilery/arch/numbers.hpp"

namespace tilery::compiler {
namespace {

int64_t cores_along(const tile::Program& program, AxisSet axes) {
  int64_t cores = 1;
  for (size_t axis = 0; axis < program.axes.size(); ++axis) {
    if (contains(axes, axis)) cores *= program.axes[axis].split;
  }
  return cores;
}

/// From one run of `length` cores to the next. Each begins a row, if there are cores to spare.
int64_t pitch_of(int64_t length, int64_t runs, const arch::ChipSpec& chip) {
  const int64_t columns = arch::NocTopology::of(chip).columns(chip);
  if (columns == 0 || columns % length == 0) return length;
  const int64_t padded = arch::round_up(length, columns);
  return (runs - 1) * padded + length <= chip.core.count ? padded : length;
}

/// Makes the cores along `across` neighbours, with those along `down` a pitch apart, and returns
/// that pitch.
int64_t lay_on_grid(tile::Program& program, AxisSet across, AxisSet down,
                    const arch::ChipSpec& chip) {
  int64_t stride = 1;
  const auto add = [&](AxisSet axes) {
    for (size_t number = 0; number < program.axes.size(); ++number) {
      tile::Axis& axis = program.axes[number];
      if (contains(axes, number)) axis.core_stride = std::exchange(stride, stride * axis.split);
    }
  };
  add(across);
  const int64_t pitch = stride = pitch_of(stride, program.cores / stride, chip);
  add(down);
  add(~(across | down));
  return pitch;
}

}  // namespace

std::array<int64_t, 2> place_sharers(tile::Program& program, const std::array<AxisSet, 2>& users,
                                     const arch::ChipSpec& chip) {
  for (tile::Axis& axis : program.axes) axis.core_stride = 0;
  if ((users[0] | users[1]) == 0 || (users[0] & users[1]) != 0) return {};
  // One split axis has only one order, and keeping it lets buffers stay in the scratchpads.
  if (std::ranges::count(program.axes, program.cores, &tile::Axis::split) == 1) return {1, 1};

  size_t across = users[0] != 0 ? 0 : 1;
  if (users[0] != 0 && users[1] != 0) {
    const auto load_with = [&](size_t first) {
      const int64_t length = cores_along(program, users[first]);
      return arch::NocTopology::of(chip).multicast_load(
          chip, cores_along(program, users[1 - first]),
          pitch_of(length, program.cores / length, chip));
    };
    if (load_with(1) < load_with(0)) across = 1;
  }
  std::array<int64_t, 2> strides{1, 1};
  strides[1 - across] = lay_on_grid(program, users[across], users[1 - across], chip);
  return strides;
}

}  // namespace tilery::compiler
