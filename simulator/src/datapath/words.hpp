#pragma once

#include <cstddef>
#include <cstdint>
#include <vector>

#include "datapath/kernels.hpp"

namespace tilery::simulator {

/// Working space for kernels, kept between instructions so that they allocate nothing.
class Words {
 public:
  /// Room for `count` words and an overrun, starting on a cache line. Growing loses the contents.
  uint32_t* reserve(int64_t count) {
    const auto lines = static_cast<size_t>(count / kOverrun + 2);
    if (lines_.size() < lines) lines_.resize(lines);
    return reinterpret_cast<uint32_t*>(lines_.data());
  }

 private:
  struct alignas(kOverrun * sizeof(uint32_t)) Line {
    uint32_t words[kOverrun];
  };
  std::vector<Line> lines_;
};

inline std::byte* as_bytes(uint32_t* words) { return reinterpret_cast<std::byte*>(words); }
inline const std::byte* as_bytes(const uint32_t* words) {
  return reinterpret_cast<const std::byte*>(words);
}
inline uint32_t* as_words(std::byte* bytes) { return reinterpret_cast<uint32_t*>(bytes); }

/// The operands of a lane operation that takes one or two.
inline Sources operands(const uint32_t* a, const uint32_t* b) { return {{{a}, {b}, {b}}}; }

}  // namespace tilery::simulator
