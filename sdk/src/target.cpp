#include "tilery/target.hpp"

#include <fmt/format.h>

#include <array>

#include "tilery/arch/error.hpp"

namespace tilery {
namespace {

constexpr std::array<std::string_view, 3> kNames = {"cpu", "sim", "rtl"};

}  // namespace

std::string_view to_string(Target target) { return kNames.at(static_cast<size_t>(target)); }

Target parse_target(std::string_view name) {
  for (size_t i = 0; i < kNames.size(); ++i) {
    if (kNames[i] == name) return static_cast<Target>(i);
  }
  throw Error(
      fmt::format("unknown target '{}'; the targets are {}", name, fmt::join(kNames, ", ")));
}

}  // namespace tilery
