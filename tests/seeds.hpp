#pragma once

#include <cstdint>
#include <cstdlib>
#include <numeric>
#include <vector>

namespace tilery::test {

/// The first `count` seeds, unless TILERY_SEEDS=FIRST:COUNT asks for others.
inline std::vector<uint32_t> seeds(uint32_t count) {
  uint32_t first = 0;
  if (const char* text = std::getenv("TILERY_SEEDS")) {
    char* rest = nullptr;
    first = std::strtoul(text, &rest, 10);
    count = *rest == ':' ? std::strtoul(rest + 1, nullptr, 10) : 1;
  }
  std::vector<uint32_t> all(count);
  std::iota(all.begin(), all.end(), first);
  return all;
}

}  // namespace tilery::test
