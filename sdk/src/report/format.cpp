#include "report/format.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <cmath>
#include <sstream>

#include "tilery/arch/units.hpp"

namespace tilery::report {
namespace {

bool continues_character(char byte) { return (static_cast<unsigned char>(byte) & 0xc0) == 0x80; }

std::string with_commas(std::string digits) {
  const int64_t first = digits.starts_with('-') ? 1 : 0;
  const auto end = static_cast<int64_t>(std::min(digits.find('.'), digits.size()));
  for (int64_t at = end - 3; at > first; at -= 3) digits.insert(at, 1, ',');
  return digits;
}

// The units that take no prefix, and how each is written.
constexpr std::pair<std::string_view, std::string_view> kUnscaled[] = {
    {"", ""}, {"mm2", "mm²"}, {"USD", "$"}, {"USD/h", "$/h"}, {"1/USD", "per $"}, {"1/s", "per s"}};

}  // namespace

std::string number(double value) {
  if (std::abs(value) >= 999.5) return with_commas(fmt::format("{:.0f}", value));
  return fmt::format("{:.3g}", value);
}

std::string rounded(double value) {
  if (!(value > 1e-5 && value < 1e7)) return fmt::format("{:.3g}", value);
  const int digits = static_cast<int>(std::floor(std::log10(value * 1.0005)));
  if (digits < 2) return fmt::format("{:.{}f}", value, 2 - digits);
  const double step = std::pow(10, digits - 2);
  return grouped(std::llround(std::round(value / step) * step));
}

std::string dollars(double value) { return fmt::format("${}", rounded(value)); }

std::pair<double, std::string> scale(double value, std::string_view unit) {
  constexpr std::array kPrefixes = {"p", "n", "u", "m", "", "k", "M", "G", "T", "P", "E"};
  for (const auto& [unscaled, name] : kUnscaled) {
    if (unit == unscaled) return {1, std::string(name)};
  }
  if (value == 0 || !std::isfinite(value)) return {1, std::string(unit)};
  const auto fitting = static_cast<int>(std::floor(std::log10(std::abs(value) / 0.9995) / 3));
  const int power = std::clamp(fitting, -4, unit == "s" ? 0 : 6);
  return {std::pow(1000, power), fmt::format("{}{}", kPrefixes.at(power + 4), unit)};
}

std::string si(double value, std::string_view unit) {
  const auto [size, name] = scale(value, unit);
  return fmt::format("{}{}{}", number(value / size), name.empty() ? "" : " ", name);
}

std::string amount(double value, std::string_view unit) {
  if (unit.starts_with("USD")) {
    return fmt::format("{}${}{}", value < 0 ? "-" : "", number(std::abs(value)), unit.substr(3));
  }
  if (!unit.starts_with("1/") || std::abs(value) < 1e6) return si(value, unit);
  const auto [size, prefix] = scale(value, " ");
  return number(value / size) + prefix + scale(value, unit).second;
}

std::string binary_size(int64_t bytes) {
  if (bytes < 1024) return fmt::format("{} B", bytes);
  const int power = std::min(std::ilogb(bytes) / 10, 4);
  const std::string digits = fmt::format("{:.2f}", std::ldexp(bytes, -10 * power));
  return fmt::format("{} {}iB", with_commas(digits), "KMGT"[power - 1]);
}

std::string exact(double value, std::string_view unit) {
  using enum arch::Unit;
  for (const arch::Unit known :
       {bytes, bytes_per_cycle, bytes_per_second, hertz, seconds, cycles, metres}) {
    if (arch::base_unit(known) == unit) return arch::format_quantity(value, known);
  }
  return fmt::format("{}", value);
}

std::string grouped(int64_t value) { return with_commas(std::to_string(value)); }

std::string counted(int64_t count, std::string_view one, std::string_view many) {
  return fmt::format("{} {}", grouped(count), count == 1 ? one : many);
}

std::string bar(double share, size_t width) {
  const double cells = std::clamp(share, 0.0, 1.0) * static_cast<double>(width);
  return fmt::format("{:.<{}}", std::string(std::lround(cells), '#'), width);
}

std::string module_label(const std::string& source) {
  if (source.empty()) return "-";
  const size_t end = std::min(source.find_first_not_of("0123456789"), source.size());
  if (end == 0 || (end < source.size() && source[end] != '.')) return source;
  return fmt::format("model[{}]{}", source.substr(0, end), source.substr(end));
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
