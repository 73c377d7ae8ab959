// The lane programs of a softmax that sees its keys a tile at a time.
#pragma once

#include <vector>

#include "kernel/attention.hpp"
#include "tilery/arch/isa.hpp"
#include "tilery/compiler/tensor_type.hpp"

namespace tilery::compiler::softmax_programs {

using Program = std::vector<arch::LaneStep>;

// Each comment lists the inputs. `is_first` is not 0 in an item's first step, when what the running
// values hold means nothing.

/// a, b: exp(a - b), for a <= b.
Program decay();
/// running maximum, the step's maximum, is_first: the new maximum. It is never below the least
/// finite number, so a row with no key has the weights 0.
Program raise_maximum();
/// The same inputs: what the running sums must be multiplied by when the maximum rises.
Program rescaling();
/// running sum, rescaling, the step's sum, is_first: the new sum.
Program add_step();
/// a row's largest score, the run-time shift: faults if the score is past the attention's
/// `score_limit`, unless the shift removes no key.
Program check_score(const Attention& attention);
/// total: its reciprocal, or with `spares_zero` 1 for a total of 0.
Program invert(bool spares_zero);
/// a, b: their product after `casts`. A cast to the last one's type is left to the write.
Program product(const std::vector<DType>& casts = {});

}  // namespace tilery::compiler::softmax_programs
