#pragma once

#include "runtime/stopwatch.hpp"
#include "tilery/arch/progress.hpp"

namespace tilery::tools {

/// Shows long work on standard error, if that is a terminal. It wipes its line when it is
/// destroyed, or when Ctrl-C ends the process.
class ProgressBar {
 public:
  ProgressBar();
  ~ProgressBar();
  ProgressBar(const ProgressBar&) = delete;
  ProgressBar& operator=(const ProgressBar&) = delete;

  void show(std::string_view phase, int64_t done, int64_t total);
  /// Valid while this lives.
  Progress callback();

 private:
  bool is_terminal_;
  runtime::Stopwatch watch_;
  double last_drawn_ = 0;
};

}  // namespace tilery::tools
