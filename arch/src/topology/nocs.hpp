#pragma once

#include "tilery/arch/noc.hpp"

namespace tilery::arch {

const NocTopology& crossbar_topology();
const NocTopology& mesh_topology();

}  // namespace tilery::arch
