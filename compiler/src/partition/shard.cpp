#include "partition/shard.hpp"

#include <algorithm>
#include <set>
#include <utility>

#include "expand/rewrites.hpp"
#include "graph/building.hpp"
#include "graph/loops.hpp"
#include "graph/queries.hpp"
#include "partition/products.hpp"
#include "price/price.hpp"

namespace tilery::compiler {
namespace {

// Bounds the recursion of `Parts`.
constexpr int kLongestChain = 64;
// A table that takes this share of a chip's memory is worth an all-reduce of the rows looked up.
constexpr double kLargeTable = 1.0 / 256;

bool is_wide_float(DType dtype) { return is_float(dtype) && !is_fp8(dtype); }

/// A state that starts as a constant has its batch where another input of the body has one as long.
void share_batch(const Graph& body, std::vector<InputRole>& inputs) {
  for (const Graph::Update& update : body.updates()) {
    InputRole& state = inputs[update.input];
    const Shape& shape = body.type(update.value).shape;
    for (size_t i = 0; i < body.inputs().size() && state.natural.is_whole(); ++i) {
      const ShardSpec spec = inputs[i].given.value_or(inputs[i].natural);
      if (!spec.is_sharded()) continue;
      const auto axis = std::ranges::find(shape, body.type(body.inputs()[i]).shape[spec.axis]);
      if (axis == shape.end()) continue;
      state.natural = spec.along(axis - shape.begin());
      state.is_weights = false;
    }
  }
}

/// Walks the graph once. Products start a sharding, other nodes pass it on, and `Parts` moves a
/// value wherever one cannot go on.
class Sharder {
 public:
  Sharder(const Graph& graph, const Pass& pass, const std::vector<InputRole>& inputs,
          const arch::ChipSpec& chip)
      : graph_(graph),
        pass_(pass),
        chip_(chip),
        parts_(graph, pass.digit),
        roles_(graph, inputs, parts_.rules()),
        products_(graph, pass, roles_, parts_, chip),
        is_rough_(graph.nodes().size()) {
    for (size_t i = 0; i + 1 < inputs.size(); ++i) {
      if (const auto& given = inputs[i].given) parts_.settle(graph.inputs()[i], *given);
    }
  }

  Sharding run() {
    std::vector<int> chain(graph_.nodes().size());
    std::set<int> outputs;
    for (const Graph::Output& output : graph_.outputs()) outputs.insert(output.value.id);
    for (int id = 0; id < std::ssize(chain); ++id, parts_.advance()) {
      const Value value{id};
      if (!roles_.use(value).is_live) continue;
      if (!parts_.is_made(value)) visit(value);
      // A layer's results are made within it.
      if (outputs.contains(id) && !parts_.spec_of(value).is_whole()) {
        parts_.get(value, parts_.output_spec(value));
      }
      if (is_product(node(value))) continue;
      for (const Value operand : node(value).operands) {
        chain[id] = std::max(chain[id], chain[operand.id] + 1);
      }
      if (chain[id] < kLongestChain) continue;
      if (pass_.divides_data() && !parts_.is_made(value) && parts_.spec_of(value).is_whole()) {
        const ShardSpec natural = roles_.of(value).natural;
        if (parts_.price(value, natural) == 0) parts_.settle(value, natural);
      }
      if (!parts_.is_made(value)) parts_.get(value, parts_.spec_of(value));
      if (parts_.spec_of(value).is_whole()) parts_.get(value, {});
      parts_.seal(value);
      chain[id] = 0;
    }

    Sharding sharding{.scarce_units = std::max(products_.scarce_units(), scarce_in_loops_)};
    sharding.graph = parts_.finish(sharding.outputs);
    for (const Value input : graph_.inputs()) sharding.inputs.push_back(parts_.spec_of(input));
    return sharding;
  }

 private:
  [[nodiscard]] const ir::Node& node(Value value) const { return graph_.nodes()[value.id]; }
  [[nodiscard]] int64_t elements(Value value) const { return node(value).type.elements(); }

