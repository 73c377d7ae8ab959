#pragma once

#include <string_view>

namespace tilery::compiling {

/// Of every source file that can change an executable. The build generates it.
std::string_view source_hash();

}  // namespace tilery::compiling
