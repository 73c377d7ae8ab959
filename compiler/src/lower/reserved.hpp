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
/// The next chip in a ring may signal this before the phase has begun.
inline constexpr int64_t kNeighbourReady = semaphores({4});
/// The only one that the sequencer may wait on, as it runs ahead of the phase.
inline constexpr int64_t kSequencerMayRead = semaphores({5});

/// A phase's code may use those from these numbers up.
inline constexpr int kFirstPhaseRegister = 5;
inline constexpr int kFirstPhaseSemaphore = 6;

}  // namespace tilery::compiler
