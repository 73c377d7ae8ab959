#include "banked_memory.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <cstring>

#include "tilery/arch/error.hpp"

namespace tilery::rtl {

BankedMemory::BankedMemory(const Model& model, std::string_view path) {
  for (;;) {
    const Bank bank = model.bank(fmt::format("{}.g_bank[{}].u_sram", path, banks_.size()).c_str());
    if (bank.words == nullptr) break;
    banks_.push_back(bank);
  }
  if (banks_.empty()) throw Error(fmt::format("the RTL has no public memory at {}", path));
}

void BankedMemory::read(uint64_t offset, std::span<std::byte> bytes) const {
  const size_t width = banks_.front().word_bytes;
  while (!bytes.empty()) {
    const uint64_t word = offset / width;
    const size_t count = std::min(bytes.size(), width - offset % width);
    const Bank& bank = banks_[word % banks_.size()];
    std::memcpy(bytes.data(), bank.words + word / banks_.size() * width + offset % width, count);
    offset += count;
    bytes = bytes.subspan(count);
  }
}

}  // namespace tilery::rtl
