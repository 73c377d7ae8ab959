// The primitives that make or move elements, but for views.
#include <fmt/core.h>

#include <cstring>
#include <optional>
#include <utility>

#include "cpu/numbers.hpp"
#include "cpu/operations.hpp"

namespace tilery::cpu {
namespace {

template <int64_t kWidth>
void copy_elements(const Tensor& source, std::byte* to, const Layout& layout, ProgressPoll& poll) {
  Walk reads(source.layout);
  Walk writes(layout);
  const int64_t read_step = reads.stride() * kWidth;
  const int64_t write_step = writes.stride() * kWidth;
  const auto copy_run = [=](const std::byte* from, std::byte* into, int64_t length) {
    if (read_step == kWidth && write_step == kWidth) {
      std::memcpy(into, from, length * kWidth);
      return;
    }
    for (int64_t i = 0; i < length; ++i) {
      std::memcpy(into + i * write_step, from + i * read_step, kWidth);
    }
  };
  poll.in_blocks(layout.elements(), [&](int64_t count) {
    writes.runs(count, [&](int64_t, int64_t write_at, int64_t write_length) {
      reads.runs(write_length, [&](int64_t done, int64_t read_at, int64_t length) {
        copy_run(source.data + read_at * kWidth, to + write_at * kWidth + done * write_step,
                 length);
      });
    });
  });
}

Tensor made_dense(const Tensor& source, ProgressPoll& poll) {
  if (source.layout.merged().strides == std::vector<int64_t>{1}) return source;
  return dense_copy(source, poll).tensor;
}

// Calls `visit` with each of `indices` in turn, once it is known to be one of `count` rows.
template <typename Visit>
void for_each_row(const Tensor& indices, int64_t count, ProgressPoll& poll, const Visit& visit) {
  Reader reader(indices);
  Block<int64_t> rows;
  poll.in_blocks(indices.layout.elements(), [&](int64_t size) {
    reader.read(size, rows.data());
    for (const int64_t row : std::span(rows).first(size)) {
      if (row < 0 || row >= count) {
        throw DataError(fmt::format("the index {} is out of range for {} rows", row, count));
      }
      visit(row);
    }
  });
}

TensorType row_type(const Tensor& tensor) {
  return {tensor.dtype, {tensor.layout.shape.begin() + 1, tensor.layout.shape.end()}};
}

template <typename Number>
Tensor add_rows(const Tensor& target, const Tensor& indices, const Tensor& updates,
                ProgressPoll& poll) {
  std::vector<Number> totals(target.layout.elements());
  Number* next = totals.data();
  Reader start(target);
  poll.in_blocks(std::ssize(totals),
                 [&](int64_t count) { start.read(count, std::exchange(next, next + count)); });
  const int64_t width = row_type(target).elements();
  Reader reader(updates);
  Block<Number> values;
  for_each_row(indices, target.layout.shape[0], poll, [&](int64_t row) {
    Number* total = totals.data() + row * width;
    poll.in_blocks(width, [&](int64_t count) {
      reader.read(count, values.data());
      for (int64_t i = 0; i < count; ++i, ++total) *total = plus(*total, values[i]);
    });
  });
  Writer out({target.dtype, target.layout.shape});
  next = totals.data();
  poll.in_blocks(std::ssize(totals),
                 [&](int64_t count) { out.write(count, std::exchange(next, next + count)); });
  return out.tensor();
}

// Strides that give `shape` to the elements of a layout, if each new axis lies within one of its.
std::optional<Layout> split(const Layout& layout, const Shape& shape) {
  Layout left = layout.merged();
  Layout result{shape, std::vector<int64_t>(shape.size())};
  for (size_t axis = shape.size(); axis-- > 0;) {
    if (shape[axis] <= 1) continue;
    if (left.shape.back() % shape[axis] != 0) return std::nullopt;
    result.strides[axis] = left.strides.back();
    left.shape.back() /= shape[axis];
    left.strides.back() *= shape[axis];
    if (left.shape.back() == 1) {
      left.shape.pop_back();
      left.strides.pop_back();
    }
  }
  return result;
}

// `values` has no axes, or one.
Tensor repeated(Tensor values, const Shape& shape) {
  values.layout = {shape, std::vector<int64_t>(shape.size())};
  return values;
}

}  // namespace

void copy(const Tensor& source, std::byte* to, const Layout& layout, ProgressPoll& poll) {
  switch (dtype_bytes(source.dtype)) {
    case 1: return copy_elements<1>(source, to, layout, poll);
    case 2: return copy_elements<2>(source, to, layout, poll);
    case 4: return copy_elements<4>(source, to, layout, poll);
    default: return copy_elements<8>(source, to, layout, poll);
  }
}

NewTensor dense_copy(const Tensor& source, ProgressPoll& poll) {
  NewTensor result({source.dtype, source.layout.shape});
  copy(source, result.bytes, result.tensor.layout, poll);
  return result;
}

Tensor constant(double value, const TensorType& type) {
  Writer writer({type.dtype, {}});
  with_number(type.dtype, [&]<typename Number>(Number) {
    const auto number = static_cast<Number>(value);
    writer.write(1, &number);
  });
  return repeated(writer.tensor(), type.shape);
}

Tensor iota(int64_t axis, const TensorType& type, ProgressPoll& poll) {
  const int64_t length = type.elements() == 0 ? 0 : type.shape[axis];
  Writer writer({type.dtype, {length}});
  Walk walk(writer.tensor().layout);
  Block<int64_t> positions;
  poll.in_blocks(length, [&](int64_t count) {
    walk.positions(count, positions.data());
    writer.write(count, positions.data());
  });
  Tensor result = repeated(writer.tensor(), type.shape);
  result.layout.strides[axis] = 1;
  return result;
}

Tensor reshape(const Tensor& source, const TensorType& type, ProgressPoll& poll) {
  const std::optional<Layout> layout = split(source.layout, type.shape);
  Tensor result = layout ? source : made_dense(source, poll);
  result.layout = layout.value_or(Layout::dense(type.shape));
  return result;
}

Tensor gather(const Tensor& source, const Tensor& indices, const TensorType& type,
              ProgressPoll& poll) {
  const Tensor table = made_dense(source, poll);
  const int64_t row_bytes = row_type(source).bytes();
  const NewTensor result(type);
  std::byte* to = result.bytes;
  for_each_row(indices, source.layout.shape[0], poll, [&](int64_t row) {
    to = std::copy_n(table.data + row * row_bytes, row_bytes, to);
    poll.beat(row_bytes / 4);
  });
  return result.tensor;
}

Tensor scatter(ScatterOp op, const Tensor& target, const Tensor& indices, const Tensor& updates,
               ProgressPoll& poll) {
  if (op == ScatterOp::add) {
    return with_number(target.dtype, [&]<typename Number>(Number) {
      return add_rows<Number>(target, indices, updates, poll);
    });
  }
  const NewTensor result = dense_copy(target, poll);
  const Tensor rows = made_dense(updates, poll);
  const int64_t row_bytes = row_type(target).bytes();
  const std::byte* from = rows.data;
  for_each_row(indices, target.layout.shape[0], poll, [&](int64_t row) {
    std::copy_n(std::exchange(from, from + row_bytes), row_bytes, result.bytes + row * row_bytes);
    poll.beat(row_bytes / 4);
  });
  return result.tensor;
}

Tensor concatenate(std::span<const Tensor> parts, int64_t axis, const TensorType& type,
                   ProgressPoll& poll) {
  const NewTensor result(type);
  const std::vector<int64_t>& strides = result.tensor.layout.strides;
  std::byte* to = result.bytes;
  for (const Tensor& part : parts) {
    if (part.layout.elements() == 0) continue;
    copy(part, to, {part.layout.shape, strides}, poll);
    to += part.layout.shape[axis] * strides[axis] * dtype_bytes(type.dtype);
  }
  return result.tensor;
}

}  // namespace tilery::cpu
