#include "kernel/schedule_writer.hpp"

#include <algorithm>
#include <numeric>
#include <ranges>
#include <utility>

#include "custom/code.hpp"
#include "graph/loops.hpp"
#include "graph/queries.hpp"
#include "kernel/bracket.hpp"
#include "kernel/in_place.hpp"

namespace tilery::compiler {
namespace {

struct Layout {
  AffineIndex address;
  int64_t elements = 1;
};

/// Dense over the axes in `order`, outermost first. Those left out get the step 0.
Layout dense(const Shape& shape, const std::vector<size_t>& order) {
  Layout layout{{0, std::vector<int64_t>(shape.size())}};
  for (const size_t axis : std::views::reverse(order)) {
    if (axis >= shape.size() || shape[axis] == 1) continue;
    layout.address.steps[axis] = layout.elements;
    layout.elements *= shape[axis];
  }
  return layout;
}

Access row_major(size_t buffer, const Shape& shape) {
  std::vector<size_t> order(shape.size());
  std::iota(order.begin(), order.end(), 0);
  return {static_cast<int>(buffer), dense(shape, order).address};
}

int64_t bytes_of(const Layout& layout, DType dtype) {
  return layout.elements * arch::element_bytes(chip_type(dtype));
}

/// A kernel is named after its heaviest node, and among equals the last.
int weight_in_name(const ir::Node& node) {
  if (is_product(node)) return 4;
  if (node.source.empty()) return 0;
  if (is<ir::Reduce>(node)) return 3;
  return is<ir::Map>(node) ? 2 : 1;
}

}  // namespace

ScheduleWriter::ScheduleWriter(const Graph& graph, std::span<const AffineIndex> layouts)
    : graph_(graph), layouts_(layouts) {
  const auto add_argument = [&](Value value, bool is_weight) {
    schedule_.buffers.push_back({chip_bytes(graph.type(value)), is_weight, Buffer::Home::argument,
                                 static_cast<int64_t>(schedule_.buffers.size())});
  };
  for (const Value input : graph.inputs()) {
    add_argument(input, std::get<ir::Input>(graph.nodes()[input.id].primitive).is_weight);
  }
  for (const Graph::Output& output : graph.outputs()) add_argument(output.value, false);
}

Fragment ScheduleWriter::input(size_t position) const {
  const TensorType& type = graph_.type(graph_.inputs()[position]);
  if (layouts_.empty()) return Fragment::load(row_major(position, type.shape), type);
  return Fragment::load({static_cast<int>(position), layouts_[position]}, type);
}

Fragment ScheduleWriter::output(const Fragment& fragment, size_t position, int node) {
  return store_at(fragment, row_major(graph_.inputs().size() + position, fragment.shape), node);
}

Fragment ScheduleWriter::update(const Fragment& fragment, size_t position, int node) {
  const Access target = row_major(add_buffer(chip_bytes(fragment.type()), false), fragment.shape);
  versions_.insert(target.buffer);
  updates_.push_back({store_at(fragment, target, node), position, node});
  return updates_.back().value;
}

Fragment ScheduleWriter::store(const Fragment& fragment, int node,
                               const std::vector<ReshapeGroup>& groups) {
  // An axis that the value does not depend on stays a broadcast, unless its group needs it.
  const AxisSet used = fragment.expression.axes(fragment.hidden_axes())[fragment.expression.root()];
  std::vector<size_t> order;
  for (const size_t axis : natural_order(fragment)) {
    if (!contains(used, axis)) continue;
    const auto group = std::ranges::find_if(
        groups, [&](const ReshapeGroup& each) { return std::ranges::count(each.from, axis) > 0; });
    for (const size_t member : group == groups.end() ? std::vector{axis} : group->from) {
      std::erase(order, member);
      order.push_back(member);
    }
  }
  const Layout layout = dense(fragment.shape, order);
  const Access target{add_buffer(bytes_of(layout, fragment.root().dtype), is_static(fragment)),
                      layout.address};
  return store_at(fragment, target, node);
}

Fragment ScheduleWriter::store(Kernel kernel, const TensorType& type, int node) {
  const int buffer = kernel.output.buffer = add_buffer(chip_bytes(type), false);
  versions_.insert(buffer);  // so that an output needs no copy
  kernel.source = graph_.nodes()[node].source;
  schedule_.kernels.push_back(std::move(kernel));
  return Fragment::load(row_major(buffer, type.shape), type);
}

Fragment ScheduleWriter::store_row_major(const Fragment& fragment, int node) {
  const Access& source = fragment.root().access;
  if (fragment.is_load() && source == row_major(source.buffer, fragment.shape)) return fragment;
  const Access target =
      row_major(add_buffer(chip_bytes(fragment.type()), is_static(fragment)), fragment.shape);
  return store_at(fragment, target, node);
}

Fragment ScheduleWriter::custom(CustomCode code, const std::vector<int>& operands, int node) {
  const ir::Node& made = graph_.nodes()[node];
  Kernel kernel{.is_setup = true, .source = made.source, .flops = code.flops};
  for (size_t i = 0; i < operands.size(); ++i) {
    code.terms.push_back(
        kernel.expression.add(Term::load({operands[i]}, graph_.type(made.operands[i]).dtype)));
    kernel.is_setup &= schedule_.buffers[operands[i]].is_static;
  }
  const int result = kernel.output.buffer = add_buffer(chip_bytes(made.type), kernel.is_setup);
  versions_.insert(result);  // so that an output needs no copy
  kernel.custom = std::make_shared<const CustomCode>(std::move(code));
  schedule_.kernels.push_back(std::move(kernel));
  return Fragment::load(row_major(result, made.type.shape), made.type);
}

Fragment ScheduleWriter::concatenate(std::span<const Fragment* const> parts, int64_t axis,
                                     const TensorType& type, int node) {
  const Fragment* largest =
      std::ranges::max(parts, {}, [&](const Fragment* part) { return part->shape[axis]; });
  const Layout layout = dense(type.shape, natural_order(*largest));
  const bool all_static =
      std::ranges::all_of(parts, [&](const Fragment* part) { return is_static(*part); });
  const Access whole{add_buffer(bytes_of(layout, type.dtype), all_static), layout.address};
  Access slice = whole;
  for (const Fragment* part : parts) {
    slice.address.steps[axis] = part->shape[axis] > 1 ? whole.address.steps[axis] : 0;
    store_at(*part, slice, node);
    slice.address.offset += part->shape[axis] * whole.address.steps[axis];
  }
  return Fragment::load(whole, type);
}

Fragment ScheduleWriter::scatter(ScatterOp op, const Fragment& target, const Fragment& indices,
                                 const Fragment& rows, int node) {
  const TensorType type = target.type();
  const Layout layout = dense(type.shape, natural_order(target));
  const bool all_static = is_static(target) && is_static(indices) && is_static(rows);
  const Access whole{add_buffer(bytes_of(layout, type.dtype), all_static), layout.address};
  versions_.insert(whole.buffer);
  store_at(target, whole, node);

  Fragment moves{.shape = rows.shape};
  Term index = indices.root();
  index.access.address.steps.resize(rows.shape.size());
  Access first_row = whole;
  moves.expression.add(
      {.kind = Term::Kind::scatter,
       .dtype = type.dtype,
       .arguments = {moves.expression.add(index), moves.expression.add(rows.root())},
       .index_stride = std::exchange(first_row.address.steps[0], 0),
       .index_limit = type.shape[0],
       .adds = op == ScatterOp::add});
  store_at(moves, first_row, node);
  return Fragment::load(whole, type);
}

// Every chip lays the operand out alike, so its buffer goes round as it is and keeps that layout.
Fragment ScheduleWriter::collective(const ir::Collective& op, const Fragment& operand,
                                    const Fragment& place, const TensorType& type, int node) {
  const bool fills_buffer =
      operand.is_load() && operand.root().access.guards.empty() &&
      schedule_.buffers[operand.root().access.buffer].bytes <= chip_bytes(operand.type());
  Access access = (fills_buffer ? operand : store(operand, node)).root().access;
  const Buffer from = schedule_.buffers[access.buffer];
  const int64_t elements = from.bytes / arch::element_bytes(chip_type(type.dtype));
  const bool gathers = op.kind == ir::Collective::all_gather;
  const int to = add_buffer(from.bytes * (gathers ? op.chips : 1), from.is_static);
  versions_.insert(to);

  Kernel kernel{.extents = {elements},
                .output = {to, {0, {1}}},
                .is_setup = from.is_static,
                .source = graph_.nodes()[node].source,
                .collective = op};
  kernel.expression.add(Term::load({place.root().access.buffer, {0, {0}}}, DType::int32));
  kernel.expression.add(Term::load({access.buffer, {0, {1}}}, type.dtype));
  schedule_.kernels.push_back(std::move(kernel));
  access.buffer = to;
  if (gathers) access.address.steps.insert(access.address.steps.begin(), elements);
  return Fragment::load(access, type);
}

std::vector<Fragment> ScheduleWriter::loop(std::span<const Fragment> operands, int node) {
  const ir::Node& made = graph_.nodes()[node];
  const auto& loop = std::get<ir::Loop>(made.primitive);
  const Graph& body = *loop.body;
  Kernel opening{.output = {add_nothing(schedule_.buffers)}, .source = made.source};
  Bracket bracket{.limit = loop.limit, .is_reversed = loop.is_reversed, .node = node};
  const auto add_version = [&](const TensorType& type) {
    const Access whole = row_major(add_buffer(chip_bytes(type), false), type.shape);
    versions_.insert(whole.buffer);
    bracket.arguments.push_back(hold(opening, whole.buffer));
    return whole;
  };

  std::vector<Fragment> results(body.updates().size());
  for (size_t i = 0; i < body.inputs().size(); ++i) {
    Access access = operands[i].root().access;
    if (const std::optional<size_t> update = carrying_update(body, i)) {
      access = add_version(operands[i].type());
      results[*update] = store_at(operands[i], access, node);
      bracket.carried.push_back(bracket.arguments.back());
    } else {
      bracket.arguments.push_back(hold(opening, access.buffer));
    }
    Shape& steps = bracket.layouts.emplace_back(access.address).steps;
    int64_t& stride = bracket.strides.emplace_back(0);
    if (!takes_rows(graph_, made, i)) continue;
    stride = steps.front() * arch::element_bytes(chip_type(operands[i].root().dtype));
    steps.erase(steps.begin());
  }
  if (loop.is_counted) bracket.last = hold(opening, operands.back().root().access.buffer);
  for (const auto& [name, value] : body.outputs()) {
    TensorType type = body.type(value);
    bracket.strides.push_back(name == loop.flag ? 0 : chip_bytes(type));
    if (name == loop.flag) {
      add_version(type);
      bracket.flag = bracket.arguments.back();
      continue;
    }
    type.shape.insert(type.shape.begin(), loop.limit);
    const Access rows = add_version(type);
    bracket.stacked.push_back(bracket.arguments.back());
    const bool may_stop = loop.is_counted || !loop.flag.empty();
    results.push_back(may_stop ? store_at(Fragment::constant(0, type), rows, node)
                               : Fragment::load(rows, type));
  }

  opening.bracket = std::make_shared<const Bracket>(std::move(bracket));
  schedule_.kernels.push_back(opening);
  for (const Fragment& result : results) {
    const Kernel writes{.expression = Expression(Term::constant(0, DType::int32)),
                        .output = result.root().access,
                        .bracket = opening.bracket};
    schedule_.kernels.push_back(on_side(writes, Bracket::Side::body));
  }
  schedule_.kernels.push_back(on_side(opening, Bracket::Side::closes));
  return results;
}

Schedule ScheduleWriter::finish() {
  for (const auto& [value, position, node] : updates_) {
    store_at(value, row_major(position, value.shape), node);
  }
  work_in_place(schedule_, std::move(versions_));
  return std::move(schedule_);
}

bool ScheduleWriter::is_static(const Fragment& fragment) const {
  return std::ranges::all_of(fragment.expression.terms(), [&](const Term& term) {
    return term.access.buffer < 0 || schedule_.buffers[term.access.buffer].is_static;
  });
}

int ScheduleWriter::add_buffer(int64_t bytes, bool is_static) {
  schedule_.buffers.push_back({bytes, is_static});
  return static_cast<int>(schedule_.buffers.size()) - 1;
}

Fragment ScheduleWriter::store_at(const Fragment& fragment, const Access& target, int node) {
  Fragment stored = Fragment::load(target, fragment.type());
  if (fragment.type().elements() == 0) return stored;
  Kernel kernel = make_kernel(fragment, target);
  kernel.is_setup = schedule_.buffers[target.buffer].is_static;
  const ir::Node* named = &graph_.nodes()[node];
  for (const int id : kernel.nodes) {
    const ir::Node& each = graph_.nodes()[id];
    kernel.flops += 2 * multiply_adds(graph_, each);
    if (weight_in_name(each) >= weight_in_name(*named)) named = &each;
  }
  kernel.source = named->source;
  if (kernel.expression.ragged_sum() != nullptr) {
    make_ragged(kernel, std::get<ir::RaggedContract>(named->primitive));
  }
  schedule_.kernels.push_back(std::move(kernel));
  return stored;
}

}  // namespace tilery::compiler
