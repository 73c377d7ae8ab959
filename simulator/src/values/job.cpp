#include "values/job.hpp"

namespace tilery::simulator {

arch::FaultCode Job::run(const arch::ChipSpec& chip) const {
  if (const auto* transfer = std::get_if<Transfer>(&work)) {
    transfer->run();
  } else if (const auto* matmul = std::get_if<arch::Matmul>(&work)) {
    execute_matmul(chip, *matmul, memory);
  } else {
    return execute_vector(chip, std::get<arch::Vector>(work), program, memory);
  }
  return arch::FaultCode::none;
}

}  // namespace tilery::simulator
