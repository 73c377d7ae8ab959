// What a pattern of sends asks of the links, from the topology's own routes.
#pragma once

#include "tilery/arch/chip_spec.hpp"
#include "tilery/compiler/primitives.hpp"

namespace tilery::compiler {

/// Who each member of every group sends to, all at once.
enum class Pattern : uint8_t {
  to_all,
  both_ways,  ///< half to the next member, and half to the one before, round a ring
  forwards,   ///< to the next, round a ring
  onwards,    ///< to the next, if there is one
};

struct LinkLoad {
  double cycles_per_byte = 0;  ///< of the busiest link, for a byte from a member to each receiver
  double first_hop = 0;        ///< likewise, without the bytes that it only passes on
  double longest = 0;          ///< latency of a route, in cycles, as is the next
  double mean = 0;
};

/// For the groups of a collective, whatever its kind.
LinkLoad link_load(const ir::Collective& groups, Pattern pattern, const arch::ChipSpec& chip);

/// The members of a group that lie in one row of a torus; 0 unless it spans whole rows.
int64_t members_in_row(const ir::Collective& groups, const arch::ChipSpec& chip);

}  // namespace tilery::compiler
