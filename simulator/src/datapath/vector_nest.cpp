#include "datapath/vector_nest.hpp"

#include <algorithm>

namespace tilery::simulator {
namespace {

constexpr int kFirstDepthDimension = 2;

Dimension dimension_of(const arch::Vector& op, int d) {
  Dimension dimension{.size = op.size[d]};
  for (int i = 0; i < op.inputs; ++i) dimension.strides[i] = op.in_stride[arch::kDims * i + d];
  dimension.strides[Offsets::kOut] = op.out_stride[d];
  return dimension;
}

}  // namespace

void Dimensions::append(const Dimension& outer) {
  if (outer.size == 1) return;
  if (count_ > 0) {
    Dimension& inner = dimensions_[count_ - 1];
    // The limit keeps a size times a stride within 64 bits.
    if (inner.size * outer.size <= INT32_MAX / 8 &&
        Offsets{}.plus(inner.strides, inner.size) == outer.strides) {
      inner.size *= outer.size;
      return;
    }
  }
  dimensions_[count_++] = outer;
}

Dimension Dimensions::take_innermost() {
  if (count_ == 0) return {};
  const Dimension innermost = dimensions_[0];
  std::shift_left(dimensions_.begin(), dimensions_.begin() + count_--, 1);
  return innermost;
}

VectorNest::VectorNest(const arch::Vector& op)
    : across(op.reduce != arch::Reduction::none && op.across != 0) {
  const int64_t depth = op.reduce == arch::Reduction::none ? 0 : op.depth;
  for (int d = across ? 1 : 0; d < arch::kDims; ++d) {
    Dimension dimension = dimension_of(op, d);
    if (d >= kFirstDepthDimension && d < kFirstDepthDimension + depth) {
      dimension.strides[Offsets::kOut] = 0;
      reduced.append(dimension);
    } else {
      outer.append(dimension);
    }
  }
  columns = across ? dimension_of(op, 0) : outer.take_innermost();
  rows = outer.take_innermost();
}

}  // namespace tilery::simulator
