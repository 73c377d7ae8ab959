#pragma once

#include <cstddef>
#include <cstdint>

namespace tilery::arch {

/// All that a driver may touch of a device. One thread at a time. A simulated device makes progress
/// only inside `wait_for_interrupt`, so runs do not depend on the host's timing.
class Bus {
 public:
  virtual ~Bus() = default;

  /// `offset` is a `Register` or lies in a window. Elsewhere reads give 0 and writes are dropped.
  virtual uint64_t read_register(uint32_t offset) = 0;
  virtual void write_register(uint32_t offset, uint64_t value) = 0;

  /// Lets the device reach `bytes` of the caller's memory, which must outlive the mapping, and
  /// returns their host address, never 0. With null `data`, transfers take time and move nothing.
  virtual uint64_t map_host(std::byte* data, uint64_t bytes) = 0;
  virtual void unmap_host(uint64_t address) = 0;

  enum class Wake {
    interrupt,  ///< an enabled status bit is set
    busy,       ///< still working: call again
    idle,       ///< nothing is running, so no interrupt will come
  };
  /// Returns within some tens of milliseconds, so that the caller can show progress or give up.
  virtual Wake wait_for_interrupt() = 0;
};

}  // namespace tilery::arch
