#include "custom/code.hpp"

#include <fmt/core.h>

#include "custom/dry_run.hpp"
#include "custom/rules.hpp"
#include "tilery/arch/error.hpp"

namespace tilery::compiler {
namespace {

constexpr size_t kMaxCustomWords = 1 << 20;  // over all the cores

arch::Symbols symbols_of(const arch::ChipSpec& chip) {
  return {{"cores", chip.core.count},
          {"lanes", chip.core.vector.lanes},
          {"matrix_rows", chip.core.matrix.rows},
          {"matrix_columns", chip.core.matrix.count * chip.core.matrix.columns},
          {"scratchpad_size", chip.core.scratchpad.size},
          {"scratchpad_section", chip.scratchpad_section()},
          {"accumulators_section", chip.accumulator_section()},
          {"peer_scratchpad", arch::kPeerScratchpadBase},
          {"accumulators", arch::kAccumulatorBase},
          {"accumulators_size", chip.core.accumulators.size}};
}

void add_tensor(const std::string& name, const TensorType& type, CustomCode& code,
                arch::Symbols& symbols) {
  symbols[name] = arch::reg(CustomKernel::kResultRegister + std::ssize(code.tensors));
  symbols[name + "_type"] = chip_type(type.dtype);
  symbols[name + "_element_bytes"] = arch::element_bytes(chip_type(type.dtype));
  symbols[name + "_elements"] = type.elements();
  symbols[name + "_rank"] = type.rank();
  symbols[name + "_columns"] = type.shape.empty() ? 1 : type.shape.back();
  for (int64_t axis = 0; axis < type.rank(); ++axis) {
    symbols[fmt::format("{}_size{}", name, axis)] = type.shape[axis];
  }
  code.tensors.push_back({name, chip_type(type.dtype), chip_bytes(type)});
}

}  // namespace

CustomCode assemble_custom(const Graph& graph, const ir::Node& node, const arch::ChipSpec& chip) {
  const auto& kernel = std::get<CustomKernel>(node.primitive);
  CustomCode code{.name = kernel.name};
  arch::Symbols symbols = symbols_of(chip);
  add_tensor("result", node.type, code, symbols);
  for (size_t i = 0; i < node.operands.size(); ++i) {
    add_tensor(fmt::format("arg{}", i), graph.type(node.operands[i]), code, symbols);
  }
  try {
    size_t words = 0;
    for (int64_t core = 0; core < chip.core.count; ++core) {
      symbols["core"] = core;
      const arch::Assembly assembly = arch::assemble(kernel.code, symbols);
      words += assembly.words.size();
      if (words > kMaxCustomWords) {
        throw Error(
            fmt::format("it is over {} words on all the cores; use loops", kMaxCustomWords));
      }
      add_core(assembly, chip, code);
    }
    const std::optional<int64_t> counted = dry_run(code);
    if (!kernel.flops && !counted && code.matrix_type >= 0) {
      throw Error("its multiply-adds depend on data or are too many to count; declare its flops");
    }
    code.flops = kernel.flops.value_or(counted.value_or(0));
  } catch (const Error& error) {
    throw Error(fmt::format("the custom kernel '{}'{} on '{}': {}", kernel.name,
                            node.source.empty() ? "" : fmt::format(" in '{}'", node.source),
                            chip.name, error.what()));
  }
  return code;
}

}  // namespace tilery::compiler
