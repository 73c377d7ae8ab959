// One kernel, run alone. DRAM and shared SRAM are carried to it, and so are the scratchpads if what
// it stores depends on them. Scalar registers, semaphores and accumulators start as at any launch.
// The results of the compiler's kernels need no more.
#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "verify/bench.hpp"

namespace tilery::verify {

/// Digests of what a kernel does, by core and unit.
struct Effect {
  void add(const simulator::Completion& completion);

  std::map<std::pair<int, int>, uint64_t> operands;
  std::map<std::pair<int, int>, uint64_t> stores;
};

/// Takes `sim` to the start of one kernel, and makes sure that it does the same alone.
class Replay {
 public:
  /// Returns a bench on `sim`, with the inputs uploaded if asked.
  using Opener = std::function<std::unique_ptr<Bench>(bool with_inputs)>;

  Replay(const std::vector<Part>& parts, std::string_view name, Opener open);

  [[nodiscard]] const Part& kernel() const { return kernel_; }
  /// A bench that has run all that comes before the kernel. Throws a `Fault` from there.
  [[nodiscard]] std::unique_ptr<Bench> run_up_to_kernel() const;
  /// Fills a new bench's scratchpads as they are at the kernel's start, if the kernel needs that.
  void fill_scratchpads(Bench& bench) const;
  /// Throws `Error` unless the kernel ran alone the instructions that it runs in its place. If it
  /// stored other bytes, returns a note: that is no error, as tiles are stored with their padding.
  [[nodiscard]] std::optional<std::string> check(const Run& alone, const Effect& effect) const;

 private:
  [[nodiscard]] std::unique_ptr<Bench> run_earlier_parts() const;
  [[noreturn]] void refuse() const;

  std::vector<Part> parts_;
  KernelPlace place_;
  Part kernel_;
  Opener open_;
  Effect effect_in_place_;
  std::optional<Fault> fault_in_place_;
  std::vector<std::byte> scratchpads_;  ///< empty unless they are needed
};

}  // namespace tilery::verify
