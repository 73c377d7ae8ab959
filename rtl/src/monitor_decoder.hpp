#pragma once

#include <bit>
#include <cstdint>
#include <optional>
#include <vector>

#include "tilery/arch/encoding.hpp"

namespace tilery::rtl {

/// An instruction with the values that the core gave its operands.
struct TracedInstruction {
  arch::Opcode opcode;
  int64_t word;  ///< where it starts
  std::vector<int64_t> slots;
  std::vector<arch::LaneStep> program;

  /// `Fields` must be those of the opcode.
  template <template <class> class Fields>
  [[nodiscard]] Fields<int64_t> operands() const {
    arch::Slots<Fields, int64_t> values{};
    std::ranges::copy(slots, values.begin());
    return std::bit_cast<Fields<int64_t>>(values);
  }
};

/// Gathers the words that pass a core's decoder into instructions.
class TraceDecoder {
 public:
  void add(int64_t offset, arch::Word word, int64_t value);
  /// The latest instruction, or nothing if a core should have refused it or not have finished it.
  [[nodiscard]] std::optional<TracedInstruction> instruction() const;

 private:
  int64_t start_ = 0;
  int64_t words_left_ = 0;
  std::vector<arch::Word> words_;
  std::vector<int64_t> values_;
};

}  // namespace tilery::rtl
