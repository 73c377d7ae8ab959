#include "lower/announcements.hpp"

#include <algorithm>

#include "kernel/collective.hpp"
#include "lower/address.hpp"
#include "lower/reserved.hpp"
#include "tilery/arch/error.hpp"
#include "tilery/arch/invariant.hpp"

namespace tilery::compiler {
namespace {

// Even the shortest kernels take a few hundred cycles each.
constexpr size_t kMaxKernelsEarly = 3;

}  // namespace

int landing_buffer(const Kernel& collective) {
  if (present(collective.collective).kind == ir::Collective::send) return -1;
  return collective.inbox >= 0 ? collective.inbox : collective.output.buffer;
}

void plan_announcements(std::span<Kernel* const> kernels, const std::vector<Buffer>& buffers,
                        const arch::ChipSpec& chip) {
  for (size_t now = 0; now < kernels.size(); ++now) {
    Kernel& kernel = *kernels[now];
    kernel.announced_before = 0;
    if (!kernel.collective || landing_buffer(kernel) < 0 ||
        !algorithm_of(kernel, chip).announces_early) {
      continue;
    }
    const auto is_landing = [&](int id) {
      return owner(buffers, id) == owner(buffers, landing_buffer(kernel));
    };
    for (size_t early = 1; early <= std::min(now, kMaxKernelsEarly); ++early) {
      const Kernel& before = *kernels[now - early];
      if (before.bracket || std::ranges::any_of(before.buffers(), is_landing)) break;
      kernel.announced_before = static_cast<int>(early);
      // Announcements are only counted, so they must keep their order.
      if (before.collective) break;
    }
  }
}

void read_chip_number(const Kernel& collective, const std::vector<Buffer>& buffers,
                      ProgramBuilder& code) {
  const Access& number = collective.expression[0].access;
  const int input = owner(buffers, number.buffer);
  if (buffers[input].home != Buffer::Home::argument || number.address.offset != 0) {
    throw Error("a collective must be given the chip's number as the graph's input has it");
  }
  set_address(kChipRegister, input, buffers, code);
  // A run without values may draw what a shorter read gives. An argument is padded.
  code.read({.dst = kChipRegister, .address = arch::reg(kChipRegister)});
  code.scalar(
      {arch::ScalarOp::bit_and, kChipRegister, arch::reg(kChipRegister), arch::kMaxChips - 1});
}

}  // namespace tilery::compiler