  void visit(Value value) {
    const ir::Node& made = node(value);
    const auto* collective = std::get_if<ir::Collective>(&made.primitive);
    if (is_product(made)) {
      products_.settle(value);
      is_rough_[value.id] = graph_.type(made.operands[0]).dtype == DType::bf16;
    } else if (is<ir::Loop>(made)) {
      loop(value);
    } else if (const auto* result = std::get_if<ir::Result>(&made.primitive)) {
      const ShardSpec spec = loop_results_.at(made.operands[0].id)[result->number];
      parts_.settle(value, spec,
                    parts_.local().append({*result,
                                           {parts_.get(made.operands[0], {})},
                                           parts_.rules().local_type(value, spec),
                                           made.source}));
    } else if (collective != nullptr && collective->kind == ir::Collective::send) {
      const Value received = made.operands[2];
      if (!parts_.is_made(received)) parts_.get(received, {});
      parts_.settle(value, parts_.spec_of(received));
    } else if (elements(value) > 0 && !look_up(value)) {
      // What scales a partial sum is smaller than that, and what is added to one is not.
      const bool scales = is_map(made, MapOp::mul, MapOp::select);
      if (!(scales && defer_sum(value)) && !pass_on(value) && !scales) defer_sum(value);
    }
  }

  /// Gives a node the shard spec of an operand, unless the others are dearer to move than that.
  bool pass_on(Value value) {
    const std::vector<Value>& operands = node(value).operands;
    for (size_t i = 0; i < operands.size(); ++i) {
      const ShardSpec given = parts_.spec_of(operands[i]);
      if (!given.is_sharded()) continue;
      const std::optional<ShardSpec> spec = parts_.rules().result_spec(value, i, given);
      const auto specs = spec ? parts_.rules().operand_specs(value, *spec) : std::nullopt;
      if (!specs) {
        if (reduce(value, given)) return true;
        continue;
      }
      double others = 0;
      for (size_t other = 0; other < operands.size(); ++other) {
        // A partial sum needs a collective anyway, and state stays where it is.
        if (other == i || parts_.spec_of(operands[other]).is_partial()) continue;
        others = std::max(others, parts_.price(operands[other], (*specs)[other]));
      }
      const bool keeps_state = i == 0 && is<ir::Scatter>(node(value));
      if (others > 0 && !keeps_state && others > parts_.price(operands[i], {})) continue;
      parts_.settle(value, *spec);
      return true;
    }
    return false;
  }

  /// Each part reduces its own, and then the results of them all.
  bool reduce(Value value, ShardSpec spec) {
    const auto* reduction = std::get_if<ir::Reduce>(&node(value).primitive);
    if (reduction == nullptr || spec.window >= 0 ||
        std::ranges::count(reduction->axes, spec.axis) == 0 ||
        parts_.price(node(value).operands[0], {}) == 0) {
      return false;
    }
    const DType dtype = node(value).type.dtype;
    Graph& local = parts_.local();
    Moves& moves = parts_.moves();
    Value part = parts_.get(node(value).operands[0], spec);
    local.set_source(node(value).source);
    if (reduction->op != ReduceOp::sum) {
      part = moves.collective(ir::Collective::all_gather,
                              local.reduce(reduction->op, part, reduction->axes));
      parts_.settle(value, {}, local.reduce(reduction->op, part, {0}));
      return true;
    }
    part = as_type(local, moves.masked(part, spec), is_float(dtype) ? DType::fp32 : dtype);
    part = local.reduce(ReduceOp::sum, part, reduction->axes);
    if (local.type(part).dtype == dtype) {
      parts_.settle(value, kPartialSpec, part);
    } else {
      parts_.settle(value, {}, local.cast(moves.summed(part, {}), dtype));
    }
    return true;
  }

  /// Marks a node as a partial sum, if it is linear in one that serves nothing else.
  bool defer_sum(Value value) {
    const ir::Node& made = node(value);
    const auto is_open = [&](Value operand) {
      return parts_.spec_of(operand).is_partial() && roles_.has_one_user(operand);
    };
    const auto first = std::ranges::find_if(made.operands, is_open);
    if (first == made.operands.end() || !is_wide_float(made.type.dtype) ||
        !is_wide_float(graph_.type(*first).dtype)) {
      return false;
    }
    // Rounding each part's sum to bf16 errs no more than the operands did. fp16 could overflow.
    const bool is_rough = is_rough_[first->id] || graph_.type(*first).dtype == DType::bf16;
    const auto* view = std::get_if<ir::View>(&made.primitive);
    const auto* reduction = std::get_if<ir::Reduce>(&made.primitive);
    const auto* collective = std::get_if<ir::Collective>(&made.primitive);
    const bool is_linear =
        is<ir::Reshape, ir::Gather, ir::Scatter>(made) ||
        is_map(made, MapOp::add, MapOp::sub, MapOp::neg, MapOp::mul, MapOp::select) ||
        (view != nullptr && view->fill == 0) ||
        (reduction != nullptr && reduction->op == ReduceOp::sum) ||
        (collective != nullptr && (collective->kind == ir::Collective::all_reduce ||
                                   collective->kind == ir::Collective::reduce_scatter)) ||
        (is_map(made, MapOp::cast) &&
         (made.type.dtype == DType::fp32 || (made.type.dtype == DType::bf16 && is_rough)));
    if (!is_linear ||
        (made.type.dtype == DType::fp16 && !only_moves(made) && !is<ir::Gather>(made) &&
         !is_map(made, MapOp::select) && collective == nullptr)) {
      return false;
    }
    parts_.defer_sum(value);
    is_rough_[value.id] = is_rough;
    return true;
  }

