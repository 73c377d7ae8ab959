// Which chips hold which elements of a tensor.
#pragma once

#include <algorithm>
#include <cstdint>
#include <functional>
#include <string>
#include <vector>

namespace tilery {

/// Divides elements, in row-major order, among `ways` chips whose numbers lie `stride` apart. They
/// are taken as rounds of `units` blocks of `block` elements, and a chip holds `held()` consecutive
/// blocks of each round, densely. So all parts are of one size: where the ways do not divide the
/// units, neighbours hold some blocks in common.
struct Split {
  int64_t ways = 1;
  int64_t stride = 1;
  int64_t units = 1;
  int64_t block = 1;

  [[nodiscard]] int64_t part_of(int64_t chip) const { return chip / stride % ways; }
  [[nodiscard]] int64_t held() const { return (units + ways - 1) / ways; }
  /// A part counts the blocks from this one up to the next part's in a sum. It holds them all.
  [[nodiscard]] int64_t first_owned(int64_t part) const { return part * units / ways; }
  [[nodiscard]] int64_t first_held(int64_t part) const {
    return std::min(first_owned(part), units - held());
  }
  auto operator<=>(const Split&) const = default;
};

struct Placement {
  /// `visit(place in the whole tensor, place in the chip's part, count)`, in elements.
  using Visit = std::function<void(int64_t, int64_t, int64_t)>;

  int64_t first_chip = 0;
  int64_t chips = 1;  ///< that hold it, or a part of it
  /// Each divides what those before it left a chip. With none, each chip holds the whole tensor.
  std::vector<Split> splits{};

  [[nodiscard]] bool has_chip(int64_t chip) const {
    return first_chip <= chip && chip < first_chip + chips;
  }
  /// On each of its chips, of a tensor of so many elements.
  [[nodiscard]] int64_t elements_on_chip(int64_t elements) const;
  /// Whether it can be that of such a tensor, on a device of so many chips.
  [[nodiscard]] bool is_possible(int64_t elements, int64_t num_chips) const;
  /// Visits the stretches that make up `count` elements of a chip's part, from `first`, in order.
  void for_stretches(int64_t chip, int64_t first, int64_t count, const Visit& visit) const;
  /// Chips that hold all of it between them: one for each different part.
  [[nodiscard]] std::vector<int64_t> sources() const;
  /// For people.
  [[nodiscard]] std::string to_text() const;

  auto operator<=>(const Placement&) const = default;
};

}  // namespace tilery
