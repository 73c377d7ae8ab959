#include "timeline/open_traces.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <filesystem>
#include <mutex>

#include "tilery/arch/error.hpp"
#include "tilery/arch/files.hpp"
#include "timeline/timeline.hpp"

namespace tilery {

struct detail::TraceState {
  const std::string path;
  const int64_t max_slices;
  // While the trace is open, the registry's mutex guards these.
  bool is_open = true;
  timeline::Timeline timeline{max_slices};
  int64_t untimed_launches = 0;
};

namespace {

struct Registry {
  std::mutex mutex;
  std::vector<std::shared_ptr<detail::TraceState>> open;
};

// Never destroyed, as a `Trace` or a launch may outlast any static.
Registry& registry() {
  static auto* const instance = new Registry;
  return *instance;
}

template <class Change>
void change_open(const std::vector<std::shared_ptr<detail::TraceState>>& traces, Change change) {
  const std::lock_guard lock(registry().mutex);
  for (const auto& trace : traces) {
    if (trace->is_open) change(*trace);
  }
}

/// Absolute, in case the working folder changes before the file is written.
std::string writable_path(const std::string& path) {
  if (path.empty() || path.find('\0') != std::string::npos) {
    throw Error("a trace needs the name of a file to write");
  }
  arch::check_writable(path, "trace");
  std::error_code error;
  const std::filesystem::path file = std::filesystem::absolute(path, error);
  if (error) throw Error(fmt::format("cannot write the trace '{}': {}", path, error.message()));
  return file;
}

}  // namespace

Trace::Trace(const std::string& path, int64_t max_slices) {
  if (max_slices < 1) throw Error(fmt::format("max_slices is 1 or more, not {}", max_slices));
  state_ =
      std::make_shared<detail::TraceState>(detail::TraceState{writable_path(path), max_slices});
  const std::lock_guard lock(registry().mutex);
  registry().open.push_back(state_);
}

Trace::~Trace() { close(); }

void Trace::close() {
  const std::lock_guard lock(registry().mutex);
  state_->is_open = false;
  std::erase(registry().open, state_);
}

std::vector<std::string> Trace::save() {
  close();
  const detail::TraceState& trace = *state_;
  if (trace.timeline.outline.tracks().empty()) {
    return {fmt::format("the trace '{}' was not written: {}", trace.path,
                        trace.untimed_launches > 0
                            ? "the target 'cpu' has no timeline; use 'sim' or 'rtl'"
                            : "nothing ran on a chip while it was open")};
  }
  std::vector<std::string> warnings;
  if (trace.untimed_launches > 0) {
    warnings.push_back(
        fmt::format("the trace leaves out {} launch{} on the target 'cpu', which has no timeline",
                    trace.untimed_launches, trace.untimed_launches > 1 ? "es" : ""));
  }
  arch::write_file(trace.path, to_json(trace.timeline, warnings), "trace");
  return warnings;
}

namespace timeline {

OpenTraces::OpenTraces() {
  const std::lock_guard lock(registry().mutex);
  traces_ = registry().open;
}

int64_t OpenTraces::max_slices() const {
  int64_t most = 0;
  for (const auto& trace : traces_) most = std::max(most, trace->max_slices);
  return most;
}

void OpenTraces::add(const Timeline& launch) const {
  change_open(traces_, [&](detail::TraceState& trace) { trace.timeline.append(launch); });
}

void OpenTraces::add_untimed() const {
  change_open(traces_, [](detail::TraceState& trace) { ++trace.untimed_launches; });
}

}  // namespace timeline
}  // namespace tilery
