#include "runtime/chip_storage.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <cstring>
#include <utility>

namespace tilery::runtime {
namespace {

// Small enough to show progress, large enough that a command's own cost vanishes.
constexpr int64_t kPieceBytes = 4 << 20;

// The caller's bytes may have any alignment, hence `memcpy` here and below.
std::vector<int32_t> narrow(std::span<const std::byte> data) {
  std::vector<int32_t> values(data.size() / sizeof(int64_t));
  for (size_t i = 0; i < values.size(); ++i) {
    int64_t wide = 0;
    std::memcpy(&wide, &data[i * sizeof(wide)], sizeof(wide));
    if (!std::in_range<int32_t>(wide)) {
      throw Error(fmt::format(
          "element {} of an int64 tensor is {}, which does not fit the chip's 32 bits", i, wide));
    }
    values[i] = static_cast<int32_t>(wide);
  }
  return values;
}

// The int32 values lie in the second half of `data`, so each is read before it is overwritten.
void widen_in_place(std::span<std::byte> data) {
  const size_t count = data.size() / sizeof(int64_t);
  for (size_t i = 0; i < count; ++i) {
    int32_t value = 0;
    std::memcpy(&value, &data[(count + i) * sizeof(value)], sizeof(value));
    const int64_t wide = value;
    std::memcpy(&data[i * sizeof(wide)], &wide, sizeof(wide));
  }
}

}  // namespace

driver::Completion finish(driver::Device& device, const driver::Fence& fence,
                          std::string_view phase, const Progress& progress) {
  try {
    if (!progress) return fence.wait();
    return fence.wait([&](std::string_view /*phase*/, int64_t done, int64_t total) {
      return progress(phase, done, total);
    });
  } catch (...) {
    device.reset();
    throw;
  }
}

ChipStorage::ChipStorage(driver::Device device, const TensorType& type, bool has_values)
    : device_(std::move(device)),
      memory_(device_.allocate(compiler::chip_bytes(type))),
      is_narrowed_(type.dtype == DType::int64),
      has_values_(has_values) {}

template <class Queue>
void ChipStorage::transfer(std::string_view phase, const Progress& progress, const Queue& queue) {
  if (!has_values_) return;
  const int64_t total = memory_.bytes();
  for (int64_t offset = 0; offset < total; offset += kPieceBytes) {
    const Progress in_bytes = [&](std::string_view name, int64_t /*done*/, int64_t /*total*/) {
      return !progress || progress(name, offset, total);
    };
    if (!in_bytes(phase, 0, 0)) throw Cancelled();
    finish(device_, queue(offset, std::min(kPieceBytes, total - offset)), phase, in_bytes);
  }
}

void ChipStorage::clear(const Progress& progress) {
  std::vector<std::byte> zeros;
  transfer("upload", progress, [&](int64_t offset, int64_t bytes) {
    zeros.resize(bytes);
    return device_.copy_to_device(memory_, {zeros.data(), bytes}, offset);
  });
}

void ChipStorage::write(std::span<const std::byte> data, const Progress& progress) {
  const std::vector<int32_t> narrowed = is_narrowed_ ? narrow(data) : std::vector<int32_t>();
  if (is_narrowed_) data = std::as_bytes(std::span(narrowed));
  auto* source = const_cast<std::byte*>(data.data());  // the device only reads it
  transfer("upload", progress, [&](int64_t offset, int64_t bytes) {
    return device_.copy_to_device(memory_, {source + offset, bytes}, offset);
  });
}

void ChipStorage::read(std::span<std::byte> data, const Progress& progress) {
  std::byte* destination = data.last(memory_.bytes()).data();
  transfer("download", progress, [&](int64_t offset, int64_t bytes) {
    return device_.copy_to_host(memory_, {destination + offset, bytes}, offset);
  });
  if (is_narrowed_) widen_in_place(data);
}

}  // namespace tilery::runtime
