#include "report/format.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <cmath>
#include <sstream>

namespace tilery::report {
namespace {

bool continues_character(char byte) { return (static_cast<unsigned char>(byte) & 0xc0) == 0x80; }

}  // namespace

std::string si(double value, std::string_view unit) {
  constexpr std::array kPrefixes = {"n", "u", "m", "", "k", "M", "G", "T", "P", "E"};
  if (value == 0 || !std::isfinite(value)) return fmt::format("{} {}", value, unit);
  size_t prefix = 0;
  for (value *= 1e9; value >= 999.5 && prefix + 1 < kPrefixes.size(); value /= 1000) ++prefix;
  return fmt::format("{:.3g} {}{}", value, kPrefixes[prefix], unit);
}

std::string grouped(int64_t value) {
  std::string text = std::to_string(value);
  for (auto at = std::ssize(text) - 3; at > (value < 0 ? 1 : 0); at -= 3) text.insert(at, ",");
  return text;
}

std::string counted(int64_t count, std::string_view one, std::string_view many) {
  return fmt::format("{} {}", grouped(count), count == 1 ? one : many);
}

std::string bar(double share, size_t width) {
  const double cells = std::clamp(share, 0.0, 1.0) * static_cast<double>(width);
  return fmt::format("{:.<{}}", std::string(std::lround(cells), '#'), width);
}

std::string shortened(std::string_view text, size_t width) {
  constexpr std::string_view kGap = "...";
  std::string line(text);
  std::ranges::replace_if(line, [](unsigned char byte) { return byte < ' '; }, ' ');
  if (line.size() <= width) return line;
  // The end of a dotted path says the most, so it keeps the larger part.
  size_t head = (width - kGap.size()) / 3;
  size_t tail = line.size() - (width - kGap.size() - head);
  while (head > 0 && continues_character(line[head])) --head;
  while (tail < line.size() && continues_character(line[tail])) ++tail;
  return line.replace(head, tail - head, kGap);
}

std::string wrapped(std::string_view lead, std::string_view text) {
  const size_t room = kColumns - std::min(lead.size(), kColumns * 3 / 4);
  std::string lines(lead);
  size_t used = 0;
  std::istringstream words{std::string(text)};
  for (std::string word; words >> word;) {
    word = shortened(word, room);
    if (used > 0 && used + 1 + word.size() > room) {
      lines += "\n" + std::string(lead.size(), ' ');
      used = 0;
    }
    if (used > 0) word.insert(0, " ");
    lines += word;
    used += word.size();
  }
  return lines + "\n";
}

}  // namespace tilery::report
