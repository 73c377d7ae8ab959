#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <span>

#include "tilery/arch/encoding.hpp"
#include "tilery/arch/registers.hpp"

namespace tilery::simulator {

/// A load, store, matmul or vector instruction that has just written its last byte. On a correct
/// core, each engine's completions are the same whatever the timing.
class Completion {
 public:
  using Visitor = std::function<void(int64_t address, std::span<const std::byte> bytes)>;

  [[nodiscard]] virtual arch::Site site() const = 0;
  /// With the registers added in.
  [[nodiscard]] virtual arch::Instruction instruction() const = 0;
  /// Visits what it left in memory, in pieces that only the instruction and its indices decide. A
  /// store's addresses are global, and the others' local. A store to other cores gives the bytes
  /// that it read, at `kPeerScratchpadBase` plus their address in its own scratchpad.
  virtual void read(const Visitor& visit) const = 0;

 protected:
  ~Completion() = default;
};

/// Sees each engine's instructions in order, and each instruction after those it waited for. It
/// must not use the chip, or keep the completion.
using Observer = std::function<void(const Completion&)>;

}  // namespace tilery::simulator
