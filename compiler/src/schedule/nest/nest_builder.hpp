// Builds every kernel that is an affine loop nest, or a chain of two.
#pragma once

#include "schedule/nest/tile_plan.hpp"

namespace tilery::compiler {

class NestBuilder final : public Builder {
 public:
  NestBuilder(Problem problem, const arch::ChipSpec& chip)
      : problem_(std::move(problem)), chip_(chip) {}

  [[nodiscard]] std::vector<Space> spaces() const override;
  void arrange(const Tiling& tiling, Contest& contest) const override;
  [[nodiscard]] Shape signature() const override;
  [[nodiscard]] Phase build(const Mapping& mapping) const override;

  /// Such as "tile=14x64x64 lanes=i1 cores=4x1x1 loops=i2 copies=4 sums=2 stationary.share=4".
  [[nodiscard]] std::string to_text(const Mapping& mapping) const override;
  /// Only `tile` is required, and loops of one iteration may be named.
  [[nodiscard]] Mapping parse(std::string_view text) const override;

  [[nodiscard]] bool may_reach(int buffer) const override {
    return !accesses_in_place(buffer).empty();
  }
  [[nodiscard]] std::vector<Stretch> reach(const Mapping& mapping, int buffer) const override;
  [[nodiscard]] std::optional<Phase> build_with(const Mapping& mapping, const Residents& residents,
                                                int64_t ceiling) const override;

 private:
  /// All those of the buffer, or none if it cannot be resident.
  [[nodiscard]] std::vector<const Access*> accesses_in_place(int buffer) const;
  /// Of an arranged plan.
  [[nodiscard]] Phase finish(TilePlan plan, const Mapping& mapping,
                             const Residents& residents) const;
  /// The problem as it is planned with residents, which the DMA engines do not touch.
  [[nodiscard]] const Problem& on_lanes() const;
  /// Such as "tile 14x64x(64) of 56x64x(576), cores 4x1x(1), loops i2"; reduced axes are bracketed.
  [[nodiscard]] std::string describe(const Mapping& mapping) const;

  Problem problem_;
  const arch::ChipSpec& chip_;
  mutable std::optional<Problem> copy_on_lanes_;
  mutable TilePlan spent_;  // the last that `arrange` made
};

/// As mappings files call them.
inline constexpr std::array<std::string_view, 3> kOperandNames = {"streamed", "stationary",
                                                                  "second"};

/// False if tiles of these sizes are plainly too large for a core or an instruction.
bool may_fit(const Problem& problem, const Shape& sizes, const arch::ChipSpec& chip);

/// Gives a mapping a loop for each axis that needs one: that of a ragged axis, those of `outer`,
/// the others, and last the sequential ones.
void order_loops(const Problem& problem, Mapping& mapping, AxisSet outer = 0);

}  // namespace tilery::compiler
