#include "choice/chooser.hpp"

#include <fmt/core.h>

#include <algorithm>

#include "tilery/arch/error.hpp"

namespace tilery::compiler {
namespace {

void add_phase(Choice& choice, Mapped mapped) {
  choice.candidate.mappings.push_back(std::move(mapped.mapping));
  choice.candidate.predicted += mapped.phase->estimate();
  choice.phases.push_back(std::move(mapped.phase));
}

std::string other_variants(const std::vector<Variant>& variants) {
  std::string names;
  for (const Variant& variant : variants) {
    if (!variant.name.empty())
      names += fmt::format("{}'{}'", names.empty() ? "" : ", ", variant.name);
  }
  return names.empty() ? "it has none but itself, which takes no 'form' line" : "it has " + names;
}

}  // namespace

Choice choose(const std::vector<Variant>& variants, Mapper& mapper) {
  Choice best;
  for (const Variant& variant : variants) {
    Choice choice{{variant.name}};
    for (const Kernel& part : variant.kernels) {
      std::vector<Mapped> found = mapper.best(part, 1);
      if (found.empty()) break;
      add_phase(choice, std::move(found[0]));
    }
    if (choice.phases.size() < variant.kernels.size()) continue;
    if (best.phases.empty() || choice.candidate.predicted < best.candidate.predicted) {
      best = std::move(choice);
    }
  }
  return best;
}

Choice realise(const Candidate& candidate, const std::vector<Variant>& variants,
               const Mapper& mapper) {
  const Variant& variant = *std::ranges::find(variants, candidate.variant, &Variant::name);
  Choice choice{{variant.name}};
  for (size_t i = 0; i < variant.kernels.size(); ++i) {
    add_phase(choice, mapper.build(variant.kernels[i], candidate.mappings[i]));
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
  Choice choice{{variant->name}};
  for (size_t i = 0; i < entry.maps.size(); ++i) {
    try {
      const Kernel& part = variant->kernels[i];
      add_phase(choice, mapper.build(part, mapper.parse(part, entry.maps[i].text)));
    } catch (const Error& error) {
      throw Error(fmt::format("{}: cannot pin {}: {}", entry.maps[i].place, name, error.what()));
    }
  }
  return choice;
}

}  // namespace tilery::compiler
