// The checks an instruction passes before it touches memory. Each throws a `Fault`, and returns the
// bytes the instruction will touch. Fields must already be within their ranges.
#pragma once

#include <array>
#include <cstdint>

#include "check/footprint.hpp"
#include "tilery/arch/chip_spec.hpp"
#include "tilery/arch/isa.hpp"

namespace tilery::simulator {

/// The most elements, points or multiply-adds in one instruction.
inline constexpr int64_t kMostPoints = int64_t{1} << 40;
/// The most points that a vector instruction reduces into one result.
inline constexpr int64_t kLongestReduction = int64_t{1} << 24;

void check_global(const arch::ChipSpec& chip, const Footprint& footprint);
void check_aligned(int64_t address, int64_t bytes);

void validate(const arch::Scalar& op);
void validate(const arch::ChipSpec& chip, const arch::Sync& op);
Footprint validate(const arch::ChipSpec& chip, const arch::Read& op);

struct CopyShape {
  int64_t elements = 0;
  /// The elements inside `begin` and `end`, clipped to the tile. If there are none, all are 0.
  std::array<int64_t, arch::kDims> first{};
  std::array<int64_t, arch::kDims> last{};  ///< one past
  Footprint local;
  Footprint indices;
  /// For an indexed copy this is the part at index 0, and is not checked.
  Footprint global;
};
CopyShape validate(const arch::ChipSpec& chip, const arch::Copy& op, bool is_store);
/// Checks one index of a copy, and returns the global bytes it selects.
Footprint validate_index(const arch::ChipSpec& chip, const arch::Copy& op, const CopyShape& shape,
                         int64_t index);

struct MatmulShape {
  int64_t macs = 0;
  Footprint a;
  Footprint b;
  Footprint out;
};
MatmulShape validate(const arch::ChipSpec& chip, const arch::Matmul& op);

struct VectorShape {
  int64_t points = 0;
  int64_t results = 0;
  std::array<Footprint, arch::kVectorInputs> in;
  Footprint out;
};
VectorShape validate(const arch::ChipSpec& chip, const arch::Vector& op);
bool is_reduced(const arch::Vector& op, int dimension);

}  // namespace tilery::simulator
