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
#include "tilery/arch/error.hpp"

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

/// Of a load.
Fragment row_of(const Fragment& rows, int64_t row) {
  Access access = rows.root().access;
  Shape& steps = access.address.steps;
  access.address.offset += row * steps.front();
  steps.erase(steps.begin());
  return Fragment::load(access, {rows.root().dtype, {rows.shape.begin() + 1, rows.shape.end()}});
}

/// Of a load, from row `first`, which is 0 or 1.
Fragment all_but_one_row(const Fragment& rows, int64_t first) {
  Access access = rows.root().access;
  TensorType type = rows.type();
  access.address.offset += first * access.address.steps.front();
  if (--type.shape.front() == 1) access.address.steps.front() = 0;
  return Fragment::load(access, type);
}

/// Whether a carried value gains more on the chip than it costs to copy it there and back. It must
/// be rewritten whole and often, and leave the scratchpads room to work.
bool is_worth_copying(const ir::Loop& loop, size_t update, const arch::ChipSpec& chip) {
  constexpr int64_t kMinIterations = 4;
  const ir::Node& next = loop.body->nodes()[loop.body->updates()[update].value.id];
  return loop.limit >= kMinIterations && !is<ir::Scatter>(next) && !is<ir::Result>(next) &&
         chip_bytes(next.type) <= chip.core.count * chip.core.scratchpad.size / 2;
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
  for (const Graph::Output& output : graph.outputs()) {
    // So that a row which is a view of a stored value needs no copy in each iteration.
    if (is_body()) versions_.insert(static_cast<int>(schedule_.buffers.size()));
    add_argument(output.value, false);
  }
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
                                 const Fragment& rows, int node, int64_t index_run) {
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
       .index_run = index_run,
       .adds = op == ScatterOp::add});
  store_at(moves, first_row, node);
  return Fragment::load(whole, type);
}

std::vector<Fragment> ScheduleWriter::loop(std::span<const Fragment> operands, int node,
                                           const arch::ChipSpec& chip) {
  const ir::Node& made = graph_.nodes()[node];
  const auto& loop = std::get<ir::Loop>(made.primitive);
  const Graph& body = *loop.body;
  Kernel opening{.output = {add_nothing(schedule_.buffers)}, .source = made.source};
  Bracket bracket{.limit = loop.limit, .is_reversed = loop.is_reversed, .node = node};
  const auto add_version = [&](TensorType type, std::optional<int64_t> rows) {
    if (rows) type.shape.insert(type.shape.begin(), *rows);
    const Access whole = row_major(add_buffer(chip_bytes(type), false), type.shape);
    versions_.insert(whole.buffer);
    return Fragment::load(whole, type);
  };
  const auto term_of = [&](const Fragment& load) {
    return hold(opening, load.root().access.buffer);
  };

  const std::map<size_t, size_t> stacked = stacked_updates(loop);
  std::map<size_t, std::pair<Bracket::Argument, Fragment>> histories;  // by output
  std::vector<Fragment> results(body.updates().size());
  for (size_t i = 0; i < body.inputs().size(); ++i) {
    const std::optional<size_t> update = carrying_update(body, i);
    const TensorType type = operands[i].type();
    if (!update) {
      Bracket::Argument& argument = bracket.arguments.emplace_back();
      argument.term = term_of(operands[i]);
      Shape& steps = bracket.layouts.emplace_back(operands[i].root().access.address).steps;
      if (!takes_rows(graph_, made, i)) continue;
      argument.stride = steps.front() * arch::element_bytes(chip_type(type.dtype));
      steps.erase(steps.begin());
      continue;
    }
    bracket.layouts.push_back(row_major(0, type.shape).address);
    if (!stacked.contains(*update)) {
      const Fragment state = add_version(type, std::nullopt);
      // A body's own arguments may be on the chip already.
      if (!is_body() && is_worth_copying(loop, *update, chip)) {
        states_.insert(state.root().access.buffer);
      }
      results[*update] = store_at(operands[i], state.root().access, node);
      bracket.arguments.push_back({bracket.carried.emplace_back(term_of(state))});
      continue;
    }
    // The first value, and then that after each iteration, in the order of the loop's rows.
    const Fragment history = add_version(type, loop.limit + 1);
    const int term = bracket.carried.emplace_back(term_of(history));
    const int64_t old_row = loop.is_reversed ? 1 : 0;
    const int64_t bytes = chip_bytes(type);
    store_at(operands[i], row_of(history, old_row * loop.limit).root().access, node);
    results[*update] = row_of(history, (1 - old_row) * loop.limit);
    bracket.arguments.push_back({term, bytes, old_row * bytes});
    const size_t output = stacked.at(*update);
    const bool stacks_new = body.outputs()[output].value == body.updates()[*update].value;
    histories[output] = {{term, bytes, (1 - old_row) * bytes},
                         all_but_one_row(history, stacks_new ? 1 - old_row : old_row)};
  }
  if (loop.is_counted) bracket.last = term_of(operands.back());
  for (size_t i = 0; i < body.outputs().size(); ++i) {
    const TensorType& type = body.type(body.outputs()[i].value);
    if (histories.contains(i)) {
      bracket.arguments.push_back(histories.at(i).first);
      results.push_back(histories.at(i).second);
    } else if (body.outputs()[i].name == loop.flag) {
      bracket.arguments.push_back({bracket.flag = term_of(add_version(type, std::nullopt))});
    } else {
      const Fragment& rows = results.emplace_back(add_version(type, loop.limit));
      bracket.arguments.push_back({bracket.stacked.emplace_back(term_of(rows)), chip_bytes(type)});
      if (loop.is_counted || !loop.flag.empty()) {
        store_at(Fragment::constant(0, rows.type()), rows.root().access, node);
      }
    }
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
  if (!received_.empty()) throw Error("receive: no result depends on a send for it");
  std::set<int> updated;
  for (const auto& [value, position, node] : updates_) {
    store_at(value, row_major(position, value.shape), node);
    updated.insert(position);
  }
  work_in_place(schedule_, std::move(versions_), std::move(states_));
  update_early(schedule_, updated);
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
