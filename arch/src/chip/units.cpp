#include "chip/units.hpp"

#include <fmt/core.h>

#include <charconv>
#include <cmath>
#include <optional>
#include <vector>

#include "chip/text.hpp"
#include "tilery/arch/error.hpp"

namespace tilery::arch {
namespace {

struct Scale {
  std::string name;
  double multiplier = 1;
  double divisor = 1;  // dividing by 1e9 rounds correctly; multiplying by 1e-9 does not
};

std::vector<Scale> byte_scales(const std::string& per, bool binary_first) {
  std::vector<Scale> binary = {{"TiB", 0x1p40}, {"GiB", 0x1p30}, {"MiB", 0x1p20}, {"KiB", 0x1p10}};
  std::vector<Scale> decimal = {{"TB", 1e12}, {"GB", 1e9}, {"MB", 1e6}, {"kB", 1e3}};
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
    case Unit::bytes_per_cycle: return {{"B/cycle"}, {"KiB/cycle", 0x1p10}};
    case Unit::bytes_per_second: return byte_scales("/s", false);
    case Unit::hertz: return {{"GHz", 1e9}, {"MHz", 1e6}, {"kHz", 1e3}, {"Hz"}};
    case Unit::seconds:
      return {{"s"},           {"ms", 1, 1e3},      {"us", 1, 1e6},     {"ns", 1, 1e9},
              {"ps", 1, 1e12}, {"\u00b5s", 1, 1e6}, {"\u03bcs", 1, 1e6}};
    case Unit::cycles: return {{"cycles"}, {"cycle"}};
    case Unit::metres: return {{"nm", 1, 1e9}, {"m"}};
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

double parse_quantity(std::string_view text, Unit unit) {
  text = trim(text);
  double number = 0;
  const auto [rest, failure] = std::from_chars(text.data(), text.data() + text.size(), number);
  if (failure != std::errc() || !std::isfinite(number)) throw Error(expected(unit));
  const std::string_view name = trim(text.substr(rest - text.data()));
  if (number == 0 && name.empty()) return 0;
  const std::optional<Scale> scale = find_scale(name, unit);
  if (!scale) {
    throw Error(name.empty() ? "the unit is missing: " + expected(unit)
                             : fmt::format("'{}' is the wrong unit: {}", name, expected(unit)));
  }
  const double value = number * scale->multiplier / scale->divisor;
  if (!is_whole(unit)) return value;
  if (std::abs(value - std::round(value)) > 1e-14 * std::abs(value)) {
    throw Error(unit == Unit::count ? expected(unit)
                                    : fmt::format("that is {} {}, not a whole number", value,
                                                  unit == Unit::cycles ? "cycles" : "bytes"));
  }
  return std::round(value);
}

std::string format_quantity(double value, Unit unit) {
  if (unit == Unit::count) return fmt::format("{:.0f}", value);
  std::string exact;
  for (const Scale& scale : scales(unit)) {
    const double number = value * scale.divisor / scale.multiplier;
    if (scale.multiplier == scale.divisor && exact.empty()) {
      exact = fmt::format("{} {}", value, scale.name);
    }
    const std::string digits = fmt::format("{:.6g}", number);
    double rounded = 0;
    std::from_chars(digits.data(), digits.data() + digits.size(), rounded);
    if (rounded >= 1 && rounded * scale.multiplier / scale.divisor == value) {
      return digits + " " + scale.name;
    }
  }
  return exact;
}

}  // namespace tilery::arch
