#include "schedule/packing/packing_phase.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <bit>

#include "schedule/addresses.hpp"
#include "schedule/packing/packing_block.hpp"
#include "tilery/arch/numbers.hpp"

namespace tilery::compiler {
namespace {

using arch::Engine;
using arch::Operand;

// A block has two copies as it is loaded, and two as it is stored if the lanes come between.
constexpr int64_t kLoadedFree = semaphores({kFirstKernelSemaphore});
constexpr int64_t kLoadedFull = semaphores({kFirstKernelSemaphore + 1});
constexpr int64_t kShuffledFree = semaphores({kFirstKernelSemaphore + 2});
constexpr int64_t kShuffledFull = semaphores({kFirstKernelSemaphore + 3});
constexpr int kPingPongRegister = kFirstKernelRegister;
// The source's address, the target's and the bounds, in the order of a loop's steps.
constexpr int kFirstStepped = kFirstKernelRegister + 1;

template <template <class> class Fields>
Fields<Operand> as_operands(const Fields<int64_t>& fields) {
  const auto values = std::bit_cast<arch::Slots<Fields, int64_t>>(fields);
  arch::Slots<Fields, Operand> operands;
  std::ranges::copy(values, operands.begin());
  return std::bit_cast<Fields<Operand>>(operands);
}

/// One core's share of the blocks.
class ShareWriter {
 public:
  ShareWriter(const PackingBlock& block, const Shape& split, int64_t core, ProgramBuilder& code)
      : block_(block), code_(code), first_(2 + block.bounds.size()) {
    for (size_t i = 0; i < split.size(); ++i) {
      const auto& [count, steps] = block.loops[i];
      const int64_t part = core % split[i];
      core /= split[i];
      const int64_t begin = count * part / split[i];
      const int64_t end = count * (part + 1) / split[i];
      for (size_t value = 0; value < steps.size(); ++value) first_[value] += begin * steps[value];
      if (end - begin > 1) loops_.push_back({end - begin, steps});
    }
  }

  void write(const Buffer& source, const Buffer& target) {
    code_.set(kPingPongRegister, 0);
    set_address(kFirstStepped, source, code_);
    set_address(kFirstStepped + 1, target, code_);
    for (size_t i = 0; i < block_.bounds.size(); ++i) {
      code_.set(kFirstStepped + 2 + static_cast<int>(i), block_.bounds[i].first);
    }
    const int64_t free = kLoadedFree | (block_.shuffle ? kShuffledFree : 0);
    code_.sync({.signal = free, .engine = Engine::load, .give = 2});
    write_loop(0);
    code_.sync({.wait = free, .engine = Engine::store, .take = 2});
  }

 private:
  [[nodiscard]] static Operand stepped(size_t value) {
    return arch::reg(kFirstStepped + static_cast<int>(value));
  }

  void write_loop(size_t depth) {
    if (depth == loops_.size()) return write_block();
    std::vector<Operand> steps;
    for (size_t value = 0; value < first_.size(); ++value) {
      // The loop inside this one has run to its end, and that is taken back here.
      int64_t step = loops_[depth].steps[value];
      if (depth + 1 < loops_.size())
        step -= loops_[depth + 1].steps[value] * loops_[depth + 1].count;
      if (step != 0) steps.push_back(stepped(value) + step);
    }
    if (std::cmp_less_equal(loops_.size() - depth, arch::kLoopDepth)) {
      return code_.loop(loops_[depth].count, steps, [&] { write_loop(depth + 1); });
    }
    // The sequencer cannot hold a nest this deep.
    for (int64_t i = 0; i < loops_[depth].count; ++i) {
      write_loop(depth + 1);
      for (const Operand& step : steps) code_.set(static_cast<int>(step.reg), step);
    }
  }

