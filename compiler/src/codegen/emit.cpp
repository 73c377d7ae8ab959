#include "codegen/emit.hpp"

#include <fmt/core.h>

#include <algorithm>

#include "codegen/bindings.hpp"
#include "mapping/cost.hpp"

namespace tilery::compiler {
namespace {

using arch::Engine;
using arch::Operand;

// The barrier: each working core tells core 0 that it has finished, and core 0 tells them all.
constexpr int64_t kFinished = semaphores({3});
constexpr int64_t kAllFinished = semaphores({0});
// The other semaphores change meaning from kernel to kernel, so an engine that ran ahead would take
// another's. These hold it back until its kernel begins. The store engine ends the one before.
constexpr int64_t kVectorMayBegin = semaphores({1});
constexpr int64_t kMatrixMayBegin = semaphores({2});
constexpr int kFirstTileSemaphore = arch::kSemaphores - kKernelSemaphores;

struct Handshake {
  int64_t wait = 0;
  int64_t signal = 0;
};

/// Where a kernel's semaphores are taken and given, which is the same on every core.
///
/// A tile that passes between engines has two: `free` counts the copies that its writer may fill,
/// and `full` those that its readers may use. Each side takes one before its first step and gives
/// the other after its last. When that step is in a deeper loop than the tile, a `sync` does it.
struct Protocol {
  Protocol(const TilePlan& plan, const Mapping& mapping)
      : steps(plan.steps.size()), around(mapping.loops.size()) {
    int next = kFirstTileSemaphore;
    for (int tile = 0; tile < static_cast<int>(plan.tiles.size()); ++tile) {
      if (!plan.tiles[tile].is_handed_over) continue;
      const int64_t free = semaphores({next++});
      const int64_t full = semaphores({next++});
      free_with_copies[plan.tiles[tile].copies(mapping) - 1] |= free;
      const size_t depth = mapping.depth_of(plan.tiles[tile].axes);
      add_side(plan, mapping, depth, {free, full},
               [tile](const Step& step) { return step.writes == tile; });
      add_side(plan, mapping, depth, {full, free},
               [tile](const Step& step) { return std::ranges::count(step.reads, tile) > 0; });
    }
  }

  template <class Uses>
  void add_side(const TilePlan& plan, const Mapping& mapping, size_t depth, Handshake side,
                Uses uses) {
    const auto at = [&](const Step& step) -> Handshake& {
      return mapping.depth_of(step.axes) == depth ? steps[&step - plan.steps.data()]
                                                  : around[depth][step.engine];
    };
    at(*std::ranges::find_if(plan.steps, uses)).wait |= side.wait;
    at(*std::find_if(plan.steps.rbegin(), plan.steps.rend(), uses)).signal |= side.signal;
  }

  std::vector<Handshake> steps;
  std::vector<std::array<Handshake, arch::kEngines>> around;  ///< each loop, on each engine
  std::array<int64_t, 2> free_with_copies{};                  ///< one copy, and two
};

/// One core's share of one kernel.
class KernelWriter {
 public:
  KernelWriter(const MappedKernel& kernel, const Protocol& protocol,
               const std::vector<Buffer>& buffers, int64_t core, ProgramBuilder& code)
      : plan_(kernel.plan),
        mapping_(kernel.mapping),
        protocol_(protocol),
        code_(code),
        bindings_(kernel, buffers, core, code) {}

  /// Leaves the store engine with nothing before it that is unfinished, on any engine.
  void write() {
    const auto [single, twofold] = protocol_.free_with_copies;
    if (twofold != 0) code_.sync({.signal = twofold, .engine = Engine::load, .give = 2});
    const auto if_used = [&](Engine::Code engine, int64_t semaphore) {
      return std::ranges::count(plan_.steps, engine, &Step::engine) > 0 ? semaphore : 0;
    };
    const int64_t vector = if_used(Engine::vector, kVectorMayBegin);
    const int64_t matrix = if_used(Engine::matrix, kMatrixMayBegin);
    if (const int64_t once = single | vector | matrix; once != 0) {
      code_.sync({.signal = once, .engine = Engine::load});
    }
    if (vector != 0) code_.sync({.wait = vector, .engine = Engine::vector});
    if (matrix != 0) code_.sync({.wait = matrix, .engine = Engine::matrix});
    write_body(0);
    if (twofold != 0) code_.sync({.wait = twofold, .engine = Engine::store, .take = 2});
    if (single != 0) code_.sync({.wait = single, .engine = Engine::store});
  }

