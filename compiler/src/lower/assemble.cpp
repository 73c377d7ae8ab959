#include "lower/assemble.hpp"

#include <fmt/core.h>

#include <algorithm>

#include "lower/announcements.hpp"
#include "lower/barriers.hpp"
#include "lower/core_writer.hpp"
#include "lower/custom_writer.hpp"
#include "lower/description.hpp"
#include "lower/loop_writer.hpp"
#include "lower/prefetch.hpp"
#include "lower/reserved.hpp"
#include "lower/weights.hpp"
#include "tilery/arch/invariant.hpp"

namespace tilery::compiler {
namespace {

using arch::Engine;

/// None if the core is idle.
std::optional<int64_t> worker_on(int64_t core, const tile::Program& program) {
  if (!program.is_placed()) return core < program.cores ? std::optional(core) : std::nullopt;
  for (int64_t worker = 0; worker < program.cores; ++worker) {
    if (program.core_of(worker) == core) return worker;
  }
  return std::nullopt;
}

/// One program for all the cores, with a `mark` after each kernel.
class ProgramWriter {
 public:
  ProgramWriter(std::vector<Phases>& kernels, bool is_setup, const std::vector<Buffer>& buffers,
                const arch::ChipSpec& chip)
      : buffers_(buffers), chip_(chip), cores_(chip.core.count), prefetched_(cores_.size()) {
    open_scope();
    std::vector<Phase*> all;
    std::vector<size_t> firsts;  // of each kernel's phases
    for (Phases& phases : kernels) {
      if (phases.back().kernel.is_setup != is_setup) continue;
      firsts.push_back(all.size());
      for (Phase& phase : phases) all.push_back(&phase);
      if (const Kernel& kernel = phases.back().kernel; kernel.collective) {
        announced_.emplace(firsts.end()[-1 - kernel.announced_before], &phases.back());
      }
    }
    plan_prefetches(all, chip);
    for (size_t i = 0; i < all.size(); ++i) {
      if (const size_t during = all[i]->placement.during) prefetching_[i - during] = all[i];
    }
    barriers_ = find_barriers(all, buffers);
    // What other chips then store may land on memory that the kernels before have used.
    for (const auto& [phase, collective] : announced_) {
      if (phase > 0) barriers_[phase - 1] = true;
    }
    for (ProgramBuilder& code : cores_) set_chip_register(code);
  }

  void add(const Phases& phases) {
    const Kernel& first = phases.front().kernel;
    if (brackets_layers(first)) {
      ++done_;
      return first.bracket->side == Bracket::Side::opens ? open_layers(*first.bracket)
                                                         : close_layers(*first.bracket);
    }
    Executable::Kernel& kernel = kernels_.emplace_back(describe_kernel(phases, buffers_));
    kernel.name = costliest(phases).kind;
    kernel.source = costliest(phases).kernel.source;
    kernel.is_looped = first.bracket || scopes_.size() > (layers_ ? 2 : 1);
    add_counts(kernel.dataflow);
    if (first.bracket) return add_bracket(phases.front());
    for (const Phase& phase : phases) {
      for (int64_t core = 0; core < std::ssize(cores_); ++core)
        add(phase, core, &phase == phases.data());
      waiting_ = barriers_[done_++] ? std::ssize(cores_) : phase.program.cores;
    }
    unmarked_ = last_kernel();
  }

  /// A kernel's name ends in its own number unless there are `numbers`.
  Executable::Code finish(const std::vector<size_t>& numbers) {
    if (kernels_.empty()) return {};
    for (size_t i = 0; i < kernels_.size(); ++i) {
      kernels_[i].name += fmt::format("_{}", numbers.empty() ? i : numbers[i]);
    }
    for (ProgramBuilder& core : cores_) core.sync({.wait = kMayBegin, .engine = Engine::load});
    cores_[0].mark(present(unmarked_));
    for (ProgramBuilder& core : cores_) core.append({.opcode = arch::Opcode::halt});
    std::vector<Listing> listings = close_scope().listings;

    Executable::Code code{.kernels = std::move(kernels_)};
    for (Listing& listing : listings) {
      for (const auto& [kernel, word] : listing.starts)
        code.kernels[kernel].first_word.push_back(word);
      code.cores.push_back(std::move(listing.words));
    }
    return code;
  }

 private:
  /// The whole program, or the body of a loop.
  struct Scope {
    std::vector<Listing> listings;  ///< `cores_` has what the innermost scope's are yet to take
    int64_t registers = 0;          ///< that its kernels use
    std::vector<int64_t> counts;    ///< the buffers that decide whether it runs
  };

  /// The loop over layers that is being written.
  struct OpenLayers {
    size_t first_kernel;
    LoopRegisters registers;
  };

