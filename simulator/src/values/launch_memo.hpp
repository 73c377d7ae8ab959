#pragma once

#include <array>
#include <cstdint>
#include <list>
#include <optional>
#include <span>
#include <vector>

#include "kernel/pacer.hpp"
#include "tilery/arch/registers.hpp"
#include "values/value_queue.hpp"

namespace tilery::simulator {

/// Spares the timing model a launch that it has timed before.
///
/// The model starts each launch afresh, so what it does follows from the command and from the bytes
/// that it looks at: code, `read`s and indices. While those are what a tape has, its jobs are the
/// ones that the model would add. If they are to the end, so are its marks and its counters.
class LaunchMemo {
 public:
  /// Counters are from the start of the launch.
  struct Mark {
    int64_t slot = 0;
    arch::Counters counters;
    size_t events = 0;  ///< on the tape before it
  };
  struct Timed {
    Tape tape;
    std::vector<Mark> marks{};
    arch::Counters counters{};
  };
  enum class Played { partly, wholly, differently };

  explicit LaunchMemo(ValueQueue& values) : values_(values) {}

  /// True if there is a tape to `play`. Otherwise the model is to run. `counters` are as of now.
  bool begin(const arch::Command& command, uint64_t watchdog, const arch::Counters& counters);
  /// Plays some more. After `differently` the model is to run, from the start of the launch.
  Played play(Pacer& pacer);
  /// One more than the slot of the last mark that `play` has passed, or 0.
  [[nodiscard]] int64_t last_mark() const;
  /// Of the launch that is being played, and the counters at its start.
  [[nodiscard]] const Timed& played() const;
  [[nodiscard]] const arch::Counters& start() const { return start_; }

  // These hear of the model's runs.
  void on_mark(int64_t slot, const arch::Counters& counters);
  void on_completion(const arch::Counters& counters);
  /// However a command ends.
  void end();

 private:
  using Key = std::array<uint64_t, 7>;
  struct Entry {
    Key key{};
    int64_t misses = 0;  ///< since it was last played wholly
    bool is_too_long = false;
    std::optional<Timed> timed{};
  };

  void on_miss();

  ValueQueue& values_;
  std::list<Entry> entries_;  ///< the first is of the latest launch
  std::optional<Timed> recording_;
  arch::Counters start_;
  size_t events_ = 0;  ///< that have been played
  size_t marks_ = 0;
};

}  // namespace tilery::simulator
