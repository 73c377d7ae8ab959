#include "tilery/arch/encoding.hpp"

#include <random>

#include "fails_with.hpp"
#include "tilery/compiler/program_builder.hpp"

namespace tilery::arch {
namespace {

using testing::ElementsAre;

TEST(Encoding, LaysOutWordsAsTheManualSays) {
  ProgramBuilder code;
  code.load({.global = reg(3) - 1, .size = {32}});
  code.vector({}, {{LaneOp::fma, 1, {2, LaneStep::kImmediate, 3}, 0x3f800000}});
  EXPECT_THAT(
      code.finish(),
      ElementsAre(0x0220,                       // load, two operands
                  ~Word{0} << 14 | 3 << 8 | 3,  // slot 3 = r3 - 1
                  32 << 14 | 5,                 // slot 5 = 32
                  0x010040,                     // vector, one step
                  Word{0x3f800000} << 32 | 3 << 22 | 16 << 17 | 2 << 12 | 1 << 8 | 5, 0x01));
}

TEST(Encoding, DisassemblesLoopsAndNamedValues) {
  ProgramBuilder code;
  code.loop(4, {reg(5) + 64}, [&] {
    code.store({.wait = semaphores({0, 3}), .type = Type::bf16, .global = reg(5)});
  });
  EXPECT_EQ(disassemble(code.finish()),
            "     0  loop count=4 length=6\n"
            "     3    store wait=s0,s3 type=bf16 global=r5\n"
            "     7  end step0=r5+64\n"
            "     9  halt\n");
}

TEST(Encoding, AddsRegistersAndKeepsDefaults) {
  std::array<int64_t, kScalarRegisters> registers{};
  registers[7] = 10;
  const Instruction load =
      make_instruction(Opcode::load, CopyFields<Operand>{.size = {reg(7) + 2}});
  Copy copy;
  EXPECT_EQ(resolve(load, registers, copy), -1);
  EXPECT_THAT(copy.size, ElementsAre(12, 1, 1, 1, 1));
  registers[7] = -3;
  EXPECT_EQ(resolve(load, registers, copy), 5);
}

TEST(Encoding, RefusesWhatDoesNotFit) {
  ProgramBuilder code;
  EXPECT_FAILS(code.load({.size = {1, -1}}), "load", "size1 = -1");
  EXPECT_FAILS(code.load({.global = reg(64)}), "r64");
  EXPECT_FAILS(code.set(1, int64_t{1} << 50), "50 signed bits");
  EXPECT_FAILS(code.vector({}, std::vector<LaneStep>(97)), "97 steps");
  EXPECT_FAILS(code.vector({}, {{LaneOp::mov, 16}}), "v15");
  EXPECT_EQ(code.words(), 0);
}

TEST(Encoding, WhateverDecodesEncodesToTheSameWords) {
  ProgramBuilder code;
  code.vector({.size = {reg(9), 4}, .inputs = 1}, {{LaneOp::fadd, 0, {0, 16}, 7}});
  std::vector<Word> original = code.finish();
  original.pop_back();
  std::mt19937 random(1);
  int legal = 0;
  for (int trial = 0; trial < 2000; ++trial) {
    std::vector<Word> words = original;
    words[random() % words.size()] ^= Word{1} << (random() % 64);
    const std::optional<Instruction> instruction = decode(words);
    EXPECT_FALSE(disassemble(words).empty());
    std::array<int64_t, kScalarRegisters> registers{};
    std::array<int64_t, 256> slots{};
    if (!instruction || resolve_slots(*instruction, registers, slots) >= 0) continue;
    ++legal;
    std::vector<Word> again;
    encode(*instruction, again);
    words.resize(again.size());
    EXPECT_EQ(again, words);
  }
  EXPECT_GT(legal, 500);
  EXPECT_LT(legal, 1800);
}

}  // namespace
}  // namespace tilery::arch
