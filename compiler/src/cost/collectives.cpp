#include "cost/collectives.hpp"

namespace tilery::compiler {

double collective_cycles(const ir::Collective& collective, int64_t bytes,
                         const arch::ChipSpec& chip) {
  const auto chips = static_cast<double>(collective.chips);
  const double passes = collective.kind == ir::Collective::all_reduce ? 2 : 1;
  const double rate = static_cast<double>(chip.links.count) * chip.links.bandwidth;
  return passes * (chips - 1) * (static_cast<double>(bytes) / chips / rate + chip.links.latency) *
         chip.clock;
}

}  // namespace tilery::compiler
