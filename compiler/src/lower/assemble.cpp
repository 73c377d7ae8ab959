#include "lower/assemble.hpp"

#include <fmt/core.h>

#include <algorithm>

#include "lower/barriers.hpp"
#include "lower/core_writer.hpp"
#include "lower/custom_writer.hpp"
#include "lower/description.hpp"
#include "lower/memory_plan.hpp"
#include "lower/prefetch.hpp"
#include "lower/reserved.hpp"

namespace tilery::compiler {
namespace {

using arch::Engine;

/// One program for all the cores, with a `mark` after each kernel.
class ProgramWriter {
 public:
  ProgramWriter(std::vector<Phases>& kernels, bool is_setup, const std::vector<Buffer>& buffers,
                const arch::ChipSpec& chip)
      : buffers_(buffers), chip_(chip), cores_(chip.core.count) {
    std::vector<Phase*> all;
    for (Phases& phases : kernels) {
      if (phases.back().kernel.is_setup != is_setup) continue;
      for (Phase& phase : phases) all.push_back(&phase);
    }
    plan_prefetches(all, chip);
    barriers_ = find_barriers(all, buffers);
  }

  void add(const Phases& phases, size_t number) {
    Executable::Kernel& kernel = kernels_.emplace_back(describe_kernel(phases));
    kernel.name = fmt::format("{}_{}", costliest(phases).kind, number);
    kernel.source = costliest(phases).kernel.source;
    for (const Phase& phase : phases) {
      for (int64_t core = 0; core < std::ssize(cores_); ++core)
        add(phase, core, &phase == phases.data());
      waiting_ = barriers_[done_++] ? std::ssize(cores_) : phase.program.cores;
    }
  }

  [[nodiscard]] size_t size() const { return kernels_.size(); }

  Executable::Code finish() {
    if (kernels_.empty()) return {};
    for (ProgramBuilder& core : cores_) core.sync({.wait = kMayBegin, .engine = Engine::load});
    cores_[0].mark(std::ssize(kernels_) - 1);
    Executable::Code code{.kernels = std::move(kernels_)};
    for (ProgramBuilder& core : cores_) code.cores.push_back(core.finish());
    return code;
  }

 private:
  void add(const Phase& phase, int64_t core, bool begins_kernel) {
    ProgramBuilder& code = cores_[core];
    const bool works = core < phase.program.cores;
    std::optional<CoreWriter> writer;
    if (works && !phase.kernel.custom)
      writer.emplace(phase, core, buffers_, chip_).write_prefetch(code);
    if (core < waiting_) code.sync({.wait = kMayBegin, .engine = Engine::load});
    if (begins_kernel) {
      if (core == 0 && kernels_.size() > 1) code.mark(std::ssize(kernels_) - 2);
      kernels_.back().first_word.push_back(code.words());
    }
    if (!works) return;

    const auto if_used = [&](Engine::Code engine, int64_t mask) {
      return phase.kernel.custom || phase.program.uses(engine) ? mask : 0;
    };
    const int64_t vector = if_used(Engine::vector, kVectorMayBegin);
    const int64_t matrix = if_used(Engine::matrix, kMatrixMayBegin);
    if ((vector | matrix) != 0) code.sync({.signal = vector | matrix, .engine = Engine::load});
    if (vector != 0) code.sync({.wait = vector, .engine = Engine::vector});
    if (matrix != 0) code.sync({.wait = matrix, .engine = Engine::matrix});
    if (writer) {
      writer->write(code);
    } else {
      write_custom(phase.kernel, core, buffers_, code);
    }

    if (!barriers_[done_]) return code.sync({.signal = kMayBegin, .engine = Engine::store});
    // The barrier: each working core tells core 0 that it has finished, and core 0 tells them all.
    if (core > 0) {
      return code.sync({.signal = kFinished, .engine = Engine::store, .scope = arch::Scope::one});
    }
    const int64_t others = phase.program.cores - 1;
    code.sync({.wait = others > 0 ? kFinished : 0,
               .signal = kMayBegin,
               .engine = Engine::store,
               .take = std::max<int64_t>(others, 1),
               .scope = cores_.size() > 1 ? arch::Scope::all : arch::Scope::self});
  }

  const std::vector<Buffer>& buffers_;
  const arch::ChipSpec& chip_;
  std::vector<ProgramBuilder> cores_;
  std::vector<bool> barriers_;  // after each phase
  std::vector<Executable::Kernel> kernels_;
  size_t done_ = 0;      // phases
  int64_t waiting_ = 0;  // the cores that the last phase tells to go on
};

}  // namespace

void assemble(std::vector<Phases>& kernels, const std::vector<size_t>& numbers,
              std::vector<Buffer>& buffers, const arch::ChipSpec& chip, Executable& executable,
              const std::function<void(size_t, size_t)>& before) {
  // A variant's own buffers were added after the workspace was measured.
  for (const Phases& phases : kernels) {
    for (const Phase& phase : phases) {
      executable.workspace_bytes = std::max(executable.workspace_bytes, phase.kernel.workspace_end);
    }
  }
  executable.prepared_bytes = place_prepared(buffers);
  // Addresses past the end of DRAM may not even encode.
  if (executable.dram_bytes() > chip.dram.capacity) return;

  ProgramWriter setup(kernels, true, buffers, chip);
  ProgramWriter main(kernels, false, buffers, chip);
  for (size_t i = 0; i < kernels.size(); ++i) {
    before(i, kernels.size());
    const bool is_setup = kernels[i].back().kernel.is_setup;
    (is_setup ? setup : main).add(kernels[i], is_setup ? setup.size() : numbers[main.size()]);
  }
  executable.setup = setup.finish();
  executable.main = main.finish();
}

}  // namespace tilery::compiler
