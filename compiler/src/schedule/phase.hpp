// What the cores do between two barriers, with every choice made.
#pragma once

#include <memory>
#include <string>
#include <vector>

#include "cost/price.hpp"
#include "kernel/kernel.hpp"
#include "tilery/compiler/program_builder.hpp"

namespace tilery::compiler {

/// Scalar registers and semaphores that a phase's code may use: those from these numbers up.
inline constexpr int kFirstKernelRegister = 5;
inline constexpr int kFirstKernelSemaphore = 6;
/// For collectives alone, as another chip may signal it before the phase has begun.
inline constexpr int kRingSemaphore = 4;
/// The only one that the sequencer may wait on, as it runs ahead of the phase.
inline constexpr int kSequencerSemaphore = 5;
inline constexpr int kKernelRegisters = arch::kScalarRegisters - kFirstKernelRegister;
inline constexpr int kKernelSemaphores = arch::kSemaphores - kFirstKernelSemaphore;

class Phase {
 public:
  Phase() = default;
  Phase(const Phase&) = delete;
  Phase& operator=(const Phase&) = delete;
  virtual ~Phase() = default;

  [[nodiscard]] virtual const Kernel& kernel() const = 0;
  /// Predicted cycles. They only rank candidates.
  [[nodiscard]] virtual double estimate() const = 0;
  [[nodiscard]] virtual Traffic traffic() const = 0;
  /// The first so many cores work.
  [[nodiscard]] virtual int64_t cores() const = 0;
  /// The report calls it this, and a number.
  [[nodiscard]] virtual std::string kind() const { return kernel().kind(); }
  /// The bytes of scratchpad that it takes, which begin at 0 unless it is told otherwise.
  [[nodiscard]] virtual int64_t scratchpad_end() const = 0;
  [[nodiscard]] virtual bool uses(arch::Engine::Code engine) const = 0;

  /// The report's line.
  [[nodiscard]] virtual std::string summary() const = 0;
  /// Indented lines, for people.
  [[nodiscard]] virtual std::string loop_nest() const = 0;

  /// One working core's share. The load engine and the others that it `uses` begin once every core
  /// has finished the phase before, with the kernel's semaphores at 0. The code must leave them at
  /// 0, and the store engine with nothing before it that is unfinished, on any engine of this core.
  /// The store engine may begin early, so it must first wait for one of the others.
  virtual void write(int64_t core, const std::vector<Buffer>& buffers,
                     ProgramBuilder& code) const = 0;
};

using Phases = std::vector<std::unique_ptr<Phase>>;

}  // namespace tilery::compiler
