// What one instruction takes of each resource, from the engines' latency formulas and the chip's
// bandwidths.
#pragma once

#include <vector>

#include "tilery/arch/chip_spec.hpp"
#include "tilery/arch/isa.hpp"

namespace tilery::compiler {

constexpr double real(int64_t value) { return static_cast<double>(value); }

/// Predicted bytes read and written at each level, by all the cores.
struct Traffic {
  double dram = 0;
  double shared_sram = 0;
  double scratchpad = 0;
  double accumulators = 0;
};

/// In cycles.
struct Price {
  double engine = 0;
  double latency = 0;  ///< after the engine is free, until the result is there
  double port = 0;     ///< the scratchpad's transfer port
  double dram = 0;     ///< with all of the chip's channels
  double shared_sram = 0;
  double noc = 0;  ///< the busiest link of a mesh, if such copies are spread over the cores
  Traffic bytes;
};

Price price_of(const arch::Copy& copy, bool in_dram, const arch::ChipSpec& chip);
Price price_of(const arch::Matmul& matmul, const arch::ChipSpec& chip);
Price price_of(const arch::Vector& vector, const std::vector<arch::LaneStep>& program,
               const arch::ChipSpec& chip);

/// Gives `vector` its fastest `fold`, and returns its cycles with that.
int64_t choose_fold(arch::Vector& vector, const std::vector<arch::LaneStep>& program,
                    const arch::ChipSpec& chip);

}  // namespace tilery::compiler
