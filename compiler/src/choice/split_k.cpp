#include <algorithm>

#include "choice/rewrites.hpp"
#include "lower/memory_plan.hpp"
#include "tilery/arch/invariant.hpp"
#include "tilery/arch/numbers.hpp"

namespace tilery::compiler {
namespace {

using Kind = Term::Kind;

int reducing_term(const Kernel& kernel) {
  const std::vector<Term>& terms = kernel.expression.terms();
  return static_cast<int>(std::ranges::find_if(terms, &Term::reduces) - terms.begin());
}

/// Adds `term` of `from` and all that it needs. A term that is `placed` already is not added again.
int add_with_arguments(const Expression& from, int term, std::vector<int>& placed, Expression& to) {
  if (placed[term] >= 0) return placed[term];
  Term copy = from[term];
  for (int& argument : copy.arguments) argument = add_with_arguments(from, argument, placed, to);
  return placed[term] = to.add(std::move(copy));
}

/// Partial results stay as wide as they are in the lanes.
DType partial_type(DType dtype) {
  return is_float(dtype) ? DType::fp32 : dtype == DType::int64 ? dtype : DType::int32;
}

/// `count` stretches of `length` along the split axis, the first of which is number `number`.
struct Stretches {
  int64_t number = 0;
  int64_t start = 0;
  int64_t count = 1;
  int64_t length = 1;
};

class Splitter {
 public:
  Splitter(Kernel kernel, size_t axis)
      : kernel_(std::move(kernel)),
        axis_(axis),
        term_(reducing_term(kernel_)),
        type_(partial_type(kernel_.expression[term_].dtype)),
        partials_{.address = {0, Shape(kernel_.extents.size())}} {
    for (size_t each = kernel_.extents.size(); each-- > 0;) {
      if (contains(kernel_.reduced, each)) continue;
      partials_.address.steps[each] = results_;
      results_ *= kernel_.extents[each];
    }
  }

  /// Whether the last stretch can run past the end of the axis, with the loads filling in zeros.
  [[nodiscard]] bool can_pad() const {
    const Term& sum = kernel_.expression[term_];
    return sum.kind == Kind::contract && sum.arguments.size() == 2 &&
           std::ranges::all_of(sum.arguments, [&](int operand) {
             const Term& load = kernel_.expression[operand];
             const auto is_bounded = [&](const Guard& guard) { return guard.steps[axis_] != 0; };
             return load.access.address.steps[axis_] != 0 &&
                    (load.access.guards.empty() || load.access.fill == 0) &&
                    std::ranges::none_of(load.access.guards, is_bounded);
           });
  }

  std::vector<Kernel> run(const std::vector<Stretches>& all, std::vector<Buffer>& buffers) {
    const int64_t parts = all.back().number + all.back().count;
    partials_.buffer = add_temporary(chip_bytes({type_, {parts, results_}}), kernel_, buffers);
    std::vector<Kernel> kernels;
    for (const Stretches& stretches : all) {
      std::optional<Kernel> partial = reduce(stretches);
      if (!partial) return {};
      kernels.push_back(std::move(*partial));
    }
    kernels.push_back(combine(parts));
    kernels[0].flops = kernel_.flops;
    return kernels;
  }

 private:
  [[nodiscard]] Kernel like_the_whole(Kernel part) const {
    part.is_setup = kernel_.is_setup;
    part.nodes = kernel_.nodes;
    part.source = kernel_.source;
    part.spare_sram = kernel_.spare_sram;
    part.workspace_end = kernel_.workspace_end;
    return part;
  }

