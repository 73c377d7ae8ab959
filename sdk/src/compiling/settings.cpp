#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <string_view>

#include "tilery/arch/error.hpp"
#include "tilery/compiler_settings.hpp"

namespace tilery {
namespace {

constexpr std::array<std::string_view, 3> kEfforts = {"normal", "high", "exhaustive"};

CompilerSettings::Effort parse_effort(const std::string& value) {
  const auto* found = std::ranges::find(kEfforts, value);
  if (found == kEfforts.end()) {
    throw Error(fmt::format("compiler.effort is normal, high or exhaustive, not '{}'", value));
  }
  return static_cast<CompilerSettings::Effort>(found - kEfforts.begin());
}

bool parse_flag(const std::string& key, const std::string& value) {
  if (value != "true" && value != "false") {
    throw Error(fmt::format("{} is true or false, not '{}'", key, value));
  }
  return value == "true";
}

}  // namespace

CompilerSettings CompilerSettings::parse(const Text& text) {
  CompilerSettings settings;
  for (const auto& [key, value] : text) {
    if (key == "compiler.effort") {
      settings.effort = parse_effort(value);
    } else if (key == "compiler.mappings") {
      settings.mappings = value;
    } else if (key == "compiler.cache") {
      settings.cache = parse_flag(key, value);
    } else if (key == "compiler.pack_weights") {
      settings.pack_weights = parse_flag(key, value);
    } else {
      throw Error(
          fmt::format("unknown option '{}'; the compiler's are compiler.effort, compiler.mappings, "
                      "compiler.cache and compiler.pack_weights",
                      key));
    }
  }
  return settings;
}

CompilerSettings::Text CompilerSettings::to_text() const {
  const auto code = static_cast<size_t>(effort);
  if (code >= kEfforts.size()) {
    throw Error(fmt::format("{} is not the code of an Effort", static_cast<int>(effort)));
  }
  return {{"compiler.effort", std::string(kEfforts[code])},
          {"compiler.mappings", mappings},
          {"compiler.cache", cache ? "true" : "false"},
          {"compiler.pack_weights", pack_weights ? "true" : "false"}};
}

}  // namespace tilery
