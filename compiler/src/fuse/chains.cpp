#include "fuse/chains.hpp"

#include <algorithm>
#include <bit>

#include "kernel/buffer_users.hpp"

namespace tilery::compiler {
namespace {

/// The innermost module that holds both.
std::string common_source(const std::string& a, const std::string& b) {
  const std::string first = a + '.';
  const std::string second = b + '.';
  const std::string shared(first.begin(), std::ranges::mismatch(first, second).in1);
  return shared.substr(0, shared.find('.') == std::string::npos ? 0 : shared.rfind('.'));
}

}  // namespace

std::optional<Kernel> chain(const Kernel& first, const Kernel& second) {
  const auto multiplies = [](const Kernel& kernel) {
    return kernel.is_nest() && kernel.expression.contraction() != nullptr &&
           std::has_single_bit(Product(kernel).columns);
  };
  if (!multiplies(first) || !multiplies(second)) return std::nullopt;
  const int link = only_load(second, first.output.buffer);
  const size_t hidden = std::countr_zero(Product(first).columns);
  const size_t columns = std::countr_zero(Product(second).columns);
  const auto is_link = [&](const Term& term) {
    return std::ranges::count(term.arguments, link) > 0;
  };
  const auto is_overwritten = [&](const Term* load) {
    return load->access.buffer == second.output.buffer;
  };
  if (link != second.expression.contraction()->arguments[0] ||
      std::ranges::count_if(second.expression.terms(), is_link) != 1 ||
      std::ranges::any_of(first.loads(), is_overwritten)) {
    return std::nullopt;
  }
  const Access& read = second.expression[link].access;
  const AffineIndex& written = first.output.address;
  if (!read.guards.empty() || read.address.offset != written.offset ||
      second.expression[link].dtype != first.root().dtype ||
      (read.axes() | only(columns)) != first_axes(second.extents.size())) {
    return std::nullopt;
  }

  Shape extents = first.extents;
  extents.insert(extents.begin() + static_cast<std::ptrdiff_t>(hidden), second.extents[columns]);
  Substitution of_first(first.extents.size(), extents);
  Substitution of_second(second.extents.size(), extents);
  of_second.rename(columns, hidden);
  AxisSet summed = 0;
  for (size_t axis = 0; axis < first.extents.size(); ++axis) {
    const size_t own = axis < hidden ? axis : axis + 1;
    of_first.rename(axis, own);
    if (contains(first.reduced, axis)) {
      summed |= only(own);
      continue;
    }
    // Each of the second's axes runs over one or more of the first's.
    const int64_t step = written.steps[axis];
    size_t other = 0;
    for (; other < second.extents.size(); ++other) {
      const int64_t unit = read.address.steps[other];
      if (unit > 0 && step >= unit && step % unit == 0 && step < unit * second.extents[other])
        break;
    }
    if (other == second.extents.size() || contains(second.reduced, other) != (axis == hidden))
      return std::nullopt;
    of_second.old_axes[other].steps[own] = step / read.address.steps[other];
  }
  for (size_t axis = 0; axis < second.extents.size(); ++axis) {
    int64_t points = 1;
    for (size_t own = 0; own < extents.size(); ++own)
      points *= of_second.old_axes[axis].steps[own] != 0 ? extents[own] : 1;
    if (points != second.extents[axis] ||
        reach(of_second.old_axes[axis], extents).second != points - 1)
      return std::nullopt;
  }

  const auto producer = std::make_shared<Kernel>(first);
  change_axes(*producer, of_first, summed);
  Kernel both = second;
  change_axes(both, of_second, only(hidden + 1));
  both.producer = producer;
  for (const Term* load : both.loads()) {
    if (!box_sides(load->access, extents)) return std::nullopt;
  }
  both.nodes.insert(both.nodes.end(), first.nodes.begin(), first.nodes.end());
  both.flops += first.flops;
  both.source = common_source(first.source, second.source);
  return both;
}

}  // namespace tilery::compiler
