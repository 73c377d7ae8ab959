// Tensors that stay on a device between launches: weights, and state that a graph updates.
#pragma once

#include <atomic>
#include <memory>
#include <optional>
#include <span>
#include <utility>
#include <vector>

#include "tilery/device.hpp"

namespace tilery::runtime {

using HostBytes = std::span<const std::byte>;
using HostCopy = std::shared_ptr<const std::vector<std::byte>>;

/// A tensor's place on the device. It outlives its buffers, and so can own programs. A front end
/// gets one from its `Runtime`, and holds it for as long as the tensor's memory lives.
struct Resident : std::enable_shared_from_this<Resident> {
  /// What is worth knowing of a tensor even once it is gone.
  struct Usage {
    std::atomic<int64_t> calls = 0;    ///< of any graph
    std::atomic<int64_t> version = 0;  ///< rises when the buffer is found stale, or is updated
  };

  void evict() {
    buffer.reset();
    contents.store(nullptr);
  }

  bool is_immutable = false;  ///< so it needs no host copy
  const std::shared_ptr<Usage> usage = std::make_shared<Usage>();
  /// What `buffer` holds, or null if it has no values.
  std::atomic<HostCopy> contents;
  /// Only a launch may touch these two.
  std::optional<Buffer> buffer;
  bool is_weight = false;
};

inline HostCopy copy_of(HostBytes bytes) {
  return std::make_shared<std::vector<std::byte>>(bytes.begin(), bytes.end());
}

/// For each pair, whether its bytes are equal. Much work is shared among `host_threads()`.
std::vector<bool> equal_bytes(const std::vector<std::pair<HostBytes, HostBytes>>& pairs);

}  // namespace tilery::runtime
