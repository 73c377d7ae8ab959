#include "lower/phase.hpp"

#include <algorithm>

namespace tilery::compiler {

Phase::Phase(Kernel computed, tile::Program tiled, std::string line, const arch::ChipSpec& chip)
    : kernel(std::move(computed)),
      program(std::move(tiled)),
      kind(kernel.kind()),
      summary(std::move(line)),
      cost(CostModel(program, chip).cost()),
      scratchpad_bytes(static_cast<int64_t>(std::min(tile::Footprint(program).scratchpad, 0x1p62))),
      ceiling(chip.core.scratchpad.size / 4 * 4) {
  tile::verify(program);
}

const Phase& costliest(const Phases& phases) {
  return *std::ranges::max_element(phases, {}, [](const Phase& each) { return each.cost.cycles; });
}

}  // namespace tilery::compiler
