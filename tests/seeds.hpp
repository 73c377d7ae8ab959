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

/// For the slowest tests. The sanitizers take ten times as long, and so get a third of the seeds;
/// the release build, which `scripts/test --long` runs, gets them all.
inline std::vector<uint32_t> many_seeds(uint32_t count) {
#ifdef TILERY_SANITIZE
  count /= 3;
#endif
  return seeds(count);
}

}  // namespace tilery::test
