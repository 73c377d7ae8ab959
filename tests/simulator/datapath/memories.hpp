// The memories and the chip that the datapath is tested and timed on.
#pragma once

#include <cstring>
#include <vector>

#include "arch/arithmetic/samples.hpp"
#include "conformance/support/definitions.hpp"
#include "datapath/kernels.hpp"
#include "tilery/arch/arithmetic.hpp"

namespace tilery::testing {

struct Memories {
  Memories(size_t scratchpad_bytes, size_t accumulator_bytes)
      : scratchpad(scratchpad_bytes + simulator::LocalMemory::kSlack),
        accumulators(accumulator_bytes + simulator::LocalMemory::kSlack) {}
  explicit Memories(size_t bytes) : Memories(bytes, bytes) {}

  simulator::LocalMemory local() { return {scratchpad.data(), accumulators.data()}; }
  MemoryViews views() { return {scratchpad.data(), accumulators.data()}; }

  /// Ordinary values, or with `awkward` one in that many a corner case.
  void fill(Samples& samples, int64_t type, int64_t address, int64_t count, int64_t awkward = 0) {
    for (int64_t i = 0; i < count; ++i) {
      const uint32_t plain =
          arch::is_float(type) ? samples.real(-3, 2) : samples.between(-300, 300);
      arch::write_element(type, local().at(address + i * arch::element_bytes(type)),
                          awkward > 0 && samples.one_in(awkward) ? samples.awkward() : plain);
    }
  }

  [[nodiscard]] bool same_as(const Memories& other) const {
    return std::memcmp(scratchpad.data(), other.scratchpad.data(), scratchpad.size()) == 0 &&
           std::memcmp(accumulators.data(), other.accumulators.data(), accumulators.size()) == 0;
  }

  std::vector<std::byte> scratchpad, accumulators;
};

inline arch::ChipSpec chip_with(int64_t array_rows, int64_t lanes) {
  arch::ChipSpec chip;
  chip.core.matrix.rows = array_rows;
  chip.core.vector.lanes = lanes;
  return chip;
}

}  // namespace tilery::testing
