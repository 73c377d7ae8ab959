#include <algorithm>
#include <optional>
#include <ranges>

#include "expand/rewrites.hpp"
#include "graph/queries.hpp"
#include "lanes/lane_math.hpp"
#include "tilery/arch/invariant.hpp"

namespace tilery::compiler {
namespace {

/// The elements where `condition` is `wanted`, among those of the region `parent`. Region 0 is all.
struct Region {
  int parent = 0;
  Value condition;
  bool wanted = true;
  std::optional<Value> mask;  ///< in the new graph
};

bool may_overflow(const Graph& graph, const ir::Node& node) {
  const auto* map = std::get_if<ir::Map>(&node.primitive);
  return map != nullptr &&
         can_overflow(map->op, graph.type(node.operands[0]).dtype, node.type.dtype);
}

class Masker {
 public:
  explicit Masker(const Graph& graph)
      : old_(graph), nodes_(graph.nodes()), region_of_(nodes_.size()), placed_(nodes_.size()) {
    for (const Value result : results_of(graph)) use(result, 0);
    for (size_t id = nodes_.size(); id-- > 0;) {
      if (const auto region = region_of_[id]) use_operands(nodes_[id], *region);
    }
  }

  Graph run() {
    for (const Value input : old_.inputs()) place(input);
    for (int32_t id = 0; id < std::ssize(nodes_); ++id) place({id});
    copy_results(old_, placed_, new_);
    return std::move(new_);
  }

 private:
  /// Widens the region in which `value` is needed to the least one that holds `region` too.
  void use(Value value, int region) {
    int known = region_of_[value.id].value_or(region);
    while (known != region) {
      int& inner = known > region ? known : region;
      inner = regions_[inner].parent;
    }
    region_of_[value.id] = region;
  }

  void use_operands(const ir::Node& node, int region) {
    const bool divides_integers =
        is_map(node, MapOp::div, MapOp::rem) && !is_float(node.type.dtype);
    for (size_t i = 0; i < node.operands.size(); ++i) {
      // A divisor is needed everywhere, since a masked one could be 0.
      if (!is<ir::Map>(node) || (divides_integers && i == 1)) {
        use(node.operands[i], 0);
      } else if (is_map(node, MapOp::select) && i > 0) {
        regions_.push_back({region, node.operands[0], i == 1});
        use(node.operands[i], static_cast<int>(regions_.size()) - 1);
      } else {
        use(node.operands[i], region);
      }
    }
  }

  /// The regions around a node that have no mask yet, innermost first.
  [[nodiscard]] std::vector<int> unmasked(int region) const {
    std::vector<int> chain;
    for (; region != 0 && !regions_[region].mask; region = regions_[region].parent) {
      chain.push_back(region);
    }
    return chain;
  }

  /// Adds `value` after all that it needs, which may include conditions from later in the graph.
  void place(Value value) {
    for (std::vector<Value> waiting = {value}; !waiting.empty();) {
      const int32_t id = waiting.back().id;
      if (placed_[id] != Value{}) {
        waiting.pop_back();
        continue;
      }
      const int region = may_overflow(old_, nodes_[id]) ? region_of_[id].value_or(0) : 0;
      std::vector<Value> needs = nodes_[id].operands;
      for (const int each : unmasked(region)) needs.push_back(regions_[each].condition);
      std::erase_if(needs, [&](Value need) { return placed_[need.id] != Value{}; });
      waiting.insert(waiting.end(), needs.begin(), needs.end());
      if (needs.empty()) placed_[id] = add(nodes_[id], region);
    }
  }

  Value add(ir::Node node, int region) {
    new_.set_source(node.source);
    for (Value& operand : node.operands) {
      const ir::Node& made = nodes_[operand.id];
      operand = placed_[operand.id];
      if (region == 0 || is<ir::Constant>(made)) continue;
      operand = new_.map(MapOp::select, {mask(region), operand, new_.constant(0, made.type)});
    }
    return new_.append(std::move(node));
  }

  Value mask(int region) {
    const std::vector<int> chain = unmasked(region);
    for (const int each : std::views::reverse(chain)) {
      Region& inner = regions_[each];
      Value holds = placed_[inner.condition.id];
      if (!inner.wanted) holds = new_.map(MapOp::bit_not, {holds});
      const std::optional<Value> outer = regions_[inner.parent].mask;
      inner.mask = outer ? new_.map(MapOp::bit_and, {*outer, holds}) : holds;
    }
    return present(regions_[region].mask);
  }

  const Graph& old_;
  const std::vector<ir::Node>& nodes_;
  std::vector<Region> regions_{1};             // each comes after its parent
  std::vector<std::optional<int>> region_of_;  // of each live node
  std::vector<Value> placed_;
  Graph new_;
};

}  // namespace

Graph mask_discarded(const Graph& graph) { return Masker(graph).run(); }

}  // namespace tilery::compiler
