#include <random>

#include "simulator/rig.hpp"

namespace tilery::testing {
namespace {

using Bytes = std::vector<uint8_t>;
using CopyFields = arch::CopyFields<arch::Operand>;
constexpr int64_t kOut = 1 << 20;

/// Runs a load, and returns the first `count` words of the scratchpad.
Ints after_load(Rig& rig, CopyFields load, int64_t count) {
  ProgramBuilder code;
  load.signal = 1;
  code.load(load);
  code.store(run_of(count, kOut, 0, 1));
  EXPECT_EQ(rig.run(code).fault, FaultCode::none);
  return rig.download(kOut, count);
}

TEST(Copy, MovesRunsThroughDramAndSharedSram) {
  Rig rig("edge");
  rig.upload(12, counting(1000));
  ProgramBuilder code;
  code.load(run_of(1000, 12, 0, 0, 1));
  code.store(run_of(1000, kSram + 4, 0, 1, 2));
  code.load(run_of(1000, kSram + 4, 8000, 2, 4));
  code.store(run_of(1000, kOut, 8000, 4));
  ASSERT_EQ(rig.run(code).fault, FaultCode::none);
  EXPECT_EQ(rig.download(kOut, 1000), counting(1000));
  EXPECT_EQ(rig.download(kSram + 4, 1000), counting(1000));
}

TEST(Copy, FillsTheOutsideEvenBeforeAddressZero) {
  Rig rig;
  rig.upload(0, counting(4));
  EXPECT_EQ(after_load(rig,
                       {.type = Type::int32,
                        .global = -12,
                        .size = {4, 3},
                        .global_stride = {1, 2},
                        .local_stride = {1, 4},
                        .begin = {1, 1},
                        .end = {3},
                        .fill = 9},
                       12),
            (Ints{9, 9, 9, 9, 9, 1, 2, 9, 9, 3, 4, 9}));
}

TEST(Copy, OfNothingStillSignals) {
  Rig rig;
  EXPECT_EQ(after_load(rig, run_of(0, -1, 1 << 29), 1), Ints{0});
}

TEST(Copy, GathersOnlyTheIndicesInside) {
  Rig rig;
  rig.upload(0, counting(8));
  rig.upload(256, {3, 0, 3, -77});
  ProgramBuilder code;
  code.load(run_of(4, 256, 512));
  code.load({.signal = 1,
             .type = Type::int32,
             .size = {2, 1, 1, 1, 4},
             .global_stride = {1, 0, 0, 0, 2},
             .local_stride = {1, 0, 0, 0, 2},
             .end = {2, 1, 1, 1, 3},
             .indexed = 1,
             .indices = 512,
             .index_limit = 4});
  code.store(run_of(8, kOut, 0, 1));
  ASSERT_EQ(rig.run(code).fault, FaultCode::none);
  EXPECT_EQ(rig.download(kOut, 8), (Ints{7, 8, 1, 2, 7, 8, 0, 0}));
}

TEST(Copy, ScattersAndAddsDuplicatesInOrder) {
  for (const int add : {0, 1}) {
    Rig rig;
    // In this order the 1 is lost to rounding; in any order that cancels first, it is not.
    rig.upload<float>(0, {1e9F, 1, 5, -1e9F});
    rig.upload(16, {1, 1, 0, 1});
    rig.upload<float>(kOut, {2, 0});
    ProgramBuilder code;
    code.load(run_of(8, 0, 0, 0, 1));
    code.store({.wait = 1,
                .global = kOut,
                .size = {1, 1, 1, 1, 4},
                .global_stride = {0, 0, 0, 0, 1},
                .local_stride = {0, 0, 0, 0, 1},
                .indexed = 1,
                .indices = 16,
                .index_limit = 2,
                .add = add});
    ASSERT_EQ(rig.run(code).fault, FaultCode::none);
    EXPECT_EQ(rig.download<float>(kOut, 2),
              (add != 0 ? std::vector<float>{7, 0} : std::vector<float>{5, -1e9F}));
  }
}

constexpr int64_t kArena = 1 << 15;

/// The definition of a copy, element by element.
void copy_plainly(const CopyFields& op, bool is_store, Bytes& global, Bytes& local) {
  const int64_t bytes = arch::element_bytes(op.type.constant);
  int64_t elements = 1;
  for (const auto& size : op.size) elements *= size.constant;
  for (int64_t element = 0; element < elements; ++element) {
    int64_t there = op.global.constant;
    int64_t here = op.local.constant;
    bool inside = true;
    for (int64_t d = 0, rest = element; d < arch::kDims; rest /= op.size[d++].constant) {
      const int64_t i = rest % op.size[d].constant;
      there += i * op.global_stride[d].constant * bytes;
      here += i * op.local_stride[d].constant * bytes;
      inside = inside && i >= op.begin[d].constant && i < op.end[d].constant;
    }
    if (!is_store) {
      const void* from = inside ? static_cast<const void*>(&global.at(there)) : &op.fill.constant;
      std::memcpy(&local.at(here), from, bytes);
    } else if (inside) {
      std::memcpy(&global.at(there), &local.at(here), bytes);
    }
  }
}

CopyFields random_copy(std::mt19937& random) {
  const auto pick = [&](int64_t least, int64_t most) {
    return least + static_cast<int64_t>(random() % (most - least + 1));
  };
  constexpr std::array kTypes = {Type::int32, Type::bf16, Type::uint8};
  CopyFields op{.type = kTypes[pick(0, 2)],
                .global = kArena / 2 + 4 * pick(0, 99),
                .local = 4 * pick(0, 99),
                .fill = pick(0, 1) * 0x01020304};
  const int64_t rows = pick(1, 70);
  const int64_t columns = pick(1, 40);
  op.size = {columns, rows, pick(1, 2), pick(1, 2), pick(1, 2)};
  for (int d = 0; d < arch::kDims; ++d) {
    op.global_stride[d] = d == 0 && pick(0, 3) > 0 ? 1 : pick(-30, 30);
    op.local_stride[d] = pick(0, 50);
    if (pick(0, 3) == 0) op.begin[d] = pick(-1, op.size[d].constant / 2);
    if (pick(0, 3) == 0) op.end[d] = pick(op.size[d].constant / 2, op.size[d].constant + 1);
  }
  const int64_t layout = pick(0, 2);
  if (layout == 0) op.local_stride[0] = 1;
  if (layout == 1) op.local_stride = {rows + pick(0, 3), 1, 3000, pick(0, 9), pick(0, 9)};
  return op;
}

TEST(Copy, RandomTilesMatchThePlainDefinition) {
  std::mt19937 random(1);
  Bytes noise(2 * kArena);
  for (uint8_t& byte : noise) byte = static_cast<uint8_t>(random());
  Rig rig;
  for (int trial = 0; trial < 400; ++trial) {
    const bool is_store = trial % 2 == 1;
    CopyFields op = random_copy(random);
    op.wait = 1;
    op.signal = 2;
    ProgramBuilder code;
    code.load(run_of(kArena / 4, kArena, 0, 0, 1));
    is_store ? code.store(op) : code.load(op);
    code.store(run_of(kArena / 4, kArena, 0, 2));
    const Code words = code.finish();

    rig.upload(0, noise);
    Bytes global(noise.begin(), noise.begin() + kArena);
    Bytes local(noise.begin() + kArena, noise.end());
    copy_plainly(op, is_store, global, local);
    ASSERT_EQ(rig.run({words}).fault, FaultCode::none) << arch::disassemble(words);
    ASSERT_TRUE(rig.download<uint8_t>(0, kArena) == global) << arch::disassemble(words);
    ASSERT_TRUE(rig.download<uint8_t>(kArena, kArena) == local) << arch::disassemble(words);
  }
}

}  // namespace
}  // namespace tilery::testing
