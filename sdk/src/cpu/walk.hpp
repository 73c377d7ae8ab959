// Visiting a tensor's elements in row-major order, a block at a time.
#pragma once

#include <algorithm>
#include <array>
#include <cstdint>

#include "cpu/tensor.hpp"
#include "tilery/compiler/graph.hpp"

namespace tilery::cpu {

/// Small enough that a few blocks stay in the first-level cache.
inline constexpr int64_t kBlockSize = 512;
template <typename Number>
using Block = std::array<Number, kBlockSize>;

/// Yields the positions of a layout's elements, as evenly spaced runs.
class Walk {
 public:
  explicit Walk(const Layout& layout) : layout_(layout.merged()) {}

  /// The distance between the elements of a run.
  [[nodiscard]] int64_t stride() const { return layout_.strides.back(); }
  /// The length of the longest run.
  [[nodiscard]] int64_t run_length() const { return layout_.shape.back(); }
  [[nodiscard]] bool is_one_run() const { return layout_.shape.size() == 1; }

  /// Makes element number `first` the next.
  void seek(int64_t first) {
    position_ = 0;
    for (size_t axis = layout_.shape.size(); axis-- > 0;) {
      index_[axis] = first % layout_.shape[axis];
      first /= layout_.shape[axis];
      position_ += index_[axis] * layout_.strides[axis];
    }
  }

  /// Covers the next `count` elements by calls of `visit(done, position, length)`, where `done`
  /// counts those that earlier calls covered.
  template <typename Visit>
  void runs(int64_t count, const Visit& visit) {
    const size_t last = layout_.shape.size() - 1;
    for (int64_t done = 0; done < count;) {
      const int64_t length = std::min(count - done, run_length() - index_[last]);
      visit(done, position_, length);
      done += length;
      index_[last] += length;
      position_ += length * stride();
      for (size_t axis = last; axis > 0 && index_[axis] == layout_.shape[axis]; --axis) {
        position_ += layout_.strides[axis - 1] - index_[axis] * layout_.strides[axis];
        index_[axis] = 0;
        ++index_[axis - 1];
      }
    }
  }

  /// Writes the positions of the next `count` elements.
  void positions(int64_t count, int64_t* to) {
    runs(count, [&, step = stride()](int64_t done, int64_t position, int64_t length) {
      for (int64_t i = 0; i < length; ++i) to[done + i] = position + i * step;
    });
  }

 private:
  Layout layout_;
  std::array<int64_t, Graph::kMaxRank> index_{};
  int64_t position_ = 0;
};

/// Reads a tensor as the type it is computed in: `double` or `int64_t`.
class Reader {
 public:
  explicit Reader(const Tensor& tensor)
      : dtype_(tensor.dtype), data_(tensor.data), walk_(tensor.layout) {}

  template <typename Number>
  void read(int64_t count, Number* to);

 private:
  DType dtype_;
  const std::byte* data_;
  Walk walk_;
};

/// Fills a new dense tensor from the type it is computed in. Floats round to fp32 and then to their
/// own type; integers wrap; bool is whether the number is other than 0.
class Writer {
 public:
  explicit Writer(const TensorType& type) : made_(type) {}

  template <typename Number>
  void write(int64_t count, const Number* from);
  [[nodiscard]] const Tensor& tensor() const { return made_.tensor; }

 private:
  NewTensor made_;
  int64_t written_ = 0;
};

}  // namespace tilery::cpu
