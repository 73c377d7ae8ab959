#pragma once

#include "safetensors.hpp"

namespace tilery {

/// The largest difference over the largest finite expected value, for tensors of one shape and any
/// types. Infinite if integers differ at all, or an infinity or a NaN is not matched.
double relative_error(const safetensors::Tensor& actual, const safetensors::Tensor& expected);

/// Whether it has elements and none is finite, so that matching it shows little.
bool has_no_finite_value(const safetensors::Tensor& tensor);

}  // namespace tilery
