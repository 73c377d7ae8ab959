#include "runtime/chip_storage.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <bit>
#include <cstring>
#include <utility>

#include "tilery/arch/address.hpp"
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

ChipStorage::ChipStorage(driver::Device device, const TensorType& type, bool has_values,
                         std::shared_ptr<simulator::WriteLog> write_log)
    : device_(std::move(device)),
      type_(type),
      has_values_(has_values),
      write_log_(std::move(write_log)) {
  if (device_.chip_count() == 1) reserve({});
}

void ChipStorage::reserve(const Placement& placement) {
  if (placement_ == placement) return;
  regions_.clear();
  const Executable::Tensor tensor{.type = type_, .placement = placement};
  memory_ = device_.allocate(tensor.bytes_on_chip(), {placement.first_chip, placement.chips});
  placement_ = placement;
}

void ChipStorage::arrange(const Placement& placement, const Progress& progress) {
  if (placement_ == placement) return;
  if (placement_) waiting_ = values(progress);
  const auto leave_chips = [&] {
    placement_.reset();
    regions_.clear();
    memory_ = {};
  };
  leave_chips();
  reserve(placement);
  try {
    upload(waiting_.empty() ? nullptr : waiting_.data(), progress);
  } catch (...) {
    leave_chips();
    throw;
  }
  std::vector<std::byte>().swap(waiting_);
}

ChipStorage ChipStorage::copy(const Progress& progress) {
  ChipStorage other(device_, type_, has_values_, write_log_);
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
void ChipStorage::for_pieces(int64_t parts, std::string_view phase, const Progress& progress,
                             const Move& move) {
  const int64_t each = memory_.bytes();
  const auto piece = static_cast<int64_t>(std::bit_floor<uint64_t>(kPieceBytes / parts));
  for (int64_t offset = 0; offset < each; offset += piece) {
    const Progress in_bytes = [&](std::string_view name, int64_t /*done*/, int64_t /*total*/) {
      return !progress || progress(name, parts * offset, parts * each);
    };
    if (!in_bytes(phase, 0, 0)) throw Cancelled();
    move(offset, std::min(piece, each - offset), in_bytes);
  }
}

template <class Visit>
void ChipStorage::for_stretches(int64_t chip, int64_t offset, int64_t bytes,
                                const Visit& visit) const {
  const int64_t size = compiler::chip_bytes({type_.dtype, {}});
  present(placement_)
      .for_stretches(chip, offset / size, bytes / size,
                     [&](int64_t whole, int64_t part, int64_t count) {
                       visit(whole * size, part * size - offset, count * size);
                     });
}

void ChipStorage::upload(const std::byte* data, const Progress& progress) {
  if (!has_values_) return;
  if (!placement_) {
    waiting_.assign(data, data + (data == nullptr ? 0 : compiler::chip_bytes(type_)));
    return;
  }
  send(data, progress);
}

void ChipStorage::deliver(const Progress& progress) {
  if (given_) send(given_->data(), progress);
}

void ChipStorage::send(const std::byte* data, const Progress& progress) {
  const Placement& placement = present(placement_);
  const bool is_same_on_all = data == nullptr || placement.splits.empty();
  std::vector<std::byte> pieces;
  const auto broadcast = [&](int64_t offset, int64_t bytes, const Progress& heard) {
    if (data == nullptr) pieces.resize(bytes);
    // The device only reads it.
    std::byte* source = data == nullptr ? pieces.data() : const_cast<std::byte*>(data) + offset;
    finish(device_, device_.broadcast(memory_, {source, bytes}, offset), "upload", heard);
  };
  const auto scatter = [&](int64_t offset, int64_t bytes, const Progress& heard) {
    pieces.resize(bytes * placement.chips);
    for (int64_t i = 0; i < placement.chips; ++i) {
      for_stretches(placement.first_chip + i, offset, bytes,
                    [&](int64_t whole, int64_t part, int64_t length) {
                      std::memcpy(&pieces[i * bytes + part], data + whole, length);
                    });
    }
    finish(device_, device_.scatter(memory_, {pieces.data(), std::ssize(pieces)}, offset), "upload",
           heard);
  };
  if (is_same_on_all) return for_pieces(1, "upload", progress, broadcast);
  for_pieces(placement.chips, "upload", progress, scatter);
}

void ChipStorage::download(std::byte* data, const Progress& progress) {
  if (!has_values_) return;
  if (!placement_) {
    std::fill_n(data, compiler::chip_bytes(type_), std::byte{});
    std::ranges::copy(waiting_, data);
    return;
  }
  const bool is_whole = placement_->splits.empty();
  const std::vector<int64_t> chips = placement_->sources();
  std::vector<std::byte> pieces;
  const auto fetch = [&](int64_t offset, int64_t bytes, const Progress& heard) {
    if (!is_whole) pieces.resize(bytes * chips.size());
    const driver::HostData destination{is_whole ? data + offset : pieces.data(),
                                       bytes * std::ssize(chips)};
    finish(device_, device_.gather(memory_, destination, chips, offset), "download", heard);
    for (size_t i = 0; !is_whole && i < chips.size(); ++i) {
      for_stretches(chips[i], offset, bytes, [&](int64_t whole, int64_t part, int64_t length) {
        std::memcpy(data + whole, &pieces[i * bytes + part], length);
      });
    }
  };
  for_pieces(std::ssize(chips), "download", progress, fetch);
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

std::vector<std::span<std::byte>> ChipStorage::read_changes(std::span<std::byte> data,
                                                            const Progress& progress) {
  if (!write_log_) return Storage::read_changes(data, progress);
  // If this throws, the next call reads it all.
  auto regions = std::exchange(regions_, {});
  const std::vector<int64_t> chips = placement_ ? placement_->sources() : std::vector<int64_t>();
  std::vector<std::span<std::byte>> changed;
  for (size_t i = 0; i < regions.size(); ++i) {
    for (const auto& [offset, bytes] : regions[i]->take()) {
      for (int64_t done = 0; done < bytes; done += kPieceBytes) {
        const Progress in_bytes = [&, at = offset + done](std::string_view name, int64_t, int64_t) {
          return !progress || progress(name, at, memory_.bytes());
        };
        read_part(chips[i], {offset + done, std::min(kPieceBytes, bytes - done)}, data, in_bytes,
                  changed);
      }
    }
  }
  if (regions.empty()) {
    changed = Storage::read_changes(data, progress);
    for (const int64_t chip : chips) {
      regions.push_back(
          write_log_->follow(arch::chip_base(chip) + memory_.address(), memory_.bytes()));
    }
  }
  regions_ = std::move(regions);
  return changed;
}

void ChipStorage::read_part(int64_t chip, simulator::WriteLog::Stretch part,
                            std::span<std::byte> data, const Progress& progress,
                            std::vector<std::span<std::byte>>& changed) {
  if (!progress("download", 0, 0)) throw Cancelled();
  std::vector<std::byte> piece(part.bytes);
  finish(device_, device_.copy_to_host(memory_, {piece.data(), part.bytes}, part.offset, chip),
         "download", progress);
  const int64_t growth = type_.dtype == DType::int64 ? 2 : 1;
  for_stretches(chip, part.offset, part.bytes, [&](int64_t whole, int64_t at, int64_t length) {
    const std::span<std::byte> place = data.subspan(whole * growth, length * growth);
    std::memcpy(place.last(length).data(), &piece[at], length);
    if (growth > 1) widen_in_place(place);
    changed.push_back(place);
  });
}

}  // namespace tilery::runtime
