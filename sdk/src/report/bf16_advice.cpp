// The note on the price of a float32 model.
#include <fmt/core.h>

#include <algorithm>

#include "report/price.hpp"

namespace tilery::report {
namespace {

bool has_fp32_input(const Report& report) {
  const auto& inputs = report.workload.inputs;
  return inputs && std::ranges::count(*inputs, "fp32", &Workload::Input::dtype) > 0;
}

}  // namespace

std::string bf16_advice(const Report& report) {
  double in_fp32 = 0;
  double in_others = 0;
  double matrix_bound = 0;
  double traffic_bound = 0;
  for (const Report::Kernel& kernel : report.kernels) {
    const bool is_fp32 = kernel.matrix_type == "fp32";
    if (!kernel.matrix_type.empty()) {
      (is_fp32 ? in_fp32 : in_others) += static_cast<double>(kernel.flops);
    }
    const std::string bound = report.bound(kernel);
    const double percent = 100 * static_cast<double>(kernel.cycles()) /
                           std::max(static_cast<double>(report.cycles()), 1.0);
    if (bound == "matrix" && is_fp32) matrix_bound += percent;
    for (const char* level : {"dram", "shared_sram", "network", "scratchpad", "link"}) {
      if (bound == level) traffic_bound += percent;
    }
  }
  if (in_fp32 + in_others > 0 ? in_fp32 < in_others : !has_fp32_input(report)) return "";
  const arch::ChipSpec& chip = *report.chip;
  if (!chip.has_matrix_type(arch::Type::bf16)) {
    return "This prices float32. bf16 would halve the bytes, but this chip's arrays lack it.";
  }
  if (!chip.has_matrix_type(arch::Type::fp32)) {
    return "This prices float32, which this chip's arrays lack. To use them, convert the model or "
           "give --dtype bf16.";
  }
  return fmt::format(
      "This prices float32. In bf16 the arrays run 4 times as fast (they bound {:.0f}% of the "
      "cycles) and tensors are half the size (moving them bounds {:.0f}%). For that price, convert "
      "the model or give --dtype bf16.",
      matrix_bound, traffic_bound);
}

}  // namespace tilery::report
