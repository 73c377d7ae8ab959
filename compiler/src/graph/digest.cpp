#include "tilery/compiler/digest.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <nlohmann/json.hpp>

#include "graph/key.hpp"
#include "tilery/arch/cache.hpp"

namespace tilery::compiler {
namespace {

constexpr size_t kHashedAtOnce = 1 << 14;

/// Each struct is taken apart, so that a new member cannot be forgotten.
struct PrimitiveAdder {
  Key& key;

  template <class Empty>
    requires std::is_empty_v<Empty>
  void operator()(const Empty& /*reshape, gather or scaled product*/) const {}
  template <class Plain>
    requires(!std::is_empty_v<Plain> && std::has_unique_object_representations_v<Plain>)
  void operator()(const Plain& plain) const {
    key.add(plain);
  }
  void operator()(const ir::Input& input) const {
    const auto& [name, is_weight] = input;
    key.add(name, is_weight);
  }
  void operator()(const ir::View& view) const {
    const auto& [index, fill] = view;
    key.add(fill, index.size());
    for (const auto& [offset, steps] : index) key.add(offset, steps);
  }
  void operator()(const ir::Constant& constant) const {
    const auto& [value] = constant;
    key.add(value);
  }
  void operator()(const ir::Reduce& reduce) const {
    const auto& [op, axes, sums_products] = reduce;
    key.add(op, axes, sums_products);
  }
  void operator()(const ir::Contract& contract) const {
    const auto& [lhs, rhs, result] = contract;
    key.add(lhs, rhs, result);
  }
  void operator()(const ir::RaggedContract& ragged) const {
    const auto& [block, choices, equation, all_groups, parts] = ragged;
    key.add(block, choices, all_groups, parts);
    (*this)(equation);
  }
  void operator()(const ir::Scan& scan) const {
    const auto& [op, axis] = scan;
    key.add(op, axis);
  }
  void operator()(const ir::Sort& sort) const {
    const auto& [axis, descending] = sort;
    key.add(axis, descending);
  }
  void operator()(const ir::Collective& collective) const {
    const auto& [kind, chips, stride, working_chips] = collective;
    key.add(kind, chips, stride, working_chips);
  }
  void operator()(const CustomKernel& kernel) const {
    const auto& [name, code, flops] = kernel;
    key.add(name, code, flops.has_value(), flops.value_or(0));
  }
  void operator()(const ir::Loop& loop) const {
    const auto& [body, limit, is_counted, flag, is_reversed] = loop;
    key.add(digest_of(*body), limit, is_counted, flag, is_reversed);
  }
};

}  // namespace

std::string digest_of(const Graph& graph) {
  Key key;
  std::array<uint64_t, 2> halves = {0, 1};
  const auto absorb = [&] {
    for (uint64_t& half : halves) half = arch::hash(key.bytes(), half);
    key.clear();
  };
  key.add(graph.nodes().size(), graph.outputs().size());
  for (const auto& [primitive, operands, type, source] : graph.nodes()) {
    key.add(primitive.index(), operands, type.dtype, type.shape, source);
    std::visit(PrimitiveAdder{key}, primitive);
    if (key.bytes().size() >= kHashedAtOnce) absorb();
  }
  for (const auto& [name, value] : graph.outputs()) key.add(name, value);
  for (const auto& [input, value] : graph.updates()) key.add(input, value);
  absorb();
  return fmt::format("{:016x}{:016x}", halves[0], halves[1]);
}

std::string keys_except(const Chip& chip, const std::vector<std::string>& ignored) {
  nlohmann::json keys = nlohmann::json::parse(chip.to_json());
  for (const std::string& key : ignored) {
    const size_t dot = key.find('.');
    (dot == std::string::npos ? keys : keys.at(key.substr(0, dot))).erase(key.substr(dot + 1));
  }
  return keys.dump();
}

}  // namespace tilery::compiler
