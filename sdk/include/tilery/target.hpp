#pragma once

#include <cstdint>
#include <string_view>

namespace tilery {

enum class Target : uint8_t {
  cpu,  ///< the graph, run directly on the host: a reference for values, with no cycles
  sim,  ///< the encoded program, run on the simulated chip
  rtl,  ///< the same, with each core as its SystemVerilog under Verilator
};

std::string_view to_string(Target target);
/// The inverse of `to_string`. Throws `Error`, listing the targets, for any other name.
Target parse_target(std::string_view name);

}  // namespace tilery
