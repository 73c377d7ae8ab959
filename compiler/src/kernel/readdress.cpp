#include "kernel/readdress.hpp"

#include <algorithm>
#include <array>
#include <bit>

namespace tilery::compiler {
namespace {

// More axes than this slow the search, and seldom fit an instruction's dimensions.
constexpr size_t kMaxAxes = 8;

std::vector<const Access*> accesses_to(const Kernel& kernel, int buffer) {
  std::vector<const Access*> found;
  if (kernel.output.buffer == buffer) found.push_back(&kernel.output);
  for (const Term& term : kernel.expression.terms()) {
    if (term.reads(buffer)) found.push_back(&term.access);
  }
  return found;
}

bool can_split(const Kernel& kernel, size_t axis) {
  if (kernel.ragged || kernel.extents.size() >= kMaxAxes || contains(kernel.scanned(), axis) ||
      (axis == 0 && kernel.root().is_indexed()))
    return false;
  return std::ranges::none_of(kernel.expression.terms(), [&](const Term& term) {
    return term.reads_memory() &&
           std::ranges::any_of(box_sides(term.access, kernel.extents).value(),
                               [&](const Side& side) {
                                 return side.steps[axis] != 0 && (side.bounds || side.is_window());
                               });
  });
}

void split(Kernel& kernel, size_t axis, int64_t inner) {
  Shape extents = kernel.extents;
  extents[axis] /= inner;
  extents.insert(extents.begin() + static_cast<std::ptrdiff_t>(axis) + 1, inner);
  Substitution change(kernel.extents.size(), extents);
  for (size_t old = 0; old < kernel.extents.size(); ++old) {
    change.rename(old, old < axis ? old : old + 1);
  }
  change.old_axes[axis].steps[axis] = inner;
  change_axes(kernel, change,
              (kernel.reduced & first_axes(axis + 1)) | (kernel.reduced >> axis << (axis + 1)));
}

/// False if the position along `inner` or `middle` would carry into the next.
bool transpose(Access& access, const Shape& extents, int64_t middle, int64_t inner) {
  std::array<int64_t, 2> last{};
  const auto move = [&](int64_t& distance, int64_t times) {
    const int64_t along_inner = distance % inner;
    const int64_t along_middle = distance / inner % middle;
    last[0] += along_inner * times;
    last[1] += along_middle * times;
    const bool is_forward = distance >= 0;
    distance += along_inner * (middle - 1) - along_middle * (inner - 1);
    return is_forward;
  };
  bool is_plain = access.guards.empty() && move(access.address.offset, 1);
  for (size_t axis = 0; is_plain && axis < extents.size(); ++axis) {
    is_plain = move(access.address.steps[axis], extents[axis] - 1);
  }
  return is_plain && last[0] < inner && last[1] < middle;
}

/// For a tile whose innermost axis in the scratchpad is the last of `inner` that it has.
double access_cycles(const Access& access, const Shape& extents, AxisSet inner, int64_t width) {
  const std::vector<int64_t>& steps = access.address.steps;
  const AxisSet axes = axes_of(steps);
  double elements = 1;
  for (size_t axis = 0; axis < extents.size(); ++axis) {
    if (contains(axes, axis)) elements *= static_cast<double>(extents[axis]);
  }
  const auto unit = static_cast<size_t>(std::ranges::find(steps, 1) - steps.begin());
  if (unit == steps.size()) return elements;

  int64_t run = 1;
  for (size_t axis = unit + 1; axis-- > 0;) {
    if (steps[axis] == 0) continue;
    if (steps[axis] != run) break;
    run *= extents[axis];
  }
  // The transposer moves a column a cycle.
  const size_t lane = std::bit_width((axes & inner) != 0 ? axes & inner : axes) - 1;
  return elements / static_cast<double>(std::min({run, lane == unit ? run : extents[lane], width}));
}

}  // namespace

bool split_at(Kernel& kernel, int buffer, int64_t boundary) {
  for (size_t axis = 0; axis < kernel.extents.size(); ++axis) {
    for (const Access* access : accesses_to(kernel, buffer)) {
      const int64_t step = access->address.steps[axis];
      const int64_t extent = kernel.extents[axis];
      if (step <= 0 || step >= boundary || step * (extent - 1) < boundary) continue;
      if (boundary % step != 0 || extent % (boundary / step) != 0 || !can_split(kernel, axis)) {
        return false;
      }
      split(kernel, axis, boundary / step);
      return split_at(kernel, buffer, boundary);
    }
  }
  return true;
}

std::optional<Kernel> with_buffer_turned(Kernel kernel, int buffer, int64_t middle, int64_t inner) {
  if (!(kernel.is_nest() || kernel.ragged) || kernel.root().is_indexed() ||
      !split_at(kernel, buffer, inner) || !split_at(kernel, buffer, middle * inner)) {
    return std::nullopt;
  }
  bool is_affine =
      kernel.output.buffer != buffer || transpose(kernel.output, kernel.extents, middle, inner);
  kernel.expression = with_terms(kernel.expression, [&](int /*number*/, Term& term) {
    if (!is_affine || !term.reads(buffer)) return;
    is_affine = !slides(term.access, kernel.extents) &&
                transpose(term.access, kernel.extents, middle, inner) &&
                !slides(term.access, kernel.extents);
  });
  return is_affine ? std::optional(std::move(kernel)) : std::nullopt;
}

double transfer_cycles(const Kernel& kernel, const arch::ChipSpec& chip) {
  const Expression& expression = kernel.expression;
  const Term* sum = expression.contraction();
  const bool contracts = sum != nullptr;
  const auto cycles = [&](const Access& access, DType dtype, bool is_streamed) {
    const int64_t port = std::min(chip.network.port_width, chip.scratchpad_width());
    const AxisSet inner = contracts && !is_streamed ? ~kernel.reduced : ~AxisSet{0};
    return access_cycles(access, kernel.extents, inner,
                         std::max<int64_t>(port / arch::element_bytes(chip_type(dtype)), 1));
  };
  double total = cycles(kernel.output, kernel.root().dtype, false);
  for (int term = 0; term < expression.size(); ++term) {
    if (!expression[term].reads_memory()) continue;
    // How many of a ragged product's matrices are read is not known, and would hide the rest.
    if (kernel.ragged && contains(expression[term].access.axes(), kernel.ragged->group_axis))
      continue;
    total += cycles(expression[term].access, expression[term].dtype,
                    contracts && sum->arguments[0] == term);
  }
  return total;
}

}  // namespace tilery::compiler
