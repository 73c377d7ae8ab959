// The parts of the cost model. Each adds lines to the sheet, and reads those of the parts above it.
#pragma once

#include <algorithm>
#include <string>

#include "cost/sheet.hpp"
#include "tilery/arch/noc.hpp"

namespace tilery::cost {

inline constexpr double kMiB = 1 << 20;

struct Model {
  Sheet& sheet;
  const arch::ChipSpec& chip;
  const Run& run;
  std::string node;  ///< what the node's keys begin with, such as "node.7nm."
  std::string dram;  ///< likewise "dram.hbm3."

  [[nodiscard]] bool has_switches() const {
    return run.chips > 1 && chip.links.topology == "switch";
  }
  [[nodiscard]] bool has_stacked_dram() const {
    return chip.has_dram() && sheet.assumptions().find(dram + "channels_per_stack") != nullptr;
  }
  [[nodiscard]] bool has_routers() const { return arch::NocTopology::of(chip).routers(chip) > 0; }
  [[nodiscard]] bool has_float_arrays() const {
    return std::ranges::any_of(chip.core.matrix.types,
                               [](arch::ElementType type) { return type != arch::Type::int8; });
  }
  /// `base` plus the assumption `prefix` + the type's name, for a type that has one.
  [[nodiscard]] Term plus_added(Term base, const std::string& prefix,
                                arch::ElementType type) const {
    const std::string key = prefix + std::string(arch::element_type_name(type));
    return sheet.assumptions().find(key) == nullptr ? base : base + sheet[key];
  }
};

/// Throws `Error` for a clock, an area or a die edge beyond what can be made.
void add_area(const Model& model);
void add_energy(const Model& model);
void add_dollars(const Model& model);
void add_baselines(const Model& model);

}  // namespace tilery::cost
