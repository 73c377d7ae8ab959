#include "datapath/datapath.hpp"

#include <algorithm>
#include <cstring>

#include "datapath/float_mode.hpp"
#include "datapath/kernels.hpp"
#include "datapath/words.hpp"
#include "tilery/arch/arithmetic.hpp"

namespace tilery::simulator {
namespace {

const Kernels& fastest_kernels() { return *available_kernels().front(); }

}  // namespace

void execute_matmul(const arch::ChipSpec& chip, const arch::Matmul& op, LocalMemory memory) {
  execute_matmul(fastest_kernels(), chip, op, memory);
}

arch::FaultCode execute_vector(const arch::ChipSpec& chip, const arch::Vector& op,
                               std::span<const arch::LaneStep> program, LocalMemory memory) {
  return execute_vector(fastest_kernels(), chip, op, program, memory);
}

bool can_fault(const arch::Vector& op, std::span<const arch::LaneStep> program) {
  const auto is_checked = [](const arch::LaneStep& step) {
    using enum arch::LaneOp;
    return step.op == iadd_checked || step.op == isub_checked || step.op == imul_checked ||
           step.op == idiv || step.op == irem;
  };
  return op.reduce == arch::Reduction::iadd_checked || std::ranges::any_of(program, is_checked);
}

void add_elements(int64_t type, std::byte* target, const std::byte* source, int64_t count) {
  // Through copies, since global memory has no slack for a kernel to overrun.
  constexpr int64_t kBlock = 4 * kOverrun;
  std::array<uint32_t, kBlock + kOverrun> sums{};
  std::array<uint32_t, kBlock + kOverrun> terms{};
  const ChipFloatMode mode(Subnormals::kept);
  for (int64_t done = 0; done < count; done += kBlock) {
    const int64_t block = std::min(kBlock, count - done);
    const size_t offset = done * sizeof(uint32_t);
    const size_t bytes = block * sizeof(uint32_t);
    std::memcpy(sums.data(), target + offset, bytes);
    std::memcpy(terms.data(), source + offset, bytes);
    fastest_kernels().lane_op(arch::addition_of(type), operands(sums.data(), terms.data()), block,
                              sums.data());
    std::memcpy(target + offset, sums.data(), bytes);
  }
}

}  // namespace tilery::simulator
