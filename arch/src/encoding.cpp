#include "tilery/arch/encoding.hpp"

#include <fmt/core.h>

#include "tilery/arch/error.hpp"

namespace tilery::arch {
namespace {

struct Part {
  int low;
  int bits;

  [[nodiscard]] constexpr Word mask() const { return ((Word{1} << bits) - 1) << low; }
  [[nodiscard]] constexpr Word put(Word value) const { return value << low & mask(); }
  [[nodiscard]] constexpr Word get(Word word) const { return (word & mask()) >> low; }
};

#define PART(name, low, bits, meaning) static constexpr Part name{low, bits};
#define MASK(name, low, bits, meaning) | name.mask()
struct Header {
  TILERY_HEADER_PARTS(PART)
  static constexpr Word kUsed = 0 TILERY_HEADER_PARTS(MASK);
};
struct OperandWord {
  TILERY_OPERAND_PARTS(PART)
};
struct StepWord {
  TILERY_STEP_PARTS(PART)
  static constexpr Word kUsed = 0 TILERY_STEP_PARTS(MASK);
};
#undef MASK
#undef PART
static_assert(OperandWord::constant.bits == kConstantBits);

const OpcodeInfo& info_of(Opcode opcode) {
  const OpcodeInfo* info = find_opcode(static_cast<int>(opcode));
  if (info == nullptr) throw Error(fmt::format("{} is not an opcode", static_cast<int>(opcode)));
  return *info;
}

bool is_legal(const LaneStep& step) {
  return static_cast<size_t>(step.op) < lane_ops().size() && step.dst < kLaneRegisters &&
         std::ranges::max(step.source) <= LaneStep::kImmediate;
}

size_t longest_program(Opcode opcode) { return opcode == Opcode::vector ? kLaneProgramLength : 0; }

void check_setting(const OpcodeInfo& info, const Instruction::Setting& setting, int previous_slot) {
  if (setting.slot <= previous_slot || static_cast<size_t>(setting.slot) >= info.slots.size()) {
    throw Error(fmt::format("{}: slot {} is unknown or out of order", info.name, setting.slot));
  }
  const SlotInfo& slot = info.slots[setting.slot];
  const auto [constant, number] = setting.operand;
  if (number < 0 || number >= kScalarRegisters) {
    throw Error(fmt::format("{}: {} names r{}, but the registers are r0 to r{}", info.name,
                            slot_name(slot), number, kScalarRegisters - 1));
  }
  const int64_t limit = int64_t{1} << (kConstantBits - 1);
  if (constant < -limit || constant >= limit || (number == 0 && !slot.holds(constant))) {
    throw Error(fmt::format("{}: {} = {} does not fit in {} {} bits", info.name, slot_name(slot),
                            constant, std::min(slot.bits, kConstantBits),
                            slot.is_signed ? "signed" : "unsigned"));
  }
}

void check(const Instruction& instruction) {
  const OpcodeInfo& info = info_of(instruction.opcode);
  int previous_slot = -1;
  for (const auto& setting : instruction.settings) {
    check_setting(info, setting, previous_slot);
    previous_slot = setting.slot;
  }
  if (instruction.program.size() > longest_program(instruction.opcode)) {
    throw Error(fmt::format("{}: a lane program of {} steps is over the limit of {}", info.name,
                            instruction.program.size(), longest_program(instruction.opcode)));
  }
  for (size_t i = 0; i < instruction.program.size(); ++i) {
    if (!is_legal(instruction.program[i])) {
      throw Error(fmt::format("{}: lane step {} has an unknown operation or a register past v{}",
                              info.name, i, kLaneRegisters - 1));
    }
  }
}

}  // namespace

Instruction make_instruction(Opcode opcode, std::span<const Operand> slots) {
  const OpcodeInfo& info = info_of(opcode);
  if (slots.size() != info.slots.size()) {
    throw Error(fmt::format("{} was given another instruction's fields", info.name));
  }
  Instruction instruction{.opcode = opcode};
  for (size_t slot = 0; slot < slots.size(); ++slot) {
    if (slots[slot] != Operand(info.slots[slot].initial)) {
      instruction.settings.push_back({static_cast<int>(slot), slots[slot]});
    }
  }
  return instruction;
}

void encode(const Instruction& instruction, std::vector<Word>& code) {
  check(instruction);
  code.push_back(Header::opcode.put(static_cast<Word>(instruction.opcode)) |
                 Header::operands.put(instruction.settings.size()) |
                 Header::steps.put(instruction.program.size()));
  for (const auto& [slot, operand] : instruction.settings) {
    code.push_back(OperandWord::slot.put(slot) | OperandWord::reg.put(operand.reg) |
                   OperandWord::constant.put(operand.constant));
  }
  for (const LaneStep& step : instruction.program) {
    code.push_back(StepWord::op.put(static_cast<Word>(step.op)) | StepWord::dst.put(step.dst) |
                   StepWord::a.put(step.source[0]) | StepWord::b.put(step.source[1]) |
                   StepWord::c.put(step.source[2]) | StepWord::immediate.put(step.immediate));
  }
}

int64_t instruction_words(Word header) {
  return static_cast<int64_t>(1 + Header::operands.get(header) + Header::steps.get(header));
}

std::optional<Instruction> decode(std::span<const Word> code) {
  if (code.empty() || static_cast<size_t>(instruction_words(code[0])) > code.size()) return {};
  const OpcodeInfo* info = find_opcode(static_cast<int>(Header::opcode.get(code[0])));
  const size_t operands = Header::operands.get(code[0]);
  const size_t steps = Header::steps.get(code[0]);
  if (info == nullptr || (code[0] & ~Header::kUsed) != 0) return {};
  if (steps > longest_program(info->opcode)) return {};

  Instruction instruction{.opcode = info->opcode};
  instruction.settings.reserve(operands);
  int previous_slot = -1;
  for (const Word word : code.subspan(1, operands)) {
    const auto slot = static_cast<int>(OperandWord::slot.get(word));
    if (slot <= previous_slot || static_cast<size_t>(slot) >= info->slots.size()) return {};
    const int64_t constant = static_cast<int64_t>(word) >> OperandWord::constant.low;
    instruction.settings.push_back(
        {slot, reg(static_cast<int64_t>(OperandWord::reg.get(word))) + constant});
    previous_slot = slot;
  }
  for (const Word word : code.subspan(1 + operands, steps)) {
    const auto byte = [word](Part part) { return static_cast<uint8_t>(part.get(word)); };
    const LaneStep step{static_cast<LaneOp>(byte(StepWord::op)),
                        byte(StepWord::dst),
                        {byte(StepWord::a), byte(StepWord::b), byte(StepWord::c)},
                        static_cast<uint32_t>(StepWord::immediate.get(word))};
    if ((word & ~StepWord::kUsed) != 0 || !is_legal(step)) return {};
    instruction.program.push_back(step);
  }
  return instruction;
}

int resolve_slots(const Instruction& instruction,
                  std::span<const int64_t, kScalarRegisters> registers, std::span<int64_t> slots) {
  const std::span<const SlotInfo> info = info_of(instruction.opcode).slots;
  for (size_t slot = 0; slot < info.size(); ++slot) slots[slot] = info[slot].initial;
  int bad_slot = -1;
  for (const auto& [slot, operand] : instruction.settings) {
    slots[slot] = static_cast<int64_t>(static_cast<uint64_t>(registers[operand.reg]) +
                                       static_cast<uint64_t>(operand.constant));
    if (bad_slot < 0 && !info[slot].holds(slots[slot])) bad_slot = slot;
  }
  return bad_slot;
}

}  // namespace tilery::arch
