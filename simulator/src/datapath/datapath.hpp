// The values that the matrix and vector engines compute, on the host's SIMD. No timing here.
// Instructions must already be valid for the chip, aligned and within bounds.
#pragma once

#include <cstddef>
#include <span>

#include "tilery/arch/chip_spec.hpp"
#include "tilery/arch/isa.hpp"
#include "tilery/arch/registers.hpp"

namespace tilery::simulator {

/// One core's memories. Each is followed by `kSlack` spare bytes that may be read.
struct LocalMemory {
  static constexpr size_t kSlack = 256;

  std::byte* scratchpad = nullptr;
  std::byte* accumulators = nullptr;

  [[nodiscard]] std::byte* at(int64_t address) const {
    return address >= arch::kAccumulatorBase ? accumulators + (address - arch::kAccumulatorBase)
                                             : scratchpad + address;
  }
};

void execute_matmul(const arch::ChipSpec& chip, const arch::Matmul& op, LocalMemory memory);

/// Returns `none`, `integer_overflow` or `divide_by_zero`.
arch::FaultCode execute_vector(const arch::ChipSpec& chip, const arch::Vector& op,
                               std::span<const arch::LaneStep> program, LocalMemory memory);

/// False if `execute_vector` returns `none` whatever the values.
bool can_fault(const arch::Vector& op, std::span<const arch::LaneStep> program);

/// What a store with `add` does to `count` consecutive fp32 or int32 elements.
void add_elements(int64_t type, std::byte* target, const std::byte* source, int64_t count);

}  // namespace tilery::simulator
