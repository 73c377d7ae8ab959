#include "custom/rules.hpp"

#include <fmt/core.h>

#include <bitset>

#include "tilery/arch/error.hpp"

namespace tilery::compiler {
namespace {

using arch::Opcode;

class CoreChecker {
 public:
  CoreChecker(const arch::ChipSpec& chip, CustomCode& code) : chip_(chip), code_(code) {}

  /// `stop` is the offset of the word after it.
  void check(const arch::Instruction& instruction, int64_t stop) {
    const Opcode opcode = instruction.opcode;
    if (opcode == Opcode::halt) throw Error("'halt' would stop the model; it may only come last");
    if (opcode == Opcode::mark) throw Error("'mark' is the compiler's, which times the kernel");
    for (const auto& [slot, operand] : instruction.settings) read(operand.reg);
    if (opcode == Opcode::end) {
      for (const auto& [slot, operand] : instruction.settings) write(operand.reg);
    }
    if (opcode == Opcode::scalar || opcode == Opcode::read) write(fixed(instruction, "dst"));
    const int64_t used = fixed(instruction, "wait") | fixed(instruction, "signal");
    if (const int first = std::countr_zero(static_cast<uint64_t>(used));
        first < CustomKernel::kFirstSemaphore) {
      throw Error(fmt::format("s{} is the compiler's; use s{} to s{}", first,
                              CustomKernel::kFirstSemaphore, arch::kSemaphores - 1));
    }
    if (fixed(instruction, "chip") != 0) throw Error("it may not signal another chip");
    if (opcode == Opcode::matmul) check_matrix_type(fixed(instruction, "type"));
    if (opcode == Opcode::loop) loop_stops_.push_back(stop + fixed(instruction, "length"));
    if (opcode == Opcode::end) close_loop(stop);
  }

  [[nodiscard]] bool is_in_loop() const { return !loop_stops_.empty(); }
  [[nodiscard]] uint64_t given() const { return given_.to_ullong(); }

 private:
  /// The value of a field that must not vary; 0 if it is not set.
  static int64_t fixed(const arch::Instruction& instruction, std::string_view field) {
    const auto slots = arch::find_opcode(static_cast<int>(instruction.opcode))->slots;
    for (const auto& [slot, operand] : instruction.settings) {
      if (slots[slot].field != field) continue;
      if (operand.reg != 0 || !slots[slot].holds(operand.constant)) {
        throw Error(fmt::format("{} must be a constant that fits its field", field));
      }
      return operand.constant;
    }
    return 0;
  }

  void read(int64_t number) {
    if (number == 0 || written_[number]) return;
    if (number < CustomKernel::kCoreRegister) {
      throw Error(fmt::format("r{} is the compiler's", number));
    }
    if (number >= CustomKernel::kResultRegister + std::ssize(code_.tensors)) {
      throw Error(fmt::format("r{} is read before anything sets it", number));
    }
    given_.set(number);
  }

  void write(int64_t number) {
    if (number != 0 && number <= CustomKernel::kCoreRegister) {
      throw Error(fmt::format("r{} may not be written; use r{} to r{}", number,
                              CustomKernel::kCoreRegister + 1, arch::kScalarRegisters - 1));
    }
    // A loop may be skipped, and leave the register as it was given.
    if (!is_in_loop() || number >= CustomKernel::kResultRegister + std::ssize(code_.tensors)) {
      written_.set(number);
    }
  }

  void check_matrix_type(int64_t type) {
    if (!chip_.has_matrix_type(type)) {
      throw Error(fmt::format("core.matrix.types lacks {}", arch::element_type_name(type)));
    }
    code_.matrix_type = type;
  }

  // The assembler's own loops always match, but not those that `word` spells.
  void close_loop(int64_t stop) {
    if (!is_in_loop() || loop_stops_.back() != stop) throw Error("'end' does not match its loop");
    loop_stops_.pop_back();
  }

  const arch::ChipSpec& chip_;
  CustomCode& code_;
  std::bitset<arch::kScalarRegisters> written_;
  std::bitset<arch::kScalarRegisters> given_;
  std::vector<int64_t> loop_stops_;
};

}  // namespace

void add_core(const arch::Assembly& assembly, const arch::ChipSpec& chip, CustomCode& code) {
  const std::span<const arch::Word> words = assembly.words;
  CustomCode::Core& core = code.cores.emplace_back();
  CoreChecker checker(chip, code);
  for (int64_t at = 0; at < std::ssize(words);) {
    const int line = assembly.lines[at];
    try {
      std::optional<arch::Instruction> instruction = arch::decode(words.subspan(at));
      if (!instruction) throw Error("the words are not an instruction");
      at += instruction->words();
      if (instruction->opcode == Opcode::halt && at == std::ssize(words)) break;
      checker.check(*instruction, at);
      core.reads_memory |= instruction->opcode == Opcode::read;
      core.instructions.push_back(std::move(*instruction));
      core.lines.push_back(line);
    } catch (const Error& error) {
      throw Error(fmt::format("line {}: {}", line, error.what()));
    }
  }
  if (checker.is_in_loop()) throw Error("a loop has no 'end'");
  core.given = checker.given();
}

}  // namespace tilery::compiler
