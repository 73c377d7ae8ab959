#pragma once

#include <cstdint>
#include <variant>
#include <vector>

#include "datapath/datapath.hpp"
#include "values/transfer.hpp"

namespace tilery::simulator {

/// Work on values that cannot fault, to be done in order.
struct Batch {
  struct Matmul {
    arch::Matmul op;
    LocalMemory memory;
  };
  struct Vector {
    arch::Vector op;
    LocalMemory memory;
    size_t steps;  ///< how many of `programs` are its own
  };

  void run(const arch::ChipSpec& chip) const;
  void clear();

  std::vector<std::variant<Transfer, Matmul, Vector>> jobs;
  std::vector<arch::LaneStep> programs;  ///< end to end
  int64_t cost = 0;                      ///< roughly how long it takes, in nanoseconds
};

}  // namespace tilery::simulator
