#include "partition/parts.hpp"

#include <algorithm>
#include <cmath>
#include <numeric>
#include <span>

#include "graph/building.hpp"
#include "graph/copying.hpp"
#include "graph/queries.hpp"
#include "tilery/arch/invariant.hpp"

namespace tilery::compiler {
namespace {

bool is_cheap_to_repeat(const ir::Node& node) {
  return is<ir::View, ir::Reshape, ir::Map, ir::Constant, ir::Iota>(node);
}

/// An index, an integer divisor, or what becomes an int64, which must fit the chip's 32 bits.
std::optional<size_t> faulting_operand(const Graph& graph, const ir::Node& node) {
  if (is_map(node, MapOp::cast) && node.type.dtype == DType::int64) return 0;
  const bool divides = is_map(node, MapOp::div, MapOp::rem) && !is_float(node.type.dtype) &&
                       !constant_of(graph, node.operands[1]);
  return divides || is<ir::Gather>(node) ? std::optional<size_t>(1) : std::nullopt;
}

/// Whether an all-to-all takes a tensor from one to the other.
bool exchanges(ShardSpec from, ShardSpec to, int64_t ways) {
  return from.is_sharded() && to.is_sharded() && from.axis != to.axis && from.is_even(ways) &&
         to.is_even(ways);
}

const ir::Collective* as_all_reduce(const ir::Node& node) {
  const auto* collective = std::get_if<ir::Collective>(&node.primitive);
  return collective != nullptr && collective->kind == ir::Collective::all_reduce ? collective
                                                                                 : nullptr;
}

}  // namespace

Parts::Parts(const Graph& whole, Digit digit)
    : whole_(whole),
      ways_(digit.ways),
      rules_(whole, digit.ways),
      states_(whole.nodes().size()),
      moves_(local_, local_.append(node(whole.inputs().back())), digit) {
  settle(whole.inputs().back(), {}, local_.inputs()[0]);
}

double Parts::price(Value value, ShardSpec spec) const {
  Prices known;
  return price(value, spec, known);
}

double Parts::price(Value value, ShardSpec spec, Prices& known) const {
  if (states_[value.id].made.contains(spec)) return 0;
  const auto [answer, is_new] = known.try_emplace({value.id, spec}, 0);
  if (!is_new) return answer->second;
  const double built = price_to_build(value, spec, known);
  return answer->second = built == 0 ? 0 : std::min(built, price_to_move(value, spec, known));
}

double Parts::price_to_move(Value value, ShardSpec spec, Prices& known) const {
  const State& state = states_[value.id];
  const auto bytes = static_cast<double>(chip_bytes(node(value).type));
  const double share = bytes / static_cast<double>(ways_);
  if (spec.is_sharded() && (state.spec.is_whole() || state.made.contains({}))) {
    return price(value, {}, known) + (spec.window < 0 || spec.is_routed ? share : bytes);
  }
  if (state.spec.is_whole()) return INFINITY;
  const bool is_sum = state.spec.is_partial() || state.spec.window >= 0;
  if (spec.is_whole()) return kLinkPrice + (is_sum ? 2 : 1) * bytes;
  const double through_whole = price(value, {}, known) + share;
  if (state.spec.is_partial()) return std::min(kLinkPrice + bytes, through_whole);
  return exchanges(state.spec, spec, ways_) ? std::min(kLinkPrice + share, through_whole)
                                            : through_whole;
}

double Parts::price_to_build(Value value, ShardSpec spec, Prices& known) const {
  if (states_[value.id].is_sealed) return INFINITY;
  const std::optional<std::vector<ShardSpec>> specs = rules_.operand_specs(value, spec);
  if (!specs) return INFINITY;
  const std::vector<Value>& operands = node(value).operands;
  double sum = 0;
  for (size_t i = 0; i < operands.size(); ++i) {
    const bool is_repeat = i > 0 && operands[i] == operands[0] && (*specs)[i] == (*specs)[0];
    if (!is_repeat) sum += price(operands[i], (*specs)[i], known);
  }
  return sum;
}

Value Parts::get(Value value, ShardSpec spec) {
  Prices known;
  return get(value, spec, known);
}

Value Parts::get(Value value, ShardSpec spec, Prices& known) {
  State& state = states_[value.id];
  if (const auto found = state.made.find(spec); found != state.made.end()) return found->second;
  if (spec.is_partial()) return state.made[spec] = build_partial(value);

  const double built = price_to_build(value, spec, known);
  if (built > 0 && built > price_to_move(value, spec, known)) {
    const Value moved = move(value, spec);
    known.clear();  // what depends on it is cheaper now
    return state.made[spec] = moved;
  }
  const Value local = build(value, spec, known);
  if (!is_made(value) && !is_cheap_to_repeat(node(value))) settle(value, spec, local);
  return state.made[spec] = local;
}

Value Parts::move(Value value, ShardSpec spec) {
  const ShardSpec from = spec_of(value);
  const bool is_at_hand = from.is_whole() || price(value, {}) < kLinkPrice;
  const bool is_exchange = exchanges(from, spec, ways_);
  if (spec.is_sharded() && (is_at_hand || !(is_exchange || from.is_partial()))) {
    const Value all = get(value, {});
    local_.set_source(node(value).source);
    return moves_.own_part(all, spec);
  }
  const Value own = get(value, from);
  local_.set_source(node(value).source);
  if (from.is_partial()) return moves_.summed(own, spec);
  return is_exchange ? moves_.exchanged(own, from, spec)
                     : moves_.gathered(own, from, node(value).type);
}

void Parts::settle(Value value, ShardSpec spec) {
  Prices known;
  settle(value, spec, build(value, spec, known));
}

void Parts::settle(Value value, ShardSpec spec, Value local) {
  State& state = states_[value.id];
  state.spec = spec;
  state.made[spec] = local;
  state.is_sealed |= !is_cheap_to_repeat(node(value));
}

Value Parts::build(Value value, ShardSpec spec, Prices& known) {
  const ir::Node& made = node(value);
  ir::Node part{
      rules_.local_primitive(value, spec), {}, rules_.local_type(value, spec), made.source};
  const std::vector<ShardSpec> specs = present(rules_.operand_specs(value, spec));
  const bool has_own_rows = is<ir::Gather, ir::Scatter>(made) && specs[0].axis == 0;
  if (has_own_rows && spec.is_routed) {
    const Value table = get(made.operands[0], specs[0], known);
    const int64_t choices = spec.units / whole_.type(made.operands[0]).shape[0];
    local_.set_source(made.source);
    return local_.gather(table,
                         map_with(local_, MapOp::div, moves_.route(spec.window).order, choices));
  }
  for (size_t i = 0; i < specs.size(); ++i) {
    part.operands.push_back(has_own_rows && i == 1 ? local_indices(made.operands[i], specs[i])
                                                   : get(made.operands[i], specs[i], known));
  }
  local_.set_source(made.source);
  if (has_own_rows && specs[1].is_whole()) {
    return moves_.scattered(std::get<ir::Scatter>(made.primitive).op, part.operands[0], spec,
                            made.type.shape[0], part.operands[1], part.operands[2]);
  }
  // Outside its window a row is undefined, and must not reach anything that can fault.
  if (const std::optional<size_t> risky = faulting_operand(whole_, made);
      risky && specs[*risky].window >= 0) {
    part.operands[*risky] = moves_.masked(part.operands[*risky], specs[*risky],
                                          is_map(made, MapOp::div, MapOp::rem) ? 1 : 0);
  }
  const auto* iota = std::get_if<ir::Iota>(&part.primitive);
  if (iota == nullptr || iota->axis != spec.axis) return append_merged(std::move(part));
  const Value own = moves_.positions(spec, made.type.shape[spec.axis]);
  return moves_.along(as_type(local_, own, part.type.dtype), spec.axis, part.type.shape);
}

Value Parts::local_indices(Value indices, ShardSpec spec) {
  if (spec.is_whole() || rules_.block_step(indices, spec) == 0) return get(indices, spec);
  const ir::Node& made = node(indices);
  ir::Node part{
      rules_.local_primitive(indices, spec), {}, rules_.local_type(indices, spec), made.source};
  const std::vector<ShardSpec> specs = present(rules_.operand_specs(indices, spec));
  for (size_t i = 0; i < specs.size(); ++i) {
    part.operands.push_back(local_indices(made.operands[i], specs[i]));
  }
  return local_.append(std::move(part));
}

Value Parts::build_partial(Value value) {
  ir::Node part = node(value);
  // Of a product, one factor is the parts' own: the first, unless the second is a partial sum.
  const bool scales = is_map(part, MapOp::mul);
  const size_t factor = scales && spec_of(part.operands[1]).is_partial() ? 0 : 1;
  for (size_t i = 0; i < part.operands.size(); ++i) {
    Value& operand = part.operands[i];
    const bool is_term = is_float(whole_.type(operand).dtype) && !(scales && i == factor);
    if (is_term && spec_of(operand).is_partial()) {
      operand = get(operand, kPartialSpec);
    } else if (is_term && constant_of(whole_, operand) != 0) {
      const Value all = get(operand, {});
      local_.set_source(part.source);
      operand = moves_.counted_once(all);
    } else {
      operand = get(operand, {});
    }
  }
  states_[value.id].is_sealed |= !is_cheap_to_repeat(part);
  return local_.append(std::move(part));
}

Value Parts::append_merged(ir::Node part) {
  const ir::Collective* outer = as_all_reduce(part);
  if (outer == nullptr) return local_.append(std::move(part));
  const ir::Node& before = local_.nodes()[part.operands[0].id];
  if (const ir::Collective* inner = as_all_reduce(before);
      inner != nullptr && outer->stride == inner->stride * inner->chips) {
    part.primitive = ir::Collective{outer->kind, outer->chips * inner->chips, inner->stride,
                                    outer->working_chips};
    part.operands[0] = before.operands[0];
  }
  return local_.append(std::move(part));
}

ShardSpec Parts::output_spec(Value value) const {
  const ShardSpec spec = spec_of(value);
  return spec.is_sharded() && spec.window < 0 ? spec : ShardSpec{};
}

Graph Parts::finish(std::vector<ShardSpec>& outputs) {
  std::vector<Value> results;
  for (const Graph::Output& output : whole_.outputs()) {
    results.push_back(get(output.value, outputs.emplace_back(output_spec(output.value))));
  }
  // What only an update needs is built last, but runs where it was written: within its own layer.
  std::vector<size_t> places(local_.nodes().size());
  std::iota(places.begin(), places.end(), 0);
  for (const auto& [position, value] : whole_.updates()) {
    const Value input = whole_.inputs()[position];
    if (!is_made(input)) get(input, output_spec(value));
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
