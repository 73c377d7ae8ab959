// Internal. Small string helpers for the readers of chip files, assembly, graphs and assumptions.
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

constexpr bool is_digit(char letter) { return letter >= '0' && letter <= '9'; }
constexpr bool is_word_letter(char letter) {
  return is_digit(letter) || (letter >= 'a' && letter <= 'z') || (letter >= 'A' && letter <= 'Z') ||
         letter == '_';
}
/// The letters, digits and underscores that `text` starts with.
std::string_view leading_word(std::string_view text);
std::string_view without_byte_order_mark(std::string_view text);

}  // namespace tilery::arch