  /// The stretch's number is a new outermost axis, and the others keep their order.
  [[nodiscard]] std::optional<Kernel> reduce(const Stretches& stretches) const {
    Kernel part;
    std::vector<size_t> old_axes;
    if (stretches.count > 1) part.extents.push_back(stretches.count);
    for (size_t axis = 0; axis < kernel_.extents.size(); ++axis) {
      const int64_t extent = axis == axis_ ? stretches.length : kernel_.extents[axis];
      if (extent == 1) continue;
      if (contains(kernel_.reduced, axis)) part.reduced |= only(part.extents.size());
      part.extents.push_back(extent);
      old_axes.push_back(axis);
    }
    Substitution change(kernel_.extents.size(), part.extents);
    const size_t first = part.extents.size() - old_axes.size();
    for (size_t i = 0; i < old_axes.size(); ++i) change.rename(old_axes[i], first + i);
    AffineIndex& position = change.old_axes[axis_];
    position.offset = stretches.start;
    part.output = present(substitute(partials_, change));
    part.output.address.offset = stretches.number * results_;
    if (stretches.count > 1) {
      position.steps[0] = stretches.length;
      part.output.address.steps[0] = results_;
    }

    Expression sum;
    std::vector<int> placed(kernel_.expression.size(), -1);
    add_with_arguments(kernel_.expression, term_, placed, sum);
    const int loads = sum.count(Kind::load);
    sum = sum.substitute(change);
    const bool pads = stretches.start + stretches.count * stretches.length > kernel_.extents[axis_];
    for (Term term : sum.terms()) {
      if (term.reduces()) term.dtype = type_;
      if (pads && term.reads_memory()) {
        term.access.fill = 0;
        term.access.guard(position, kernel_.extents[axis_], part.extents);
      }
      if (term.reads_memory() && !box_sides(term.access, part.extents)) return std::nullopt;
      part.expression.add(std::move(term));
    }
    // A stretch that is all padding has constants where its loads were.
    const bool is_whole = part.expression.size() == sum.size() && part.reduced != 0 &&
                          sum.count(Kind::load) == loads &&
                          part.expression.axes(part.reduced).back() == part.output.axes();
    return is_whole ? std::optional(like_the_whole(std::move(part))) : std::nullopt;
  }

  [[nodiscard]] Kernel combine(int64_t parts) const {
    Fragment total{.hidden = {parts}};
    std::vector<size_t> kept;
    for (size_t axis = 0; axis < kernel_.extents.size(); ++axis) {
      if (contains(kernel_.reduced, axis)) continue;
      kept.push_back(axis);
      total.shape.push_back(kernel_.extents[axis]);
    }
    Substitution change(kernel_.extents.size(), total.extents());
    for (size_t i = 0; i < kept.size(); ++i) change.rename(kept[i], i);

    // The parts take the place of the split axis, which nothing after the sum depends on.
    change.rename(axis_, kept.size());
    Access each = partials_;
    each.address.steps[axis_] = results_;
    const Term& whole = kernel_.expression[term_];
    Expression rest;
    std::vector<int> placed(kernel_.expression.size(), -1);
    placed[term_] = rest.add({.kind = Kind::reduce,
                              .dtype = whole.dtype,
                              .arguments = {rest.add(Term::load(each, type_))},
                              .reduce_op = whole.reduce_op});
    add_with_arguments(kernel_.expression, kernel_.expression.root(), placed, rest);
    total.expression = rest.substitute(change);
    return like_the_whole(make_kernel(total, present(substitute(kernel_.output, change))));
  }

  Kernel kernel_;
  size_t axis_;
  int term_;
  DType type_;
  Access partials_;  // of the first part
  int64_t results_ = 1;
};

}  // namespace

bool can_split_k(const Kernel& kernel) {
  if (std::ranges::count_if(kernel.expression.terms(), &Term::reduces) != 1) return false;
  const AxisSet kept = first_axes(kernel.extents.size()) & ~kernel.reduced;
  return kernel.reduced != 0 && kernel.output.axes() == kept &&
         kernel.expression.axes(kernel.reduced)[reducing_term(kernel)] == kept;
}

std::vector<Kernel> split_k(const Kernel& kernel, size_t axis, int64_t parts, int64_t granule,
                            std::vector<Buffer>& buffers) {
  Splitter splitter(kernel, axis);
  const int64_t extent = kernel.extents[axis];
  if (extent % parts == 0) return splitter.run({{0, 0, parts, extent / parts}}, buffers);
  if (splitter.can_pad()) {
    const int64_t length = arch::round_up(arch::ceil_div(extent, parts), granule);
    if (length >= extent) return {};
    return splitter.run({{0, 0, arch::ceil_div(extent, length), length}}, buffers);
  }
  // What is left over has a kernel of its own, which needs two terms to be a reduction.
  const int64_t length = (extent - 2) / parts;
  if (length == 0) return {};
  return splitter.run({{0, 0, parts, length}, {parts, parts * length, 1, extent - parts * length}},
                      buffers);
}

}  // namespace tilery::compiler
