#include "conformance/support/models.hpp"

#include "tilery/rtl/rtl.hpp"
#include "tilery/simulator/simulator.hpp"

namespace tilery::testing {

std::string name_of(Model model) {
  if (model == Model::sim) return "sim";
  return model == Model::rtl ? "rtl" : "rtl-stalls";
}

std::unique_ptr<arch::Bus> power_on(Model model, const Chip& chip, uint32_t seed) {
  if (model == Model::sim) return simulator::open(chip);
  return rtl::open(chip, {.stall_seed = model == Model::stalled_rtl ? uint64_t{seed} + 1 : 0,
                          .register_seed = 2 * uint64_t{seed} + (model == Model::rtl ? 0 : 1)});
}

}  // namespace tilery::testing
