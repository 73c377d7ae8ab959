#pragma once

#include <vector>

#include "tilery/compiler/roll.hpp"

namespace tilery::compiler {

/// What a loop gives an input of its body.
struct TrialOperand {
  bool has_rows = false;
  bool is_weight = false;
};

Rolled::Trial make_trial(const Graph& body, const std::vector<TrialOperand>& operands);

}  // namespace tilery::compiler
