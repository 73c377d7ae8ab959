// The driver: device memory, a queue of commands, fences, faults and counters. It knows nothing of
// tensors or graphs, and touches the device only through `arch::Bus`.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <span>
#include <vector>

#include "tilery/arch/bus.hpp"
#include "tilery/arch/progress.hpp"
#include "tilery/arch/registers.hpp"
#include "tilery/driver/errors.hpp"

namespace tilery::driver {

class Queue;
class Allocator;
struct Submission;

/// Chips with consecutive numbers.
struct ChipRange {
  int64_t first = 0;
  int64_t count = 1;

  [[nodiscard]] bool contains(int64_t chip) const { return first <= chip && chip - first < count; }
};

/// A block of DRAM, aligned to 256 bytes, whose first contents are unspecified. Copies share the
/// block, which is freed when the last copy, and the last command that uses it, is gone.
class Memory {
 public:
  /// No memory: address 0 and no bytes.
  Memory() = default;

  [[nodiscard]] int64_t address() const;
  [[nodiscard]] int64_t bytes() const;
  /// Those that have the block, each at the same address.
  [[nodiscard]] ChipRange chips() const;

 private:
  friend class Device;
  struct Block;
  std::shared_ptr<const Block> block_;
};

/// The host's side of a transfer.
struct HostData {
  /// With null, the transfer takes its time and moves nothing. `copy_to_device` only reads it.
  std::byte* data = nullptr;
  int64_t bytes = 0;
  /// Held until the transfer ends. Without one, the caller keeps `data` valid until the fence is
  /// done or the device is reset.
  std::shared_ptr<const void> owner;

  /// Takes over a vector.
  template <class T>
  static HostData own(std::vector<T> values) {
    const auto held = std::make_shared<std::vector<T>>(std::move(values));
    return share(held);
  }
  /// Shares a vector, which must keep its size until the transfer ends.
  template <class T>
  static HostData share(const std::shared_ptr<std::vector<T>>& values) {
    return {reinterpret_cast<std::byte*>(values->data()),
            static_cast<int64_t>(values->size() * sizeof(T)), values};
  }
  static HostData none(int64_t bytes) { return {nullptr, bytes, nullptr}; }
};

struct LaunchCommand {
  /// From `Device::load_code`.
  Memory code;
  /// The first values of `r1` to `r3`.
  std::array<int64_t, 3> arguments{};
  /// The memory that the program touches, kept alive until it ends.
  std::vector<Memory> uses;
  /// Records in the profile: `mark` may write slots 0 to `marks - 1`.
  int64_t marks = 0;
  /// Only the first so many chips work, and their links bypass the others; 0 for all.
  int64_t chips = 0;
};

/// What the counters read during one command.
struct Completion {
  arch::Counters begin;
  arch::Counters end;
  /// A record for each of a launch's marks; all zeros for one that was never reached.
  std::vector<arch::Counters> profile;

  [[nodiscard]] arch::Counters counters() const { return end - begin; }
  [[nodiscard]] int64_t cycles() const { return counters()[arch::Counter::cycles]; }
};

/// Stands for one queued command. It keeps the device alive.
class Fence {
 public:
  /// Whether the command has finished or failed. Never blocks on the device.
  [[nodiscard]] bool done() const;

  /// Blocks until the command ends. Throws `Fault` if it, or one queued before it, faulted, and
  /// `Error` if a reset abandoned it; waiting again gives the same answer. `progress` hears phase
  /// "launch", with the marks passed, or "transfer". If it refuses, this throws `Cancelled` and the
  /// command stays queued: wait again, or reset the device to abandon it.
  Completion wait(const Progress& progress = {}) const;  // NOLINT(modernize-use-nodiscard)

 private:
  friend class Device;
  Fence(std::shared_ptr<Queue> queue, std::shared_ptr<const Submission> submission);
  std::shared_ptr<Queue> queue_;
  std::shared_ptr<const Submission> submission_;
};

/// One device with one queue. Commands run in the order they were queued, and queueing never
/// blocks: those that do not fit in the ring enter it as others finish. After a fault every queued
/// command fails, and so does every new one until `reset`. All calls are safe from several threads,
/// and copies of a `Device` share the device.
///
/// It may be several chips, each with its own link to the host. Counts and sizes are then those of
/// each, a `Memory` is a block at one address on all its chips, and they all run a launch's code.
class Device {
 public:
  struct Options {
    int64_t ring_entries = 64;
  };

  /// Resets the device. Throws `Error` if it is not a Tilery chip of this instruction set.
  explicit Device(std::unique_ptr<arch::Bus> bus);
  Device(std::unique_ptr<arch::Bus> bus, const Options& options);

  [[nodiscard]] int64_t chip_count() const { return chip_count_; }
  [[nodiscard]] int64_t core_count() const;
  [[nodiscard]] int64_t dram_capacity() const;
  /// Of the fullest chip.
  [[nodiscard]] int64_t free_bytes() const;

  /// On every chip, or on some. Throws `OutOfMemory`. Zero bytes take no room.
  [[nodiscard]] Memory allocate(int64_t bytes);
  [[nodiscard]] Memory allocate(int64_t bytes, ChipRange chips);
  /// The first bytes of shared SRAM, for transfers. Nothing is allocated; a transfer faults if the
  /// chip has fewer.
  [[nodiscard]] Memory shared_sram(int64_t bytes) const;

  /// Both throw `Error` unless `offset` and the host's bytes lie within `memory`, and `chip` has
  /// it.
  Fence copy_to_device(const Memory& memory, HostData source, int64_t offset = 0, int64_t chip = 0);
  Fence copy_to_host(const Memory& memory, HostData destination, int64_t offset = 0,
                     int64_t chip = 0);
  /// The same for several chips at once, each over its own link. `broadcast` gives all the memory's
  /// chips the same bytes. For `scatter` the host has an equal part for each of those in turn, and
  /// for `gather` one for each of `chips`, which must rise.
  Fence broadcast(const Memory& memory, HostData source, int64_t offset = 0);
  Fence scatter(const Memory& memory, HostData source, int64_t offset = 0);
  Fence gather(const Memory& memory, HostData destination, std::span<const int64_t> chips,
               int64_t offset = 0);

  /// Allocates room for each core's words and queues their transfer. Cores past the last given stay
  /// idle.
  [[nodiscard]] Memory load_code(std::span<const std::vector<uint64_t>> cores);
  [[nodiscard]] Memory load_code(std::span<const std::vector<uint64_t>> cores, ChipRange chips);
  Fence launch(LaunchCommand command);

  /// Waits for everything queued so far, as `Fence::wait` does for the last command.
  void synchronize(const Progress& progress = {});

  /// Every counter, now.
  [[nodiscard]] arch::Counters counters() const;
  /// A launch that runs for more cycles than this faults; 0 for no limit. Lasts across resets.
  void set_watchdog(int64_t cycles);
  /// Abandons every queued command and clears a fault. Memory keeps its contents.
  void reset();

 private:
  void check_owns(const Memory& memory) const;
  /// The host's bytes are so many equal `parts`: one for each chip, or one for them all.
  Fence copy(arch::Command::Kind kind, const Memory& memory, HostData host, int64_t offset,
             std::span<const int64_t> chips, int64_t parts);

  std::shared_ptr<Queue> queue_;
  int64_t chip_count_;
  std::shared_ptr<Allocator> allocator_;
};

}  // namespace tilery::driver
