#include "partition/shard.hpp"

#include <algorithm>
#include <utility>

#include "graph/queries.hpp"
#include "kernel/uses.hpp"
#include "partition/parts.hpp"

namespace tilery::compiler {
namespace {

// Fewer rows or columns than this on each chip are not worth the collective that joins them.
constexpr int64_t kMinShare = 8;
// A weight may hold up to this many projections side by side, each of which is sharded.
constexpr int64_t kMaxProjections = 8;
// Nodes that a shard spec is followed through, to see where it leads.
constexpr int kLookahead = 400;
// Bounds the recursion of `Parts`.
constexpr int kLongestChain = 64;

bool has_letter(const std::string& letters, char letter) {
  return letters.find(letter) != std::string::npos;
}

/// Walks the graph once. Contractions start a sharding, other nodes pass it on, and `Parts` gathers
/// a value wherever one cannot go on.
class Sharder {
 public:
  Sharder(const Graph& graph, int64_t chips)
      : graph_(graph),
        chips_(chips),
        rules_(graph, chips),
        parts_(graph, chips),
        uses_(find_uses(graph, {})),
        holds_weights_(uses_.size()) {}

  Sharding run() {
    const int count = static_cast<int>(uses_.size());
    for (int id = 0; id < count; ++id) holds_weights_[id] = holds_weights({id});
    std::vector<int> chain(uses_.size());
    for (int id = 0; id < count; ++id, parts_.advance()) {
      const Value value{id};
      if (!uses_[id].is_live || parts_.is_made(value)) continue;
      if (is_product(node(value))) {
        contract(value);
        continue;
      }
      pass_on(value);
      for (const Value operand : node(value).operands) {
        chain[id] = std::max(chain[id], chain[operand.id] + 1);
      }
      if (chain[id] < kLongestChain) continue;
      parts_.get(value, parts_.spec_of(value));
      parts_.seal(value);
      chain[id] = 0;
    }

    Executable interface = Executable::interface_of(graph_);
    Sharding sharding{parts_.finish(), std::move(interface.inputs), std::move(interface.outputs)};
    for (size_t i = 0; i < sharding.inputs.size(); ++i) {
      sharding.inputs[i].placement =
          placed(parts_.spec_of(graph_.inputs()[i]).block_size(sharding.inputs[i].type.shape));
    }
    for (size_t i = 0; i < sharding.outputs.size(); ++i) {
      const ShardSpec spec = parts_.spec_of(graph_.outputs()[i].value);
      const bool is_sharded =
          sharding.graph.type(sharding.graph.outputs()[i].value) != sharding.outputs[i].type;
      sharding.outputs[i].placement =
          placed(is_sharded ? spec.block_size(sharding.outputs[i].type.shape) : 0);
    }
    return sharding;
  }

 private:
  /// One of a contraction's two operands.
  struct Factor {
    Value value;
    const std::string& letters;
  };

  [[nodiscard]] const ir::Node& node(Value value) const { return graph_.nodes()[value.id]; }
  [[nodiscard]] Placement placed(int64_t block) const {
    return {0, chips_, std::vector(block == 0 ? 0 : 1, Split{chips_, 1, chips_, block})};
  }
  [[nodiscard]] int64_t elements(Value value) const { return node(value).type.elements(); }
  [[nodiscard]] int64_t work(Value value) const { return multiply_adds(graph_, node(value)); }
  [[nodiscard]] const ir::Contract& equation(Value value) const {
    return *equation_of(node(value));
  }
  /// Which rows meet which group is known only at run time, so neither is sharded. Nor is a block
  /// that shares a scale.
  [[nodiscard]] bool stays_whole(Value value, char letter) const {
    const ir::Contract& letters = equation(value);
    if (is<ir::ScaledContract>(node(value))) return letter == letters.lhs.back();
    return is<ir::RaggedContract>(node(value)) &&
           (letter == letters.lhs[0] || letter == letters.rhs[0]);
  }
  [[nodiscard]] Factor factor(Value value, size_t side) const {
    return {node(value).operands[side], side == 0 ? equation(value).lhs : equation(value).rhs};
  }

