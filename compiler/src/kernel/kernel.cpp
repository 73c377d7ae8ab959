#include "kernel/kernel.hpp"

#include <algorithm>
#include <bit>
#include <numeric>
#include <tuple>

#include "custom/code.hpp"
#include "graph/spelling.hpp"
#include "kernel/bracket.hpp"
#include "tilery/arch/invariant.hpp"

namespace tilery::compiler {
namespace {

using Kind = Term::Kind;

/// Batch axes, rows, columns, then the depth as the streamed operand's tile will lie.
std::vector<size_t> contraction_order(const Expression& expression, const Shape& extents,
                                      AxisSet reduced) {
  const Term& contract = *expression.contraction();
  const Access& streamed = expression[contract.arguments[0]].access;
  const AxisSet rows = streamed.axes();
  const AxisSet columns = expression[contract.arguments[1]].access.axes();
  AxisSet sliding = contract.access.axes();  // groups, like taps, come before the dense depth
  const std::vector<Side> sides = present(box_sides(streamed, extents));
  for (const Side& side : sides) sliding |= side.is_window() ? axes_of(side.steps) : 0;

  std::vector<size_t> order(extents.size());
  std::iota(order.begin(), order.end(), 0);
  std::ranges::stable_sort(order, {}, [&](size_t axis) -> std::pair<int, int64_t> {
    if (contains(reduced, axis)) {
      return {contains(sliding, axis) ? 3 : 4, -std::abs(streamed.address.steps[axis])};
    }
    return {contains(rows, axis) == contains(columns, axis) ? 0 : contains(rows, axis) ? 1 : 2, 0};
  });
  return order;
}

/// By falling stride, asking the largest loads first and otherwise keeping the graph's order.
std::vector<size_t> stride_order(const Expression& expression, const Shape& extents) {
  std::vector<std::pair<int64_t, const Access*>> loads;
  for (const Term& term : expression.terms()) {
    if (!term.reads_memory()) continue;
    int64_t elements = 1;
    for (size_t axis = 0; axis < extents.size(); ++axis) {
      if (term.access.address.steps[axis] != 0) elements *= extents[axis];
    }
    loads.emplace_back(-elements, &term.access);
  }
  std::ranges::stable_sort(loads, {}, [](const auto& load) { return load.first; });
  const auto compare = [&](size_t a, size_t b) -> int64_t {
    for (const auto& load : loads) {
      const std::vector<int64_t>& steps = load.second->address.steps;
      const int64_t difference = std::abs(steps[a]) - std::abs(steps[b]);
      if (steps[a] != 0 && steps[b] != 0 && difference != 0) return difference;
    }
    return 0;
  };
  // Some pairs have no order, so this is an insertion sort that looks past them.
  std::vector<size_t> order;
  for (size_t axis = 0; axis < extents.size(); ++axis) {
    size_t place = order.size();
    for (size_t i = order.size(); i > 0 && compare(axis, order[i - 1]) >= 0; --i) {
      if (compare(axis, order[i - 1]) > 0) place = i - 1;
    }
    order.insert(order.begin() + static_cast<std::ptrdiff_t>(place), axis);
  }
  return order;
}

std::vector<size_t> walk_order(const Expression& expression, const Shape& extents,
                               AxisSet reduced) {
  if (expression.has(Kind::contract)) return contraction_order(expression, extents, reduced);
  std::vector<size_t> order = stride_order(expression, extents);
  if (expression[expression.root()].is_indexed()) {
    std::ranges::stable_partition(order, [](size_t axis) { return axis == 0; });
  }
  return order;
}

/// Makes each row axis one with its hidden twin, so that both share their loads and their terms.
void unite_rows(Kernel& kernel, const Fragment& fragment) {
  const std::vector<size_t> rows = fragment.row_axes();
  Substitution change(kernel.extents.size(), kernel.extents);
  for (size_t axis = 0; axis < kernel.extents.size(); ++axis) {
    const auto row = std::ranges::find(rows, axis);
    change.rename(axis, row == rows.end() ? axis : fragment.shape.size() + (row - rows.begin()));
  }
  change_axes(kernel, change, kernel.reduced);
}

/// Puts the axes in walking order, drops the idle ones and merges neighbours that move as one.
void simplify_axes(Kernel& kernel) {
  const bool is_indexed = kernel.root().is_indexed();
  const std::vector<int64_t>& out = kernel.output.address.steps;
  std::vector<size_t> innermost;  // of each run of merged axes
  Shape extents;
  AxisSet reduced = 0;
  for (const size_t axis : walk_order(kernel.expression, kernel.extents, kernel.reduced)) {
    const int64_t extent = kernel.extents[axis];
    const bool is_reduced = contains(kernel.reduced, axis);
    if (out[axis] == 0 && !is_reduced && !(is_indexed && axis == 0)) continue;
    const bool merges = innermost.size() > (is_indexed ? 1 : 0) &&
                        contains(kernel.reduced, innermost.back()) == is_reduced &&
                        out[innermost.back()] == out[axis] * extent &&
                        kernel.expression.can_merge(innermost.back(), axis, extent);
    if (!merges) {
      if (is_reduced) reduced |= only(extents.size());
      innermost.push_back(axis);
      extents.push_back(1);
    }
    innermost.back() = axis;
    extents.back() *= extent;
  }
  Substitution change(kernel.extents.size(), extents);
  for (size_t i = 0; i < innermost.size(); ++i) change.rename(innermost[i], i);
  change_axes(kernel, change, reduced);
}

}  // namespace

int owner(std::span<const Buffer> buffers, int id) {
  while (const std::optional<Buffer::Alias>& alias = buffers[id].alias) id = alias->whole;
  return id;
}

bool Kernel::needs_whole_rows() const {
  std::vector<bool> follows_reduction;
  for (const Term& term : expression.terms()) {
    const bool follows =
        std::ranges::any_of(term.arguments, [&](int each) { return follows_reduction[each]; });
    if (follows && term.reduces()) return true;
    follows_reduction.push_back(follows || term.reduces());
  }
  return (output.axes() & reduced) != 0;
}

std::optional<int> Kernel::narrow_weights() const {
  if (const Term* sum = expression.contraction())
    return sum->widens() ? std::optional(sum->arguments[1]) : std::nullopt;
  if (std::ranges::none_of(expression.terms(), &Term::sums_codes)) return std::nullopt;
  std::optional<int> largest;
  const auto size = [&](int term) { return points(*this, expression[term].access.axes()); };
  for (int term = 0; term < expression.size(); ++term) {
    if (expression[term].kind == Kind::load && (!largest || size(term) > size(*largest)))
      largest = term;
  }
  return largest;
}

AxisSet Kernel::scanned() const {
  const auto scan = std::ranges::find(expression.terms(), Kind::scan, &Term::kind);
  if (scan != expression.terms().end()) return scan->access.axes();
  return producer ? producer->scanned() : 0;
}

std::vector<const Term*> Kernel::loads() const {
  std::vector<const Term*> found = producer ? producer->loads() : std::vector<const Term*>();
  for (const Term& term : expression.terms()) {
    const bool is_produced = producer && term.access.buffer == producer->output.buffer;
    if (term.reads_memory() && !is_produced) found.push_back(&term);
  }
  return found;
}

std::vector<int> Kernel::written() const {
  std::vector<int> found;
  if (const auto& last = producer ? producer->last_state : last_state)
    found.push_back(last->buffer);
  if (stores_produced) found.push_back(producer->output.buffer);
  if (inbox >= 0) found.push_back(inbox);
  found.push_back(output.buffer);
  return found;
}

std::vector<int> Kernel::buffers() const {
  std::vector<int> found;
  for (const Term* load : loads()) found.push_back(load->access.buffer);
  for (const int buffer : written()) found.push_back(buffer);
  return found;
}

void Kernel::rename_buffers(const std::function<int(int)>& name) {
  expression.rename_buffers(name);
  output.buffer = name(output.buffer);
  if (inbox >= 0) inbox = name(inbox);
  if (last_state) last_state->buffer = name(last_state->buffer);
  if (!producer) return;
  Kernel renamed = *producer;
  renamed.rename_buffers(name);
  producer = std::make_shared<const Kernel>(std::move(renamed));
}

int Kernel::custom_buffer(size_t tensor) const {
  return tensor == 0 ? output.buffer : expression[custom->terms[tensor - 1]].access.buffer;
}

std::string Kernel::kind() const {
  if (collective) return std::string(ir::operation_name(*collective));
  if (bracket) return bracket->side == Bracket::Side::opens ? "loop" : "end";
  if (attention) return "attention";
  if (producer) return "chain";
  if (ragged) return "ragged";
  if (custom) return "custom_" + custom->name;
  if (expression.has(Kind::contract)) return "contract";
  if (expression.has(Kind::reduce)) return "reduce";
  if (expression.has(Kind::scan)) return "scan";
  if (expression.has(Kind::gather)) return "gather";
  if (expression.has(Kind::scatter)) return "scatter";
  return root().kind == Kind::load ? "copy" : "map";
}

void change_axes(Kernel& kernel, const Substitution& change, AxisSet reduced) {
  kernel.expression = kernel.expression.substitute(change);
  kernel.output = present(substitute(kernel.output, change));
  if (kernel.last_state) kernel.last_state = substitute(*kernel.last_state, change);
  kernel.extents = change.extents;
  kernel.reduced = reduced;
}

Product::Product(const Kernel& kernel)
    : term(static_cast<int>(kernel.expression.contraction() - kernel.expression.terms().data())),
      streamed(&kernel.expression[kernel.expression[term].arguments[0]]),
      stationary(&kernel.expression[kernel.expression[term].arguments[1]]) {
  const DType last = kernel.expression[kernel.expression[term].arguments.back()].dtype;
  type = kernel.is_scaled() ? fp4_type(last) : chip_type(streamed->dtype);
  const AxisSet kept = first_axes(kernel.extents.size()) & ~kernel.reduced;
  rows = kept & streamed->access.axes() & ~stationary->access.axes();
  columns = kept & stationary->access.axes() & ~streamed->access.axes();
  batch = kept & ~rows & ~columns;
}

int64_t points(const Kernel& kernel, AxisSet axes) {
  int64_t count = 1;
  for (size_t axis = 0; axis < kernel.extents.size(); ++axis) {
    if (contains(axes, axis)) count *= kernel.extents[axis];
  }
  return count;
}

std::vector<size_t> natural_order(const Fragment& fragment) {
  return walk_order(fragment.expression, fragment.extents(), fragment.hidden_axes());
}

Kernel make_kernel(const Fragment& fragment, Access output) {
  output.address.steps.resize(fragment.extents().size());
  Kernel kernel{.extents = fragment.extents(),
                .reduced = fragment.hidden_axes(),
                .expression = fragment.expression,
                .output = std::move(output),
                .nodes = fragment.nodes};
  if (fragment.has_rows()) unite_rows(kernel, fragment);
  simplify_axes(kernel);
  return kernel;
}

void make_ragged(Kernel& kernel, const ir::RaggedContract& product) {
  Access table = kernel.expression.ragged_sum()->access;
  const size_t rows = std::countr_zero(table.axes() & ~kernel.reduced);
  const size_t groups = std::countr_zero(table.axes() & kernel.reduced);
  std::ranges::fill(table.address.steps, 0);
  const Term root = kernel.root();
  kernel.ragged = {{kernel.extents[rows], kernel.extents[groups], product.block, product.choices,
                    product.all_groups, product.parts},
                   kernel.expression.add(Term::load(table, DType::int32)),
                   rows,
                   groups};
  kernel.expression.add(root);
  kernel.flops /= product.parts;
  if (kernel.expression.has(Kind::contract)) kernel.max_macs = kernel.flops / 2;
}

}  // namespace tilery::compiler
