#pragma once

#include <cstdint>
#include <variant>
#include <vector>

#include "datapath/datapath.hpp"
#include "values/transfer.hpp"

namespace tilery::simulator {

/// One core's work on values for an instruction, or for a piece of one.
struct Job {
  /// Throws `bad_alloc`.
  [[nodiscard]] arch::FaultCode run(const arch::ChipSpec& chip) const;

  /// Cores are numbered as they first have work.
  int core = 0;
  int peer = 0;      ///< the other core whose scratchpad it writes, or else `core`
  int64_t cost = 0;  ///< roughly how long the host takes, in nanoseconds
  // It stays within these addresses of global memory.
  int64_t begin = 0;
  int64_t end = 0;
  LocalMemory memory{};
  std::vector<arch::LaneStep> program{};
  std::variant<Transfer, arch::Matmul, arch::Vector> work{};
};

}  // namespace tilery::simulator
