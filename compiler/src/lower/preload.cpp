#include "lower/preload.hpp"

#include <algorithm>

#include "lower/layout.hpp"
#include "lower/multicast_writer.hpp"
#include "tilery/arch/numbers.hpp"
#include "tilery/compiler/executable.hpp"

namespace tilery::compiler {
namespace {

// What a `PreloadSkipper` adds to the kernel's code.
constexpr int64_t kSkipperWords = 12;
constexpr int64_t kSkipperRegisters = 1;
// Of a phase that is no plain loop nest, assumed to follow its last load.
constexpr double kIdleShare = 0.02;

/// The packed operand, of which the stationary one is the more urgent; -1 if there is none.
int packed_operand(const MappedKernel& kernel) {
  for (int operand = static_cast<int>(kernel.plan.operands.size()); operand-- > 0;) {
    if (std::ranges::count(kernel.problem.packed, kernel.plan.tiles[operand].term) > 0)
      return operand;
  }
  return -1;
}

}  // namespace

void plan_preloads(std::span<Phase* const> phases, std::span<const int64_t> ceilings) {
  for (size_t i = 1; i < phases.size(); ++i) {
    auto* kernel = dynamic_cast<MappedKernel*>(phases[i]);
    const int operand = kernel != nullptr ? packed_operand(*kernel) : -1;
    if (operand < 0 || !kernel->needs.has_code_room(kSkipperWords, kSkipperRegisters)) continue;
    const auto* before = dynamic_cast<const MappedKernel*>(phases[i - 1]);
    const bool was_at_top = before != nullptr && before->placement.top > 0;
    const int64_t top = was_at_top ? 0 : std::min(ceilings[i - 1], ceilings[i]) / 4 * 4;
    if (!was_at_top && kernel->scratchpad_end() > top) continue;

    const int64_t bytes = kernel->mapping.stagings[operand].sharers > 0
                              ? kernel->needs.multicast(operand).slice_bytes
                              : kernel->plan.tiles[operand].bytes();
    const int64_t room =
        (was_at_top ? before->placement.top : top) - phases[i - 1]->scratchpad_end();
    // The barrier waits for them, so no more is loaded before it than there is time for.
    const arch::ChipSpec& chip = kernel->chip;
    const double rate =
        std::min(chip.dram_bandwidth() / chip.clock / static_cast<double>(kernel->cores()),
                 static_cast<double>(chip.network.port_width));
    const double idle =
        before != nullptr ? before->cycles_after_loading() : phases[i - 1]->estimate() * kIdleShare;
    const int64_t early =
        arch::round_up(static_cast<int64_t>(idle * rate) + 1, chip.network.request_size);
    const int64_t count =
        std::min({arch::ceil_div(early, bytes), room / bytes, chip.core.queue_depth});
    if (count > 0) kernel->placement = {top, operand, count, early};
  }
}

void write_preload(const Phase& phase, int64_t core, Barrier side,
                   const std::vector<Buffer>& buffers, ProgramBuilder& code, Handshake each) {
  const auto* kernel = dynamic_cast<const MappedKernel*>(&phase);
  if (kernel == nullptr || kernel->placement.operand < 0 || core >= kernel->cores()) return;
  const int operand = kernel->placement.operand;
  const Tile& tile = kernel->plan.tiles[operand];
  const Share share(*kernel, core);
  const Layout layout(*kernel, share);
  const bool is_multicast = kernel->mapping.stagings[operand].sharers > 0;
  const Slots& slots = is_multicast ? layout.slices[operand] : layout.tiles[operand];
  const auto [start, elements] =
      is_multicast ? slice_of(*kernel, operand, share) : std::pair{int64_t{0}, tile.elements};
  const auto& load = std::get<arch::CopyFields<arch::Operand>>(kernel->plan.steps[operand].fields);
  const Variable& position = kernel->plan.variables[load.global.reg - 1];
  const std::vector<size_t> loops = fetching_loops(kernel->mapping, operand, tile.axes);

  const int64_t bytes = arch::element_bytes(tile.type);
  for (int64_t number = 0; number < slots.preloaded; ++number) {
    const int64_t early =
        std::clamp<int64_t>(kernel->placement.early_bytes / bytes - number * elements, 0, elements);
    const int64_t skipped = side == Barrier::before ? 0 : early;
    const int64_t count = side == Barrier::before ? early : elements - early;
    if (count == 0) {
      if (side == Barrier::after) code.sync({each.wait, each.signal, arch::Engine::load});
      continue;
    }
    Shape at = share.first;
    int64_t rest = number;
    for (auto axis = loops.rbegin(); axis != loops.rend(); rest /= share.counts[*axis++]) {
      at[*axis] += rest % share.counts[*axis];
    }
    int64_t offset = buffers[position.owner].place + (start + skipped) * bytes;
    for (size_t axis = 0; axis < at.size(); ++axis) offset += position.steps[axis] * at[axis];
    code.load({.wait = each.wait,
               .signal = each.signal,
               .type = tile.type,
               .global = arch::reg(Executable::kPreparedRegister) + offset,
               .local = slots.address + (slots.first + number) * slots.bytes + skipped * bytes,
               .size = {count},
               .global_stride = {1},
               .local_stride = {1}});
  }
}

}  // namespace tilery::compiler
