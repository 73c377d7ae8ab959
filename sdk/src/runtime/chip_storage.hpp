#pragma once

#include "runtime/backend.hpp"
#include "tilery/driver/driver.hpp"

namespace tilery::runtime {

/// Waits for `fence`, telling `progress` of it under the name `phase`. If that fails or is
/// cancelled it resets the device, which then holds none of the caller's memory and can be used
/// again.
driver::Completion finish(driver::Device& device, const driver::Fence& fence,
                          std::string_view phase, const Progress& progress);

/// A tensor in a chip's DRAM, where int64 is int32.
class ChipStorage : public Storage {
 public:
  ChipStorage(driver::Device device, const TensorType& type, bool has_values);

  void clear(const Progress& progress) override;
  void write(std::span<const std::byte> data, const Progress& progress) override;
  void read(std::span<std::byte> data, const Progress& progress) override;

  [[nodiscard]] const driver::Memory& memory() const { return memory_; }

 private:
  /// Calls `queue(offset, bytes)` for each piece of the tensor, and waits for it.
  template <class Queue>
  void transfer(std::string_view phase, const Progress& progress, const Queue& queue);

  driver::Device device_;
  driver::Memory memory_;
  bool is_narrowed_;
  bool has_values_;
};

}  // namespace tilery::runtime
