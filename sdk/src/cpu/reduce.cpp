// Reductions and scans. Both fold each element of the source into one of an array of totals.
#include <limits>

#include "cpu/numbers.hpp"
#include "cpu/operations.hpp"
#include "cpu/simd.hpp"

namespace tilery::cpu {
namespace {

template <typename Number>
Number identity(ReduceOp op) {
  using Limits = std::numeric_limits<Number>;
  if (op == ReduceOp::sum) return 0;
  if (op == ReduceOp::max) return Limits::has_infinity ? -Limits::infinity() : Limits::min();
  return Limits::has_infinity ? Limits::infinity() : Limits::max();
}

// Folds `values` into totals that lie `stride` apart, and replaces each by its running total.
template <typename Number, Number (*kCombine)(Number, Number)>
void fold_run(std::span<Number> values, Number* totals, int64_t stride) {
  if (stride == 0) {
    Number total = *totals;
    for (Number& value : values) value = total = kCombine(total, value);
    *totals = total;
    return;
  }
  for (int64_t i = 0; i < std::ssize(values); ++i) {
    values[i] = totals[i * stride] = kCombine(totals[i * stride], values[i]);
  }
}

// Does in vectors what they can of a reduction's `fold_run`, and returns the values that are left.
std::span<double> fold_in_vectors(ReduceOp op, std::span<double> values, double* totals,
                                  int64_t stride) {
  constexpr size_t kVector = 8;
  while (stride == 0 && values.size() >= 2 * kVector) {
    const size_t count = values.size() / (2 * kVector) * kVector;
    simd::combine(op, values.data(), values.last(count).data(), count);
    values = values.first(values.size() - count);
  }
  if (stride != 1) return values;
  const size_t count = values.size() / kVector * kVector;
  if (count > 0)
    simd::combine(op, totals + values.size() - count, values.last(count).data(), count);
  return values.first(values.size() - count);
}

// Where in the dense totals each element of a tensor of `shape` goes.
struct Totals {
  Totals(const Shape& shape, const std::vector<int64_t>& folded_axes) {
    Shape kept = shape;
    for (const int64_t axis : folded_axes) kept[axis] = 1;
    layout = Layout::dense(kept);
    count = layout.elements();
    layout.shape = shape;
    for (const int64_t axis : folded_axes) layout.strides[axis] = 0;
  }

  Layout layout;
  int64_t count = 0;
};

// Returns the totals, and writes the running totals to `running` if there is one.
template <typename Number>
std::vector<Number> fold(ReduceOp op, const Tensor& source, const Totals& where, Writer* running,
                         ProgressPoll& poll) {
  auto* fold_values = fold_run<Number, plus>;
  if (op == ReduceOp::max) fold_values = fold_run<Number, greater>;
  if (op == ReduceOp::min) fold_values = fold_run<Number, lesser>;
  std::vector<Number> totals;
  totals.reserve(where.count);
  poll.in_blocks(where.count,
                 [&](int64_t count) { totals.insert(totals.end(), count, identity<Number>(op)); });
  Reader reader(source);
  Walk walk(where.layout);
  Block<Number> values;
  poll.in_blocks(source.layout.elements(), [&](int64_t count) {
    reader.read(count, values.data());
    walk.runs(count, [&](int64_t done, int64_t position, int64_t length) {
      std::span<Number> run = std::span(values).subspan(done, length);
      if constexpr (std::is_same_v<Number, double>) {
        if (running == nullptr) run = fold_in_vectors(op, run, &totals[position], walk.stride());
      }
      fold_values(run, &totals[position], walk.stride());
    });
    if (running != nullptr) running->write(count, values.data());
  });
  return totals;
}

// The axes, with the short ones (such as a pooling window's) first, so that runs are long.
std::vector<int64_t> short_axes_first(const Shape& shape) {
  constexpr int64_t kShort = 4;
  std::vector<int64_t> order;
  for (const bool is_short : {true, false}) {
    for (int64_t axis = 0; axis < std::ssize(shape); ++axis) {
      if ((shape[axis] <= kShort) == is_short) order.push_back(axis);
    }
  }
  return order;
}

}  // namespace

Tensor reduce(const ir::Reduce& reduce, const Tensor& source, const TensorType& type,
              ProgressPoll& poll) {
  const std::vector<int64_t> order = short_axes_first(source.layout.shape);
  Totals where(source.layout.shape, reduce.axes);
  where.layout = where.layout.select(order);
  Tensor reordered = source;
  reordered.layout = source.layout.select(order);
  Writer out(type);
  with_number(type.dtype, [&]<typename Number>(Number) {
    const std::vector<Number> totals = fold<Number>(reduce.op, reordered, where, nullptr, poll);
    const Number* next = totals.data();
    poll.in_blocks(where.count, [&](int64_t count) {
      out.write(count, next);
      next += count;
    });
  });
  return out.tensor();
}

Tensor scan(const ir::Scan& scan, const Tensor& source, const TensorType& type,
            ProgressPoll& poll) {
  Writer out(type);
  if (type.elements() == 0) return out.tensor();
  with_number(type.dtype, [&]<typename Number>(Number) {
    fold<Number>(scan.op, source, Totals(type.shape, {scan.axis}), &out, poll);
  });
  return out.tensor();
}

}  // namespace tilery::cpu
