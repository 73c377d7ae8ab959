#include "choice/chooser.hpp"

#include <limits>

#include "choice/forms.hpp"

namespace tilery::compiler {

Phases Chooser::choose(const Kernel& kernel) {
  Phases best;
  double fewest = std::numeric_limits<double>::infinity();
  for (const Form& form : forms_of(kernel, buffers_, chip_)) {
    Phases phases;
    double cycles = 0;
    for (const Kernel& part : form.kernels) {
      Phases found = mapper_.best(part, 1);
      if (found.empty()) break;
      cycles += phases.emplace_back(std::move(found[0]))->estimate();
    }
    if (phases.size() < form.kernels.size() || cycles >= fewest) continue;
    best = std::move(phases);
    fewest = cycles;
  }
  return best;
}

}  // namespace tilery::compiler
