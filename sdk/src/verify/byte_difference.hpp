#pragma once

#include <cstddef>
#include <cstdint>
#include <span>

#include "tilery/comparison.hpp"

namespace tilery::verify {

/// Counts one more pair of pieces, of equal length, into `bytes`. It keeps the first difference.
void add_difference(Mismatch::Bytes& bytes, bool is_global, int64_t address,
                    std::span<const std::byte> sim, std::span<const std::byte> rtl);

}  // namespace tilery::verify
