#include "tilery/arch/units.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <charconv>
#include <cmath>
#include <optional>
#include <vector>

#include "tilery/arch/error.hpp"
#include "tilery/arch/text.hpp"

namespace tilery::arch {
namespace {

struct Scale {
  std::string name;
  int tens = 0;  // the unit is 10^tens x 2^twos
  int twos = 0;
};

/// Moves the decimal point in text, so that "4.1 GHz" and "4100 MHz" round to the same double,
/// which multiplying would not give. Nothing if the result is outside the range of a double.
std::optional<double> scaled(double number, int tens, int twos) {
  const std::string digits = fmt::format("{}", number);
  const size_t mark = digits.find('e');
  if (mark != std::string::npos) tens += std::stoi(digits.substr(mark + 1));
  const std::string text = fmt::format("{}e{}", digits.substr(0, mark), tens);
  double value = 0;
  const std::errc failure = std::from_chars(text.data(), text.data() + text.size(), value).ec;
  value = std::ldexp(value, twos);
  return failure == std::errc() && std::isfinite(value) ? std::optional(value) : std::nullopt;
}

std::vector<Scale> byte_scales(const std::string& per, bool binary_first) {
  std::vector<Scale> binary = {{"TiB", 0, 40}, {"GiB", 0, 30}, {"MiB", 0, 20}, {"KiB", 0, 10}};
  std::vector<Scale> decimal = {{"TB", 12}, {"GB", 9}, {"MB", 6}, {"kB", 3}};
  std::vector<Scale> all = binary_first ? binary : decimal;
  all.push_back({"B"});
  for (const Scale& scale : binary_first ? decimal : binary) all.push_back(scale);
  for (Scale& scale : all) scale.name += per;
  return all;
}

/// Largest first, and those used for printing before those that are only accepted.
std::vector<Scale> scales(Unit unit) {
  switch (unit) {
    case Unit::count: break;
    case Unit::bytes: return byte_scales("", true);
    case Unit::bytes_per_cycle: return {{"B/cycle"}, {"KiB/cycle", 0, 10}};
    case Unit::bytes_per_second: return byte_scales("/s", false);
    case Unit::hertz: return {{"GHz", 9}, {"MHz", 6}, {"kHz", 3}, {"Hz"}};
    case Unit::seconds:
      return {{"s"},       {"ms", -3},      {"us", -6},     {"ns", -9},
              {"ps", -12}, {"\u00b5s", -6}, {"\u03bcs", -6}};
    case Unit::cycles: return {{"cycles"}, {"cycle"}};
    case Unit::metres: return {{"nm", -9}, {"m"}};
  }
  return {{""}};
}

bool means_bits(std::string_view name) {
  const std::string_view size = name.substr(0, name.find('/'));
  return size.size() > 1 && size.back() == 'b' && size != lower_case(size);
}

std::string expected(Unit unit) {
  if (unit == Unit::count) return "expected a whole number with no unit";
  std::vector<std::string> names;
  for (const Scale& scale : scales(unit)) {
    if (static_cast<unsigned char>(scale.name[0]) < 0x80) names.push_back(scale.name);
  }
  return "expected a number and one of the units " + join(names);
}

std::optional<Scale> find_scale(std::string_view name, Unit unit) {
  for (const Scale& scale : scales(unit)) {
    if (lower_case(scale.name) == lower_case(name) && !means_bits(name)) return scale;
  }
  return std::nullopt;
}

}  // namespace

bool is_whole(Unit unit) {
  return unit == Unit::count || unit == Unit::bytes || unit == Unit::bytes_per_cycle ||
         unit == Unit::cycles;
}

std::string base_unit(Unit unit) {
  const std::vector<Scale> all = scales(unit);
  return std::ranges::find_if(all, [](const Scale& x) { return x.tens == 0 && x.twos == 0; })->name;
}

double parse_quantity(std::string_view text, Unit unit) {
  text = trim(text);
  double number = 0;
  const auto [rest, failure] = std::from_chars(text.data(), text.data() + text.size(), number);
  if (failure != std::errc() || !std::isfinite(number)) throw Error(expected(unit));
  const std::string_view name = trim(text.substr(rest - text.data()));
  if (number == 0 && name.empty()) return 0;
  if (name.starts_with(',')) throw Error("a comma could mean two things: write 1500, or 1.5");
  const std::optional<Scale> scale = find_scale(name, unit);
  if (!scale) {
    throw Error(name.empty() ? "the unit is missing: " + expected(unit)
                             : fmt::format("'{}' is the wrong unit: {}", name, expected(unit)));
  }
  const std::optional<double> in_base_unit = scaled(number, scale->tens, scale->twos);
  if (!in_base_unit) throw Error("the number is out of range");
  const double value = *in_base_unit;
  if (!is_whole(unit)) return value;
  if (std::abs(value - std::round(value)) > 1e-14 * std::abs(value)) {
    throw Error(unit == Unit::count ? expected(unit)
                                    : fmt::format("that is {} {}, not a whole number", value,
                                                  unit == Unit::cycles ? "cycles" : "bytes"));
  }
  return std::round(value);
}

std::string format_quantity(double value, Unit unit) {
  if (unit == Unit::count || !std::isfinite(value)) return fmt::format("{:.0f}", value);
  std::string exact;
  for (const Scale& scale : scales(unit)) {
    const double number = scaled(value, -scale.tens, -scale.twos).value_or(0);
    if (scale.tens == 0 && scale.twos == 0 && exact.empty()) {
      exact = fmt::format("{} {}", value, scale.name);
    }
    const std::string digits = fmt::format("{:.6g}", number);
    double rounded = 0;
    std::from_chars(digits.data(), digits.data() + digits.size(), rounded);
    if (rounded >= 1 && scaled(rounded, scale.tens, scale.twos) == value) {
      return digits + " " + scale.name;
    }
  }
  return exact;
}

}  // namespace tilery::arch
