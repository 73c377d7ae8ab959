#include <string_view>

#include "topology/nocs.hpp"

namespace tilery::arch {

const NocTopology& NocTopology::of(const ChipSpec& chip) {
  return chip.network.topology == std::string_view("mesh") ? mesh_topology() : crossbar_topology();
}

}  // namespace tilery::arch
