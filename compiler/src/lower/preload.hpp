// A kernel's first weights are loaded while the kernel before it finishes.
#pragma once

#include <span>

#include "lower/protocol.hpp"
#include "schedule/nest/mapped_kernel.hpp"

namespace tilery::compiler {

/// Sets the `placement` of one program's phases. Each may use the scratchpad below its entry in
/// `ceilings`.
void plan_preloads(std::span<Phase* const> phases, std::span<const int64_t> ceilings);

enum class Barrier { before, after };

/// Those of its first loads that go on this side of the barrier ahead of `phase`. After it,
/// `each` tile or slice is handed over.
void write_preload(const Phase& phase, int64_t core, Barrier side,
                   const std::vector<Buffer>& buffers, ProgramBuilder& code, Handshake each = {});

}  // namespace tilery::compiler
