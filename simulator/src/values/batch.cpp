#include "values/batch.hpp"

#include <span>

namespace tilery::simulator {

void Batch::run(const arch::ChipSpec& chip) const {
  std::span<const arch::LaneStep> steps = programs;
  for (const auto& job : jobs) {
    if (const auto* transfer = std::get_if<Transfer>(&job)) {
      transfer->run();
    } else if (const auto* matmul = std::get_if<Matmul>(&job)) {
      execute_matmul(chip, matmul->op, matmul->memory);
    } else {
      const auto& vector = std::get<Vector>(job);
      execute_vector(chip, vector.op, steps.first(vector.steps), vector.memory);
      steps = steps.subspan(vector.steps);
    }
  }
}

void Batch::clear() {
  jobs.clear();
  programs.clear();
  cost = 0;
}

}  // namespace tilery::simulator
