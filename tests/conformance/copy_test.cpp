#include "conformance/target_rig.hpp"

namespace tilery::testing {
namespace {

using CopyFields = arch::CopyFields<arch::Operand>;
constexpr int64_t kCopied = 1 << 20;

/// Runs a load, and returns the first `count` words of the scratchpad.
Ints after_load(Rig& rig, CopyFields load, int64_t count) {
  ProgramBuilder code;
  load.signal = 1;
  code.load(load);
  code.store(run_of(count, kCopied, 0, 1));
  EXPECT_EQ(rig.run(code).fault, FaultCode::none);
  return rig.download(kCopied, count);
}

TEST(Copy, MovesRunsThroughDramAndSharedSram) {
  TargetRig rig(Chip::Settings{{"shared_sram.size", "64 KiB"}});
  rig.upload(12, counting(1000));
  ProgramBuilder code;
  code.load(run_of(1000, 12, 0, 0, 1));
  code.store(run_of(1000, kSram + 4, 0, 1, 2));
  code.load(run_of(1000, kSram + 4, 8000, 2, 4));
  code.store(run_of(1000, kCopied, 8000, 4));
  ASSERT_EQ(rig.run(code).fault, FaultCode::none);
  EXPECT_EQ(rig.download(kCopied, 1000), counting(1000));
  EXPECT_EQ(rig.download(kSram + 4, 1000), counting(1000));
}

TEST(Copy, FillsTheOutsideEvenBeforeAddressZero) {
  TargetRig rig;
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
  TargetRig rig;
  EXPECT_EQ(after_load(rig, run_of(0, -1, 1 << 29), 1), Ints{0});
}

TEST(Copy, GathersOnlyTheIndicesInside) {
  TargetRig rig;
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
  code.store(run_of(8, kCopied, 0, 1));
  ASSERT_EQ(rig.run(code).fault, FaultCode::none);
  EXPECT_EQ(rig.download(kCopied, 8), (Ints{7, 8, 1, 2, 7, 8, 0, 0}));
}

TEST(Copy, ScattersAndAddsDuplicatesInOrder) {
  for (const int add : {0, 1}) {
    TargetRig rig;
    // In this order the 1 is lost to rounding; in any order that cancels first, it is not.
    rig.upload<float>(0, {1e9F, 1, 5, -1e9F});
    rig.upload(16, {1, 1, 0, 1});
    rig.upload<float>(kCopied, {2, 0});
    ProgramBuilder code;
    code.load(run_of(8, 0, 0, 0, 1));
    code.store({.wait = 1,
                .global = kCopied,
                .size = {1, 1, 1, 1, 4},
                .global_stride = {0, 0, 0, 0, 1},
                .local_stride = {0, 0, 0, 0, 1},
                .indexed = 1,
                .indices = 16,
                .index_limit = 2,
                .add = add});
    ASSERT_EQ(rig.run(code).fault, FaultCode::none);
    EXPECT_EQ(rig.download<float>(kCopied, 2),
              (add != 0 ? std::vector<float>{7, 0} : std::vector<float>{5, -1e9F}));
  }
}

}  // namespace
}  // namespace tilery::testing
