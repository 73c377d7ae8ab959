// Shares out a launch's counters among its kernels.
#pragma once

#include <cstdint>
#include <vector>

#include "tilery/compiler/executable.hpp"
#include "tilery/driver/driver.hpp"
#include "tilery/report.hpp"

namespace tilery::runtime {

/// Hears each mark as the chip makes it, since the launch's own records keep only the last of a
/// loop's. What has happened since the mark before goes to the kernel that this one names.
class Profile {
 public:
  /// One run of a kernel.
  struct Span {
    size_t kernel;
    int64_t cycles;
    int64_t dram_bytes;
  };

  /// Before a launch of `code`.
  void begin(const Executable::Code& code, bool keeps_spans = false);
  void on_mark(int64_t slot, const arch::Counters& counters);
  /// Fills in `kernels`, as `list_kernels` gave them. The last runs on to the launch's end.
  void end(const driver::Completion& launch, std::vector<Report::Kernel>& kernels);

  /// The number of the kernel after the last that was marked.
  [[nodiscard]] int64_t running() const { return running_; }
  /// Of the launch that has ended, in order, if they were to be kept.
  [[nodiscard]] const std::vector<Span>& spans() const { return spans_; }

 private:
  struct Entry {
    bool is_looped = false;
    int64_t marks = 0;
    arch::Counters counters;
  };

  void charge(size_t kernel, const arch::Counters& counters);

  int64_t running_ = 0;
  bool keeps_spans_ = false;
  std::vector<Entry> entries_;
  std::vector<Span> spans_;
  std::optional<size_t> first_;  // the kernel of the first mark
  arch::Counters latest_;
};

}  // namespace tilery::runtime
