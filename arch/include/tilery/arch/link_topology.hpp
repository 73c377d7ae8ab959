// How chips are wired to each other, for the simulator, the compiler's cost model and the price.
// docs/interconnect.md is the manual.
#pragma once

#include <cstdint>
#include <memory>
#include <vector>

#include "tilery/arch/chip_spec.hpp"

namespace tilery::arch {

/// A graph of one-way wires, and a fixed route between any two chips. Its nodes are the chips, by
/// their numbers, and then the switches.
class LinkTopology {
 public:
  enum class Way : uint8_t { next, previous, next_row, previous_row, up, down };

  /// All the links from one node to another. Packets are spread evenly over them.
  struct Wire {
    int64_t from = 0;
    int64_t to = 0;
    Way way = Way::next;
    int64_t links = 1;
    double latency = 0;  ///< seconds, with those of the switch that it enters
  };

  /// Through the working chips of a machine that `check_wiring` accepts.
  static std::unique_ptr<const LinkTopology> make(const ChipSpec& chip, int64_t chips);

  LinkTopology() = default;
  LinkTopology(const LinkTopology&) = delete;
  LinkTopology& operator=(const LinkTopology&) = delete;
  virtual ~LinkTopology() = default;

  [[nodiscard]] const std::vector<Wire>& wires() const { return wires_; }
  /// The wire by which a packet for `chip` leaves `node`, which is another.
  [[nodiscard]] virtual size_t route(int64_t node, int64_t chip) const = 0;
  /// The chips in a row of a grid; 0 if there is none.
  [[nodiscard]] virtual int64_t row_length() const { return 0; }
  /// Those in use, over all the switches.
  [[nodiscard]] virtual int64_t switch_ports() const { return 0; }
  /// Each carries one link, both ways.
  [[nodiscard]] int64_t cables() const;

 protected:
  std::vector<Wire> wires_;
};

/// Throws `Error`, naming the key to change, unless so many chips can be wired as `links.topology`
/// says. Any fewer of them can then be too.
void check_wiring(const ChipSpec& chip, int64_t chips);

}  // namespace tilery::arch
