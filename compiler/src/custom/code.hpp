// A custom node's assembly, made into code for one chip and held to its contract.
#pragma once

#include <string>
#include <vector>

#include "tilery/arch/assembler.hpp"
#include "tilery/arch/chip_spec.hpp"
#include "tilery/compiler/graph.hpp"

namespace tilery::compiler {

struct CustomCode {
  struct Tensor {
    std::string name;  ///< as the assembly knows it
    int64_t type = 0;
    int64_t bytes = 0;
    double moved_bytes = 0;  ///< by the copies of the dry run
  };
  struct Core {
    std::vector<arch::Instruction> instructions;
    std::vector<int> lines;     ///< of each
    uint64_t given = 0;         ///< a bit for each register whose first value it reads
    bool reads_memory = false;  ///< its sequencer does
  };

  std::string name;
  std::vector<Tensor> tensors;  ///< the result, then the operands, as their registers run
  std::vector<Core> cores;
  int64_t flops = 0;
  int64_t matrix_type = -1;  ///< of a `matmul`, if it has any
  std::vector<int> terms;    ///< of its kernel, that name each operand's buffer
};

/// Fills in all but `terms`. Throws `Error`, naming the kernel, the chip and the line.
CustomCode assemble_custom(const Graph& graph, const ir::Node& node, const arch::ChipSpec& chip);

}  // namespace tilery::compiler
