#include "runtime/resident.hpp"

#include <algorithm>
#include <cstring>

#include "cpu/thread_pool.hpp"
#include "tilery/threads.hpp"

namespace tilery::runtime {

namespace {

void check_update_length(const HostCopy& contents, HostBytes data) {
  if (!contents || contents->size() != data.size()) {
    throw Error("the update is not of a tensor of that size");
  }
}

}  // namespace

void Update::apply(std::span<std::byte> old) const {
  check_update_length(contents, old);
  for (const auto& [offset, bytes] : changed) {
    std::copy_n(contents->data() + offset, bytes, old.data() + offset);
  }
}

void Update::copy_to(std::span<std::byte> data) const {
  check_update_length(contents, data);
  std::ranges::copy(*contents, data.begin());
}

std::vector<WriteWatch::Stretch> Resident::doubtful_parts(HostBytes data) {
  if (!is_watched) return {{0, data.size()}};
  if (!watch || !watch->is_of(data)) watch.emplace(data);
  return watch->take();
}

Update Resident::fetch_update(const Buffer& updated, const Progress& progress) {
  auto mirror = std::const_pointer_cast<std::vector<std::byte>>(contents.exchange(nullptr));
  if (mirror.use_count() > 1) mirror = std::make_shared<std::vector<std::byte>>(*mirror);
  std::atomic_thread_fence(std::memory_order_acquire);  // after its other owners' last reads
  Update update;
  if (mirror) {
    for (const std::span<std::byte> part : updated.download_changes(*mirror, progress)) {
      update.changed.push_back({static_cast<size_t>(part.data() - mirror->data()), part.size()});
    }
  } else {
    mirror = std::make_shared<std::vector<std::byte>>(updated.type().bytes());
    updated.download(*mirror, progress);
    update.changed = {{0, mirror->size()}};
  }
  // The caller may never apply it.
  for (const WriteWatch::Stretch part : update.changed) {
    if (watch) watch->include(part);
  }
  contents = update.contents = mirror;
  return update;
}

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