  /// Whether it is weights, or some that data picks, as an expert's are.
  [[nodiscard]] bool holds_weights(Value value) const {
    const ir::Node& made = node(value);
    if (const auto* input = std::get_if<ir::Input>(&made.primitive)) return input->is_weight;
    if (is<ir::Gather>(made)) {
      return holds_weights_[made.operands[0].id];
    }
    const auto holds = [&](Value each) { return holds_weights_[each.id]; };
    const auto is_fixed = [&](Value each) { return holds(each) || uses_[each.id].is_static; };
    const bool computes = !is<ir::View, ir::Reshape, ir::Map>(made) && !uses_[value.id].is_static;
    return !computes && std::ranges::any_of(made.operands, holds) &&
           std::ranges::all_of(made.operands, is_fixed);
  }

  /// Gives a node the shard spec of an operand, if the others can have theirs for nothing.
  void pass_on(Value value) {
    const std::vector<Value>& operands = node(value).operands;
    for (size_t i = 0; i < operands.size(); ++i) {
      const ShardSpec given = parts_.spec_of(operands[i]);
      if (given.is_whole()) continue;
      const std::optional<ShardSpec> spec = rules_.result_spec(value, i, given);
      if (spec && parts_.is_free(value, *spec)) return parts_.settle(value, *spec);
      if (reduces(value, given) && !parts_.is_free(operands[i], {})) return reduce(value, given);
    }
  }

  [[nodiscard]] bool reduces(Value value, ShardSpec spec) const {
    const auto* reduce = std::get_if<ir::Reduce>(&node(value).primitive);
    return reduce != nullptr && std::ranges::count(reduce->axes, spec.axis) > 0 &&
           node(value).type.rank() < Graph::kMaxRank;
  }

  /// Each chip reduces its part, and then the results of them all.
  void reduce(Value value, ShardSpec spec) {
    const auto& [op, axes, sums_products] = std::get<ir::Reduce>(node(value).primitive);
    const DType dtype = node(value).type.dtype;
    const bool widens = op == ReduceOp::sum && is_float(dtype) && dtype != DType::fp32;
    Graph& local = parts_.local();
    Value part = parts_.get(node(value).operands[0], spec);
    local.set_source(node(value).source);
    part = local.reduce(op, widens ? local.cast(part, DType::fp32) : part, axes);
    const Value total = local.reduce(op, parts_.collective(ir::Collective::all_gather, part), {0});
    parts_.settle(value, {}, widens ? local.cast(total, dtype) : total);
  }

  void contract(Value value) {
    if (elements(value) > 0 && (follow_operand(value) || start_spec(value))) return;
    parts_.settle(value, {});
  }

  /// Goes on with the shard spec that an operand has, the larger one first.
  bool follow_operand(Value value) {
    const size_t larger = elements(factor(value, 1).value) > elements(factor(value, 0).value);
    for (const size_t side : {larger, 1 - larger}) {
      const Factor own = factor(value, side);
      const Factor other = factor(value, 1 - side);
      const ShardSpec spec = parts_.spec_of(own.value);
      if (spec.is_whole()) continue;
      const char letter = own.letters[spec.axis];
      if (stays_whole(value, letter)) continue;
      const ShardSpec needed = spec_at(other.letters, letter, spec.block);
      // Every chip would have to hold all of those weights.
      if (needed.is_whole() && holds_weights_[other.value.id] && !holds_weights_[own.value.id]) {
        continue;
      }
      if (!parts_.is_free(other.value, needed) && elements(other.value) > elements(own.value)) {
        continue;
      }
      const bool is_shallow = work(value) / elements(value) < chips_ * kMinShare;
      if (is_shallow && !has_letter(equation(value).result, letter)) continue;
      divide(value, letter, spec.block);
      return true;
    }
    return false;
  }

