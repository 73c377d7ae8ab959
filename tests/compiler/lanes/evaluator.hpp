// Runs what `write_map` writes on the reference arithmetic.
#pragma once

#include <algorithm>
#include <optional>
#include <set>
#include <vector>

#include "lanes/lane_math.hpp"
#include "tilery/arch/arithmetic.hpp"
#include "tilery/arch/invariant.hpp"

namespace tilery::testing {

/// One operation's steps. Like the compiler's writer, it drops those that the result does not use.
class Evaluator : public compiler::LaneWriter {
 public:
  /// Operands with a value here are constants; the rest are inputs.
  using Constants = std::array<std::optional<uint32_t>, 3>;

  Evaluator(MapOp op, DType from, DType to, const Constants& constants = {}) {
    for (const auto& bits : constants) nodes_.push_back({.constant = bits});
    const std::array<compiler::Lane, 3> operands = {{{0}, {1}, {2}}};
    result_ = write_map(*this, op, from, to, operands).id;
    last_use_.assign(nodes_.size(), -1);
    last_use_[result_] = static_cast<int>(nodes_.size());
    for (int id = result_; id >= 0; --id) {
      if (last_use_[id] < 0 || !nodes_[id].op) continue;
      steps_.insert(steps_.begin(), id);
      for (const int source : nodes_[id].sources)
        last_use_[source] = std::max(last_use_[source], id);
    }
    for (const Node& node : nodes_) values_.push_back(node.constant.value_or(0));
  }

  compiler::Lane constant(uint32_t bits) override { return add({.constant = bits}); }
  compiler::Lane apply(arch::LaneOp op, compiler::Lane a, compiler::Lane b,
                       compiler::Lane c) override {
    return add({.op = op, .sources = {a.id, b.id < 0 ? a.id : b.id, c.id < 0 ? a.id : c.id}});
  }
  [[nodiscard]] std::optional<uint32_t> constant_bits(compiler::Lane lane) const override {
    return nodes_[lane.id].constant;
  }

  arch::LaneResult operator()(uint32_t a, uint32_t b = 0, uint32_t c = 0) {
    uint32_t* values = values_.data();
    const Node* nodes = nodes_.data();
    const uint32_t inputs[] = {a, b, c};
    for (int i = 0; i < 3; ++i) values[i] = nodes[i].constant.value_or(inputs[i]);
    arch::FaultCode fault = arch::FaultCode::none;
    for (const int id : steps_) {
      const int* from = nodes[id].sources;
      const arch::LaneResult result =
          arch::lane_op(present(nodes[id].op), values[from[0]], values[from[1]], values[from[2]]);
      values[id] = result.value;
      fault = arch::merge_faults(fault, result.fault);
    }
    return {values[result_], fault};
  }

  struct Cost {
    int steps = 0;
    int cycles = 0;
    int registers = 0;  ///< besides the operands'
  };

  /// Each constant after a step's first takes a `mov` and a register.
  [[nodiscard]] Cost cost() const {
    Cost cost;
    for (const int id : steps_) {
      std::set<uint32_t> constants;
      for (const int source : nodes_[id].sources) {
        if (nodes_[source].constant) constants.insert(present(nodes_[source].constant));
      }
      const int moves = std::max(static_cast<int>(constants.size()) - 1, 0);
      const auto live =
          std::ranges::count_if(steps_, [&](int s) { return s <= id && last_use_[s] >= id; });
      cost.steps += 1 + moves;
      cost.cycles += arch::lane_ops()[static_cast<size_t>(present(nodes_[id].op))].cycles + moves;
      cost.registers = std::max(cost.registers, static_cast<int>(live) + moves);
    }
    return cost;
  }

 private:
  struct Node {
    std::optional<uint32_t> constant;
    std::optional<arch::LaneOp> op;
    int sources[3] = {};
  };

  compiler::Lane add(const Node& node) {
    nodes_.push_back(node);
    return {static_cast<int>(nodes_.size()) - 1};
  }

  std::vector<Node> nodes_;
  std::vector<int> last_use_, steps_;
  std::vector<uint32_t> values_;
  int result_ = 0;
};

}  // namespace tilery::testing