  /// Rows by whole indices, from a table whose rows are sharded: each part gives those that it has.
  /// So are an expert's results put back in their tokens' order, and a large embedding looked up.
  bool look_up(Value value) {
    const ir::Node& made = node(value);
    const bool permutes = permutes_rows(graph_, made) && graph_.type(made.operands[1]).rank() == 1;
    const auto* scatter = std::get_if<ir::Scatter>(&made.primitive);
    const bool adds = scatter != nullptr && scatter->op == ScatterOp::add;
    if (!is_wide_float(made.type.dtype) || !(permutes || adds || is<ir::Gather>(made)))
      return false;
    const Value table = made.operands[scatter != nullptr ? 2 : 0];
    ShardSpec spec = parts_.spec_of(table);
    if (scatter == nullptr && is_large_table(table)) {
      spec = ways_to_divide(0, node(table).type.shape[0], pass_.digit.ways).front();
    }
    if (spec.axis != 0 || !parts_.rules().suits(table, spec)) return false;
    const bool is_own_rows =
        parts_.rules().result_spec(value, scatter != nullptr ? 2 : 0, spec).has_value();
    if (adds) return !is_own_rows && add_rows(value, spec);
    const bool is_small = spec.window < 0 && elements(value) >= elements(table);
    if (is_own_rows || is_small || (parts_.is_made(table) && parts_.price(table, {}) == 0)) {
      return false;
    }
    const Value own = parts_.get(table, spec);
    if (permutes && spec.is_routed && unwidened(graph_, made.operands[1]).id == spec.window) {
      Graph& local = parts_.local();
      local.set_source(made.source);
      const Value order = parts_.moves().route(spec.window).order;
      parts_.settle(value, ShardSpec::of(0, 1, spec.units, pass_.digit.ways),
                    local.scatter(ScatterOp::set, local.constant(0, local.type(own)), order, own));
      return true;
    }
    Value indices = parts_.get(made.operands[1], {});
    parts_.local().set_source(made.source);
    if (permutes) indices = add_inverse(parts_.local(), indices);
    parts_.settle(value, kPartialSpec,
                  parts_.moves().picked(own, spec, node(table).type.shape[0], indices));
    return true;
  }

  /// Of a scatter that adds sharded updates: each part adds its own, as to an embedding's gradient.
  bool add_rows(Value value, ShardSpec spec) {
    const ir::Node& made = node(value);
    if (graph_.type(made.operands[1]).rank() == 0 || made.type.dtype == DType::fp16 ||
        elements(value) > pass_.digit.ways * elements(made.operands[2])) {
      return false;
    }
    Value target = parts_.get(made.operands[0], {});
    const Value indices = parts_.get(made.operands[1], spec);
    const Value updates = parts_.get(made.operands[2], spec);
    Graph& local = parts_.local();
    local.set_source(made.source);
    if (constant_of(graph_, made.operands[0]) != 0) target = parts_.moves().counted_once(target);
    parts_.settle(
        value, kPartialSpec,
        local.scatter(ScatterOp::add, target, indices, parts_.moves().masked(updates, spec)));
    return true;
  }

  /// One that is also a product's weights is sharded for that product's sake.
  [[nodiscard]] bool is_large_table(Value table) const {
    const TensorType& type = node(table).type;
    return !pass_.divides_data() && is<ir::Input>(node(table)) && roles_.of(table).is_weights &&
           !parts_.is_made(table) && type.rank() == 2 &&
           type.shape[0] >= kMinShare * pass_.digit.ways &&
           (roles_.use(table).users.size() > 1 ||
            real(chip_bytes(type)) > kLargeTable * real(chip_.memory_capacity()));
  }