  void flush() {
    for (size_t core = 0; core < cores_.size(); ++core) {
      scopes_.back().listings[core].add(cores_[core]);
    }
  }
  void open_scope(std::vector<int64_t> counts = {}) {
    scopes_.push_back({std::vector<Listing>(cores_.size()), 0, std::move(counts)});
  }
  Scope close_scope() {
    flush();
    Scope scope = std::move(scopes_.back());
    scopes_.pop_back();
    return scope;
  }

  /// A run without values must not follow those of a kernel that a real run may skip.
  void add_counts(Executable::Dataflow& flow) const {
    for (const Scope& scope : scopes_) {
      for (const int64_t count : scope.counts) {
        flow.reads.push_back(count);
        if (flow.steering != Executable::Dataflow::nothing) flow.steered_by.push_back(count);
      }
    }
  }

  void wait_to_begin(int64_t core, bool marks) {
    if (core < waiting_) cores_[core].sync({.wait = kMayBegin, .engine = Engine::load});
    if (marks && core == 0 && unmarked_) cores_[core].mark(*unmarked_);
  }

  void note_start(int64_t core) {
    Listing& listing = scopes_.back().listings[core];
    listing.starts.push_back({std::ssize(kernels_) - 1, listing.size() + cores_[core].words()});
  }

  /// Each working core tells core 0 that it has finished, and core 0 tells them all.
  void add_barrier(int64_t core, int64_t working) {
    if (core > 0) {
      return cores_[core].sync(
          {.signal = kFinished, .engine = Engine::store, .scope = arch::Scope::one});
    }
    cores_[0].sync({.wait = working > 1 ? kFinished : 0,
                    .signal = kMayBegin,
                    .engine = Engine::store,
                    .take = std::max<int64_t>(working - 1, 1),
                    .scope = cores_.size() > 1 ? arch::Scope::all : arch::Scope::self});
  }

  /// Before it, after it and so between iterations, every core has yet to wait for `kMayBegin`.
  void add_bracket(const Phase& phase) {
    const Bracket& loop = *phase.kernel.bracket;
    const bool opens = loop.side == Bracket::Side::opens;
    const bool reads = loop.scalar() >= 0;
    for (int64_t core = 0; core < std::ssize(cores_); ++core) {
      if (opens || reads) wait_to_begin(core, true);
      note_start(core);
      write_bracket(phase.kernel, buffers_, cores_[core]);
      if (reads) {
        add_barrier(core, std::ssize(cores_));
      } else if (opens) {
        cores_[core].sync({.signal = kMayBegin, .engine = Engine::load});
      }
    }
    ++done_;
    waiting_ = std::ssize(cores_);
    cores_[0].set(kMarkRegister, opens || reads ? last_kernel() : present(unmarked_));
    unmarked_ = arch::reg(kMarkRegister);
    if (opens) {
      flush();
      return open_scope(kernels_.back().dataflow.steered_by);
    }
    const Scope body = close_scope();
    write_loop(phase.kernel, body.listings, body.registers, scopes_.back().listings);
    scopes_.back().registers = std::max(scopes_.back().registers, body.registers);
  }

  [[nodiscard]] arch::Operand last_kernel() const {
    return (layers_ ? arch::reg(layers_->registers.marks) : arch::Operand(0)) +
           (std::ssize(kernels_) - 1);
  }

  /// The body prefetches as if its last phase were running, so the one before must have finished.
  void open_layers(const Bracket& loop) {
    const LoopRegisters registers(loop.depth);
    for (ProgramBuilder& code : cores_) {
      code.sync({.wait = kMayBegin, .signal = kMayBegin, .engine = Engine::load});
      code.set(registers.row, 0);
      code.set(registers.marks, 0);
    }
    flush();
    open_scope();
    layers_ = {kernels_.size(), registers};
    unmarked_ = last_kernel();
  }

  void close_layers(const Bracket& loop) {
    const Scope body = close_scope();
    const auto [first_kernel, registers] = present(std::exchange(layers_, std::nullopt));
    const auto first = std::span(kernels_).subspan(first_kernel);
    const std::vector<arch::Operand> steps = {arch::reg(registers.row) + 1,
                                              arch::reg(registers.marks) + std::ssize(first)};
    for (size_t core = 0; core < cores_.size(); ++core) {
      if (body.registers > registers.marks || body.listings[core].nesting() == arch::kLoopDepth) {
        throw IrregularLayers{present(loop.layers).run};
      }
      scopes_.back().listings[core].add_loop(loop.limit, body.listings[core], steps);
    }
    for (Executable::Kernel& kernel : later_iterations(first, loop, buffers_)) {
      kernels_.push_back(std::move(kernel));
      for (int64_t core = 0; core < std::ssize(cores_); ++core) note_start(core);
    }
    unmarked_ = last_kernel();
  }

