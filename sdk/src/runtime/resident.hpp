// Tensors that stay on a device between launches: weights, state that a graph updates, and results
// that later launches take.
#pragma once

#include <atomic>
#include <memory>
#include <optional>
#include <span>
#include <utility>
#include <vector>

#include "runtime/write_watch.hpp"
#include "tilery/device.hpp"

namespace tilery::runtime {

using HostBytes = std::span<const std::byte>;
using HostCopy = std::shared_ptr<const std::vector<std::byte>>;

/// Learns whether an output of a graph is for later launches or for the host, from what becomes of
/// one launch's. The next is taken to go the same way.
class Handover {
 public:
  /// How many of its next values are to stay: one for each that a launch has taken.
  using Verdict = std::shared_ptr<std::atomic<int64_t>>;

  explicit Handover(Verdict verdict) : verdict_(std::move(verdict)) {}
  ~Handover() {
    if (!was_taken_) *verdict_ = 0;
  }
  Handover(const Handover&) = delete;
  Handover& operator=(const Handover&) = delete;

  /// A launch has it as an input, as it was made or else as the host has changed it.
  void take(bool is_unchanged) {
    if (!is_unchanged) *verdict_ = 0;
    if (!std::exchange(was_taken_, is_unchanged) && is_unchanged) ++*verdict_;
  }

 private:
  Verdict verdict_;
  bool was_taken_ = false;
};

/// The new value of an input that a launch has updated. Drop it before the next launch with that
/// input, which otherwise has to copy it.
struct Update {
  /// `old` holds the bytes that the launch was given. Writes only those that may differ.
  void apply(std::span<std::byte> old) const;
  void copy_to(std::span<std::byte> data) const;

  HostCopy contents;
  std::vector<WriteWatch::Stretch> changed;
};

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

  /// The parts of `data` that may differ from the last call's, or from an `Update` made since.
  std::vector<WriteWatch::Stretch> doubtful_parts(HostBytes data);
  /// Brings `contents` up to date with its buffer, which a launch has updated.
  Update fetch_update(const Buffer& updated, const Progress& progress);

  bool is_immutable = false;  ///< so it needs no host copy
  bool is_watched = false;    ///< its bytes stay in one place, where only the processor writes them
  const std::shared_ptr<Usage> usage = std::make_shared<Usage>();
  /// What `buffer` holds, or null if it has no values.
  std::atomic<HostCopy> contents;
  /// Only a launch may touch the rest.
  std::optional<Buffer> buffer;
  std::optional<WriteWatch> watch;
  bool is_weight = false;
  std::optional<Plan> plan;  ///< of the launch that last used it, on several chips
  /// Set if a launch made it. It then has a buffer only if it stayed on the device.
  std::unique_ptr<Handover> handover;
};

inline HostCopy copy_of(HostBytes bytes) {
  return std::make_shared<std::vector<std::byte>>(bytes.begin(), bytes.end());
}

/// For each pair, whether its bytes are equal. Much work is shared among `host_threads()`.
std::vector<bool> equal_bytes(const std::vector<std::pair<HostBytes, HostBytes>>& pairs);

}  // namespace tilery::runtime
