#pragma once

#include <cstdint>
#include <functional>
#include <memory>

#include "tilery/arch/bus.hpp"
#include "tilery/arch/chip.hpp"
#include "tilery/arch/registers.hpp"
#include "tilery/simulator/completion.hpp"
#include "tilery/simulator/shortcuts.hpp"
#include "tilery/simulator/tracer.hpp"

namespace tilery::simulator {

class WriteLog;

/// How much an instruction has to do with values, in timing-only mode.
enum class Detail : uint8_t {
  none,     ///< it moves and computes no bytes, and its indices are drawn
  unknown,  ///< likewise, and a `read` of four bytes is drawn, since memory does not hold the value
  indices,  ///< plain copies of int32 move their bytes, and indexed ones follow them but move none
  all,
};

struct Options {
  /// Runs the same program through the same model, but the engines move and compute no bytes. Host
  /// transfers, instruction fetch and `read` still do. Indices are drawn from a fixed seed.
  bool timing_only = false;
  /// Faults on accesses that no semaphore orders. It changes no cycle count.
  bool detect_races = true;
  /// Learns what each instruction wrote, except in timing-only mode. It changes no cycle count.
  Observer observer{};
  /// With 2 or more, that many chips are wired together behind the one bus. They have no observer.
  int64_t chips = 1;
  /// Learns when each instruction ran and when bytes moved.
  std::shared_ptr<Tracer> tracer{};
  /// Learns which bytes of global memory are written.
  std::shared_ptr<WriteLog> write_log{};
  /// A launch that is steered as an earlier one was does that one's work on values again, and takes
  /// its counters, without the timing model. It changes no cycle count. Not for other cores'
  /// models.
  bool memoises_launches = false;
  /// In timing-only mode, asked about each instruction, by its core's number on the chip and its
  /// word. This is how the few values that steer the chip get computed.
  std::function<Detail(int64_t core, int64_t word)> detail{};
  /// What a `read` gives where that says `unknown`; 0 if this is not set.
  std::function<int32_t(int64_t chip, int64_t core, int64_t word, int64_t address)> draw{};
  /// Learns of each `mark`, with what it would write. It changes no cycle count.
  std::function<void(int64_t slot, const arch::Counters& counters)> on_mark{};
  /// In timing-only mode, read as each launch begins. Null takes none.
  std::shared_ptr<Shortcuts> shortcuts{};
};

/// With 2 or more, a second thread shares the work on values. It changes no
/// value and no cycle count. One setting serves the whole process, and starts as 1.
void set_threads(int count);

/// Powers on a simulated chip, with its memories reading as zero. Any number may exist at once and
/// on any threads, though only one runs at a time. Throws `Error` for chips that cannot be wired.
std::unique_ptr<arch::Bus> open(const Chip& chip, const Options& options = {});

}  // namespace tilery::simulator
