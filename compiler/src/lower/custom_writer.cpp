#include "lower/custom_writer.hpp"

#include "custom/code.hpp"
#include "lower/address.hpp"
#include "lower/reserved.hpp"
#include "tilery/compiler/executable.hpp"

namespace tilery::compiler {
namespace {

using arch::Engine;

// Counts for the store engine: one as the kernel begins, and one from each other engine at its end.
constexpr int64_t kToStore = semaphores({kFirstPhaseSemaphore});
static_assert(CustomKernel::kFirstSemaphore > kFirstPhaseSemaphore);
static_assert(CustomKernel::kCoreCountRegister == kFirstPhaseRegister);

}  // namespace

void write_custom(const Kernel& kernel, int64_t core, const std::vector<Buffer>& buffers,
                  ProgramBuilder& code) {
  const CustomCode& custom = *kernel.custom;
  const CustomCode::Core& own = custom.cores[core];
  const auto is_given = [&](int number) { return (own.given >> number & 1) != 0; };
  if (is_given(CustomKernel::kCoreCountRegister)) {
    code.set(CustomKernel::kCoreCountRegister, std::ssize(custom.cores));
  }
  for (size_t i = 0; i < custom.tensors.size(); ++i) {
    const int number = CustomKernel::kResultRegister + static_cast<int>(i);
    if (is_given(number)) set_address(number, kernel.custom_buffer(i), buffers, code);
  }

  // The store engine and the sequencer run ahead of the barrier unless they are held back.
  const int64_t to_sequencer = own.reads_memory ? kSequencerMayRead : 0;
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

}  // namespace tilery::compiler
