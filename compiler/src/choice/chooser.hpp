// Picks one way to run each kernel.
#pragma once

#include "choice/mapper.hpp"
#include "choice/variants.hpp"
#include "tilery/compiler/tuning.hpp"

namespace tilery::compiler {

/// A candidate, ready for `assemble`.
struct Choice {
  Candidate candidate;
  Phases phases;  ///< none if the kernel fits no core
};

/// The variant and the mappings with the fewest predicted cycles.
Choice choose(const std::vector<Variant>& variants, Mapper& mapper);

/// Of a candidate that the mapper offered for these variants, or for others with their signatures.
Choice realise(const Candidate& candidate, const std::vector<Variant>& variants,
               const Mapper& mapper);

/// What the file asks for. Throws `Error`, naming the line and the cause, if that cannot be.
Choice pin(const Pin& entry, const std::vector<Variant>& variants, const Mapper& mapper);

}  // namespace tilery::compiler
