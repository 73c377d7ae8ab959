#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <vector>

#include "tilery/compiler/tensor_type.hpp"

namespace tilery::cpu {

/// Where elements lie: element `i` is `sum(strides[j] * i[j])` elements from the first.
struct Layout {
  Shape shape;
  std::vector<int64_t> strides;

  static Layout dense(const Shape& shape);
  [[nodiscard]] int64_t elements() const;
  /// Only `axes`, in that order.
  [[nodiscard]] Layout select(const std::vector<int64_t>& axes) const;
  /// The same positions in the same order, with as few axes as can be, and at least one.
  [[nodiscard]] Layout merged() const;
};

/// A strided window on host memory. Copies share the memory.
struct Tensor {
  DType dtype = DType::fp32;
  Layout layout;
  const std::byte* data = nullptr;
  std::shared_ptr<const void> owner;  ///< null if the memory is the caller's

  [[nodiscard]] const std::byte* at(int64_t position) const {
    return data + position * dtype_bytes(dtype);
  }
  /// Whether the memory can be read through a `float*`.
  [[nodiscard]] bool holds_floats() const {
    return dtype == DType::fp32 && reinterpret_cast<uintptr_t>(data) % alignof(float) == 0;
  }
};

/// A dense tensor in new memory, which its maker fills through `bytes`.
struct NewTensor {
  /// Throws `std::bad_alloc`.
  explicit NewTensor(const TensorType& type);

  Tensor tensor;
  std::byte* bytes = nullptr;
};

}  // namespace tilery::cpu
