#include "progress_bar.hpp"

#include <fmt/core.h>
#include <unistd.h>

#include <csignal>
#include <iostream>

#include "report/format.hpp"

namespace tilery::tools {
namespace {

constexpr std::string_view kWipeLine = "\r\x1b[K";

volatile std::sig_atomic_t is_drawn = 0;

void wipe() {
  if (is_drawn != 0 && write(STDERR_FILENO, kWipeLine.data(), kWipeLine.size()) > 0) is_drawn = 0;
}

// Dying of the signal is immediate whatever the work, and tells a calling shell to stop too.
void wipe_and_stop(int signal) {
  wipe();
  std::signal(signal, SIG_DFL);
  std::raise(signal);
}

}  // namespace

ProgressBar::ProgressBar() : is_terminal_(isatty(STDERR_FILENO) != 0) {
  if (is_terminal_ && std::signal(SIGINT, wipe_and_stop) == SIG_IGN) std::signal(SIGINT, SIG_IGN);
}

ProgressBar::~ProgressBar() { wipe(); }

void ProgressBar::show(std::string_view phase, int64_t done, int64_t total) {
  const double now = watch_.seconds();
  if (!is_terminal_ || now - last_drawn_ < 0.1) return;
  last_drawn_ = now;
  std::string line = fmt::format("{}{:<10}", kWipeLine, phase);
  if (total > 0) {
    const double share = static_cast<double>(done) / static_cast<double>(total);
    line += fmt::format(" {} {:3.0f}%", report::bar(share, 30), 100 * share);
  }
  is_drawn = 1;
  std::cerr << fmt::format("{} {:.1f} s", line, now);
}

Progress ProgressBar::callback() {
  return [this](std::string_view phase, int64_t done, int64_t total) {
    show(phase, done, total);
    return true;
  };
}

}  // namespace tilery::tools
