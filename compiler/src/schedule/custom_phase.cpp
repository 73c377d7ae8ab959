#include "schedule/custom_phase.hpp"

#include <fmt/core.h>

#include "schedule/addresses.hpp"

namespace tilery::compiler {
namespace {

using arch::Engine;

// Counts for the store engine: one as the kernel begins, and one from each other engine at its end.
constexpr int64_t kToStore = semaphores({kFirstKernelSemaphore});
static_assert(CustomKernel::kFirstSemaphore > kFirstKernelSemaphore);
static_assert(CustomKernel::kCoreCountRegister == kFirstKernelRegister);

class CustomPhase final : public Phase {
 public:
  CustomPhase(Kernel kernel, const std::vector<Buffer>& buffers, const arch::ChipSpec& chip)
      : kernel_(std::move(kernel)), code_(*kernel_.custom), chip_(chip) {
    for (size_t i = 0; i < code_.tensors.size(); ++i) {
      const bool is_on_chip = buffers[buffer_of(kernel_, i)].home == Buffer::Home::shared_sram;
      (is_on_chip ? traffic_.shared_sram : traffic_.dram) += code_.tensors[i].moved_bytes;
      traffic_.scratchpad += code_.tensors[i].moved_bytes;
    }
  }

  [[nodiscard]] const Kernel& kernel() const override { return kernel_; }
  /// There is nothing to rank, so a lower bound will do.
  [[nodiscard]] double estimate() const override {
    return traffic_.dram / chip_.dram_bandwidth() * chip_.clock;
  }
  [[nodiscard]] Traffic traffic() const override { return traffic_; }
  [[nodiscard]] int64_t cores() const override { return std::ssize(code_.cores); }
  /// All of it, so that no buffer stays there and no weights are loaded early.
  [[nodiscard]] int64_t scratchpad_end() const override { return chip_.core.scratchpad.size; }
  [[nodiscard]] bool uses(Engine::Code /*engine*/) const override { return true; }

  [[nodiscard]] std::string summary() const override {
    return fmt::format("custom code of {} instructions", code_.cores[0].instructions.size());
  }
  [[nodiscard]] std::string loop_nest() const override {
    std::vector<arch::Word> words;
    for (const auto& instruction : code_.cores[0].instructions) arch::encode(instruction, words);
    return "on core 0:\n" + arch::disassemble(words);
  }

  void write(int64_t core, const std::vector<Buffer>& buffers,
             ProgramBuilder& code) const override {
    const CustomCode::Core& own = code_.cores[core];
    const auto is_given = [&](int number) { return (own.given >> number & 1) != 0; };
    if (is_given(CustomKernel::kCoreCountRegister)) {
      code.set(CustomKernel::kCoreCountRegister, cores());
    }
    for (size_t i = 0; i < code_.tensors.size(); ++i) {
      const int number = CustomKernel::kResultRegister + static_cast<int>(i);
      if (is_given(number)) set_address(number, buffers[buffer_of(kernel_, i)], code);
    }

    // The store engine and the sequencer run ahead of the barrier unless they are held back.
    const int64_t to_sequencer = own.reads_memory ? semaphores({kSequencerSemaphore}) : 0;
    code.sync({.signal = kToStore | to_sequencer, .engine = Engine::load});
    code.sync({.wait = kToStore, .engine = Engine::store});
    if (own.reads_memory) {
      code.read({.wait = to_sequencer, .address = arch::reg(Executable::kTableRegister)});
    }
    for (const arch::Instruction& instruction : own.instructions) code.append(instruction);
    for (const Engine::Code engine : {Engine::load, Engine::matrix, Engine::vector}) {
      code.sync({.signal = kToStore, .engine = engine});
    }
    code.sync({.wait = kToStore, .engine = Engine::store, .take = arch::kEngines - 1});
  }

 private:
  Kernel kernel_;
  const CustomCode& code_;
  const arch::ChipSpec& chip_;
  Traffic traffic_;
};

}  // namespace

int buffer_of(const Kernel& kernel, size_t tensor) {
  return tensor == 0 ? kernel.output.buffer
                     : kernel.expression[kernel.custom->terms[tensor - 1]].access.buffer;
}

std::unique_ptr<Phase> custom_phase(Kernel kernel, const std::vector<Buffer>& buffers,
                                    const arch::ChipSpec& chip) {
  return std::make_unique<CustomPhase>(std::move(kernel), buffers, chip);
}

}  // namespace tilery::compiler
