// A view that stays inside its source is only new strides. One that leaves it is strides over a
// padded copy, so that a convolution's windows are never spelt out.
#include <cstring>

#include "cpu/operations.hpp"

namespace tilery::cpu {
namespace {

// The least and greatest position that a view reads along an axis of its source.
struct Range {
  int64_t first, last;
  [[nodiscard]] int64_t size() const { return last - first + 1; }
};

Range range_of(const AffineIndex& index, const Shape& shape) {
  Range range{index.offset, index.offset};
  for (size_t j = 0; j < shape.size(); ++j) {
    (index.steps[j] < 0 ? range.first : range.last) += index.steps[j] * (shape[j] - 1);
  }
  return range;
}

// For a view that stays inside `source`.
Tensor restride(const std::vector<AffineIndex>& index, const Tensor& source, const Shape& shape) {
  Tensor result = source;
  result.layout = {shape, std::vector<int64_t>(shape.size())};
  for (size_t axis = 0; axis < index.size(); ++axis) {
    const int64_t stride = source.layout.strides[axis];
    result.data = result.at(index[axis].offset * stride);
    for (size_t j = 0; j < shape.size(); ++j) {
      // A step that is never taken may be too large to multiply.
      if (shape[j] > 1) result.layout.strides[j] += index[axis].steps[j] * stride;
    }
  }
  return result;
}

NewTensor filled(double fill, const TensorType& type, ProgressPoll& poll) {
  NewTensor result(type);
  copy(constant(fill, type), result.bytes, result.tensor.layout, poll);
  return result;
}

// The box `ranges` of `source`, with `fill` around it. The two overlap.
Tensor padded(const Tensor& source, const std::vector<Range>& ranges, double fill,
              ProgressPoll& poll) {
  TensorType type{source.dtype, {}};
  for (const Range& range : ranges) type.shape.push_back(range.size());
  const NewTensor box = filled(fill, type, poll);
  const std::vector<int64_t>& strides = box.tensor.layout.strides;
  Tensor overlap = source;
  int64_t corner = 0;
  for (size_t axis = 0; axis < ranges.size(); ++axis) {
    const Range inside{std::max<int64_t>(ranges[axis].first, 0),
                       std::min(ranges[axis].last, source.layout.shape[axis] - 1)};
    overlap.layout.shape[axis] = inside.size();
    overlap.data = overlap.at(inside.first * source.layout.strides[axis]);
    corner += (inside.first - ranges[axis].first) * strides[axis];
  }
  copy(overlap, box.bytes + corner * dtype_bytes(type.dtype), {overlap.layout.shape, strides},
       poll);
  return box.tensor;
}

// The definition of a view, for one whose steps are so long that a padded copy would be wasteful.
Tensor element_by_element(const ir::View& view, const Tensor& source, const TensorType& type,
                          ProgressPoll& poll) {
  const NewTensor result = filled(view.fill, type, poll);
  const int64_t width = dtype_bytes(type.dtype);
  std::vector<Walk> walks;
  walks.reserve(view.index.size());
  for (const AffineIndex& index : view.index) walks.emplace_back(Layout{type.shape, index.steps});
  for (int64_t element = 0, end = type.elements(); element < end; ++element) {
    bool inside = true;
    int64_t position = 0;
    for (size_t axis = 0; axis < walks.size(); ++axis) {
      int64_t along = 0;
      walks[axis].positions(1, &along);
      along += view.index[axis].offset;
      inside = inside && along >= 0 && along < source.layout.shape[axis];
      if (inside) position += along * source.layout.strides[axis];
    }
    if (inside) std::memcpy(result.bytes + element * width, source.at(position), width);
    poll.beat(std::ssize(walks));
  }
  return result.tensor;
}

}  // namespace

Tensor view(const ir::View& view, const Tensor& source, const TensorType& type,
            ProgressPoll& poll) {
  if (type.elements() == 0 || source.layout.elements() == 0) return constant(view.fill, type);
  std::vector<Range> ranges;
  bool inside = true;
  double box_elements = 1;
  for (size_t axis = 0; axis < view.index.size(); ++axis) {
    const Range range = range_of(view.index[axis], type.shape);
    const int64_t size = source.layout.shape[axis];
    if (range.last < 0 || range.first >= size) return constant(view.fill, type);
    inside = inside && range.first >= 0 && range.last < size;
    box_elements *= static_cast<double>(range.size());
    ranges.push_back(range);
  }
  if (inside) return restride(view.index, source, type.shape);

  constexpr int64_t kMaxWaste = 8;
  if (box_elements > static_cast<double>(kMaxWaste * type.elements())) {
    return element_by_element(view, source, type, poll);
  }
  std::vector<AffineIndex> index = view.index;
  for (size_t axis = 0; axis < index.size(); ++axis) index[axis].offset -= ranges[axis].first;
  return restride(index, padded(source, ranges, view.fill, poll), type.shape);
}

}  // namespace tilery::cpu
