// What valid instructions do, as plain loops over arch/arithmetic.hpp. They share no code with the
// simulator or the RTL.
#pragma once

#include <cstddef>
#include <cstdint>
#include <span>

#include "tilery/arch/arithmetic.hpp"
#include "tilery/arch/chip_spec.hpp"

namespace tilery::testing {

/// Views of a chip's memories, each from its first address.
struct MemoryViews {
  std::byte* scratchpad = nullptr;
  std::byte* accumulators = nullptr;
  std::byte* dram = nullptr;

  [[nodiscard]] std::byte* local(int64_t address) const {
    return address >= arch::kAccumulatorBase ? accumulators + (address - arch::kAccumulatorBase)
                                             : scratchpad + address;
  }
};

void copy_plainly(const arch::Copy& op, bool is_store, MemoryViews memory);
void matmul_plainly(const arch::ChipSpec& chip, const arch::Matmul& op, MemoryViews memory);
arch::FaultCode vector_plainly(const arch::ChipSpec& chip, const arch::Vector& op,
                               std::span<const arch::LaneStep> program, MemoryViews memory);

}  // namespace tilery::testing
