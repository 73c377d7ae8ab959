#include "runtime/chip_storage.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <cstring>
#include <utility>

#include "tilery/arch/invariant.hpp"
#include "tilery/compiler/steering.hpp"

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
    : device_(std::move(device)), type_(type), has_values_(has_values) {
  if (device_.chip_count() == 1) reserve(0);
}

void ChipStorage::reserve(int64_t block_size) {
  if (block_size_ == block_size) return;
  const Executable::Tensor tensor{.type = type_, .block_size = block_size};
  memory_ = device_.allocate(tensor.bytes_on_chip(device_.chip_count()));
  block_size_ = block_size;
}

bool ChipStorage::arrange(int64_t block_size, const Progress& progress) {
  if (block_size_ == block_size) return false;
  const bool moves = block_size_.has_value();
  if (moves) waiting_ = values(progress);
  const auto leave_chips = [&] {
    block_size_.reset();
    memory_ = {};
  };
  leave_chips();
  reserve(block_size);
  try {
    upload(waiting_.empty() ? nullptr : waiting_.data(), progress);
  } catch (...) {
    leave_chips();
    throw;
  }
  std::vector<std::byte>().swap(waiting_);
  return moves;
}

ChipStorage ChipStorage::copy(const Progress& progress) {
  ChipStorage other(device_, type_, has_values_);
  other.waiting_ = values(progress);
  other.given_ = given_;
  return other;
}

std::vector<std::byte> ChipStorage::values(const Progress& progress) {
  std::vector<std::byte> data(has_values_ ? compiler::chip_bytes(type_) : 0);
  download(data.data(), progress);
  return data;
}

template <class Move>
void ChipStorage::for_pieces(int64_t chips, std::string_view phase, const Progress& progress,
                             const Move& move) {
  const int64_t each = memory_.bytes();
  for (int64_t chip = 0; chip < chips; ++chip) {
    for (int64_t offset = 0; offset < each; offset += kPieceBytes) {
      const Progress in_bytes = [&](std::string_view name, int64_t /*done*/, int64_t /*total*/) {
        return !progress || progress(name, chip * each + offset, chips * each);
      };
      if (!in_bytes(phase, 0, 0)) throw Cancelled();
      move(chip, offset, std::min(kPieceBytes, each - offset), in_bytes);
    }
  }
}

template <class Visit>
void ChipStorage::for_stretches(int64_t chip, int64_t offset, int64_t bytes,
                                const Visit& visit) const {
  const int64_t block_size = compiler::chip_bytes({type_.dtype, {present(block_size_)}});
  for (int64_t done = 0, length = 0; done < bytes; done += length) {
    const int64_t at = offset + done;
    length = std::min(block_size - at % block_size, bytes - done);
    visit((at / block_size * device_.chip_count() + chip) * block_size + at % block_size, done,
          length);
  }
}

void ChipStorage::upload(const std::byte* data, const Progress& progress) {
  if (!has_values_) return;
  if (!block_size_) {
    waiting_.assign(data, data + (data == nullptr ? 0 : compiler::chip_bytes(type_)));
    return;
  }
  send(data, progress);
}

void ChipStorage::deliver(const Progress& progress) {
  if (given_) send(given_->data(), progress);
}

void ChipStorage::send(const std::byte* data, const Progress& progress) {
  std::vector<std::byte> piece;
  const auto move = [&](int64_t chip, int64_t offset, int64_t bytes, const Progress& heard) {
    const bool is_direct = data != nullptr && block_size_ == 0;
    if (!is_direct) piece.resize(bytes);
    if (!is_direct && data != nullptr) {
      for_stretches(chip, offset, bytes, [&](int64_t whole, int64_t part, int64_t length) {
        std::memcpy(&piece[part], data + whole, length);
      });
    }
    // The device only reads it.
    std::byte* source = is_direct ? const_cast<std::byte*>(data) + offset : piece.data();
    finish(device_, device_.copy_to_device(memory_, {source, bytes}, offset, chip), "upload",
           heard);
  };
  for_pieces(device_.chip_count(), "upload", progress, move);
}

void ChipStorage::download(std::byte* data, const Progress& progress) {
  if (!has_values_) return;
  if (!block_size_) {
    std::fill_n(data, compiler::chip_bytes(type_), std::byte{});
    std::ranges::copy(waiting_, data);
    return;
  }
  std::vector<std::byte> piece;
  const auto fetch = [&](int64_t chip, int64_t offset, int64_t bytes, const Progress& heard) {
    if (block_size_ != 0) piece.resize(bytes);
    std::byte* destination = block_size_ == 0 ? data + offset : piece.data();
    finish(device_, device_.copy_to_host(memory_, {destination, bytes}, offset, chip), "download",
           heard);
    if (block_size_ == 0) return;
    for_stretches(chip, offset, bytes, [&](int64_t whole, int64_t part, int64_t length) {
      std::memcpy(data + whole, &piece[part], length);
    });
  };
  for_pieces(parts(), "download", progress, fetch);
}

void ChipStorage::clear(const Progress& progress) { upload(nullptr, progress); }

void ChipStorage::write(std::span<const std::byte> data, const Progress& progress) {
  std::vector<int32_t> narrowed;
  if (type_.dtype == DType::int64) {
    narrowed = narrow(data);
    data = std::as_bytes(std::span(narrowed));
  }
  if (!has_values_ && type_.elements() <= compiler::kMaxGivenElements)
    given_.emplace(data.begin(), data.end());
  upload(data.data(), progress);
}

void ChipStorage::read(std::span<std::byte> data, const Progress& progress) {
  std::byte* const narrow_data = data.last(compiler::chip_bytes(type_)).data();
  if (given_) std::ranges::copy(*given_, narrow_data);
  download(narrow_data, progress);
  if (type_.dtype == DType::int64) widen_in_place(data);
}

}  // namespace tilery::runtime
