#include <algorithm>

#include "tilery/arch/latency.hpp"
#include "tilery/arch/numbers.hpp"

namespace tilery::arch {

CopyMode copy_mode(const Copy& op) {
  if (op.global_stride[0] != 1) return CopyMode::elements;
  if (op.local_stride[0] == 1) return CopyMode::runs;
  // The transposer gains nothing on one row or column, and would reorder columns that overlap.
  const bool turns = op.local_stride[1] == 1 && op.size[0] > 1 && op.size[1] > 1 &&
                     op.local_stride[0] >= op.size[1];
  return turns ? CopyMode::transposed : CopyMode::elements;
}

int64_t copy_port_cycles(const ChipSpec& chip, const Copy& op) {
  const int64_t port = std::min(chip.network.port_width, chip.scratchpad_width());
  const int64_t bytes = element_bytes(op.type);
  const int64_t planes = op.size[2] * op.size[3] * op.size[4];
  switch (copy_mode(op)) {
    case CopyMode::runs: return planes * op.size[1] * ceil_div(op.size[0] * bytes, port);
    case CopyMode::transposed: return planes * op.size[0] * ceil_div(op.size[1] * bytes, port);
    case CopyMode::elements: break;
  }
  return planes * op.size[1] * op.size[0];
}

}  // namespace tilery::arch