  bool start_spec(Value value) {
    if (work(value) <= elements(value)) return false;  // an outer product is no more than a map
    const auto weight = [&](size_t side) {
      const Value operand = factor(value, side).value;
      return std::tuple(bool{holds_weights_[operand.id]}, uses_[operand.id].is_static,
                        elements(operand));
    };
    const size_t side = weight(0) > weight(1) ? 0 : 1;
    if (holds_weights_[factor(value, side).value.id]) return spec_weights(value, side);
    for (const bool batches_only : {true, false}) {
      for (const size_t each : {0, 1}) {
        for (const char letter : longest_first(factor(value, each))) {
          if (batches_only && !has_letter(factor(value, 1 - each).letters, letter)) continue;
          const std::optional<ShardSpec> spec = even_spec(value, letter, 1);
          if (!spec || !has_free_operands(value, *spec)) continue;
          parts_.settle(value, *spec);
          return true;
        }
      }
    }
    return false;
  }

  /// By their columns or, failing that, along the depth.
  bool spec_weights(Value value, size_t side) {
    const Factor weights = factor(value, side);
    const std::string letters = longest_first(weights);
    for (const char letter : letters) {
      std::optional<ShardSpec> fallback;
      for (int64_t projections = 1; projections <= kMaxProjections; ++projections) {
        const std::optional<ShardSpec> spec = even_spec(value, letter, projections);
        if (!spec || !has_free_operands(value, *spec)) continue;
        if (leads_somewhere(value, *spec)) {
          parts_.settle(value, *spec);
          return true;
        }
        fallback = fallback.value_or(*spec);
      }
      if (fallback) {
        parts_.settle(value, *fallback);
        gather_at_once(value);
        return true;
      }
    }
    // An all-reduce moves the result twice, so it must be the smaller by far.
    if (elements(weights.value) < std::max(chips_ * elements(value), kLargeWeight)) return false;
    for (const char letter : letters) {
      const int64_t size = node(weights.value).type.shape[weights.letters.find(letter)];
      const ShardSpec spec = spec_at(weights.letters, letter, size / chips_);
      if (has_letter(equation(value).result, letter) || stays_whole(value, letter) ||
          spec.block < kMinShare || !parts_.is_free(weights.value, spec)) {
        continue;
      }
      divide(value, letter, spec.block);
      return true;
    }
    return false;
  }

  [[nodiscard]] std::string longest_first(const Factor& of) const {
    std::string letters = of.letters;
    std::ranges::stable_sort(letters, std::greater(), [&](char letter) {
      return node(of.value).type.shape[of.letters.find(letter)];
    });
    return letters;
  }

  /// Of a contraction's result, so that each chip has a share of each of so many equal stretches.
  [[nodiscard]] std::optional<ShardSpec> even_spec(Value value, char letter,
                                                   int64_t stretches) const {
    const ir::Contract& letters = equation(value);
    if (!has_letter(letters.result, letter)) return std::nullopt;
    const int64_t size = node(value).type.shape[letters.result.find(letter)];
    const bool is_batch = has_letter(letters.lhs, letter) && has_letter(letters.rhs, letter);
    if (size % (chips_ * stretches) != 0 || (!is_batch && size < chips_ * kMinShare)) return {};
    return spec_at(letters.result, letter, size / (chips_ * stretches));
  }

  [[nodiscard]] bool has_free_operands(Value value, ShardSpec spec) const {
    const std::optional<std::vector<ShardSpec>> specs = rules_.operand_specs(value, spec);
    for (size_t side = 0; specs && side < 2; ++side) {
      const ShardSpec needed = (*specs)[side];
      if (!needed.is_whole() && !parts_.is_free(factor(value, side).value, needed)) return false;
    }
    return specs.has_value();
  }

