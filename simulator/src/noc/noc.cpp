#include "noc/noc.hpp"

namespace tilery::simulator {

std::unique_ptr<Noc> Noc::make(const arch::ChipSpec& chip) {
  return chip.network.topology == "mesh" ? make_mesh(chip) : make_crossbar();
}

}  // namespace tilery::simulator
