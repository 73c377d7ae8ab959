#pragma once

#include "verify/part.hpp"

namespace tilery::verify {

/// `whole` with its loops over layers written out. Every kernel then has code of its own, which
/// begins by setting the registers that the loop stepped, and so can run alone.
Part with_layers_unrolled(const Part& whole);

}  // namespace tilery::verify
