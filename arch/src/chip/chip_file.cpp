#include "chip/chip_file.hpp"

#include <fmt/core.h>
#include <toml++/toml.h>

#include <algorithm>
#include <cctype>
#include <filesystem>

#include "tilery/arch/error.hpp"
#include "tilery/arch/files.hpp"
#include "tilery/arch/text.hpp"

namespace tilery::arch {
namespace {

namespace fs = std::filesystem;

struct Preset {
  const char* name;
  const char* text;
};
constexpr Preset kPresets[] = {
#include "presets.inc"
};

// Far above any real file, and low enough that the parser's recursion stays shallow.
constexpr size_t kLargestFile = 64 << 10;
constexpr size_t kMaxDotsInALine = 200;
constexpr size_t kLongestChain = 32;

struct Source {
  std::string text;
  std::string label;  // in messages
  std::string name;   // the chip's, unless the text gives one
  fs::path path;      // empty unless it is a file
};

void check_size(size_t bytes, const std::string& label) {
  if (bytes > kLargestFile) {
    throw Error(
        fmt::format("{} is {} bytes; a chip file may have at most {}", label, bytes, kLargestFile));
  }
}

Source find_source(const std::string& name, const fs::path& folder) {
  for (const Preset& preset : kPresets) {
    if (lower_case(trim(name)) == preset.name) {
      return {preset.text, fmt::format("preset {}", preset.name), preset.name, {}};
    }
  }
  const fs::path path = folder / name;
  std::error_code error;
  if (name.empty() || !fs::exists(path, error)) {
    throw Error(fmt::format("no chip '{}': it is not a preset ({}) and there is no file '{}'", name,
                            join(preset_names()), path.string()));
  }
  if (const auto bytes = fs::file_size(path, error); !error) check_size(bytes, path.string());
  return {read_file(path.string(), "chip file"), path.string(), path.stem().string(),
          fs::weakly_canonical(path, error)};
}

/// Whether this line, counted from 1, has something like `= 1 GHz`.
bool has_bare_quantity(std::string_view text, size_t line) {
  for (; line > 1; --line) text.remove_prefix(text.find('\n') + 1);
  text = text.substr(0, text.find_first_of("\r\n#"));
  for (size_t at = text.find('='); at != std::string_view::npos; at = text.find('=', at + 1)) {
    const std::string_view value = trim(text.substr(at + 1));
    const size_t digits = value.find_first_not_of("0123456789. ");
    if (digits == 0 || digits == std::string_view::npos) continue;
    if (std::isalpha(static_cast<unsigned char>(value[digits])) != 0) return true;
  }
  return false;
}

toml::table parse_toml(const Source& source) {
  check_size(source.text.size(), source.label);
  if (source.text.starts_with("\xff\xfe") || source.text.starts_with("\xfe\xff")) {
    throw Error(source.label + " is UTF-16; save it as UTF-8");
  }
  size_t dots = 0;
  for (const char letter : source.text) {
    dots = letter == '\n' ? 0 : dots + (letter == '.' ? 1 : 0);
    if (dots > kMaxDotsInALine) throw Error(source.label + " has a key that nests too deeply");
  }
  try {
    return toml::parse(source.text);
  } catch (const toml::parse_error& error) {
    const size_t line = error.source().begin.line;
    const bool lacks_quotes = has_bare_quantity(source.text, line);
    throw Error(
        fmt::format("{}:{}: not valid TOML: {}", source.label, line,
                    lacks_quotes ? "a value with a unit needs quotes" : error.description()));
  }
}

/// The value as it would be typed after --set.
std::string value_text(const toml::node& node) {
  if (const auto* text = node.as_string()) return text->get();
  if (const auto* whole = node.as_integer()) return std::to_string(whole->get());
  if (const auto* real = node.as_floating_point()) return fmt::format("{}", real->get());
  if (const auto* flag = node.as_boolean()) return flag->get() ? "true" : "false";
  const auto* array = node.as_array();
  if (array == nullptr) return node.is_table() ? "a table" : "a date or time";
  std::vector<std::string> parts;
  for (const toml::node& part : *array) parts.push_back(value_text(part));
  return "[" + join(parts) + "]";
}

void flatten(const toml::table& table, const std::string& prefix, const std::string& label,
             std::vector<Setting>& settings) {
  for (const auto& [key, node] : table) {
    const std::string name = prefix + std::string(key.str());
    if (const auto* inner = node.as_table()) {
      flatten(*inner, name + ".", label, settings);
    } else {
      settings.push_back(
          {name, value_text(node), fmt::format("{}:{}", label, node.source().begin.line)});
    }
  }
}

std::optional<Setting> take(std::vector<Setting>& settings, std::string_view key) {
  const auto found =
      std::ranges::find(settings, key, [](const Setting& each) { return lower_case(each.key); });
  if (found == settings.end()) return std::nullopt;
  Setting setting = *found;
  settings.erase(found);
  return setting;
}

Source find_base(const Setting& base, const std::vector<Source>& chain) {
  try {
    Source source = find_source(base.value, chain.back().path.parent_path());
    if (!source.path.empty() &&
        std::ranges::find(chain, source.path, &Source::path) != chain.end()) {
      throw Error(fmt::format("base '{}' leads back to itself", base.value));
    }
    if (chain.size() == kLongestChain) {
      throw Error(fmt::format("more than {} chips are based on each other", kLongestChain));
    }
    return source;
  } catch (const Error& error) {
    throw Error(fmt::format("{}: {}", base.origin, error.what()));
  }
}

/// Later versions only added keys, which have defaults.
bool is_known_version(const std::string& text) {
  for (int version = 1; version <= kChipFormatVersion; ++version) {
    if (text == std::to_string(version)) return true;
  }
  return false;
}

Description read_chain(std::vector<Source> chain) {
  std::vector<Setting> settings;
  flatten(parse_toml(chain.back()), "", chain.back().label, settings);
  if (const auto version = take(settings, "format_version");
      version && !is_known_version(version->value)) {
    throw Error(fmt::format("{}: format_version is {}, but this Tilery reads versions 1 to {}",
                            version->origin, version->value, kChipFormatVersion));
  }
  const Setting name = take(settings, "name").value_or(Setting{"name", chain.back().name});
  Description description;
  if (const auto base = take(settings, "base")) {
    chain.push_back(find_base(*base, chain));
    description = read_chain(chain);
  }
  settings.push_back(name);
  description.apply(settings);
  return description;
}

}  // namespace

std::vector<std::string> preset_names() {
  std::vector<std::string> names;
  for (const Preset& preset : kPresets) names.emplace_back(preset.name);
  return names;
}

Description read_chip(const std::string& name_or_path) {
  return read_chain({find_source(name_or_path, {})});
}

Description read_chip_text(const std::string& toml) {
  return read_chain({{toml, "chip text", "custom", {}}});
}

}  // namespace tilery::arch
