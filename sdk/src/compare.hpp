#pragma once

#include "safetensors.hpp"

namespace tilery {

/// The largest difference over the largest finite expected value, for tensors of one shape and any
/// types. Infinite if integers differ at all, or an infinity or a NaN is not matched.
double relative_error(const safetensors::Tensor& actual, const safetensors::Tensor& expected);

}  // namespace tilery