  void write_block() {
    const Operand ping_pong = arch::reg(kPingPongRegister);
    auto load = as_operands(block_.load);
    auto store = as_operands(block_.store);
    load.global = stepped(0) + (first_[0] + block_.load.global);
    store.global = stepped(1) + first_[1];
    load.local = ping_pong;
    store.local = ping_pong + block_.store.local;
    for (size_t i = 0; i < block_.bounds.size(); ++i) {
      const PackingBlock::Bound& bound = block_.bounds[i];
      (bound.is_load ? load : store).end[bound.dimension] = stepped(2 + i) + first_[2 + i];
    }
    load.wait = kLoadedFree;
    load.signal = kLoadedFull;
    code_.load(load);
    if (block_.shuffle) {
      auto shuffle = as_operands(*block_.shuffle);
      shuffle.wait = kLoadedFull | kShuffledFree;
      shuffle.signal = kLoadedFree | kShuffledFull;
      shuffle.in[0] = ping_pong + block_.shuffle->in[0];
      shuffle.out = store.local;
      code_.vector(shuffle);
    }
    store.wait = block_.shuffle ? kShuffledFull : kLoadedFull;
    store.signal = block_.shuffle ? kShuffledFree : kLoadedFree;
    code_.store(store);
    code_.scalar({arch::ScalarOp::sub, kPingPongRegister, block_.room, ping_pong});
  }

  const PackingBlock& block_;
  ProgramBuilder& code_;
  Shape first_;  // what this core's first block adds to each stepped register
  std::vector<PackingBlock::Loop> loops_;
};

class PackingPhase final : public Phase {
 public:
  PackingPhase(Kernel copy, Shape tile, const arch::ChipSpec& chip)
      : kernel_(std::move(copy)),
        tile_(std::move(tile)),
        block_(choose_block(kernel_, tile_, chip)),
        split_(block_.loops.size(), 1) {
    // Cores go to the longest loop first, where sharing is the most even.
    std::vector<size_t> order(split_.size());
    for (size_t i = 0; i < order.size(); ++i) order[i] = i;
    std::ranges::stable_sort(order, {}, [&](size_t i) { return -block_.loops[i].count; });
    for (const size_t i : order) {
      const int64_t count = block_.loops[i].count;
      const int64_t share = arch::ceil_div(count, chip.core.count / cores_);
      cores_ *= split_[i] = arch::ceil_div(count, share);
      rounds_ *= static_cast<double>(share);
    }
  }

  [[nodiscard]] const Kernel& kernel() const override { return kernel_; }
  [[nodiscard]] double estimate() const override { return (rounds_ + 1) * block_.cycles; }
  [[nodiscard]] Traffic traffic() const override {
    const auto bytes = static_cast<double>(chip_bytes({kernel_.root().dtype, kernel_.extents}));
    return {.dram = 2 * bytes, .scratchpad = (block_.shuffle ? 4 : 2) * bytes};
  }
  [[nodiscard]] int64_t cores() const override { return cores_; }
  [[nodiscard]] std::string kind() const override { return "pack"; }
  [[nodiscard]] int64_t scratchpad_end() const override { return 2 * block_.room; }
  [[nodiscard]] bool uses(Engine::Code engine) const override {
    return engine == Engine::vector ? block_.shuffle.has_value() : engine != Engine::matrix;
  }

  [[nodiscard]] std::string summary() const override {
    return fmt::format("tile {} of {}, in runs of {} and {} elements", fmt::join(tile_, "x"),
                       fmt::join(kernel_.extents, "x"), block_.load.size[0], block_.store.size[0]);
  }
  [[nodiscard]] std::string loop_nest() const override {
    return fmt::format("for {} blocks on each of {} cores:\n  load {}\n{}  store {}\n", rounds_,
                       cores_, fmt::join(block_.load.size, "x"),
                       block_.shuffle ? "  transpose\n" : "", fmt::join(block_.store.size, "x"));
  }

  void write(int64_t core, const std::vector<Buffer>& buffers,
             ProgramBuilder& code) const override {
    ShareWriter(block_, split_, core, code)
        .write(buffers[kernel_.root().access.buffer], buffers[kernel_.output.buffer]);
  }

 private:
  Kernel kernel_;
  Shape tile_;
  PackingBlock block_;
  Shape split_;  // cores that share each loop
  int64_t cores_ = 1;
  double rounds_ = 1;  // blocks on the busiest core
};

}  // namespace

std::unique_ptr<Phase> packing_phase(Kernel copy, Shape tile, const arch::ChipSpec& chip) {
  return std::make_unique<PackingPhase>(std::move(copy), std::move(tile), chip);
}

}  // namespace tilery::compiler