 private:
  /// The early steps, then the next loop, then the other steps: an order that would also work with
  /// no overlap at all, so that queues of any depth cannot deadlock.
  void write_body(size_t depth) {
    write_steps(depth, true);
    if (depth < mapping_.loops.size()) write_loop(depth);
    write_steps(depth, false);
    for (int tile = 0; tile < static_cast<int>(plan_.tiles.size()); ++tile) {
      if (mapping_.depth_of(plan_.tiles[tile].axes) == depth) bindings_.swap_copies(tile);
    }
  }

  void write_loop(size_t loop) {
    const auto& around = protocol_.around[loop];
    for (int engine = 0; engine < arch::kEngines; ++engine) {
      if (around[engine].wait != 0) code_.sync({.wait = around[engine].wait, .engine = engine});
    }
    bindings_.before_loop(loop);
    code_.loop(bindings_.count(loop), bindings_.steps(loop), [&] {
      bindings_.begin_iteration(loop);
      write_body(loop + 1);
    });
    for (int engine = 0; engine < arch::kEngines; ++engine) {
      if (around[engine].signal != 0)
        code_.sync({.signal = around[engine].signal, .engine = engine});
    }
  }

  void write_steps(size_t depth, bool early) {
    for (size_t i = 0; i < plan_.steps.size(); ++i) {
      const Step& step = plan_.steps[i];
      if (mapping_.depth_of(step.axes) != depth || step.is_early != early) continue;
      std::visit(
          [&](const auto& fields) {
            auto bound = bindings_.bind(fields);
            bound.wait = protocol_.steps[i].wait;
            bound.signal = protocol_.steps[i].signal;
            write_step(step, bound);
          },
          step.fields);
    }
  }

  void write_step(const Step& step, const arch::CopyFields<Operand>& copy) {
    step.engine == Engine::load ? code_.load(copy) : code_.store(copy);
  }
  void write_step(const Step& /*step*/, const arch::MatmulFields<Operand>& matmul) {
    code_.matmul(matmul);
  }
  void write_step(const Step& step, const arch::VectorFields<Operand>& vector) {
    code_.vector(vector, *step.program);
  }

  const TilePlan& plan_;
  const Mapping& mapping_;
  const Protocol& protocol_;
  ProgramBuilder& code_;
  Bindings bindings_;
};

}  // namespace

void CodeWriter::add(const Phases& phases) {
  const MappedKernel& named = phases.kernels[phases.kernels.size() > 1 ? 1 : 0];
  const Kernel& source = named.problem.kernel;
  const int64_t number = std::ssize(kernels_);
  Executable::Kernel kernel{
      .name = fmt::format("{}_{}", named.problem.packs_output ? "pack" : source.kind(), number),
      .source = source.source,
      .mapping = describe(source, named.mapping),
      .flops = source.flops};
  if (phases.kernels.size() > 1) {
    kernel.mapping +=
        fmt::format(", in {} panel(s) through shared SRAM", phases.kernels.size() / 2);
  }
  for (const ProgramBuilder& core : cores_) kernel.first_word.push_back(core.words());
  kernels_.push_back(std::move(kernel));
  for (const MappedKernel& phase : phases.kernels) add_phase(phase);
  cores_[0].mark(number);
}

void CodeWriter::add_phase(const MappedKernel& kernel) {
  const int64_t cores = std::ssize(cores_);
  const int64_t working = kernel.mapping.cores();
  const Protocol protocol(kernel.plan, kernel.mapping);
  for (int64_t core = 0; core < cores; ++core) {
    ProgramBuilder& code = cores_[core];
    if (core < working) {
      KernelWriter(kernel, protocol, buffers_, core, code).write();
      code.sync({.signal = kFinished,
                 .engine = Engine::store,
                 .scope = core == 0 ? arch::Scope::self : arch::Scope::one});
    }
    if (core == 0) {
      code.sync({.wait = kFinished,
                 .signal = kAllFinished,
                 .engine = Engine::store,
                 .take = working,
                 .scope = cores > 1 ? arch::Scope::all : arch::Scope::self});
    }
    code.sync({.wait = kAllFinished, .engine = Engine::load});
  }
}

Executable::Code CodeWriter::finish() {
  Executable::Code code{.kernels = std::move(kernels_)};
  if (code.kernels.empty()) return code;
  for (ProgramBuilder& core : cores_) code.cores.push_back(core.finish());
  return code;
}

}  // namespace tilery::compiler
