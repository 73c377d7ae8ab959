// The host's threads, and the comparison that shows which weights have changed.
#include <nanobind/ndarray.h>
#include <nanobind/stl/pair.h>
#include <nanobind/stl/vector.h>

#include <algorithm>
#include <atomic>
#include <cstring>
#include <system_error>
#include <thread>

#include "bindings.hpp"
#include "tilery/threads.hpp"

namespace tilery::python {
namespace {

using Bytes = nb::ndarray<const uint8_t, nb::ndim<1>, nb::c_contig, nb::device::cpu>;

constexpr size_t kPieceBytes = 1 << 20;
constexpr size_t kBytesWorthAThread = 4 << 20;

struct Piece {
  size_t pair;
  size_t offset;
};

std::vector<bool> equal_bytes(const std::vector<std::pair<Bytes, Bytes>>& pairs) {
  const nb::gil_scoped_release release;
  std::vector<std::atomic<bool>> equal(pairs.size());
  std::vector<Piece> pieces;
  size_t total = 0;
  for (size_t i = 0; i < pairs.size(); ++i) {
    const size_t size = pairs[i].first.size();
    equal[i] = size == pairs[i].second.size();
    for (size_t offset = 0; offset < size; offset += kPieceBytes) pieces.push_back({i, offset});
    total += size;
  }

  std::atomic<size_t> next = 0;
  const auto compare = [&] {
    for (size_t i = next++; i < pieces.size(); i = next++) {
      const auto [pair, offset] = pieces[i];
      const auto& [a, b] = pairs[pair];
      const size_t bytes = std::min(kPieceBytes, a.size() - offset);
      if (equal[pair] && std::memcmp(a.data() + offset, b.data() + offset, bytes) != 0) {
        equal[pair] = false;
      }
    }
  };
  {
    const size_t threads = std::min<size_t>(host_threads(), total / kBytesWorthAThread);
    std::vector<std::jthread> others;
    try {
      while (others.size() + 1 < threads) others.emplace_back(compare);
    } catch (const std::system_error&) {  // NOLINT(bugprone-empty-catch): fewer threads will do
    }
    compare();
  }
  return {equal.begin(), equal.end()};
}

}  // namespace

void bind_host(nb::module_& module) {
  module.def("set_host_threads", &set_host_threads);
  module.def("equal_bytes", &equal_bytes);
}

}  // namespace tilery::python
