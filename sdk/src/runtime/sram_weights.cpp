#include "runtime/sram_weights.hpp"

#include <algorithm>
#include <utility>

#include "tilery/arch/address.hpp"
#include "tilery/arch/numbers.hpp"

namespace tilery::runtime {
namespace {

// Loading is in no figure, so it must not recur. A third time shows that it would.
constexpr int64_t kMaxSramLoads = 2;

/// A launch reads only a few rows of it, as of an embedding.
bool is_looked_up(const Executable::Tensor& weight) {
  constexpr int64_t kShare = 16;
  return weight.needed_bytes < weight.type.bytes() / kShare;
}

bool holds_values(const SramWeights::Sources& sources, size_t input) {
  return sources.steering == nullptr || sources.steering->needs(input);
}

}  // namespace

SramWeights::SramWeights(driver::Device device, std::shared_ptr<SramLeases> leases,
                         const Executable& executable, int64_t earlier_loads)
    : device_(std::move(device)),
      leases_(std::move(leases)),
      executable_(executable),
      lease_(leases_->make_lease(executable.spare_sram_bytes)),
      loads_(earlier_loads) {
  lay_out(true);
  if (bytes_ > leases_->room(*lease_)) lay_out(false);
  if (bytes_ > leases_->room(*lease_)) bytes_ = 0;
}

void SramWeights::lay_out(bool with_tables) {
  const std::vector<Executable::Tensor>& inputs = executable_.inputs;
  std::vector<int64_t> sizes(inputs.size());
  for (size_t i = 0; i < inputs.size(); ++i) {
    int64_t& size = sizes[entry_of(inputs, i)];
    size = std::max(size, inputs[i].bytes_on_chip());
  }
  offsets_.assign(inputs.size(), std::nullopt);
  bytes_ = executable_.read_prepared_bytes;
  int64_t left_out = 0;
  for (const int64_t entry : executable_.read_weights) {
    if (!with_tables && is_looked_up(inputs[entry])) {
      left_out += inputs[entry].needed_bytes;
      continue;
    }
    offsets_[entry] = bytes_ = arch::round_up(bytes_, leases_->alignment());
    bytes_ += sizes[entry];
  }
  // A few small weights beside such tables are not worth the room.
  if (bytes_ < left_out) bytes_ = 0;
  for (size_t i = 0; i < inputs.size(); ++i) offsets_[i] = offsets_[entry_of(inputs, i)];
}

void SramWeights::begin_launch(Report& report) {
  if (!leases_->begin_launch(lease_)) return;
  report.notes.emplace_back(
      "A launch overwrote weights that another program had kept in the shared SRAM. While the two "
      "take turns, that one will read them from DRAM.");
}

bool SramWeights::load(const Sources& sources, const Progress& progress, Report& report) {
  if (bytes_ == 0) return false;
  std::vector<uint64_t> now = versions(sources);
  if (sources.is_prepared_anew || now != versions_) lease_->bytes = 0;
  if (lease_->bytes == 0) {
    if (loads_ >= kMaxSramLoads || !leases_->take(*lease_, bytes_)) {
      report.notes.emplace_back(
          loads_ >= kMaxSramLoads
              ? "Weights that keep changing, or losing their place in the shared SRAM, are read "
                "from DRAM."
              : "Weights that would fit the shared SRAM are read from DRAM, as other programs use "
                "it.");
      return false;
    }
    try {
      copy_all(sources, progress);
    } catch (...) {
      lease_->bytes = 0;
      throw;
    }
    versions_ = std::move(now);
    ++loads_;
  }
  report.sram_weight_bytes = bytes_;
  return true;
}

std::vector<uint64_t> SramWeights::versions(const Sources& sources) const {
  std::vector<uint64_t> found;
  for (size_t i = 0; i < offsets_.size(); ++i) {
    if (!offsets_[i]) continue;
    found.insert(found.end(), {sources.inputs[i].version, holds_values(sources, i) ? 1U : 0U});
  }
  return found;
}

void SramWeights::copy_all(const Sources& sources, const Progress& progress) {
  if (sources.steering == nullptr || sources.steering->prepares_values()) {
    copy(sources.prepared, executable_.read_prepared_bytes, 0, progress);
  }
  for (size_t i = 0; i < offsets_.size(); ++i) {
    const driver::Memory& memory = sources.tensors.inputs[i]->memory();
    if (const auto offset = offsets_[i]; offset && holds_values(sources, i)) {
      copy(memory, memory.bytes(), *offset, progress);
    }
  }
}

// The chip has no command that copies between its memories, so the bytes pass through the host.
void SramWeights::copy(const driver::Memory& source, int64_t bytes, int64_t offset,
                       const Progress& progress) {
  constexpr int64_t kPiece = 1 << 18;
  const driver::Memory sram = device_.shared_sram(lease_->begin + bytes_);
  std::vector<std::byte> wanted;
  std::vector<std::byte> held;
  const auto [first, count] = source.chips();
  for (int64_t chip = first; chip < first + count; ++chip) {
    for (int64_t done = 0; done < bytes; done += kPiece) {
      const int64_t length = std::min(kPiece, bytes - done);
      const int64_t place = lease_->begin + offset + done;
      const auto wait = [&](const driver::Fence& fence) {
        finish(device_, fence, "upload", progress);
      };
      wanted.resize(length);
      held.resize(length);
      wait(device_.copy_to_host(source, {wanted.data(), length}, done, chip));
      // Without values nearly all are zeros, which take none of the host's memory until written.
      wait(device_.copy_to_host(sram, {held.data(), length}, place, chip));
      if (held != wanted) wait(device_.copy_to_device(sram, {wanted.data(), length}, place, chip));
    }
  }
}

void SramWeights::redirect(std::vector<int64_t>& tables, driver::LaunchCommand& command) const {
  const int64_t base = arch::kSharedSramBase + lease_->begin;
  const auto chips = static_cast<size_t>(executable_.plan.working_chips());
  for (size_t i = 0; i < offsets_.size(); ++i) {
    const std::optional<int64_t> offset = offsets_[i];
    for (size_t chip = 0; offset && chip < chips; ++chip) {
      if (!executable_.inputs[i].placement.has_chip(static_cast<int64_t>(chip))) continue;
      tables[chip * (tables.size() / chips) + entry_of(executable_.inputs, i)] = base + *offset;
    }
  }
  if (executable_.read_prepared_bytes > 0) {
    command.arguments[Executable::kPreparedRegister - 1] = base;
  }
}

}  // namespace tilery::runtime
