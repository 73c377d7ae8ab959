// A core as the platform sees it: all that passes between it and the rest of the chip.
#pragma once

#include <algorithm>
#include <array>
#include <cstdint>
#include <deque>
#include <functional>
#include <memory>
#include <span>
#include <utility>

#include "check/fault.hpp"
#include "check/race_detector.hpp"
#include "kernel/cycle.hpp"
#include "tilery/arch/registers.hpp"
#include "tilery/simulator/simulator.hpp"

namespace tilery::simulator {

class EventQueue;
class Kernel;
class NetworkPort;
class SteadyState;
class ValueQueue;

/// In place of a link's name, for a core's ordinary semaphores.
inline constexpr int64_t kNoLink = -1;

/// Adds `amount` to each of a core's semaphores in `mask`.
struct Signal {
  uint32_t mask = 0;
  int64_t amount = 1;
  uint64_t site = arch::Site::kNone;  ///< of the sender
  SharedHistory history;              ///< for race detection; may be null
  int64_t neighbour = 0;              ///< the receiver's chip, as an instruction names it
  int64_t link = kNoLink;             ///< from `Links::link_names`, if `mask` names link semaphores
};

/// Signals on their way to one core, the earliest first.
class Inbox : public std::deque<std::pair<Cycle, Signal>> {
 public:
  void add(Cycle at, const Signal& signal) {
    emplace(std::ranges::upper_bound(*this, at, {}, &value_type::first), at, signal);
  }
};

/// Whoever runs a launch. Each call takes effect in the current cycle.
class Supervisor {
 public:
  /// A core's state is no longer `running`, or the fabric has fallen empty.
  virtual void on_rest() = 0;
  virtual void on_fault(const Fault& fault) = 0;
  virtual void on_mark(int64_t chip, int64_t slot) = 0;

 protected:
  ~Supervisor() = default;
};

class Core;

/// A core's way to the others.
class CoreListener {
 public:
  static constexpr int kAllCores = -1;

  /// Sends a signal across the network to one core or to `kAllCores`.
  virtual void on_signal(int core, const Signal& signal) = 0;
  /// Another core of this chip, for a store to reach. It is of the caller's own class.
  virtual Core& peer(int core) = 0;

 protected:
  ~CoreListener() = default;
};

/// Besides these calls, a core has one TLM socket, which is bound to its network port.
class Core {
 public:
  enum class State {
    halted,
    running,
    stuck,  ///< only a signal from another core can move it
  };
  struct Wait {
    uint64_t site = arch::Site::kNone;
    uint32_t lacking = 0;
  };

  virtual ~Core() = default;

  /// Forgets all but the contents of its memories, leaving it halted with its counters at 0.
  virtual void clear() = 0;
  /// After `clear`: starts fetching in cycle `at`, a later one than this.
  virtual void start(Cycle at, arch::CodeRange code, const std::array<uint64_t, 3>& arguments) = 0;
  /// Halts at once. Its waits can still be read.
  virtual void stop() = 0;
  /// It arrives in a later cycle than this. One sender's do so in the order they were sent.
  virtual void receive(Cycle at, const Signal& signal) = 0;

  [[nodiscard]] virtual State state() const = 0;
  [[nodiscard]] virtual Wait wait(int unit) const = 0;
  virtual void add_counters(Cycle now, arch::Counters& counters) const = 0;
};

/// The way to other chips. Each call takes a chip's number, and another chip as an instruction
/// there names it.
class Links {
 public:
  [[nodiscard]] virtual bool reaches(int64_t code) const = 0;
  /// In a mirror, it is the chip that stands for that one.
  [[nodiscard]] virtual int64_t chip_at(int64_t from, int64_t code) const = 0;
  /// Names the link semaphores that chip `from` waits on for the other, and those that it signals
  /// there.
  [[nodiscard]] virtual std::pair<int64_t, int64_t> link_names(int64_t from,
                                                               int64_t code) const = 0;
  [[nodiscard]] virtual bool is_mirrored() const = 0;
  [[nodiscard]] virtual int64_t hops(int64_t from, int64_t code) const = 0;
  /// When a store engine may try to send again: now, unless the way is blocked.
  [[nodiscard]] virtual Cycle accepts_at(int64_t from, int64_t code) const = 0;
  /// To an address with the code in it. Returns when it has left.
  virtual Cycle write(int64_t from, Cycle at, int64_t address, int64_t bytes) = 0;
  /// To one of the cores of its `neighbour`, or to all.
  virtual void signal(int64_t from, Cycle at, int core, const Signal& signal) = 0;

 protected:
  ~Links() = default;
};

/// What all the chips have in common. All that it refers to outlives them.
struct Board {
  Kernel& kernel;
  const arch::ChipSpec& chip;
  const Options& options;
  ValueQueue& values;
  /// With a place for each core, in case it is not a process of its own, and one for the fabric.
  EventQueue& event_queue;
  Supervisor& supervisor;
  Links& links;
  SteadyState& steady;
  std::span<AddressSpace> global_accesses;  ///< of each chip
};

/// What surrounds one core. All that it refers to outlives the core.
struct CoreAdapter : Board {
  int number;  ///< counted over all the chips
  CoreListener& listener;
  NetworkPort& port;  ///< for the core to bind its socket to
};

/// Called within the kernel's scope, once for each core, while the platform is being built.
using CoreFactory =
    std::function<std::unique_ptr<Core>(const char* name, const CoreAdapter& adapter)>;

}  // namespace tilery::simulator
