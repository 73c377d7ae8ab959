// The checks that a core makes before an instruction touches memory, in the order that
// tilery_checker.sv makes them. Each throws a `Fault`. Fields must already be within their ranges.
#pragma once

#include <algorithm>
#include <array>
#include <cstdint>

#include "check/footprint.hpp"
#include "tilery/arch/chip_spec.hpp"
#include "tilery/arch/isa.hpp"

namespace tilery::simulator {

/// The least and the greatest byte of an access, however far outside memory they are.
struct Reach {
  __int128_t lowest = 0;
  __int128_t highest = 0;
};

void check_global(const arch::ChipSpec& chip, const Footprint& footprint);
void check_aligned(int64_t address, int64_t bytes);

void validate(const arch::Scalar& op);
void validate(const arch::ChipSpec& chip, const arch::Sync& op);
Footprint validate(const arch::ChipSpec& chip, const arch::Read& op);

/// False if one of its sizes is 0.
bool has_work(const auto& op) { return std::ranges::min(op.size) > 0; }
inline bool has_work(const arch::Matmul& op) {
  return std::min({op.n, op.batch, std::ranges::min(op.m), std::ranges::min(op.k)}) > 0;
}

// `locate` checks an instruction and returns the bytes it will touch. It leaves the counts of
// elements, multiply-adds, points and results at 0, for `check_rules`.

struct CopyShape {
  int64_t elements = 0;
  /// The elements inside `begin` and `end`, clipped to the tile. If there are none, all are 0.
  std::array<int64_t, arch::kDims> first{};
  std::array<int64_t, arch::kDims> last{};  ///< one past
  Footprint local;
  Footprint indices;
  /// For an indexed copy these are of the part at index 0, and are not checked.
  Footprint global;
  Reach global_reach;
  bool to_peers = false;  ///< it is a store to other cores' scratchpads
};
CopyShape locate(const arch::ChipSpec& chip, const arch::Copy& op, bool is_store);
/// Checks one index of a copy, and returns the global bytes it selects.
Footprint validate_index(const arch::ChipSpec& chip, const arch::Copy& op, const CopyShape& shape,
                         int64_t index);

struct MatmulShape {
  int64_t macs = 0;
  Footprint a;
  Footprint b;
  Footprint a_scales;  ///< empty but for an fp4 type, as is the next
  Footprint b_scales;
  Footprint out;
};
MatmulShape locate(const arch::ChipSpec& chip, const arch::Matmul& op);

struct VectorShape {
  int64_t points = 0;
  int64_t results = 0;
  std::array<Footprint, arch::kVectorInputs> in;
  Footprint out;
};
VectorShape locate(const arch::ChipSpec& chip, const arch::Vector& op);
bool is_reduced(const arch::Vector& op, int dimension);

}  // namespace tilery::simulator
