#include "partition/parts.hpp"

#include <algorithm>
#include <numeric>
#include <span>

#include "graph/copying.hpp"
#include "graph/queries.hpp"
#include "tilery/arch/invariant.hpp"

namespace tilery::compiler {
namespace {

bool is_cheap_to_repeat(const ir::Node& node) {
  return is<ir::View, ir::Reshape, ir::Map, ir::Constant, ir::Iota>(node);
}

std::string unused_name(const Graph& graph) {
  std::set<std::string> names;
  for (const Value input : graph.inputs()) {
    names.insert(std::get<ir::Input>(graph.nodes()[input.id].primitive).name);
  }
  std::string name = "place";
  while (names.contains(name)) name += "_";
  return name;
}

}  // namespace

Parts::Parts(const Graph& whole, int64_t chips)
    : whole_(whole), chips_(chips), rules_(whole, chips), states_(whole.nodes().size()) {
  place_ = local_.weight(unused_name(whole), {DType::int32, {}});
}

bool Parts::is_free(Value value, ShardSpec spec) const {
  Answers known;
  return is_free(value, spec, known);
}

bool Parts::is_free(Value value, ShardSpec spec, Answers& known) const {
  const State& state = states_[value.id];
  if (state.made.contains(spec)) return true;
  if (state.is_sealed) return false;
  const auto [answer, is_new] = known.try_emplace({value.id, spec}, false);
  if (!is_new) return answer->second;
  const std::optional<std::vector<ShardSpec>> specs = rules_.operand_specs(value, spec);
  if (!specs) return false;
  for (size_t i = 0; i < specs->size(); ++i) {
    if (!is_free(node(value).operands[i], (*specs)[i], known)) return false;
  }
  return answer->second = true;
}

bool Parts::follows_operand(Value value) const {
  const ir::Node& made = node(value);
  return !states_[value.id].is_sealed && made.operands.size() == 1 &&
         chip_bytes(whole_.type(made.operands[0])) <= chip_bytes(made.type);
}

// Rows of a large table of weights, such as embeddings: each chip can hold some of its columns.
std::optional<ShardSpec> Parts::lookup_spec(Value value) const {
  if (!is<ir::Gather>(node(value))) return std::nullopt;
  const Value table = node(value).operands[0];
  const auto* input = std::get_if<ir::Input>(&node(table).primitive);
  if (input == nullptr || !input->is_weight || whole_.type(table).rank() < 2 ||
      whole_.type(table).elements() < kLargeWeight || is_made(table)) {
    return std::nullopt;
  }
  const Shape& shape = node(value).type.shape;
  const ShardSpec spec{std::ssize(shape) - 1, shape.back() / chips_};
  return rules_.operand_specs(value, spec) ? std::optional(spec) : std::nullopt;
}

Value Parts::get(Value value, ShardSpec spec) {
  State& state = states_[value.id];
  if (const auto found = state.made.find(spec); found != state.made.end()) return found->second;
  if (const std::optional<ShardSpec> columns =
          spec.is_whole() ? lookup_spec(value) : std::nullopt) {
    settle(value, *columns);
    settle(value, {}, gathered(value, *columns));
    return state.made.at(spec);
  }

  Value local;
  if (!spec.is_whole() && !is_free(value, spec)) {
    const Value all = get(value, {});
    local_.set_source(node(value).source);
    local = own_part(all, spec.block_size(node(value).type.shape),
                     rules_.local_type(value, spec).shape);
  } else if (spec.is_whole() && !state.spec.is_whole() && !is_free(value, spec) &&
             !follows_operand(value)) {
    local = gathered(value, state.spec);
  } else {
    local = build(value, spec);
    if (!is_made(value) && !is_cheap_to_repeat(node(value))) settle(value, spec, local);
  }
  return state.made[spec] = local;
}

void Parts::settle(Value value, ShardSpec spec) { settle(value, spec, build(value, spec)); }

void Parts::settle(Value value, ShardSpec spec, Value local) {
  State& state = states_[value.id];
  state.spec = spec;
  state.made[spec] = local;
  state.is_sealed |= !is_cheap_to_repeat(node(value));
}

Value Parts::build(Value value, ShardSpec spec) {
  ir::Node part{
      rules_.local_primitive(value, spec), {}, rules_.local_type(value, spec), node(value).source};
  const std::vector<ShardSpec> specs = present(rules_.operand_specs(value, spec));
  for (size_t i = 0; i < specs.size(); ++i) {
    part.operands.push_back(get(node(value).operands[i], specs[i]));
  }
  const auto* iota = std::get_if<ir::Iota>(&part.primitive);
  if (iota != nullptr && iota->axis == spec.axis) return positions(value, spec);
  return local_.append(std::move(part));
}

Value Parts::positions(Value iota, ShardSpec spec) {
  const TensorType& type = node(iota).type;
  const Shape shape = rules_.local_type(iota, spec).shape;
  local_.set_source(node(iota).source);
  const Value all = local_.iota(0, {type.dtype, {type.shape[spec.axis]}});
  AffineIndex along{0, std::vector<int64_t>(shape.size())};
  along.steps[spec.axis] = 1;
  return local_.view(own_part(all, spec.block, {shape[spec.axis]}), shape, {along});
}

Value Parts::collective(ir::Collective::Kind kind, Value operand) {
  TensorType type = local_.type(operand);
  if (kind == ir::Collective::all_gather) type.shape.insert(type.shape.begin(), chips_);
  return local_.append({ir::Collective{kind, chips_, 1, chips_},
                        {operand, place_},
                        type,
                        local_.nodes()[operand.id].source});
}

Value Parts::gathered(Value value, ShardSpec spec) {
  const TensorType& type = node(value).type;
  const int64_t block_size = spec.block_size(type.shape);
  local_.set_source(node(value).source);
  const Value runs = local_.reshape(states_[value.id].made.at(spec),
                                    {type.elements() / (chips_ * block_size), block_size});
  const Value all = collective(ir::Collective::all_gather, runs);
  return local_.reshape(local_.permute(all, {1, 0, 2}), type.shape);
}

Value Parts::own_part(Value local, int64_t block_size, const Shape& shape) {
  const int64_t rounds = local_.type(local).elements() / (chips_ * block_size);
  const Value by_chip =
      local_.permute(local_.reshape(local, {rounds, chips_, block_size}), {1, 0, 2});
  return local_.reshape(local_.gather(by_chip, place_), shape);
}

Graph Parts::finish() {
  std::vector<Value> results;
  for (const Graph::Output& output : whole_.outputs()) {
    results.push_back(get(output.value, spec_of(output.value)));
  }
  // What only an update needs is built last, but runs where it was written: within its own layer.
  std::vector<size_t> places(local_.nodes().size());
  std::iota(places.begin(), places.end(), 0);
  for (const auto& [position, value] : whole_.updates()) {
    const Value input = whole_.inputs()[position];
    if (!is_made(input)) get(input, spec_of(value));
    results.push_back(get(value, spec_of(input)));
    Value made = value;
    while (only_moves(node(made))) made = node(made).operands[0];
    for (const ir::Node& late : std::span(local_.nodes()).subspan(places.size())) {
      size_t place = passed_[made.id] - 1;
      for (const Value operand : late.operands) {
        if (!is<ir::Input>(local_.nodes()[operand.id])) place = std::max(place, places[operand.id]);
      }
      places.push_back(place);
    }
  }

  Graph graph;
  std::vector<Value> inputs;
  for (const Value input : whole_.inputs()) inputs.push_back(get(input, spec_of(input)));
  inputs.push_back(place_);
  std::vector<Value> placed(local_.nodes().size());
  for (const Value input : inputs) placed[input.id] = graph.append(local_.nodes()[input.id]);
  places.resize(placed.size());  // any others are inputs
  std::vector<size_t> order(placed.size());
  std::iota(order.begin(), order.end(), 0);
  std::ranges::stable_sort(order, {}, [&](size_t id) { return places[id]; });
  for (const size_t id : order) {
    if (placed[id].id < 0) placed[id] = append_with(graph, local_.nodes()[id], placed);
  }
  auto result = results.begin();
  for (const Graph::Output& output : whole_.outputs()) {
    graph.output(output.name, placed[result++->id]);
  }
  for (const Graph::Update& update : whole_.updates()) {
    graph.update(graph.inputs()[update.input], placed[result++->id]);
  }
  return graph;
}

}  // namespace tilery::compiler
