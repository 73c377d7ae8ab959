#include "cpu/tensor.hpp"

#include <functional>
#include <numeric>
#include <utility>

#include "cpu/memory.hpp"

namespace tilery::cpu {

Layout Layout::dense(const Shape& shape) {
  Layout layout{shape, std::vector<int64_t>(shape.size())};
  std::exclusive_scan(shape.rbegin(), shape.rend(), layout.strides.rbegin(), int64_t{1},
                      std::multiplies());
  return layout;
}

int64_t Layout::elements() const {
  return std::accumulate(shape.begin(), shape.end(), int64_t{1}, std::multiplies());
}

Layout Layout::select(const std::vector<int64_t>& axes) const {
  Layout part;
  for (const int64_t axis : axes) {
    part.shape.push_back(shape[axis]);
    part.strides.push_back(strides[axis]);
  }
  return part;
}

Layout Layout::merged() const {
  if (elements() <= 1) return dense({elements()});
  Layout result;
  for (size_t axis = 0; axis < shape.size(); ++axis) {
    if (shape[axis] == 1) continue;
    if (!result.shape.empty() && result.strides.back() == shape[axis] * strides[axis]) {
      result.shape.back() *= shape[axis];
      result.strides.back() = strides[axis];
    } else {
      result.shape.push_back(shape[axis]);
      result.strides.push_back(strides[axis]);
    }
  }
  return result;
}

NewTensor::NewTensor(const TensorType& type) : tensor{type.dtype, Layout::dense(type.shape)} {
  std::shared_ptr<std::byte> memory = allocate(type.bytes());
  tensor.data = bytes = memory.get();
  tensor.owner = std::move(memory);
}

}  // namespace tilery::cpu
