// Small string helpers for reading chip files.
#pragma once

#include <string>
#include <string_view>
#include <vector>

namespace tilery::arch {

/// ASCII only, whatever the locale.
std::string lower_case(std::string_view text);
/// Without spaces, tabs and no-break spaces at either end.
std::string_view trim(std::string_view text);
std::string join(const std::vector<std::string>& parts);
/// The candidate that a mistyped `text` most likely meant.
std::string nearest(std::string_view text, const std::vector<std::string>& candidates);

}  // namespace tilery::arch
