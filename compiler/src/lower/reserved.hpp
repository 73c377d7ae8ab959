// The registers and semaphores that keep their meaning from phase to phase.
#pragma once

#include "tilery/compiler/program_builder.hpp"

namespace tilery::compiler {

/// A core's load engine waits for this before each phase.
inline constexpr int64_t kMayBegin = semaphores({0});
/// The phases' own semaphores change meaning, so an engine that ran ahead would take another's.
/// These hold it back until its phase begins. The store engine ends the one before.
inline constexpr int64_t kVectorMayBegin = semaphores({1});
inline constexpr int64_t kMatrixMayBegin = semaphores({2});
/// On core 0, counts the cores that have reached a barrier.
inline constexpr int64_t kFinished = semaphores({3});
/// The only one that the sequencer may wait on, as it runs ahead of the phase.
inline constexpr int64_t kSequencerMayRead = semaphores({5});

/// In a program with collectives, the chip's number. A launch puts the core's there, which only
/// hand-written code uses.
inline constexpr int kChipRegister = 4;

/// A phase's code may use those from these numbers up.
inline constexpr int kFirstPhaseRegister = 5;
inline constexpr int kFirstPhaseSemaphore = 6;

/// Around the edges of a graph's loop, on core 0: the kernel that its next `mark` ends.
inline constexpr int kMarkRegister = arch::kScalarRegisters - 1;

/// While a graph's loop runs. They count down from the top, and phases take theirs from below.
struct LoopRegisters {
  /// `depth` is its `Bracket`'s.
  explicit LoopRegisters(int depth) : row(kMarkRegister - 1 - 4 * depth) {}
  [[nodiscard]] int lowest() const { return round; }

  int row;              ///< that this iteration takes and gives
  int left = row - 1;   ///< iterations, this one included, if only the run tells
  int guard = row - 2;  ///< a count for the sequencer, made of that
  int round = row - 3;  ///< the most that it may be
  /// In a loop over layers, which needs none of those three: the kernels of earlier iterations.
  int marks = left;
};

}  // namespace tilery::compiler
