#include "choice/chooser.hpp"

#include <fmt/core.h>

#include <algorithm>

#include "tilery/arch/error.hpp"

namespace tilery::compiler {
namespace {

void add_phase(Choice& choice, std::unique_ptr<Phase> phase) {
  choice.candidate.maps.push_back(phase->choices());
  choice.candidate.predicted += phase->estimate();
  choice.phases.push_back(std::move(phase));
}

std::string other_forms(const std::vector<Form>& forms) {
  std::string names;
  for (const Form& form : forms) {
    if (!form.name.empty()) names += fmt::format("{}'{}'", names.empty() ? "" : ", ", form.name);
  }
  return names.empty() ? "it has none but itself, which takes no 'form' line" : "it has " + names;
}

}  // namespace

Choice choose(const std::vector<Form>& forms, Mapper& mapper) {
  Choice best;
  for (const Form& form : forms) {
    Choice choice{{form.name}};
    for (const Kernel& part : form.kernels) {
      Phases found = mapper.best(part, 1);
      if (found.empty()) break;
      add_phase(choice, std::move(found[0]));
    }
    if (choice.phases.size() < form.kernels.size()) continue;
    if (best.phases.empty() || choice.candidate.predicted < best.candidate.predicted) {
      best = std::move(choice);
    }
  }
  return best;
}

Choice realise(const Candidate& candidate, const std::vector<Form>& forms, const Mapper& mapper) {
  const Form& form = *std::ranges::find(forms, candidate.form, &Form::name);
  Choice choice{{form.name}};
  for (size_t i = 0; i < form.kernels.size(); ++i) {
    add_phase(choice, mapper.pinned(form.kernels[i], candidate.maps[i]));
  }
  return choice;
}

Choice pin(const Pin& entry, const std::vector<Form>& forms, const Mapper& mapper) {
  const std::string& name = entry.kernel.text;
  const auto form = std::ranges::find(forms, entry.form.text, &Form::name);
  if (form == forms.end()) {
    throw Error(fmt::format("{}: {} has no form '{}' on this chip; {}", entry.form.place, name,
                            entry.form.text, other_forms(forms)));
  }
  if (entry.maps.size() != form->kernels.size()) {
    throw Error(fmt::format("{}: {} takes {} 'map' line(s) in this form, not {}", entry.form.place,
                            name, form->kernels.size(), entry.maps.size()));
  }
  Choice choice{{form->name}};
  for (size_t i = 0; i < entry.maps.size(); ++i) {
    try {
      add_phase(choice, mapper.pinned(form->kernels[i], entry.maps[i].text));
    } catch (const Error& error) {
      throw Error(fmt::format("{}: cannot pin {}: {}", entry.maps[i].place, name, error.what()));
    }
  }
  return choice;
}

}  // namespace tilery::compiler