  /// Whether the shard spec reaches each later contraction in a way that it can use: along a batch,
  /// such as attention's heads, or along the depth of its weights.
  [[nodiscard]] bool leads_somewhere(Value start, ShardSpec first) const {
    std::vector<std::pair<Value, ShardSpec>> open = {{start, first}};
    std::set<int> seen;
    while (!open.empty() && std::ssize(seen) < kLookahead) {
      const auto [value, spec] = open.back();
      open.pop_back();
      for (const int id : uses_[value.id].users) {
        const Value user{id};
        if (!seen.insert(id).second || reduces(user, spec)) continue;
        const std::vector<Value>& operands = node(user).operands;
        const size_t position = std::ranges::find(operands, value) - operands.begin();
        if (is_product(node(user)) && position < 2) {
          const char letter = factor(user, position).letters[spec.axis];
          const Factor other = factor(user, 1 - position);
          const bool is_batch = has_letter(equation(user).result, letter);
          if (!has_letter(other.letters, letter)) return false;
          if (!is_batch && !holds_weights_[other.value.id]) return false;
          continue;
        }
        const std::optional<ShardSpec> next = rules_.result_spec(user, position, spec);
        if (!next) return false;
        open.emplace_back(user, *next);
      }
    }
    return true;
  }

  /// The cast to a narrower type that alone uses `value`, or else `value`.
  [[nodiscard]] Value narrowed(Value value) const {
    const Use& use = uses_[value.id];
    if (use.users.size() != 1 || use.is_kept) return value;
    const ir::Node& user = node({use.users[0]});
    const bool narrows =
        is_map(user, MapOp::cast) && chip_bytes(user.type) < chip_bytes(node(value).type);
    return narrows ? Value{use.users[0]} : value;
  }

  void gather_at_once(Value value) {
    const Value sent = narrowed(value);
    if (sent != value) parts_.settle(sent, parts_.spec_of(value));
    const Value all = parts_.get(sent, {});
    parts_.seal(sent);
    parts_.settle(sent, {}, all);
  }

  /// Shards a contraction along a letter. If that is summed over, so are the chips' results.
  void divide(Value value, char letter, int64_t block) {
    const ShardSpec spec = spec_at(equation(value).result, letter, block);
    if (!spec.is_whole()) return parts_.settle(value, spec);
    ir::Node partial = node(value);
    for (const size_t side : {0, 1}) {
      const Factor each = factor(value, side);
      partial.operands[side] = parts_.get(each.value, spec_at(each.letters, letter, block));
    }
    if (is<ir::RaggedContract>(partial)) partial.operands[2] = parts_.get(partial.operands[2], {});
    if (is<ir::ScaledContract>(partial)) {
      partial.operands[2] = parts_.get(partial.operands[2], {1, block});
      partial.operands[3] = parts_.get(partial.operands[3], {0, block});
    }
    Value part = parts_.local().append(std::move(partial));
    // Rounding each chip's sum to bf16 errs no more than the operands did. fp16 could overflow.
    const Value sent = narrowed(value);
    if (node(sent).type.dtype == DType::bf16 &&
        node(factor(value, 0).value).type.dtype == DType::bf16) {
      parts_.local().set_source(node(value).source);
      part = parts_.local().cast(part, DType::bf16);
      value = sent;
    }
    parts_.settle(value, {}, parts_.collective(ir::Collective::all_reduce, part));
    parts_.seal(value);
  }

  const Graph& graph_;
  const int64_t chips_;
  const ShardRules rules_;
  Parts parts_;
  const std::vector<Use> uses_;
  std::vector<bool> holds_weights_;
};

}  // namespace

Sharding shard(const Graph& graph, int64_t chips) { return Sharder(graph, chips).run(); }

std::vector<bool> divided_kernels(const std::vector<Executable::Tensor>& inputs,
                                  const Schedule& schedule) {
  std::vector<bool> differs(schedule.buffers.size());
  for (size_t i = 0; i < inputs.size(); ++i) differs[i] = !inputs[i].placement.splits.empty();
  differs[inputs.size()] = true;  // the chip's place
  std::vector<bool> divided;
  for (const Kernel& kernel : schedule.kernels) {
    divided.push_back(std::ranges::any_of(kernel.loads(), [&](const Term* load) {
      return differs[owner(schedule.buffers, load->access.buffer)];
    }));
    if (!divided.back() || kernel.collective) continue;
    for (const int buffer : kernel.written()) differs[owner(schedule.buffers, buffer)] = true;
  }
  return divided;
}

}  // namespace tilery::compiler
