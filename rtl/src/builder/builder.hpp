#pragma once

#include <filesystem>

#include "tilery/arch/chip_spec.hpp"
#include "tilery/rtl/rtl.hpp"

namespace tilery::rtl {

/// The shared object that holds this chip's core, from the cache or built now. A failed build
/// throws `Error` with its first errors, and leaves its log in the cache.
std::filesystem::path build_model(const arch::ChipSpec& chip, const Options& options);

}  // namespace tilery::rtl
