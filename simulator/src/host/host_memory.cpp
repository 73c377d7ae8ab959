#include "host/host_memory.hpp"

#include <fmt/core.h>

#include <limits>

#include "check/fault.hpp"
#include "tilery/arch/error.hpp"

namespace tilery::simulator {

uint64_t HostMemory::map(std::byte* data, uint64_t bytes) {
  const uint64_t pages = bytes / kPage + 2;
  if (pages > (std::numeric_limits<uint64_t>::max() - next_) / kPage) {
    throw Error(fmt::format("cannot map {} bytes of host memory: no addresses are left", bytes));
  }
  const uint64_t address = next_;
  ranges_[address] = {data, bytes};
  next_ += pages * kPage;
  return address;
}

std::byte* HostMemory::find(uint64_t address, uint64_t bytes) const {
  auto found = ranges_.upper_bound(address);
  if (found != ranges_.begin()) {
    const auto& [base, range] = *--found;
    const uint64_t offset = address - base;
    if (offset <= range.bytes && bytes <= range.bytes - offset) {
      return range.data == nullptr ? nullptr : range.data + offset;
    }
  }
  throw Fault{arch::FaultCode::bad_host_address, static_cast<int64_t>(address)};
}

}  // namespace tilery::simulator
