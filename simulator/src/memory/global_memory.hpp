#pragma once

#include <cstddef>
#include <cstdint>

#include "kernel/cycle.hpp"

namespace tilery::simulator {

/// Global memory as its users see it. A request lies within one memory and crosses no multiple of
/// `network.request_size`. Its bytes move during the call, unless `data` is null. It leaves in
/// cycle `at`, which must not have passed, and the result is the cycle its response is back.
class GlobalMemory {
 public:
  virtual Cycle read(Cycle at, int64_t address, std::byte* data, int64_t bytes) = 0;
  virtual Cycle write(Cycle at, int64_t address, std::byte* data, int64_t bytes) = 0;

 protected:
  ~GlobalMemory() = default;
};

}  // namespace tilery::simulator
