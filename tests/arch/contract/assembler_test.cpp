#include "tilery/arch/assembler.hpp"

#include <random>

#include "fails_with.hpp"
#include "tilery/arch/invariant.hpp"
#include "tilery/compiler/program_builder.hpp"

namespace tilery::arch {
namespace {

std::vector<Word> words_of(std::string_view text) { return assemble(text).words; }

int64_t value_of(const std::string& expression) {
  return present(decode(words_of("scalar a=" + expression))).settings.at(0).operand.constant;
}

constexpr std::string_view kSampleAssembly = R"(# every kind of statement
let bytes = 2 * 64; let from = r5
require bytes % 4 == 0, "whole words"
scalar op=mul dst=from a=r4 b=bytes
loop count=4
  load signal=s0,s3 type=bf16 global=from-2 size=64,3 \
       global_stride1=64
  vector wait=s0 inputs=2 in1=bytes { v2 = fma v0 -1.5 v1; v3 = iadd v2 (3 - 4)
                                       v0 = bit_and v3 0x7fffffff }
end step=from+bytes,r6+1
word 0x01
)";

TEST(Assembler, WritesWhatTheBuilderWrites) {
  constexpr uint8_t kConstant = LaneStep::kImmediate;
  ProgramBuilder code;
  code.scalar({.op = ScalarOp::mul, .dst = 5, .a = reg(4), .b = 128});
  code.loop(4, {reg(5) + 128, reg(6) + 1}, [&] {
    code.load({.signal = semaphores({0, 3}),
               .type = Type::bf16,
               .global = reg(5) - 2,
               .size = {64, 3},
               .global_stride = {0, 64}});
    code.vector({.wait = semaphores({0}), .inputs = 2, .in = {0, 128}},
                {{LaneOp::fma, 2, {0, kConstant, 1}, 0xbfc00000},
                 {LaneOp::iadd, 3, {2, kConstant}, 0xffffffff},
                 {LaneOp::bit_and, 0, {3, kConstant}, 0x7fffffff}});
  });
  const Assembly assembly = assemble(kSampleAssembly);
  EXPECT_EQ(assembly.words, code.finish());
  EXPECT_EQ(assembly.lines.front(), 4);
  EXPECT_EQ(assembly.lines.back(), 11);
}

TEST(Assembler, WorksOutExpressions) {
  EXPECT_EQ(value_of("2 + 3 * 4 - 1"), 13);
  EXPECT_EQ(value_of("20 - 5 - 3"), 12);
  EXPECT_EQ(value_of("-7 / 2"), -3);
  EXPECT_EQ(value_of("1 < 2 && 3 <= 2 || 4 != 5"), 1);
  EXPECT_EQ(value_of("ceil_div(7, 2) + round_up(7, 5) + log2(9) + min(1, 2) + max(1, 2)"), 20);
  EXPECT_EQ(assemble("mark slot=n+1", {{"n", 6}}).words, words_of("mark slot=7"));
}

TEST(Assembler, ReadsWhatWindowsSaves) {
  EXPECT_EQ(words_of("\xEF\xBB\xBFmark \\\r\n\tslot=7 # note\r\nhalt\r\n"),
            words_of("mark slot=7;halt"));
}

TEST(Assembler, NamesTheLineAndTheCause) {
  const std::pair<std::string, std::string> cases[] = {
      {"jump", "there is no instruction 'jump'"},
      {"load sizes=1", "load has no field 'sizes'"},
      {"load size5=1", "load has no field 'size5'"},
      {"load size=1 size0=2", "size0 is given twice"},
      {"load size4=1,2", "size4 is given too many values"},
      {"load size=-1", "load: size0 = -1 does not fit"},
      {"load size=1.5", "size takes a whole number"},
      {"load type=fp64", "'fp64' is not defined; type is one of fp32, bf16"},
      {"load global=r64", "there is no r64"},
      {"load global=r5*2", "a register can only have a whole number added"},
      {"load wait=s32", "there is no s32"},
      {"load size=1/0", "1 is divided by zero"},
      {"let a = 0x7fffffffffffffff + 1", "9223372036854775807 + 1 does not fit"},
      {"let a = 99999999999999999999", "'99999999999999999999' is not a number"},
      {"let r1 = 2", "'r1' is already defined"},
      {"let n = 3; require n % 2 == 0, \"pairs\"", "it requires n % 2 == 0 (pairs), but n is 3"},
      {"vector { v0 = sin v0 }", "there is no lane operation 'sin'"},
      {"vector { v0 = fadd v0 }", "fadd takes 2 operand(s)"},
      {"vector { v0 = fadd v0 1 }", "fadd takes floats: write 1.0"},
      {"vector { v0 = recip 2 }", "recip takes floats: write 2.0"},
      {"vector { v0 = iadd v0 1.0 }", "iadd takes whole numbers"},
      {"vector { v0 = fma v0 1.0 2.0 }", "a step holds one constant"},
      {"vector { v0 = mov 1e39 }", "1e+39 is too large for fp32"},
      {"vector { v0 = mov v0", "the lane program of line 2 has no '}'"},
      {"loop", "the loop has no 'end'"},
      {"loop length=3; end", "the loop of line 2 has 1 words"},
      {"end", "'end' has no loop to close"},
      {"halt \xff", "expected a field, but found '\\xff'"},
  };
  for (const auto& entry : cases) {
    EXPECT_FAILS(assemble("halt\n" + entry.first), "line 2: " + entry.second);
  }
}

TEST(Assembler, HasLimits) {
  const auto repeated = [](const std::string& text, int count) {
    std::string all;
    while (count-- > 0) all += text;
    return all;
  };
  for (const char* opening : {"(", "-", "min(1,"}) {
    EXPECT_FAILS(assemble("let a = " + repeated(opening, 100000)), "nests more than 64 deep");
  }
  EXPECT_EQ(value_of(repeated("1+", 10000) + "1"), 10001);
  EXPECT_EQ(words_of(repeated("loop;", 12) + repeated("end;", 12)).size(), 36);
  EXPECT_FAILS(assemble(repeated("loop\n", 13)), "line 13: loops nest at most 12 deep");
  EXPECT_FAILS(assemble("vector {" + repeated("v0 = mov v0;", 97) + "}"), "at most 96 steps");
  EXPECT_FAILS(assemble("let " + repeated("a", 65) + " = 1"), "at most 64 characters");
  EXPECT_FAILS(assemble(std::string(kMaxAssemblyBytes + 1, ' ')), "the limit is 67108864");
}

/// Any fields of any opcode, each with a value that fits.
Instruction any_instruction(std::mt19937_64& random) {
  const OpcodeInfo& info = opcodes()[random() % opcodes().size()];
  Instruction instruction{.opcode = info.opcode};
  for (int slot = 0; slot < std::ssize(info.slots); ++slot) {
    const int64_t constant = static_cast<int64_t>(random()) >> (14 + random() % 50);
    const bool fits = info.slots[slot].holds(constant);
    const auto number = static_cast<int64_t>(fits && random() % 2 == 0 ? 0 : 1 + random() % 63);
    if (random() % 3 == 0) instruction.settings.push_back({slot, reg(number) + constant});
  }
  while (info.opcode == Opcode::vector && random() % 8 != 0) {
    const size_t op = random() % lane_ops().size();
    LaneStep step{static_cast<LaneOp>(op), static_cast<uint8_t>(random() % kLaneRegisters)};
    for (int i = 0; i < lane_ops()[op].operands; ++i) {
      step.source[i] = random() % (LaneStep::kImmediate + 1);
      if (step.source[i] == LaneStep::kImmediate) step.immediate = random();
    }
    instruction.program.push_back(step);
  }
  return instruction;
}

TEST(Assembler, InvertsTheDisassembler) {
  std::mt19937_64 random(1);
  for (int trial = 0; trial < 1000; ++trial) {
    const Instruction instruction = any_instruction(random);
    std::vector<Word> words;
    encode(instruction, words);
    const std::string text = disassemble(words);
    const bool is_half_a_loop =
        instruction.opcode == Opcode::loop || instruction.opcode == Opcode::end;
    ASSERT_EQ(text.find("word") != std::string::npos, is_half_a_loop) << text;
    ASSERT_EQ(words_of(text), words) << text;
  }
}

TEST(Assembler, InvertsTheDisassemblerOfDamagedCode) {
  std::mt19937_64 random(2);
  const std::vector<Word> original = words_of(kSampleAssembly);
  for (int trial = 0; trial < 2000; ++trial) {
    std::vector<Word> words = original;
    words[random() % words.size()] ^= Word{1} << (random() % 64);
    ASSERT_EQ(words_of(disassemble(words)), words) << disassemble(words);
  }
}

TEST(Assembler, TakesDamagedTextOrNamesItsLine) {
  std::mt19937_64 random(3);
  int taken = 0;
  for (int trial = 0; trial < 2000; ++trial) {
    std::string text(kSampleAssembly);
    text.replace(random() % text.size(), random() % 3,
                 kSampleAssembly.substr(random() % text.size(), random() % 4));
    try {
      const std::vector<Word> words = words_of(text);
      EXPECT_EQ(words_of(disassemble(words)), words) << text;
      ++taken;
    } catch (const Error& error) {
      EXPECT_THAT(error.what(), testing::StartsWith("line ")) << text;
    }
  }
  EXPECT_GT(taken, 100);
  EXPECT_LT(taken, 1900);
}

}  // namespace
}  // namespace tilery::arch
