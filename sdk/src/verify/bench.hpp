#pragma once

#include <cstddef>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "runtime/chip_storage.hpp"
#include "runtime/profile.hpp"
#include "tilery/comparison.hpp"
#include "tilery/compiler/program_builder.hpp"
#include "tilery/simulator/completion.hpp"
#include "verify/part.hpp"

namespace tilery::verify {

/// How a part ended on one target.
struct Run {
  std::optional<Fault> fault;
  std::vector<Report::Kernel> kernels;  ///< with their counts, unless it faulted
  int64_t cycles = 0;
  double seconds = 0;  ///< of the host
};

/// A new chip with room for one executable, at the same addresses on every bench.
class Bench {
 public:
  /// Memory that a launch is given.
  struct Block {
    std::string name;  ///< for people
    driver::Memory memory;
  };

  /// `executable` and `options` must outlive it.
  Bench(const Chip& chip, Target target, const Executable& executable,
        const CompareOptions& options);
  Bench(const Bench&) = delete;
  Bench& operator=(const Bench&) = delete;

  void upload(const std::vector<std::span<const std::byte>>& inputs);
  /// Takes over all that `other` holds in DRAM and shared SRAM. Only before any other call.
  void copy_from(Bench& other);
  /// Each core's bytes, one after another. Both take a launch, and throw its `Fault`.
  [[nodiscard]] std::vector<std::byte> read_scratchpads();
  /// Only while they are still all zeros.
  void write_scratchpads(std::span<const std::byte> bytes);

  /// Faults after `watchdog` cycles, unless that is 0.
  Run run(const Part& part, const simulator::Observer& observer = {}, int64_t watchdog = 0,
          const Progress& progress = {});

  /// The inputs, then the outputs, then the rest.
  [[nodiscard]] const std::vector<Block>& blocks() const { return blocks_; }
  /// A block of `sim`, which this is, against the same block of `rtl`.
  [[nodiscard]] Mismatch::Bytes compare(Bench& rtl, size_t block);

  /// The number of the kernel that is under way.
  [[nodiscard]] int64_t running() const { return profile_.running(); }

 private:
  std::unique_ptr<arch::Bus> open(const Chip& chip, Target target);
  /// The piece that starts at `offset`. It lasts until the next call.
  std::span<std::byte> read(size_t block, int64_t offset);

  void run_copies(std::vector<ProgramBuilder>& cores);

  const CompareOptions& options_;
  int64_t cores_;
  int64_t scratchpad_bytes_;
  simulator::Observer observer_;
  runtime::Profile profile_;
  driver::Device device_;
  std::vector<std::unique_ptr<runtime::ChipStorage>> tensors_;
  std::vector<Block> blocks_;
  driver::Memory table_;
  driver::LaunchCommand command_;
  std::vector<std::byte> piece_;
};

}  // namespace tilery::verify
