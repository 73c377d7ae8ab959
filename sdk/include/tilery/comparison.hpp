// One executable, run with the same inputs on the simulator and on the RTL.
#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "tilery/arch/chip.hpp"
#include "tilery/arch/progress.hpp"
#include "tilery/arch/registers.hpp"
#include "tilery/compiler/executable.hpp"

namespace tilery {

/// The first thing that the two targets did differently.
struct Mismatch {
  enum class Kind : uint8_t {
    bytes,        ///< an instruction wrote other bytes
    instruction,  ///< `rtl` ran another instruction in its place, or never finished it
    fault,        ///< one target faulted or hung, and the other did not, or in another way
    memory,       ///< global memory differs, although every instruction wrote the same
  };

  struct Instruction {
    std::string kernel;  ///< as `kernel_names` spells it; empty if the code names none
    std::string source;
    arch::Site site;
    int64_t execution = 0;  ///< 1 for the first time that it ran
    std::string sim;        ///< assembly with the registers added in; empty if it did not finish
    std::string rtl;
  };

  struct Bytes {
    std::string memory;  ///< "scratchpad", "accumulators", "shared_sram" or "dram"
    std::string block;   ///< for `Kind::memory`, what lies there
    int64_t address = 0;
    std::vector<std::byte> sim;  ///< a few, from the word with the first that differs
    std::vector<std::byte> rtl;
    int64_t differing = 0;
    int64_t compared = 0;
  };

  Kind kind = Kind::bytes;
  int64_t launch = 1;
  std::optional<Instruction> instruction;
  std::optional<Bytes> bytes;
  std::string sim_fault;  ///< the message, or empty
  std::string rtl_fault;
};

struct Comparison {
  static constexpr int kFormatVersion = 1;

  struct Kernel {
    std::string name;  ///< as `kernel_names` spells it
    std::string source;
    int64_t launch = 1;
    int64_t flops = 0;
    std::optional<arch::Counters> sim;  ///< missing if the program faulted there
    std::optional<arch::Counters> rtl;
  };

  struct Output {
    std::string name;
    int64_t launch = 1;
    int64_t bytes = 0;
    int64_t differing = 0;
  };

  std::string chip;  ///< its name
  int64_t launches = 0;
  std::vector<Kernel> setup_kernels;
  std::vector<Kernel> kernels;
  std::vector<Output> outputs;  ///< none after a fault, or if one kernel was replayed
  int64_t instructions = 0;     ///< loads, stores, matmuls and vector instructions that agreed
  std::optional<Mismatch> mismatch;
  int64_t rtl_cycles_run = 0;  ///< in both programs, which took the host `rtl_seconds`
  double rtl_seconds = 0;
  std::vector<std::string> notes;

  [[nodiscard]] bool identical() const { return !mismatch; }
  /// Appends the launches of a later comparison.
  Comparison& operator+=(const Comparison& later);

  /// docs/formats.md has the keys.
  [[nodiscard]] std::string to_json() const;
  [[nodiscard]] std::string to_text() const;
};

struct CompareOptions {
  /// One of `kernel_names`: only that kernel runs on both, from the state that `sim` reaches there.
  std::string kernel;
  /// An FST file for the waves of `rtl`.
  std::string waves;
  /// Hears "build RTL", "upload", "download", "simulate" (counting kernels) and "run RTL" (counting
  /// instructions).
  Progress progress;
};

/// Those of the set-up program begin with "setup:".
std::vector<std::string> kernel_names(const Executable& executable);

/// Throws at once the `Error` that `compare_targets` would for a chip too large for `rtl`, a
/// missing tool or a file of waves that cannot be written.
void check_comparable(const Chip& chip, const CompareOptions& options = {});

/// `inputs` hold the executable's inputs, weights included, as for `Device::upload`. Throws `Error`
/// for bad arguments and for a kernel that cannot run alone, and `Fault` if both targets fault
/// alike.
Comparison compare_targets(const Chip& chip, const Executable& executable,
                           const std::vector<std::span<const std::byte>>& inputs,
                           const CompareOptions& options = {});

}  // namespace tilery
