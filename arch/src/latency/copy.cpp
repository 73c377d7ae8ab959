#include "latency/blocks.hpp"
#include "tilery/arch/latency.hpp"
#include "tilery/arch/numbers.hpp"

namespace tilery::arch {

CopyMode copy_mode(const Copy& op) {
  if (op.global_stride[0] != 1) return CopyMode::elements;
  if (op.local_stride[0] == 1) return CopyMode::runs;
  return op.local_stride[1] == 1 ? CopyMode::transposed : CopyMode::elements;
}

int64_t copy_port_cycles(const ChipSpec& chip, const Copy& op) {
  const int64_t port = std::min(chip.network.port_width, chip.scratchpad_width());
  const int64_t bytes = element_bytes(op.type);
  const int64_t planes = op.size[2] * op.size[3] * op.size[4];
  switch (copy_mode(op)) {
    case CopyMode::runs: return planes * op.size[1] * ceil_div(op.size[0] * bytes, port);
    case CopyMode::transposed: {
      // A block fills by rows while the one before it empties by columns.
      const int64_t side = port / bytes;
      return planes * over_blocks(op.size[1], op.size[0], side, side,
                                  [](int64_t rows, int64_t wide) { return std::max(rows, wide); });
    }
    case CopyMode::elements: break;
  }
  return planes * op.size[1] * op.size[0];
}

}  // namespace tilery::arch
