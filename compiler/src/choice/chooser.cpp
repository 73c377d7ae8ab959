#include "choice/chooser.hpp"

#include <fmt/ranges.h>

#include <algorithm>

#include "tilery/arch/error.hpp"

namespace tilery::compiler {
namespace {

std::string other_variants(const std::vector<Variant>& variants) {
  std::vector<std::string> names;
  for (const Variant& variant : std::span(variants).subspan(1)) names.push_back(variant.name);
  if (names.empty()) return "it has none but itself, which takes no 'form' line";
  return fmt::format("it has '{}'", fmt::join(names, "', '"));
}

}  // namespace

double Choice::predicted() const {
  double cycles = 0;
  for (const Mapped& part : parts) cycles += part.phase.cost.cycles;
  return cycles;
}

Candidate Choice::candidate() const {
  Candidate candidate{.variant = variant, .predicted = predicted()};
  for (const Mapped& part : parts) candidate.mappings.push_back(part.mapping);
  return candidate;
}

CandidateText Choice::text() const {
  CandidateText text{.variant = variant, .predicted = predicted()};
  for (const Mapped& part : parts) text.maps.push_back(part.builder->to_text(part.mapping));
  return text;
}

Choice choose(const std::vector<Variant>& variants, Mapper& mapper) {
  Choice best;
  for (const Variant& variant : variants) {
    Choice choice{variant.name};
    const auto leads = [&] { return best.parts.empty() || choice.predicted() < best.predicted(); };
    for (const Kernel& part : variant.kernels) {
      std::optional<Mapped> found = leads() ? mapper.best(part) : std::nullopt;
      if (!found) break;
      choice.parts.push_back(std::move(*found));
    }
    if (choice.parts.size() == variant.kernels.size() && leads()) best = std::move(choice);
  }
  return best;
}

Choice realise(const Candidate& candidate, const std::vector<Variant>& variants,
               const Mapper& mapper) {
  const Variant& variant = *std::ranges::find(variants, candidate.variant, &Variant::name);
  Choice choice{variant.name};
  for (size_t i = 0; i < variant.kernels.size(); ++i) {
    choice.parts.push_back(mapper.build(variant.kernels[i], candidate.mappings[i]));
  }
  return choice;
}

Choice pin(const Pin& entry, const std::vector<Variant>& variants, const Mapper& mapper) {
  const std::string& name = entry.kernel.text;
  const auto variant = std::ranges::find(variants, entry.variant.text, &Variant::name);
  if (variant == variants.end()) {
    throw Error(fmt::format("{}: {} has no variant '{}' on this chip; {}", entry.variant.place,
                            name, entry.variant.text, other_variants(variants)));
  }
  if (entry.maps.size() != variant->kernels.size()) {
    throw Error(fmt::format("{}: {} takes {} 'map' line(s) in this variant, not {}",
                            entry.variant.place, name, variant->kernels.size(), entry.maps.size()));
  }
  Choice choice{variant->name};
  for (size_t i = 0; i < entry.maps.size(); ++i) {
    try {
      choice.parts.push_back(mapper.parse(variant->kernels[i], entry.maps[i].text));
    } catch (const Error& error) {
      throw Error(fmt::format("{}: cannot pin {}: {}", entry.maps[i].place, name, error.what()));
    }
  }
  return choice;
}

}  // namespace tilery::compiler
