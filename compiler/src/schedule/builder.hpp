// What makes one kind of kernel's tile programs.
#pragma once

#include <memory>
#include <string>
#include <string_view>

#include "lower/phase.hpp"
#include "schedule/mapping.hpp"

namespace tilery::compiler {

class Contest;

/// Tile sizes for the search to climb among.
struct Space {
  size_t lane_axis = 0;
  std::vector<Shape> choices;  ///< for each axis, rising
  std::vector<Shape> starts;   ///< if the first does not fit, the smallest tile stands in for it
};

/// The elements of a buffer from `begin` up to `end`.
struct Stretch {
  int64_t begin = 0;
  int64_t end = 0;

  bool operator==(const Stretch&) const = default;
};

/// It is made for one kernel on one chip.
class Builder {
 public:
  Builder() = default;
  Builder(const Builder&) = delete;
  Builder& operator=(const Builder&) = delete;
  virtual ~Builder() = default;

  /// None if there is nothing to choose, and the default `Mapping` is the only one.
  [[nodiscard]] virtual std::vector<Space> spaces() const { return {}; }
  /// Enters each mapping with these tiles.
  virtual void arrange(const Tiling& /*tiling*/, Contest& /*contest*/) const {}
  /// All that the search can see of the kernel, besides its loop nest.
  [[nodiscard]] virtual Shape signature() const { return {}; }

  /// For a mapping that it entered or parsed, or one of a builder with the same signature.
  [[nodiscard]] virtual Phase build(const Mapping& mapping) const = 0;

  /// The `map` line of a mappings file.
  [[nodiscard]] virtual std::string to_text(const Mapping& mapping) const = 0;
  /// Reads that back. Throws `Error`, saying why, if it is malformed or does not suit the kernel.
  [[nodiscard]] virtual Mapping parse(std::string_view text) const = 0;

  /// False if `reach` gives nothing, whatever the mapping.
  [[nodiscard]] virtual bool may_reach(int /*buffer*/) const { return false; }
  /// What each core would read of a buffer, or write of it without a gap, if the buffer were
  /// resident in the scratchpads; none if the kernel cannot use it there.
  [[nodiscard]] virtual std::vector<Stretch> reach(const Mapping& /*mapping*/,
                                                   int /*buffer*/) const {
    return {};
  }
  /// As `build`, with buffers that it can so reach, and its tiles below `ceiling` if they can be.
  [[nodiscard]] virtual std::optional<Phase> build_with(const Mapping& /*mapping*/,
                                                        const Residents& /*residents*/,
                                                        int64_t /*ceiling*/) const {
    return std::nullopt;
  }
};

/// With `pack_weights`, the set-up program may keep a second copy of weights; see packing.hpp.
std::unique_ptr<Builder> nest_builder(const Kernel& kernel, const std::vector<Buffer>& buffers,
                                      const arch::ChipSpec& chip, bool pack_weights);
std::unique_ptr<Builder> attention_builder(const Kernel& kernel, const std::vector<Buffer>& buffers,
                                           const arch::ChipSpec& chip);
Phase collective_phase(const Kernel& kernel, const std::vector<Buffer>& buffers,
                       const arch::ChipSpec& chip);
Phase bracket_phase(const Kernel& kernel, const arch::ChipSpec& chip);

/// The one for the kernel's kind.
std::unique_ptr<Builder> make_builder(const Kernel& kernel, const std::vector<Buffer>& buffers,
                                      const arch::ChipSpec& chip, bool pack_weights);

}  // namespace tilery::compiler
