// Reading, changing, checking and printing the assumptions file.
#include <fmt/core.h>
#include <toml++/toml.h>

#include <algorithm>
#include <charconv>
#include <cmath>
#include <filesystem>
#include <set>
#include <sstream>

#include "tilery/arch/error.hpp"
#include "tilery/arch/files.hpp"
#include "tilery/arch/text.hpp"
#include "tilery/arch/units.hpp"
#include "tilery/simulator/cost.hpp"

namespace tilery::cost {
namespace {

constexpr std::string_view kBuiltIn =
#include "assumptions.inc"
    ;

// Far above any real file, and low enough that the parser's recursion stays shallow.
constexpr size_t kLargestFile = 64 << 10;
constexpr int64_t kMaxDotsInALine = 200;

/// One value of a file, under its dotted key in lower case.
struct Leaf {
  std::string key;
  const toml::node* node = nullptr;
};

void flatten(const toml::table& table, const std::string& prefix, std::vector<Leaf>& leaves) {
  for (const auto& [key, node] : table) {
    const std::string name = prefix + arch::lower_case(key.str());
    if (const auto* inner = node.as_table()) {
      flatten(*inner, name + ".", leaves);
    } else {
      leaves.push_back({name, &node});
    }
  }
}

/// "margin.low" is the field "low" of "margin", and "margin" has no field.
std::pair<std::string, std::string> split_field(const std::string& key) {
  const size_t dot = key.rfind('.');
  const std::string last = dot == std::string::npos ? "" : key.substr(dot + 1);
  for (const char* field : {"low", "typical", "high", "unit", "source"}) {
    if (last == field) return {key.substr(0, dot), last};
  }
  return {key, ""};
}

void set_number(Input& input, const std::string& field, double value) {
  if (field.empty() || field == "low") input.low = value;
  if (field.empty() || field == "typical") input.typical = value;
  if (field.empty() || field == "high") input.high = value;
}

bool same_numbers(const Input& a, const Input& b) {
  return a.low == b.low && a.typical == b.typical && a.high == b.high;
}

/// Letter case is free, except that a b could mean bits.
bool is_unit(std::string_view given, std::string_view unit) {
  return arch::lower_case(given) == arch::lower_case(unit) &&
         (unit.find('B') == std::string_view::npos || given[unit.find('B')] == 'B');
}

/// Of a frequency, a size or a bandwidth in any of the units that a chip file takes.
std::optional<double> converted(std::string_view text, const std::string& unit) {
  for (const auto& [name, kind] : {std::pair{"GHz", arch::Unit::hertz},
                                   {"B", arch::Unit::bytes},
                                   {"MiB", arch::Unit::bytes},
                                   {"GiB", arch::Unit::bytes},
                                   {"GB/s", arch::Unit::bytes_per_second}}) {
    if (unit != name) continue;
    try {
      return arch::parse_quantity(text, kind) / arch::parse_quantity("1" + unit, kind);
    } catch (const Error&) {
      break;
    }
  }
  return std::nullopt;
}

/// A number, which may be followed by a unit.
double parse_number(std::string_view text, const Input& input, std::string_view where) {
  std::string plain(text);
  constexpr std::string_view kNoBreakSpace = "\xc2\xa0";
  for (size_t at = plain.find(kNoBreakSpace); at != std::string::npos;
       at = plain.find(kNoBreakSpace)) {
    plain.replace(at, kNoBreakSpace.size(), " ");
  }
  std::string_view rest = plain;
  rest.remove_prefix(std::min(rest.find_first_not_of(" +"), rest.size()));
  double value = 0;
  const auto [end, error] = std::from_chars(rest.data(), rest.data() + rest.size(), value);
  rest = arch::trim(rest.substr(end - rest.data()));
  if (error == std::errc() && (rest.empty() || is_unit(rest, input.unit))) return value;
  if (const std::optional<double> number = converted(text, input.unit)) return *number;
  throw Error(fmt::format("{}{} takes a number such as {:g} (its unit is {}), not '{}'", where,
                          input.key, input.typical, input.unit, text));
}

void set_field(Input& input, const std::string& field, const toml::node& node,
               const std::string& where) {
  const std::optional<std::string> text = node.value<std::string>();
  if (field == "source" || field == "unit") {
    if (!text) throw Error(fmt::format("{}{}.{} must be text", where, input.key, field));
    if (field == "source") {
      input.source = *text;
    } else if (input.unit.empty()) {
      input.unit = *text;
    } else if (!is_unit(*text, input.unit)) {
      throw Error(fmt::format("{}{} is given in '{}', and must be in '{}'", where, input.key, *text,
                              input.unit));
    }
  } else if (text) {
    set_number(input, field, parse_number(*text, input, where));
  } else if (const auto* whole = node.as_integer()) {
    set_number(input, field, static_cast<double>(whole->get()));
  } else if (const auto* real = node.as_floating_point()) {
    set_number(input, field, real->get());
  } else {
    throw Error(
        fmt::format("{}{} takes a number, or a table of low, typical and high", where, input.key));
  }
}

toml::table parse_file(const std::string& path) {
  std::error_code unknown;
  if (const auto bytes = std::filesystem::file_size(path, unknown);
      !unknown && bytes > kLargestFile) {
    throw Error(fmt::format("{} is {} bytes; an assumptions file may have at most {}", path, bytes,
                            kLargestFile));
  }
  const std::string text = arch::read_file(path, "assumptions file");
  std::istringstream lines(text);
  for (std::string line; std::getline(lines, line);) {
    if (std::ranges::count(line, '.') > kMaxDotsInALine) {
      throw Error(path + " has a key that nests too deeply");
    }
  }
  try {
    return toml::parse(text);
  } catch (const toml::parse_error& error) {
    throw Error(fmt::format("{}:{}: not valid TOML in UTF-8: {}", path, error.source().begin.line,
                            error.description()));
  }
}

void check_version(const toml::node& node, const std::string& where) {
  const int64_t version = node.is_integer() ? node.value_or<int64_t>(0) : 0;
  if (version < 1) throw Error(where + "format_version must be a whole number from 1 up");
  if (version > Assumptions::kFormatVersion) {
    throw Error(fmt::format("{}the file has format version {}, and this Tilery reads version {}",
                            where, version, Assumptions::kFormatVersion));
  }
}

/// The rule that `value` breaks, or null.
const char* broken_rule(const Input& input, double value) {
  const std::string& key = input.key;
  if (!std::isfinite(value)) return "must be finite";
  if (value < 0) return "cannot be negative";
  if (key == "margin" && value >= 1) return "is a fraction of the price, so must be under 1";
  if (input.unit == "fraction" && value > 1) return "is a fraction, so cannot be over 1";
  if (key == "pue" && value < 1) return "cannot be under 1";
  if (value > 0) return nullptr;
  for (const char* unit : {"ratio", "years", "chips", "channels", "GHz", "GB/s", "TFLOP/s", "TOP/s",
                           "Mtransistors/mm2", "USD/hour"}) {
    if (input.unit == unit) return "must be above 0";
  }
  for (const char* end : {"utilisation", "efficiency", "yield", "usable_edge", "reference_area",
                          ".capacity", "max_power_density"}) {
    if (key.ends_with(end)) return "must be above 0";
  }
  return key.starts_with("gpu.") && key.ends_with(".memory") ? "must be above 0" : nullptr;
}

size_t shared_letters(const std::string& a, const std::string& b) {
  const auto front = std::mismatch(a.begin(), a.end(), b.begin(), b.end()).first - a.begin();
  const auto back = std::mismatch(a.rbegin(), a.rend(), b.rbegin(), b.rend()).first - a.rbegin();
  return front + back;
}

std::string toml_line(const Input& input) {
  std::ostringstream source;
  source << toml::toml_formatter(toml::value<std::string>(input.source), toml::format_flags::none);
  return fmt::format(R"({} = {{ unit = "{}", low = {}, typical = {}, high = {}, source = {} }})",
                     input.key, input.unit, input.low, input.typical, input.high, source.str());
}

}  // namespace

const Assumptions& Assumptions::built_in() {
  static const Assumptions kAssumptions = [] {
    const toml::table table = toml::parse(kBuiltIn);
    std::vector<Leaf> leaves;
    flatten(table, "", leaves);
    Assumptions made;
    for (const auto& [name, node] : leaves) {
      if (name == "format_version") continue;
      const auto [key, field] = split_field(name);
      made.inputs_[key].key = key;
      set_field(made.inputs_[key], field, *node, "");
    }
    made.check();
    return made;
  }();
  return kAssumptions;
}

const Input* Assumptions::find(const std::string& key) const {
  const auto found = inputs_.find(key);
  return found == inputs_.end() ? nullptr : &found->second;
}

Input& Assumptions::known(const std::string& key, std::string_view where) {
  if (const auto found = inputs_.find(key); found != inputs_.end()) return found->second;
  const auto nearest = std::ranges::max_element(
      inputs_, {}, [&](const auto& entry) { return shared_letters(key, entry.first); });
  throw Error(fmt::format(
      "{}unknown assumption '{}'; the nearest is '{}', and `tilery assumptions` lists them all",
      where, key, nearest->first));
}

void Assumptions::merge_file(const std::string& path) {
  const toml::table table = parse_file(path);
  // As a failed export leaves it; pricing with the built-in values would mislead.
  if (table.empty()) throw Error(fmt::format("the assumptions file '{}' has no keys", path));
  std::vector<Leaf> leaves;
  flatten(table, "", leaves);
  const auto place = [&](const toml::node& node) {
    return fmt::format("{}:{}: ", path, node.source().begin.line);
  };
  // A later version may have other keys, so this complaint comes first.
  for (const auto& [name, node] : leaves) {
    if (name == "format_version") check_version(*node, place(*node));
  }
  // Whatever their case, "pue" then comes before "pue.low".
  std::ranges::stable_sort(leaves, {}, &Leaf::key);
  if (const auto twice = std::ranges::adjacent_find(leaves, {}, &Leaf::key);
      twice != leaves.end()) {
    throw Error(fmt::format("{}{} is set twice", place(*twice->node), twice->key));
  }
  std::set<std::string> given;
  for (const Leaf& leaf : leaves) given.insert(split_field(leaf.key).first);
  // One with most of the keys is a saved copy, whose values were chosen to go together.
  if (given.size() > inputs_.size() / 2 && !given.contains(kLaterKey)) {
    leave_out_later_terms("set in " + path);
  }
  const auto before = inputs_;
  for (const auto& [name, node] : leaves) {
    if (name == "format_version") continue;
    const auto [key, field] = split_field(name);
    set_field(known(key, place(*node)), field, *node, place(*node));
  }
  // New numbers must not pass for those of the old source.
  for (auto& [key, input] : inputs_) {
    const Input& old = before.at(key);
    if (!same_numbers(input, old) && input.source == old.source) input.source = "set in " + path;
  }
}

void Assumptions::set(const std::string& key, std::string_view value) {
  const auto [name, field] = split_field(arch::lower_case(key));
  Input changed = known(name, "");
  if (field == "unit" || field == "source") {
    throw Error(fmt::format("{} can be given only in an assumptions file", key));
  }
  set_number(changed, field, parse_number(value, changed, ""));
  changed.source = "set by the user";
  set(changed);
}

void Assumptions::set(const Input& input) {
  Input& old = known(input.key, "");
  if (!same_numbers(input, old)) {
    old = {old.key, old.unit, input.low, input.typical, input.high, input.source};
  }
}

void Assumptions::leave_out_later_terms(const std::string& source) {
  for (const auto& [key, value] : {std::pair{kLaterKey, 1.0},
                                   {"cable.price", 0},
                                   {"switch.port_price", 0},
                                   {"switch.energy", 0},
                                   {"switch.idle_power", 0},
                                   {"matrix.energy.other_types", 0},
                                   {"matrix.energy.added_int8", 0},
                                   {"network.section_port", 0},
                                   {"network.core_crosspoint", 0},
                                   {"network.crossbar_span", 0},
                                   {"sram.macro", 0},
                                   {"vector.memory", 0}}) {
    set({.key = key, .low = value, .typical = value, .high = value, .source = source});
  }
}

void Assumptions::check() const {
  for (const auto& [key, input] : inputs_) {
    for (const double value : {input.typical, input.low, input.high}) {
      if (const char* rule = broken_rule(input, value)) {
        throw Error(
            fmt::format("the assumption {} {}, and is {:g} ({})", key, rule, value, input.source));
      }
    }
    if (input.low > input.typical || input.typical > input.high) {
      throw Error(fmt::format(
          "the assumption {} needs low <= typical <= high, and has {:g}, {:g} and {:g} ({})", key,
          input.low, input.typical, input.high, input.source));
    }
  }
}

std::vector<Input> Assumptions::changed() const {
  std::vector<Input> inputs;
  for (const auto& [key, input] : inputs_) {
    if (!same_numbers(input, built_in().inputs_.at(key))) inputs.push_back(input);
  }
  return inputs;
}

std::vector<std::string> Assumptions::nodes() const {
  constexpr std::string_view kFirst = "node.";
  constexpr std::string_view kLast = ".wafer_price";
  std::vector<std::string> names;
  for (const auto& [key, input] : inputs_) {
    if (!key.starts_with(kFirst) || !key.ends_with(kLast)) continue;
    names.push_back(key.substr(kFirst.size(), key.size() - kFirst.size() - kLast.size()));
  }
  std::ranges::sort(names, std::greater(), [](const std::string& name) { return std::stoi(name); });
  return names;
}

// The built-in file has a line for each key, so its comments and its order can be kept.
std::string Assumptions::to_toml() const {
  std::string text;
  std::istringstream lines{std::string(kBuiltIn)};
  for (std::string line; std::getline(lines, line);) {
    if (const Input* input = find(line.substr(0, line.find(' ')))) {
      const Input& usual = built_in().inputs_.at(input->key);
      if (!same_numbers(*input, usual) || input->source != usual.source) line = toml_line(*input);
    }
    text += line + "\n";
  }
  return text;
}

}  // namespace tilery::cost
