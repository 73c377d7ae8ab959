// The bytes that a load or a store moves, apart from the time that it takes.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <functional>

#include "tilery/arch/isa.hpp"
#include "values/sparse_memory.hpp"

namespace tilery::simulator {

/// A valid copy, or a part of one, without indices.
struct Transfer {
  enum class Kind { load, store, add };
  /// Strides are in bytes. A load fills what is before `first`, and from `last` on.
  struct Axis {
    int64_t size = 1;
    int64_t first = 0;
    int64_t last = 1;
    int64_t global = 0;
    int64_t local = 0;
  };

  [[nodiscard]] int64_t elements() const;
  /// Keeps the positions from `begin` up to `end` along one axis.
  void narrow(int axis, int64_t begin, int64_t end);
  /// Leaves as few and as long axes as have the same effect.
  void simplify();
  /// Keeps the first half of several elements, and returns the second.
  Transfer halve();

  /// Calls `visit(begin, end)` for each run of global bytes that a store writes.
  void for_each_run(const std::function<void(int64_t, int64_t)>& visit) const;

  /// A store's elements must all be inside. Throws `bad_alloc`.
  void run() const;

  Kind kind = Kind::load;
  int64_t type = 0;
  uint32_t fill = 0;
  std::array<Axis, arch::kDims> axes{};
  std::byte* scratchpad = nullptr;
  SparseMemory* memory = nullptr;
  std::byte* peer = nullptr;  ///< another core's scratchpad, which a store may have in its place
  // Offsets of element (0, ..., 0). If that is outside it may be anywhere, so `global` wraps.
  int64_t local = 0;
  uint64_t global = 0;
};

}  // namespace tilery::simulator
