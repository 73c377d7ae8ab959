#include <fmt/core.h>

#include <algorithm>
#include <utility>

#include "runtime/state.hpp"

namespace tilery {
namespace {

void check_length(const TensorType& type, size_t bytes) {
  if (std::cmp_not_equal(bytes, type.bytes())) {
    throw Error(fmt::format("a tensor of {} takes {} bytes, but {} were given", to_string(type),
                            type.bytes(), bytes));
  }
}

void check_values(const TensorType& type, std::span<const std::byte> data) {
  check_length(type, data.size());
  if (type.dtype != DType::boolean) return;
  const auto bad = std::ranges::find_if(data, [](std::byte value) { return value > std::byte{1}; });
  if (bad != data.end()) {
    throw Error(fmt::format("element {} of a bool tensor is {}, not 0 or 1", bad - data.begin(),
                            static_cast<int>(*bad)));
  }
}

void check_has_values(const detail::DeviceState& device) {
  if (device.timing_only) throw Error("a timing-only device has no values to download");
}

bool is_state(const detail::BufferState& buffer) {
  const std::lock_guard lock(buffer.device->launches);
  return buffer.is_state;
}

// The caller has a turn at the device.
void store(detail::BufferState& buffer, std::span<const std::byte> data, const Progress& progress) {
  // A target checks the values before it first reports progress, and writes none until it has.
  buffer.storage->write(data, [&](std::string_view phase, int64_t done, int64_t total) {
    buffer.version = 0;
    return !progress || progress(phase, done, total);
  });
  buffer.version = ++buffer.device->last_version;
  buffer.is_from_host = true;
  buffer.has_stayed = false;
}

/// Calls `read` in a turn at the device, once the buffer has its latest values.
template <class Read>
auto reading(const detail::BufferState& buffer, size_t bytes, const Progress& progress,
             const Read& read) {
  check_has_values(*buffer.device);
  check_length(buffer.type, bytes);
  detail::Turn turn(*buffer.device, progress);
  while (is_state(buffer) && turn.run_next_launch(progress)) {
    // Launches made before this read may update the buffer.
  }
  if (buffer.version == 0) {
    throw Error(
        "the buffer has no values: a write to it was cancelled, or a launch that updates it "
        "failed");
  }
  return read();
}

}  // namespace

std::shared_ptr<detail::BufferState> detail::BufferState::allocate(
    const std::shared_ptr<DeviceState>& device, const TensorType& type) {
  return std::make_shared<BufferState>(BufferState{device, type, device->backend->allocate(type)});
}

Buffer Device::allocate(const TensorType& type, const Progress& progress) const {
  const detail::Turn turn(*state_, progress);
  auto buffer = detail::BufferState::allocate(state_, type);
  buffer->storage->clear(progress);
  buffer->version = ++state_->last_version;
  buffer->is_from_host = true;
  return Buffer(std::move(buffer));
}

Buffer Device::upload(const TensorType& type, std::span<const std::byte> data,
                      const Progress& progress) const {
  check_values(type, data);
  const detail::Turn turn(*state_, progress);
  auto buffer = detail::BufferState::allocate(state_, type);
  store(*buffer, data, progress);
  return Buffer(std::move(buffer));
}

Buffer::Buffer(std::shared_ptr<detail::BufferState> state) : state_(std::move(state)) {}

const TensorType& Buffer::type() const { return state_->type; }

std::optional<Placement> Buffer::placement() const {
  const detail::Turn turn(*state_->device, {});
  return state_->storage->placement();
}

void Buffer::write(std::span<const std::byte> data, const Progress& progress) const {
  check_values(type(), data);
  detail::Turn turn(*state_->device, progress);
  while (turn.run_next_launch(progress)) {
    // Launches made before this write must see the old values.
  }
  store(*state_, data, progress);
}

void Buffer::download(std::span<std::byte> data, const Progress& progress) const {
  reading(*state_, data.size(), progress, [&] { state_->storage->read(data, progress); });
}

std::vector<std::span<std::byte>> Buffer::download_changes(std::span<std::byte> data,
                                                           const Progress& progress) const {
  return reading(*state_, data.size(), progress,
                 [&] { return state_->storage->read_changes(data, progress); });
}

size_t Buffer::elements_as(DType dtype) const {
  check_has_values(*state_->device);
  if (dtype != type().dtype) {
    throw Error(
        fmt::format("cannot download a tensor of {} as {}", to_string(type()), to_string(dtype)));
  }
  return type().elements();
}

}  // namespace tilery
