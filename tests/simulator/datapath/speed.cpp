// Prints how fast the datapath runs typical instructions on this host, on each set of kernels.
#include <fmt/core.h>

#include <ctime>
#include <string_view>

#include "simulator/datapath/memories.hpp"

namespace tilery::testing {
namespace {

using arch::LaneOp;
using arch::Reduction;
using arch::Type;

constexpr int64_t kHalf = 1 << 20;

/// Prints billions of units of `work` for each second of processor time, at best over a few trials.
template <class Run>
void report(std::string_view name, int64_t work, const Run& run) {
  fmt::print("{:<46}", name);
  for (const simulator::Kernels* kernels : simulator::available_kernels()) {
    double best = 0;
    for (int trial = 0; trial < 5; ++trial) {
      const std::clock_t start = std::clock();
      double done = 0;
      for (int64_t count = 1; std::clock() - start < CLOCKS_PER_SEC / 200; count *= 2) {
        for (int64_t i = 0; i < count; ++i, done += work) run(*kernels);
      }
      best = std::max(best, done / 1e9 * CLOCKS_PER_SEC / double(std::clock() - start));
    }
    fmt::print("  {} {:6.2f}", kernels->name, best);
  }
  fmt::print("\n");
}

struct Convolution {
  int64_t height, width, channels, taps, n;
};

void time_matmuls(int64_t type, Memories& memories) {
  for (const auto& [height, width, channels, taps, n] :
       {Convolution{14, 28, 64, 3, 64}, Convolution{7, 7, 512, 3, 32},
        Convolution{14, 14, 21, 3, 64}, Convolution{1, 128, 128, 1, 128},
        Convolution{7, 7, 256, 1, 43}, Convolution{1, 1, 512, 1, 128}}) {
    const int64_t line = (width + taps - 1) * channels;
    const arch::Matmul op{.type = type,
                          .b = kHalf,
                          .out = arch::kAccumulatorBase,
                          .n = n,
                          .m = {width, height},
                          .k = {channels, taps, taps},
                          .a_m_stride = {channels, line},
                          .a_k_stride = {1, channels, line},
                          .b_k_stride = {n, n * channels, n * channels * taps},
                          .out_m_stride = {n, n * width}};
    const arch::ChipSpec chip = chip_with(32, 64);
    report(fmt::format("{} m {}x{}, k {}x{}x{}, n {}", arch::element_type_name(type), height, width,
                       taps, taps, channels, n),
           2 * height * width * channels * taps * taps * n,
           [&](const auto& kernels) { execute_matmul(kernels, chip, op, memories.local()); });
  }
}

void time_vectors(Memories& memories) {
  const arch::ChipSpec chip = chip_with(32, 64);
  const auto time = [&](std::string_view name, arch::Vector op,
                        std::vector<arch::LaneStep> program) {
    op.out = kHalf;
    report(name, op.size[0] * op.size[1] * op.size[2] * op.size[3], [&](const auto& kernels) {
      execute_vector(kernels, chip, op, program, memories.local());
    });
  };
  arch::Vector epilogue{.size = {32, 28, 14},
                        .out_stride = {1, 32, 30 * 32},
                        .inputs = 3,
                        .in = {0, 65536, 66000},
                        .in_stride = {1, 32, 28 * 32, 0, 0, 1, 0, 0, 0, 0, 1}};
  const std::vector<arch::LaneStep> relu = {{LaneOp::fma, 0, {0, 1, 2}},
                                            {LaneOp::fmax, 0, {0, 16}}};
  time("scale, shift and ReLU on rows of 32", epilogue, relu);
  epilogue.out_type = Type::bf16;
  time("the same, into bf16", epilogue, relu);
  time("exp2 of each point less its row's value",
       {.size = {197, 64},
        .out_stride = {1, 197},
        .inputs = 2,
        .in_stride = {1, 197, 0, 0, 0, 0, 1}},
       {{LaneOp::fsub, 0, {0, 1}}, {LaneOp::exp2}});
  time("3x3 maximum over 64 channels",
       {.size = {64, 28, 3, 3},
        .reduce = Reduction::fmax,
        .depth = 2,
        .out_stride = {1, 64},
        .inputs = 1,
        .in_stride = {1, 128, 64, 57 * 64}},
       {});
  for (const int64_t columns : {768, 49}) {
    time(fmt::format("sum across rows of {}", columns),
         {.size = {columns, 64},
          .reduce = Reduction::fadd,
          .across = 1,
          .out_stride = {0, 1},
          .inputs = 1,
          .in_stride = {1, columns}},
         {});
  }
  time("transpose",
       {.size = {100, 100}, .out_stride = {1, 100}, .inputs = 1, .in_stride = {100, 1}}, {});
}

}  // namespace
}  // namespace tilery::testing

int main() {  // NOLINT(bugprone-exception-escape): a failure here should end the program
  using namespace tilery::testing;
  Samples samples(1);
  Memories memories(2 * kHalf);
  fmt::print("Matrix engine, GFLOP/s\n");
  for (const int64_t type : {Type::bf16, Type::int8, Type::fp32}) {
    memories.fill(samples, type, 0, 2 * kHalf / tilery::arch::element_bytes(type));
    time_matmuls(type, memories);
  }
  fmt::print("Vector engine, points a nanosecond\n");
  time_vectors(memories);
}
