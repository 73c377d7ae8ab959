// `x[..., i, :] = row`, which the front ends write as a select over all of `x`.
#pragma once

#include <map>
#include <optional>

#include "fuse/attention/known.hpp"
#include "tilery/arch/chip_spec.hpp"

namespace tilery::compiler {

/// A select that takes its second operand at one position along an axis, and nowhere else.
struct Assignment {
  int64_t axis;
  int64_t position;  ///< which may lie outside
  bool operator==(const Assignment&) const = default;
};

std::optional<Assignment> as_assignment(const Graph& graph, KnownIntegers& known,
                                        const ir::Node& node);

/// Those that change a big tensor which an assignment made and which is stored anyway, as in a
/// solver that works row by row. Each would otherwise copy it whole.
std::map<int, Assignment> assignments_in_place(const Graph& graph, const arch::ChipSpec& chip);
/// As a scatter, which writes over the old value if nothing reads that later.
Value add_assignment(Graph& graph, const ir::Node& select, Assignment assignment);

}  // namespace tilery::compiler
