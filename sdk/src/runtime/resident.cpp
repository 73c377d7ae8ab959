#include "runtime/resident.hpp"

#include <algorithm>
#include <cstring>

#include "cpu/thread_pool.hpp"
#include "tilery/threads.hpp"

namespace tilery::runtime {

std::vector<bool> equal_bytes(const std::vector<std::pair<HostBytes, HostBytes>>& pairs) {
  constexpr size_t kPieceBytes = 1 << 20;
  std::vector<std::atomic<bool>> equal(pairs.size());
  std::vector<std::pair<size_t, size_t>> pieces;  // each a pair, and an offset in it
  int64_t total = 0;
  for (size_t i = 0; i < pairs.size(); ++i) {
    const HostBytes bytes = pairs[i].first;
    equal[i] = bytes.size() == pairs[i].second.size();
    for (size_t at = 0; at < bytes.size(); at += kPieceBytes) pieces.emplace_back(i, at);
    total += std::ssize(bytes);
  }
  const auto compare = [&](const cpu::ThreadPool::NextPart& next, cpu::ProgressPoll& /*poll*/) {
    for (int64_t piece = next(); piece >= 0; piece = next()) {
      const auto [pair, at] = pieces[piece];
      const auto& [a, b] = pairs[pair];
      const size_t bytes = std::min(kPieceBytes, a.size() - at);
      if (equal[pair] && std::memcmp(&a[at], &b[at], bytes) != 0) equal[pair] = false;
    }
  };
  const Progress unwatched;
  cpu::ProgressPoll poll(unwatched, 0);
  // The pool counts work in elements, and comparing a cache line takes about as long as one.
  cpu::ThreadPool(host_threads()).share(std::ssize(pieces), total / 64, poll, compare);
  return {equal.begin(), equal.end()};
}

}  // namespace tilery::runtime
