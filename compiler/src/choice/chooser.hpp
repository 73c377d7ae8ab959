// Picks one way to run each kernel.
#pragma once

#include "choice/mapper.hpp"
#include "choice/variants.hpp"
#include "tilery/compiler/tuning.hpp"

namespace tilery::compiler {

/// One way to run a kernel.
struct Candidate {
  std::string variant;
  std::vector<Mapping> mappings;     ///< of each of its parts
  double predicted = 0;              ///< cycles
  std::optional<int64_t> simulated;  ///< alone on the chip

  [[nodiscard]] bool runs_as(const Candidate& other) const {
    return variant == other.variant && mappings == other.mappings;
  }
};

/// A candidate, built.
struct Choice {
  std::string variant;
  std::vector<Mapped> parts;  ///< none if the kernel fits no core

  [[nodiscard]] double predicted() const;
  [[nodiscard]] Candidate candidate() const;
  [[nodiscard]] CandidateText text() const;
};

/// The variant and the mappings with the fewest predicted cycles.
Choice choose(const std::vector<Variant>& variants, Mapper& mapper);

/// Of a candidate that the mapper offered for these variants, or for others with their signatures.
Choice realise(const Candidate& candidate, const std::vector<Variant>& variants,
               const Mapper& mapper);

/// What the file asks for. Throws `Error`, naming the line and the cause, if that cannot be.
Choice pin(const Pin& entry, const std::vector<Variant>& variants, const Mapper& mapper);

}  // namespace tilery::compiler