  void set_chip_register(ProgramBuilder& code) const {
    if (!announced_.empty()) read_chip_number(announced_.begin()->second->kernel, buffers_, code);
  }

  void add_announcements(int64_t core) {
    for (auto [each, end] = announced_.equal_range(done_); each != end; ++each) {
      if (const auto worker = worker_on(core, each->second->program))
        CoreWriter(*each->second, *worker, buffers_, chip_).write_announcement(cores_[core]);
    }
  }

  /// Loads as much of a later phase's weights as a collective leaves time for.
  void prefetch_meanwhile(const Phase& later, int64_t core, int64_t cycles) {
    const std::optional<int64_t> worker = worker_on(core, later.program);
    if (!worker) return;
    const int64_t begin = prefetched_[core];
    prefetched_[core] += prefetch_bytes(later, static_cast<double>(cycles), chip_);
    CoreWriter(later, *worker, buffers_, chip_)
        .write_prefetch(cores_[core], begin, prefetched_[core]);
  }

  void add(const Phase& phase, int64_t core, bool begins_kernel) {
    ProgramBuilder& code = cores_[core];
    const std::optional<int64_t> worker = worker_on(core, phase.program);
    std::optional<CoreWriter> writer;
    if (worker && !phase.kernel.custom) {
      const int64_t loaded = phase.placement.during > 0 ? std::exchange(prefetched_[core], 0) : 0;
      writer.emplace(phase, *worker, buffers_, chip_).write_prefetch(code, loaded);
      // An announcement changes the registers that this has set.
      if (announced_.contains(done_)) writer.emplace(phase, *worker, buffers_, chip_);
    }
    wait_to_begin(core, begins_kernel);
    if (begins_kernel) note_start(core);
    add_announcements(core);
    CoreWriter::Meanwhile meanwhile;
    if (const auto later = prefetching_.find(done_); later != prefetching_.end()) {
      meanwhile = [&, next = later->second](int64_t idle) {
        prefetch_meanwhile(*next, core, idle);
      };
      if (!worker) meanwhile(idle_cycles(phase));
    }
    if (!worker) return;

    const auto if_used = [&](Engine::Code engine, int64_t mask) {
      return phase.kernel.custom || phase.program.uses(engine) ? mask : 0;
    };
    const int64_t vector = if_used(Engine::vector, kVectorMayBegin);
    const int64_t matrix = if_used(Engine::matrix, kMatrixMayBegin);
    if ((vector | matrix) != 0) code.sync({.signal = vector | matrix, .engine = Engine::load});
    if (vector != 0) code.sync({.wait = vector, .engine = Engine::vector});
    if (matrix != 0) code.sync({.wait = matrix, .engine = Engine::matrix});
    if (writer) {
      int64_t& registers = scopes_.back().registers;
      registers = std::max(registers, writer->write(code, meanwhile).registers);
    } else {
      if (!announced_.empty()) code.set(CustomKernel::kCoreRegister, core);
      write_custom(phase.kernel, core, buffers_, code);
      set_chip_register(code);
    }

    if (!barriers_[done_]) return code.sync({.signal = kMayBegin, .engine = Engine::store});
    add_barrier(core, phase.program.cores);
  }

  const std::vector<Buffer>& buffers_;
  const arch::ChipSpec& chip_;
  std::vector<ProgramBuilder> cores_;
  Shape prefetched_;  // the bytes that each core has loaded during a collective
  std::multimap<size_t, const Phase*> announced_;  // collectives, by the phase that announces each
  std::map<size_t, const Phase*> prefetching_;     // by the collective during which they do so
  std::vector<Scope> scopes_;
  std::vector<bool> barriers_;  // after each phase
  std::vector<Executable::Kernel> kernels_;
  std::optional<arch::Operand> unmarked_;  // the kernel that the next mark ends
  std::optional<OpenLayers> layers_;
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
  describe_weights(kernels, buffers, chip, executable);
  // Addresses past the end of DRAM may not even encode.
  if (executable.dram_bytes() > chip.memory_capacity()) return;

  ProgramWriter setup(kernels, true, buffers, chip);
  ProgramWriter main(kernels, false, buffers, chip);
  for (size_t i = 0; i < kernels.size(); ++i) {
    before(i, kernels.size());
    (kernels[i].back().kernel.is_setup ? setup : main).add(kernels[i]);
  }
  executable.setup = setup.finish({});
  executable.main = main.finish(numbers);
}

}  // namespace tilery::compiler