  /// Its body is sharded as a graph of its own, whose inputs begin as the operands are.
  void loop(Value value) {
    ir::Node own = node(value);
    auto& loop = std::get<ir::Loop>(own.primitive);
    if (loop.limit == 0) {
      loop_results_[value.id].resize(result_types(loop).size());
      return parts_.settle(value, {});
    }
    const size_t count = loop.body->inputs().size();
    std::vector<InputRole> inputs(count + 1);
    for (size_t i = 0; i < count; ++i) {
      const int64_t rows = takes_rows(graph_, own, i) ? 1 : 0;
      const auto within = [&](ShardSpec spec) {
        return spec.axis >= rows && spec.window < 0 ? spec.along(spec.axis - rows) : ShardSpec{};
      };
      inputs[i] = roles_.of(own.operands[i]);
      inputs[i].natural = within(inputs[i].natural);
      const ShardSpec given = within(parts_.spec_of(own.operands[i]));
      inputs[i].given = given.is_sharded() ? std::optional(given) : std::nullopt;
      // Rows of data are each a batch, though the whole had its batch elsewhere.
      const Shape& shape = loop.body->type(loop.body->inputs()[i]).shape;
      if (rows == 1 && pass_.kind == Pass::Kind::batch && !inputs[i].is_weights &&
          inputs[i].natural.is_whole() && !shape.empty() && shape[0] > 1) {
        inputs[i].natural = ShardSpec::of(0, 1, shape[0], pass_.digit.ways);
      }
    }
    if (pass_.kind == Pass::Kind::batch) share_batch(*loop.body, inputs);
    Sharding body = shard(with_place(*loop.body, false), pass_, inputs, chip_);
    scarce_in_loops_ = std::max(scarce_in_loops_, body.scarce_units);

    const auto stacked = [](ShardSpec spec) {
      return spec.is_sharded() ? spec.along(spec.axis + 1) : spec;
    };
    std::vector<Value> operands;
    for (size_t i = 0; i < count; ++i) {
      const bool has_rows = takes_rows(graph_, own, i);
      const ShardSpec spec = has_rows ? stacked(body.inputs[i]) : body.inputs[i];
      operands.push_back(parts_.get(own.operands[i], spec));
    }
    operands.push_back(parts_.get(graph_.inputs().back(), {}));
    if (loop.is_counted) operands.push_back(parts_.get(own.operands.back(), {}));
    std::vector<ShardSpec>& results = loop_results_[value.id];
    for (const Graph::Update& update : loop.body->updates()) {
      results.push_back(body.inputs[update.input]);
    }
    for (const size_t i : stacked_outputs(loop)) results.push_back(stacked(body.outputs[i]));
    loop.body = std::make_shared<const Graph>(std::move(body.graph));
    own.operands = std::move(operands);
    parts_.settle(value, {}, parts_.local().append(std::move(own)));
  }

  const Graph& graph_;
  const Pass& pass_;
  const arch::ChipSpec& chip_;
  Parts parts_;
  const Roles roles_;
  ProductSharder products_;
  std::vector<bool> is_rough_;  // of each partial sum: it comes of bf16
  std::map<int, std::vector<ShardSpec>> loop_results_;
  int64_t scarce_in_loops_ = 0;
};

}  // namespace

std::vector<InputRole> input_roles(const Graph& graph, const Pass& pass) {
  std::vector<InputRole> roles;
  for (const Value input : graph.inputs()) {
    roles.push_back({std::get<ir::Input>(graph.nodes()[input.id].primitive).is_weight});
  }
  for (const auto& [input, value] : graph.updates()) {
    // State that is only read is as good as a weight.
    (value == graph.inputs()[input] ? roles[input].is_weights : roles[input].is_state) = true;
  }
  const ShardRules rules(graph, pass.digit.ways);
  const int64_t axis = pass.kind == Pass::Kind::context ? 1 : 0;
  for (size_t i = 0; i < roles.size() && pass.divides_data(); ++i) {
    const TensorType& type = graph.type(graph.inputs()[i]);
    if (roles[i].is_weights || roles[i].is_state || type.rank() <= axis) continue;
    const ShardSpec spec = ShardSpec::of(axis, 1, type.shape[axis], pass.digit.ways);
    if (rules.suits(graph.inputs()[i], spec)) roles[i].natural = spec;
  }
  return roles;
}

Sharding shard(const Graph& graph, const Pass& pass, const std::vector<InputRole>& inputs,
               const arch::ChipSpec& chip) {
  return Sharder(graph, pass, inputs, chip).run();
}

Graph with_place(Graph graph, bool is_weight) {
  std::set<std::string> names;
  for (const Value input : graph.inputs()) {
    names.insert(std::get<ir::Input>(graph.nodes()[input.id].primitive).name);
  }
  std::string name = "place";
  while (names.contains(name)) name += "_";
  graph.append({ir::Input{name, is_weight}, {}, {DType::int32, {}}});
  return graph;
}

}  // namespace tilery::compiler
