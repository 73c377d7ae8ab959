#pragma once

#include "tilery/arch/chip.hpp"
#include "tilery/arch/error.hpp"
#include "tilery/arch/progress.hpp"
#include "tilery/compiler/executable.hpp"
#include "tilery/compiler/graph.hpp"

namespace tilery {

/// A loop needs more scalar registers, levels of nesting or words than a core's sequencer allows.
class LoopTooLarge : public Error {
 public:
  using Error::Error;
};

struct CompileOptions {
  Progress progress;
  int64_t num_chips = 1;  ///< that may share the work
};

/// Compiles `graph` for `chip`; the same two always give the same executable. Throws `Error` if it
/// does not fit the chip's DRAM, giving the bytes needed and available.
/// It uses the default settings and no cache; `Device::compile` has both.
Executable compile(const Graph& graph, const Chip& chip, const CompileOptions& options = {});

}  // namespace tilery
