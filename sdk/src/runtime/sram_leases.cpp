#include "runtime/sram_leases.hpp"

#include <algorithm>
#include <utility>

#include "tilery/arch/numbers.hpp"
#include "tilery/compiler/executable.hpp"

namespace tilery::runtime {
namespace {

/// Whether weights load no slower from the shared SRAM than from DRAM. Its banks also carry the
/// intermediates and the multicasts, so they need bandwidth to spare.
bool outruns_dram(const arch::ChipSpec& chip) {
  constexpr double kSpare = 4;
  const auto& sram = chip.shared_sram;
  const auto banks =
      static_cast<double>(sram.banks * std::min(sram.bank_width, chip.network.request_size));
  const auto ports = static_cast<double>(chip.core.count * chip.network.port_width);
  const double latency = chip.dram.activate_time + chip.dram.read_latency;
  return banks >= std::min(ports, kSpare * chip.dram_bandwidth() / chip.clock) &&
         static_cast<double>(sram.latency) <= latency * chip.clock;
}

}  // namespace

SramLeases::SramLeases(const arch::ChipSpec& chip)
    : size_(chip.shared_sram.size),
      reserved_(chip.has_dram() && outruns_dram(chip) ? chip.shared_sram.reserved : size_),
      alignment_(std::max(chip.network.request_size, Executable::kAlignment)) {}

std::shared_ptr<SramLeases::Lease> SramLeases::make_lease(int64_t spare_bytes) const {
  return std::make_shared<Lease>(Lease{.reach = std::max<int64_t>(size_ - spare_bytes, 0)});
}

int64_t SramLeases::room(const Lease& lease) const {
  return size_ - arch::round_up(std::max(lease.reach, reserved_), alignment_);
}

bool SramLeases::begin_launch(const std::shared_ptr<Lease>& lease) {
  std::erase_if(leases_, [](const std::weak_ptr<Lease>& each) { return each.expired(); });
  if (lease->launched == 0) leases_.push_back(lease);
  lease->launched_before = std::exchange(lease->launched, ++launches_);
  bool overwrites = false;
  for (const auto& other : others(*lease)) {
    if (other->begin < lease->reach) overwrites |= std::exchange(other->bytes, 0) > 0;
  }
  return overwrites;
}

bool SramLeases::take(Lease& lease, int64_t bytes) {
  const Leases all = others(lease);
  Leases active = all;
  std::erase_if(active, [&](const auto& each) { return each->launched < lease.launched_before; });
  int64_t floor = std::max(lease.reach, reserved_);
  for (const auto& other : active) floor = std::max(floor, other->reach);
  std::optional<int64_t> begin = highest_gap(all, floor, bytes);
  if (!begin) begin = highest_gap(active, floor, bytes);
  if (!begin) return false;
  for (const auto& other : all) {
    if (other->begin < *begin + bytes && *begin < other->begin + other->bytes) other->bytes = 0;
  }
  lease.begin = *begin;
  lease.bytes = bytes;
  return true;
}

SramLeases::Leases SramLeases::others(const Lease& lease) const {
  Leases found;
  for (const std::weak_ptr<Lease>& each : leases_) {
    if (auto other = each.lock(); other && other.get() != &lease) found.push_back(std::move(other));
  }
  return found;
}

std::optional<int64_t> SramLeases::highest_gap(Leases taken, int64_t floor, int64_t bytes) const {
  std::ranges::sort(taken, std::greater(), [](const auto& each) { return each->begin; });
  const auto below = [&](int64_t end) { return (end - bytes) & -alignment_; };
  int64_t begin = below(size_);
  for (const auto& other : taken) {
    if (other->bytes > 0 && begin < other->begin + other->bytes) begin = below(other->begin);
  }
  return begin >= floor ? std::optional(begin) : std::nullopt;
}

}  // namespace tilery::runtime
