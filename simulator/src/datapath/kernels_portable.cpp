// Kernels for any host: loops over the reference arithmetic.
#include <bit>
#include <cmath>

#include "datapath/kernels.hpp"
#include "tilery/arch/arithmetic.hpp"

namespace tilery::simulator {
namespace {

namespace binary32 = arch::binary32;

constexpr int kWidth = 4;

/// `binary32::fma`, by way of double. The product is exact there, and rounding the sum twice is
/// harmless unless the first rounding lands on a tie of the second.
uint32_t quick_fma(uint32_t a, uint32_t b, uint32_t c) {
  const auto value = [](uint32_t x) -> double { return std::bit_cast<float>(binary32::flush(x)); };
  const double product = value(a) * value(b);
  const double sum = product + value(c);
  constexpr uint64_t kTie = uint64_t{1} << 28;
  const bool false_tie = std::bit_cast<uint64_t>(sum) % (2 * kTie) == kTie &&
                         (sum - product != value(c) || sum - value(c) != product);
  const bool ordinary = std::abs(sum) >= 0x1p-126 || sum == 0;
  return ordinary && !false_tie ? std::bit_cast<uint32_t>(static_cast<float>(sum))
                                : binary32::fma(a, b, c);
}

void widen(int64_t type, const Rectangle& from, uint32_t* to) {
  const int64_t bytes = arch::element_bytes(type);
  for (int64_t row = 0; row < from.rows; ++row) {
    for (int64_t column = 0; column < from.columns; ++column) {
      *to++ = arch::read_element(type, from.first + row * from.row_bytes + column * bytes);
    }
  }
}

void narrow(int64_t type, const uint32_t* from, int64_t count, std::byte* to) {
  const int64_t bytes = arch::element_bytes(type);
  for (int64_t i = 0; i < count; ++i) arch::write_element(type, to + i * bytes, from[i]);
}

void ramp(std::span<const uint32_t> starts, int64_t columns, uint32_t step, uint32_t* to) {
  for (uint32_t value : starts) {
    for (int64_t column = 0; column < columns; ++column, value += step) *to++ = value;
  }
}

arch::FaultCode lane_op(arch::LaneOp op, const Sources& from, int64_t count, uint32_t* to) {
  arch::FaultCode fault = arch::FaultCode::none;
  for (int64_t i = 0; i < count; ++i) {
    const auto at = [i](const Source& source) { return source.words[source.uniform ? 0 : i]; };
    const arch::LaneResult result = arch::lane_op(op, at(from[0]), at(from[1]), at(from[2]));
    to[i] = result.value;
    fault = arch::merge_faults(fault, result.fault);
  }
  return fault;
}

void multiply_row(const ProductPanel& panel, const uint32_t* a, uint32_t* out) {
  const int columns = panel.vectors * kWidth;
  bool overwrite = panel.overwrite;
  for (const Pass& pass : panel.passes) {
    const uint32_t* b = panel.b + pass.b;
    std::array<uint32_t, ProductPanel::kMaxVectors * kWidth> sums{};
    for (int64_t k = 0; k < pass.depth; ++k) {
      for (int n = 0; n < columns; ++n) sums[n] = quick_fma(a[pass.a + k], *b++, sums[n]);
    }
    for (int n = 0; n < columns; ++n) {
      if (panel.integer) {
        out[n] = binary32::to_int(sums[n]) + (overwrite ? 0 : out[n]);
      } else {
        out[n] = overwrite ? sums[n] : quick_fma(sums[n], binary32::kOne, out[n]);
      }
    }
    overwrite = false;
  }
}

void multiply(const ProductPanel& panel) {
  for (const ProductRow& row : panel.rows)
    multiply_row(panel, panel.a + row.a, panel.out + row.out);
}

}  // namespace

const Kernels& portable_kernels() {
  static constexpr Kernels kKernels = {
      "portable", kWidth, ProductPanel::kMaxVectors, widen, narrow, ramp, lane_op, multiply};
  return kKernels;
}

}  // namespace tilery::simulator
