#pragma once

#include <span>

namespace tilery::tools {

/// `tilery-sim run`, given what follows those words. Returns the exit status.
int run_executable(std::span<char* const> arguments);

}  // namespace tilery::tools
