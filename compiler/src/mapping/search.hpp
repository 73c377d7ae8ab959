// The one mapper: it knows loop nests and latency formulas, and no operators.
#pragma once

#include <map>
#include <optional>
#include <vector>

#include "mapping/mapping.hpp"
#include "tilery/arch/chip_spec.hpp"

namespace tilery::compiler {

class Mapper {
 public:
  explicit Mapper(const arch::ChipSpec& chip) : chip_(chip) {}

  /// The fastest mapping found, or nothing if even the smallest tile does not fit a core. Kernels
  /// that differ only in their buffers are searched once.
  const std::optional<Mapping>& map(const Problem& problem);

 private:
  const arch::ChipSpec& chip_;
  std::map<std::vector<int64_t>, std::optional<Mapping>> known_;
};

/// The size along each axis whose multiples keep the engines full.
Shape granules(const Problem& problem, size_t lane_axis, const arch::ChipSpec& chip);

/// The best split and loop order for these tiles, or nothing if none fits a core.
std::optional<Mapping> best_with_tiling(const Problem& problem, const Tiling& tiling,
                                        const arch::ChipSpec& chip);

/// The mapping with this split and the kernel's own loop order. It has no estimate.
Mapping make_mapping(const Problem& problem, Tiling tiling, std::vector<int64_t> split);

}  // namespace tilery::compiler
