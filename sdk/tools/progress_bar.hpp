#pragma once

#include <chrono>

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
  using Clock = std::chrono::steady_clock;
  bool is_terminal_;
  Clock::time_point start_ = Clock::now();
  Clock::time_point last_drawn_ = start_;
};

}  // namespace tilery::tools
