// Reading chip files and following their `base`.
#pragma once

#include <string>
#include <vector>

#include "chip/description.hpp"

namespace tilery::arch {

inline constexpr int kChipFormatVersion = 2;

std::vector<std::string> preset_names();

/// Neither validates the result, since a base need not be a possible chip by itself.
Description read_chip(const std::string& name_or_path);
Description read_chip_text(const std::string& toml);

}  // namespace tilery::arch
