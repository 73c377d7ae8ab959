#include <fmt/core.h>

#include "tilery/arch/encoding.hpp"

namespace tilery::arch {
namespace {

std::string semaphore_list(int64_t mask) {
  std::string text;
  for (int number = 0; number < kSemaphores; ++number) {
    if ((mask >> number & 1) != 0) text += fmt::format("{}s{}", text.empty() ? "" : ",", number);
  }
  return text;
}

std::string operand_text(const SlotInfo& slot, Operand operand) {
  const auto [constant, number] = operand;
  if (number != 0) {
    return constant == 0 ? fmt::format("r{}", number) : fmt::format("r{}{:+}", number, constant);
  }
  if (!slot.holds(constant)) return std::to_string(constant);
  const std::span<const Choice> choices = field_choices(slot.field);
  if (static_cast<size_t>(constant) < choices.size()) return std::string(choices[constant].name);
  if (constant != 0 && (slot.field == "wait" || slot.field == "signal")) {
    return semaphore_list(constant);
  }
  if (slot.field == "dst") return fmt::format("r{}", constant);
  // Addresses outside DRAM and the scratchpad are recognised by their upper bits.
  if (constant >= kAccumulatorBase) return fmt::format("{:#x}", constant);
  return std::to_string(constant);
}

std::string step_text(const LaneStep& step) {
  const LaneOpInfo& info = lane_ops()[static_cast<size_t>(step.op)];
  std::string text = fmt::format("v{} = {}", step.dst, info.name);
  for (int i = 0; i < info.operands; ++i) {
    text += step.source[i] == LaneStep::kImmediate ? fmt::format(" {:#x}", step.immediate)
                                                   : fmt::format(" v{}", step.source[i]);
  }
  return text;
}

}  // namespace

std::string slot_name(const SlotInfo& slot) {
  return slot.entry < 0 ? std::string(slot.field) : fmt::format("{}{}", slot.field, slot.entry);
}

std::string disassemble(const Instruction& instruction) {
  const OpcodeInfo& info = *find_opcode(static_cast<int>(instruction.opcode));
  std::string text(info.name);
  for (const auto& [slot, operand] : instruction.settings) {
    text +=
        fmt::format(" {}={}", slot_name(info.slots[slot]), operand_text(info.slots[slot], operand));
  }
  for (size_t i = 0; i < instruction.program.size(); ++i) {
    text += (i == 0 ? " { " : "; ") + step_text(instruction.program[i]);
  }
  return instruction.program.empty() ? text : text + " }";
}

std::string disassemble(std::span<const Word> code) {
  std::string text;
  int depth = 0;
  for (size_t at = 0; at < code.size(); at += instruction_words(code[at])) {
    const std::optional<Instruction> instruction = decode(code.subspan(at));
    if (!instruction)
      return text + fmt::format("{:6}  illegal instruction {:#018x}\n", at, code[at]);
    if (instruction->opcode == Opcode::end) depth = std::max(depth - 1, 0);
    text += fmt::format("{:6}  {:{}}{}\n", at, "", 2 * depth, disassemble(*instruction));
    if (instruction->opcode == Opcode::loop) depth = std::min(depth + 1, kLoopDepth);
  }
  return text;
}

}  // namespace tilery::arch
