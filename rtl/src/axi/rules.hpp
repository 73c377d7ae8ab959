// The rules of AXI4 and of the chip's network that a core must keep. Breaking one throws
// `DesignError`.
#pragma once

#include <cstdint>
#include <optional>
#include <string_view>

#include "tilery/arch/address.hpp"
#include "tilery/arch/chip_spec.hpp"
#include "tilery/arch/core_set.hpp"
#include "tilery/arch/error.hpp"

namespace tilery::rtl {

/// The hardware did what no program can make a correct core do. The catcher adds where and when.
class DesignError : public Error {
 public:
  using Error::Error;
};

/// The pins of an address channel.
struct Burst {
  uint32_t id = 0;
  uint64_t address = 0;
  uint32_t length = 0;  ///< beats after the first
  uint32_t size = 0;
  uint32_t kind = 0;
  uint32_t bytes = 0;      ///< the user signal's low 13 bits
  uint32_t receivers = 0;  ///< and on AW the rest: `core`, `last_core` and `core_stride`

  [[nodiscard]] bool is_to_peers() const { return address >= arch::kPeerScratchpadBase; }
  [[nodiscard]] arch::CoreSet peers() const {
    const auto field = [&](int place) { return static_cast<int>(receivers >> 10 * place & 0x3ff); };
    return {field(0), field(1), field(2)};
  }

  bool operator==(const Burst&) const = default;
};

[[noreturn]] void violate(std::string_view channel, std::string_view rule);

void check_burst(const arch::ChipSpec& chip, std::string_view channel, const Burst& burst);

/// One channel from the core: what it offers must stand until it is taken.
template <class Payload>
class Handshake {
 public:
  explicit Handshake(std::string_view channel) : channel_(channel) {}

  /// Call in each cycle that `valid` is high. Returns `ready`.
  bool offer(const Payload& payload, bool ready) {
    if (waiting_ && *waiting_ != payload) violate(channel_, "it changed before it was taken");
    waiting_ = ready ? std::nullopt : std::optional(payload);
    return ready;
  }
  /// Call in every other cycle.
  void rest() const {
    if (waiting_) violate(channel_, "valid fell before it was taken");
  }

 private:
  std::string_view channel_;
  std::optional<Payload> waiting_;
};

}  // namespace tilery::rtl
