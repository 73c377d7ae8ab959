#include "compare.hpp"

#include <algorithm>
#include <cmath>
#include <limits>

#include "cpu/formats.hpp"

namespace tilery {
namespace {

using safetensors::Tensor;

constexpr double kInfinity = std::numeric_limits<double>::infinity();

double value_at(const Tensor& tensor, int64_t index) {
  double value = 0;
  const auto read = [&]<class Format>(Format /*format*/) {
    value = static_cast<double>(cpu::element_at<Format>(tensor.data.data(), index));
  };
  const DType dtype = tensor.type.dtype;
  is_float(dtype) ? cpu::with_format<double>(dtype, read) : cpu::with_format<int64_t>(dtype, read);
  return value;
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
