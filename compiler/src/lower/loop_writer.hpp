// A graph's loop as loops of the sequencer. Every core runs it, and counts its iterations itself.
#pragma once

#include <span>

#include "kernel/bracket.hpp"
#include "lower/listing.hpp"

namespace tilery::compiler {

/// The code of a bracket. If it has a `scalar`, that is read once the load engine has come this
/// far, and must then not change until every core has read it.
void write_bracket(const Kernel& kernel, const std::vector<Buffer>& buffers, ProgramBuilder& code);

/// Adds each core's `bodies`, which end with the closing bracket, to its `listings` as a loop.
/// Their kernels use so many `registers`. Throws `LoopTooLarge` if a sequencer cannot run it.
void write_loop(const Kernel& closing, std::span<const Listing> bodies, int64_t registers,
                std::span<Listing> listings);

}  // namespace tilery::compiler
