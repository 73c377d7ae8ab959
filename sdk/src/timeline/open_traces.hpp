// How launches find the traces that are open.
#pragma once

#include <memory>
#include <vector>

#include "tilery/trace.hpp"

namespace tilery::timeline {

struct Timeline;

/// The traces that were open when it was made. Any that has closed since ignores it.
class OpenTraces {
 public:
  OpenTraces();

  [[nodiscard]] bool empty() const { return traces_.empty(); }
  /// The most that any of them keeps.
  [[nodiscard]] int64_t max_slices() const;

  void add(const Timeline& launch) const;
  /// For a launch that has no timeline.
  void add_untimed() const;

 private:
  std::vector<std::shared_ptr<detail::TraceState>> traces_;
};

}  // namespace tilery::timeline
