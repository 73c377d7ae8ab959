#pragma once

#include <optional>
#include <vector>

#include "lanes/lane_math.hpp"

namespace tilery::compiler {

/// Writes one vector instruction's lane program.
class LaneProgram final : public LaneWriter {
 public:
  /// The value that arrives in lane register `position`.
  Lane input(int position);
  Lane constant(uint32_t bits) override;
  Lane apply(arch::LaneOp op, Lane a, Lane b = {}, Lane c = {}) override;
  [[nodiscard]] std::optional<uint32_t> constant_bits(Lane lane) const override;

  /// The steps that compute `result`; nothing if they need too many registers or are too many.
  [[nodiscard]] std::optional<std::vector<arch::LaneStep>> assemble(Lane result) const;

 private:
  struct Node {
    enum class Kind { input, constant, operation } kind;
    uint32_t bits = 0;  // of a constant, or an input's position
    arch::LaneOp op = arch::LaneOp::mov;
    std::array<int, 3> sources{-1, -1, -1};
    bool operator==(const Node&) const = default;
  };

  Lane add(const Node& node);
  /// For each node, the last node that reads it, or -1 if `result` does not need it.
  [[nodiscard]] std::vector<int> last_readers(Lane result) const;

  std::vector<Node> nodes_;
};

/// A graph constant as a lane holds it. Throws `Error` for an int64 that the chip cannot hold.
uint32_t lane_bits(double value, DType dtype);
/// The same as it lies in memory.
uint32_t element_bits(double value, DType dtype);

}  // namespace tilery::compiler
