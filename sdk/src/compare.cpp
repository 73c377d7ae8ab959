#include "compare.hpp"

#include <algorithm>
#include <bit>
#include <cmath>
#include <cstring>
#include <limits>

namespace tilery {
namespace {

using safetensors::Tensor;

constexpr double kInfinity = std::numeric_limits<double>::infinity();

template <class T>
T element(const Tensor& tensor, int64_t index) {
  T value;
  std::memcpy(&value, &tensor.data[index * sizeof(T)], sizeof(T));
  return value;
}

double from_fp16(uint16_t bits) {
  const int exponent = bits >> 10 & 31;
  const int fraction = bits & 1023;
  double size = std::ldexp(exponent == 0 ? fraction : 1024 + fraction, std::max(exponent, 1) - 25);
  if (exponent == 31) size = fraction == 0 ? kInfinity : std::nan("");
  return bits >> 15 != 0 ? -size : size;
}

double value_at(const Tensor& tensor, int64_t index) {
  switch (tensor.type.dtype) {
    case DType::fp32: return element<float>(tensor, index);
    case DType::bf16: return std::bit_cast<float>(uint32_t{element<uint16_t>(tensor, index)} << 16);
    case DType::fp16: return from_fp16(element<uint16_t>(tensor, index));
    case DType::int64: return static_cast<double>(element<int64_t>(tensor, index));
    case DType::int32: return element<int32_t>(tensor, index);
    case DType::int16: return element<int16_t>(tensor, index);
    case DType::int8: return element<int8_t>(tensor, index);
    default: return element<uint8_t>(tensor, index);
  }
}

}  // namespace

double relative_error(const Tensor& actual, const Tensor& expected) {
  double largest_error = 0;
  double largest_value = 0;
  for (int64_t i = 0, count = expected.type.elements(); i < count; ++i) {
    const double got = value_at(actual, i);
    const double wanted = value_at(expected, i);
    if (std::isfinite(wanted)) largest_value = std::max(largest_value, std::abs(wanted));
    if (got == wanted || (std::isnan(got) && std::isnan(wanted))) continue;
    if (!is_float(actual.type.dtype) || !std::isfinite(got - wanted)) return kInfinity;
    largest_error = std::max(largest_error, std::abs(got - wanted));
  }
  return largest_value > 0 ? largest_error / largest_value : largest_error;
}

bool has_no_finite_value(const Tensor& tensor) {
  const int64_t count = tensor.type.elements();
  for (int64_t i = 0; i < count; ++i) {
    if (std::isfinite(value_at(tensor, i))) return false;
  }
  return count > 0;
}

}  // namespace tilery
