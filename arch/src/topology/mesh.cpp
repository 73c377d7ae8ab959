// A 2-D mesh with dimension-ordered routing. Its figures are closed forms, since the mapper asks
// for them with every copy that it prices.
#include <algorithm>
#include <cmath>

#include "tilery/arch/mesh_grid.hpp"
#include "tilery/arch/numbers.hpp"
#include "topology/nocs.hpp"

namespace tilery::arch {
namespace {

/// The squarest full grid that is at most twice as wide as it is tall, or else a square one.
int64_t default_columns(int64_t cores) {
  const auto side = static_cast<int64_t>(std::ceil(std::sqrt(static_cast<double>(cores))));
  for (int64_t columns = side; columns * columns <= 2 * cores; ++columns) {
    if (cores % columns == 0) return columns;
  }
  return side;
}

/// The middle of one of `parts` equal parts of `length` places.
int64_t middle_of(int64_t part, int64_t parts, int64_t length) {
  return (2 * part + 1) * length / (2 * parts);
}

/// Between two of so many places in a line, each drawn evenly.
double mean_distance(int64_t places) {
  const auto count = static_cast<double>(places);
  return (count * count - 1) / (3 * count);
}

class MeshTopology final : public NocTopology {
  [[nodiscard]] int64_t columns(const ChipSpec& chip) const override {
    return MeshGrid(chip).columns;
  }
  [[nodiscard]] int64_t routers(const ChipSpec& chip) const override {
    const MeshGrid grid(chip);
    return grid.columns * grid.rows;
  }

  // The channels of one row's end share its first link. A quarter of a column's bytes cross its
  // middle each way.
  [[nodiscard]] Path to_dram(const ChipSpec& chip) const override {
    const MeshGrid grid(chip);
    const int64_t channels = std::max<int64_t>(grid.channels, 1);
    const auto at_one_end = static_cast<double>(ceil_div(channels, 2 * grid.rows));
    const auto columns = static_cast<double>(grid.columns);
    return path(chip, (columns + 1) / 2 + mean_distance(grid.rows),
                std::max(at_one_end / static_cast<double>(channels), 1 / (4 * columns)));
  }

  // A quarter of all the bytes cross the bisection each way.
  [[nodiscard]] Path to_shared_sram(const ChipSpec& chip) const override {
    const MeshGrid grid(chip);
    return path(chip, mean_distance(grid.columns) + mean_distance(grid.rows),
                1 / (4 * static_cast<double>(std::min(grid.columns, grid.rows))));
  }

  [[nodiscard]] int64_t latency_among(const ChipSpec& chip, int64_t cores,
                                      int64_t stride) const override {
    const int64_t width = columns(chip);
    const int64_t span = (cores - 1) * stride;
    const int64_t across = stride % width == 0 ? 0 : std::min(span, width - 1);
    return chip.network.latency + (across + span / width) * chip.network.hop_latency;
  }

  // Groups that keep to their own columns, or to their own rows, share no link. Otherwise each row
  // of a column belongs to another group, and half of those lie beyond its middle.
  [[nodiscard]] double multicast_load(const ChipSpec& chip, int64_t cores,
                                      int64_t stride) const override {
    const int64_t width = columns(chip);
    if (stride % width == 0 || width % stride == 0) return 1;
    return std::max(static_cast<double>(std::min(stride, ceil_div(cores * stride, width))) / 2,
                    1.0);
  }

  static Path path(const ChipSpec& chip, double hops, double share) {
    return {hops,
            static_cast<double>(chip.network.latency) +
                hops * static_cast<double>(chip.network.hop_latency),
            share};
  }
};

}  // namespace

MeshGrid::MeshGrid(const ChipSpec& chip)
    : cores(chip.core.count),
      channels(chip.dram.channels),
      banks(chip.shared_sram.banks),
      columns(chip.network.columns > 0 ? std::min(chip.network.columns, cores)
                                       : default_columns(cores)),
      rows(ceil_div(cores, columns)) {}

MeshGrid::Node MeshGrid::dram_channel(int64_t number) const {
  const int64_t side = number % 2;
  return {side == 0 ? -1 : columns, middle_of(number / 2, (channels + 1 - side) / 2, rows)};
}

MeshGrid::Node MeshGrid::sram_bank(int64_t number) const {
  return core(middle_of(number, banks, cores));
}

const NocTopology& mesh_topology() {
  static const MeshTopology kTopology;
  return kTopology;
}

}  // namespace tilery::arch
