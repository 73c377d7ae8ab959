// Seeded instructions that are valid but awkward, and data for them.
#pragma once

#include <vector>

#include "arch/arithmetic/samples.hpp"
#include "tilery/arch/chip_spec.hpp"
#include "tilery/arch/encoding.hpp"

namespace tilery::testing {

/// Bytes that hold elements of one type. `address` is a multiple of 4.
struct Region {
  int64_t address = 0;
  int64_t bytes = 0;
  int64_t type = arch::Type::fp32;
};

/// Indices for copies lie from 0 up to this.
inline constexpr int kIndexLimit = 4;

/// Values for the region. Regions with the same `style` have magnitudes that suit each other: their
/// sums of products are ordinary, tie, underflow or overflow.
std::vector<std::byte> random_values(Samples& samples, const Region& region, int64_t style);
inline constexpr int64_t kStyles = 8;
std::vector<std::byte> random_indices(Samples& samples, const Region& region);

// Each stays inside its regions, which must have at least 64 bytes.

arch::Copy random_copy(Samples& samples, bool is_store, const Region& global, const Region& local,
                       const Region& indices);
arch::Matmul random_matmul(Samples& samples, const arch::ChipSpec& chip, const Region& a,
                           const Region& b, const Region& out);
/// An input of type `index` needs no bytes. An input in the output's region is read in place.
arch::Vector random_vector(Samples& samples, const arch::ChipSpec& chip,
                           const std::vector<Region>& inputs, const Region& out);
/// A program for `op` that faults on no data.
std::vector<arch::LaneStep> random_lane_program(Samples& samples, const arch::Vector& op);

/// The fields as a program writes them, with no registers.
template <template <class> class Fields>
Fields<arch::Operand> constants(const Fields<int64_t>& fields) {
  arch::Slots<Fields, arch::Operand> slots;
  std::ranges::copy(std::bit_cast<arch::Slots<Fields, int64_t>>(fields), slots.begin());
  return std::bit_cast<Fields<arch::Operand>>(slots);
}

}  // namespace tilery::testing
