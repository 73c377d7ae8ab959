#include "lower/assemble.hpp"

#include <fmt/core.h>

#include <algorithm>

#include "lower/description.hpp"
#include "lower/memory_plan.hpp"
#include "lower/preload.hpp"
#include "lower/residents.hpp"
#include "schedule/packing/packing.hpp"

namespace tilery::compiler {
namespace {

using arch::Engine;

// The barrier: each working core tells core 0 that it has finished, and core 0 tells them all.
constexpr int64_t kFinished = semaphores({3});
constexpr int64_t kAllFinished = semaphores({0});
// The other semaphores change meaning from phase to phase, so an engine that ran ahead would take
// another's. These hold it back until its phase begins. The store engine ends the one before.
constexpr int64_t kVectorMayBegin = semaphores({1});
constexpr int64_t kMatrixMayBegin = semaphores({2});

/// One program for all the cores, with a barrier after each phase and a `mark` after each kernel.
class ProgramWriter {
 public:
  ProgramWriter(const std::vector<Buffer>& buffers, const arch::ChipSpec& chip)
      : buffers_(buffers), cores_(chip.core.count) {}

  void add(const Phases& phases) {
    const Phase& named = **std::ranges::max_element(phases, {}, &Phase::estimate);
    const int64_t number = std::ssize(kernels_);
    Executable::Kernel kernel = describe_kernel(phases);
    kernel.name = fmt::format("{}_{}", named.kind(), number);
    kernel.source = named.kernel().source;
    for (const auto& phase : phases) {
      // A barrier is written late, behind the loads that need not wait for it.
      for (int64_t core = 0; core < std::ssize(cores_); ++core) {
        write_preload(*phase, core, Barrier::before, buffers_, cores_[core]);
      }
      pass_barrier();
      if (phase == phases.front()) {
        if (number > 0) cores_[0].mark(number - 1);
        for (const ProgramBuilder& core : cores_) kernel.first_word.push_back(core.words());
      }
      add(*phase);
    }
    kernels_.push_back(std::move(kernel));
  }

  Executable::Code finish() {
    if (kernels_.empty()) return {};
    pass_barrier();
    cores_[0].mark(std::ssize(kernels_) - 1);
    Executable::Code code{.kernels = std::move(kernels_)};
    for (ProgramBuilder& core : cores_) code.cores.push_back(core.finish());
    return code;
  }

 private:
  void add(const Phase& phase) {
    const int64_t cores = std::ssize(cores_);
    const int64_t vector = phase.uses(Engine::vector) ? kVectorMayBegin : 0;
    const int64_t matrix = phase.uses(Engine::matrix) ? kMatrixMayBegin : 0;
    for (int64_t core = 0; core < cores; ++core) {
      ProgramBuilder& code = cores_[core];
      if (core < phase.cores()) {
        if ((vector | matrix) != 0) code.sync({.signal = vector | matrix, .engine = Engine::load});
        if (vector != 0) code.sync({.wait = vector, .engine = Engine::vector});
        if (matrix != 0) code.sync({.wait = matrix, .engine = Engine::matrix});
        phase.write(core, buffers_, code);
        code.sync({.signal = kFinished,
                   .engine = Engine::store,
                   .scope = core == 0 ? arch::Scope::self : arch::Scope::one});
      }
      if (core == 0) {
        code.sync({.wait = kFinished,
                   .signal = kAllFinished,
                   .engine = Engine::store,
                   .take = phase.cores(),
                   .scope = cores > 1 ? arch::Scope::all : arch::Scope::self});
      }
    }
    has_begun_ = true;
  }

  void pass_barrier() {
    if (!has_begun_) return;
    for (ProgramBuilder& code : cores_) code.sync({.wait = kAllFinished, .engine = Engine::load});
  }

  const std::vector<Buffer>& buffers_;
  std::vector<ProgramBuilder> cores_;
  std::vector<Executable::Kernel> kernels_;
  bool has_begun_ = false;
};

/// Lets each of the main program's phases use what the ones around it leave of the scratchpads.
void share_scratchpads(std::vector<Phases>& kernels, const std::vector<Buffer>& buffers,
                       const arch::ChipSpec& chip) {
  std::vector<std::unique_ptr<Phase>*> owners;
  for (Phases& phases : kernels) {
    if (phases.back()->kernel().is_setup) continue;
    for (auto& phase : phases) owners.push_back(&phase);
  }
  const std::vector<int64_t> ceilings = keep_in_scratchpads(owners, buffers, chip);
  std::vector<Phase*> phases;
  phases.reserve(owners.size());
  for (const auto* owner : owners) phases.push_back(owner->get());
  plan_preloads(phases, ceilings);
}

void add_packing(std::vector<Phases>& kernels, std::vector<Buffer>& buffers,
                 const arch::ChipSpec& chip) {
  WeightPacker packer(buffers, chip);
  std::vector<Phases> packing;
  for (const Phases& phases : kernels) {
    for (const auto& phase : phases) {
      auto* nest = dynamic_cast<MappedKernel*>(phase.get());
      if (nest != nullptr) std::ranges::move(packer.pack(*nest), std::back_inserter(packing));
    }
  }
  std::ranges::move(packing, std::back_inserter(kernels));
}

}  // namespace

void assemble(std::vector<Phases>& kernels, std::vector<Buffer>& buffers,
              const arch::ChipSpec& chip, Executable& executable,
              const std::function<void(size_t, size_t)>& before) {
  share_scratchpads(kernels, buffers, chip);
  add_packing(kernels, buffers, chip);
  // A variant's own buffers were added after the workspace was measured.
  for (const Phases& phases : kernels) {
    for (const auto& phase : phases) {
      executable.workspace_bytes = std::max(
          executable.workspace_bytes, workspace_reach(buffers[phase->kernel().output.buffer]));
    }
  }
  executable.prepared_bytes = place_prepared(buffers);
  // Addresses past the end of DRAM may not even encode.
  if (executable.dram_bytes() > chip.dram.capacity) return;

  ProgramWriter setup(buffers, chip);
  ProgramWriter main(buffers, chip);
  for (size_t i = 0; i < kernels.size(); ++i) {
    before(i, kernels.size());
    (kernels[i].back()->kernel().is_setup ? setup : main).add(kernels[i]);
  }
  executable.setup = setup.finish();
  executable.main = main.finish();
}

}  // namespace tilery::compiler
