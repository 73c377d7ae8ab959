// A tile program as one core sees it, with the registers and semaphores taken so far.
#pragma once

#include <span>

#include "kernel/kernel.hpp"
#include "lower/steps.hpp"
#include "tile_ir/program.hpp"

namespace tilery::compiler {

class Core {
 public:
  using Operand = tile::Operand;

  /// A buffer that is not among `buffers` is taken for an argument, which needs the most code.
  Core(const tile::Program& whole, int64_t which, std::span<const Buffer> buffers);
  Core(const Core&) = delete;
  Core& operator=(const Core&) = delete;
  ~Core() = default;

  /// The program's operand as one of this core's `scalars`.
  Operand bind(Operand x) { return own_(x); }
  /// Likewise, in the iteration of the loops `over` that has this number.
  tile::Rebinder in_iteration(AxisSet over, Operand iteration);
  /// Counts the iterations of loops with constant counts, in steps of `scale`.
  Operand iteration(AxisSet over, int64_t scale = 1);
  /// How many there are; the largest number, if that is known only at run time.
  [[nodiscard]] int64_t iterations(AxisSet over) const;
  /// `addend`, plus `value` while all these loops are in their first iteration.
  Operand in_first(AxisSet over, int64_t value, Operand addend = 0);
  Operand in_last(AxisSet over, int64_t value, Operand addend = 0);

  /// A register that the steps set themselves. No scalar may be computed from it.
  Operand variable(int64_t initial);
  void set(Steps& steps, Operand variable, Operand a, arch::ScalarOp::Code op = arch::ScalarOp::add,
           Operand b = 0) const;
  [[nodiscard]] bool varies(Operand x) const;
  /// The mask of the first of so many new ones. Throws `Error` if they run out.
  int64_t take_semaphores(int64_t count = 1);
  /// The steps that set the variables, until `encode` has written them.
  [[nodiscard]] const Steps& first_values() const { return initial_; }
  /// Writes the variables' first values, and then the steps.
  CodeSize encode(const Steps& steps, ProgramBuilder& code);

  const tile::Program& program;
  const int64_t number;  ///< among the workers; see `tile::Program::core_of`
  tile::Scalars scalars;
  Shape parts;                  ///< which part of each axis's split it has
  std::vector<Operand> counts;  ///< of each axis's indices
  AxisSet loops = 0;            ///< the axes with several
  AxisSet empty = 0;            ///< and with none
  std::vector<Operand> tiles;   ///< the address of each; the layout sets them

 private:
  tile::Rebinder rebinder(const tile::Rebinder::Index& iteration);
  Operand address_of(int64_t buffer);

  std::span<const Buffer> buffers_;
  Shape firsts_;
  std::vector<Operand> iterations_;  // of each axis's loop
  tile::Rebinder own_;
  Steps initial_;
  int64_t next_register_;
  int64_t next_semaphore_;
};

}  // namespace tilery::compiler
