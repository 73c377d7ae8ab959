// Where one phase must wait for the other cores to finish those before it.
#pragma once

#include <span>

#include "lower/phase.hpp"

namespace tilery::compiler {

/// For each of one program's phases, whether a barrier follows it. Where none does, each core goes
/// on as soon as it has finished its own share.
std::vector<bool> find_barriers(std::span<Phase* const> phases, const std::vector<Buffer>& buffers);

}  // namespace tilery::compiler
