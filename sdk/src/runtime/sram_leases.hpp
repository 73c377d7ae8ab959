// Which programs of a device may keep their weights in its shared SRAM, and where.
#pragma once

#include <memory>
#include <optional>
#include <vector>

#include "tilery/arch/chip_spec.hpp"

namespace tilery::runtime {

/// Intermediates fill the shared SRAM from the bottom, and weights from the top. A program never
/// takes room that another has used since its own last launch, so programs that take turns settle
/// down, and do not keep replacing each other's weights.
class SramLeases {
 public:
  /// A program's own. The room is free again when this is gone.
  struct Lease {
    int64_t reach = 0;  ///< of its intermediates
    int64_t begin = 0;
    int64_t bytes = 0;  ///< 0 while it has no room
    int64_t launched = 0;
    int64_t launched_before = 0;
  };

  explicit SramLeases(const arch::ChipSpec& chip);

  /// For a program that leaves so many bytes at the top alone. Any thread may call it.
  [[nodiscard]] std::shared_ptr<Lease> make_lease(int64_t spare_bytes) const;
  /// The bytes of weights that it could keep if it had the device to itself.
  [[nodiscard]] int64_t room(const Lease& lease) const;
  /// Of every lease, so that whole requests serve aligned tiles.
  [[nodiscard]] int64_t alignment() const { return alignment_; }
  /// Before each launch. Returns whether that overwrites another program's weights.
  bool begin_launch(const std::shared_ptr<Lease>& lease);
  /// For the program that is being launched. Returns whether there is room.
  bool take(Lease& lease, int64_t bytes);

 private:
  using Leases = std::vector<std::shared_ptr<Lease>>;

  [[nodiscard]] Leases others(const Lease& lease) const;
  [[nodiscard]] std::optional<int64_t> highest_gap(Leases taken, int64_t floor,
                                                   int64_t bytes) const;

  int64_t size_;
  int64_t reserved_;
  int64_t alignment_;
  int64_t launches_ = 0;
  std::vector<std::weak_ptr<Lease>> leases_;  ///< of those that have been launched
};

}  // namespace tilery::runtime
