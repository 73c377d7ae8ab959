#include "kernel/collective.hpp"

#include <algorithm>

#include "price/price.hpp"
#include "tilery/arch/invariant.hpp"

namespace tilery::compiler {
namespace {

// The sequencer divides a tile's offset, and can do so only up to this.
constexpr int64_t kMaxScattered = int64_t{1} << 30;

}  // namespace

int64_t collective_bytes(const Kernel& kernel) {
  const ir::Collective& groups = present(kernel.collective);
  return chip_bytes({kernel.root().dtype, kernel.extents}) *
         (groups.kind == ir::Collective::all_gather ? groups.chips : 1);
}

CollectiveAlgorithm algorithm_of(const Kernel& kernel, const arch::ChipSpec& chip) {
  return choose_algorithm(present(kernel.collective), collective_bytes(kernel), chip);
}

std::optional<CollectiveAlgorithm> overlap_of(const Kernel& product, const Kernel& all_reduce,
                                              const arch::ChipSpec& chip) {
  const ir::Collective& groups = present(all_reduce.collective);
  const Access& output = product.output;
  const int64_t elements = all_reduce.extents[0];
  if (groups.kind != ir::Collective::all_reduce || all_reduce.is_setup || product.is_setup ||
      !product.is_nest() || product.expression.contraction() == nullptr ||
      output.buffer != all_reduce.root().access.buffer || output.address.offset != 0 ||
      all_reduce.root().access.address.offset != 0 || points(product, output.axes()) != elements ||
      elements > kMaxScattered / groups.chips) {
    return std::nullopt;
  }
  const int64_t bytes = collective_bytes(all_reduce);
  const int64_t block = std::ranges::max(output.address.steps) * (bytes / elements);
  // Each core gathers some rounds.
  if (block < chip.network.request_size || bytes < 2 * block * groups.chips) return std::nullopt;
  const double peak = chip.peak_flops(Product(product).type);
  if (peak == 0) return std::nullopt;
  return overlapped_algorithm(groups, bytes, block, real(product.flops) / peak * chip.clock, chip);
}

}  // namespace tilery::compiler
