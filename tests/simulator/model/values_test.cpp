// The bytes of copies, and the queue that work on values waits in.
#include <cstring>
#include <random>

#include "simulator/rig.hpp"
#include "values/transfer.hpp"

namespace tilery::testing {
namespace {

using simulator::SparseMemory;
using simulator::Transfer;

constexpr int64_t kReach = 1 << 15;  // further than any transfer below goes

Transfer random_transfer(std::mt19937& random) {
  const auto below = [&](int64_t limit) { return static_cast<int64_t>(random() % limit); };
  Transfer transfer;
  transfer.kind = static_cast<Transfer::Kind>(below(3));
  const bool adds = transfer.kind == Transfer::Kind::add;
  transfer.type = std::array{Type::int32, Type::int16, Type::int8}[adds ? 0 : below(3)];
  transfer.fill = below(2) == 0 ? 0 : random();
  const int64_t bytes = arch::element_bytes(transfer.type);
  transfer.global = SparseMemory::kPageBytes + bytes * (below(600) - 400);
  int64_t dense = 1;
  for (int d = 0; d < arch::kDims; ++d) {
    const int64_t size = below(4) == 0 ? 1 : 1 + below(d < 2 ? 24 : 2);
    const auto stride = [&] {
      return bytes * std::array<int64_t, 5>{dense, dense, 1, 25, below(3)}[below(5)];
    };
    Transfer::Axis& axis = transfer.axes[d];
    axis = {size, 0, size, below(8) == 0 ? -stride() : stride(), stride()};
    if (transfer.kind == Transfer::Kind::load && below(4) == 0) {
      axis.first = below(size);
      axis.last = axis.first + below(size - axis.first + 1);
    }
    dense *= size;
  }
  return transfer;
}

/// `global` points to element (0, ..., 0).
void run_plainly(const Transfer& transfer, std::byte* scratchpad, std::byte* global) {
  const int64_t bytes = arch::element_bytes(transfer.type);
  for (int64_t element = 0; element < transfer.elements(); ++element) {
    std::byte* near = scratchpad;
    std::byte* far = global;
    bool inside = true;
    int64_t rest = element;
    for (const Transfer::Axis& axis : transfer.axes) {
      const int64_t at = rest % axis.size;
      rest /= axis.size;
      near += at * axis.local;
      far += at * axis.global;
      inside = inside && at >= axis.first && at < axis.last;
    }
    uint32_t ours = 0;
    uint32_t theirs = 0;
    std::memcpy(&ours, near, bytes);
    std::memcpy(&theirs, far, bytes);
    if (transfer.kind == Transfer::Kind::load) {
      std::memcpy(near, inside ? &theirs : &transfer.fill, bytes);
    } else {
      ours += transfer.kind == Transfer::Kind::add ? theirs : 0;
      std::memcpy(far, &ours, bytes);
    }
  }
}

TEST(Transfer, MovesElementsInOrderAcrossPagesAndInHalves) {
  constexpr int64_t kFirst = SparseMemory::kPageBytes - kReach;
  std::mt19937 random(7);
  std::vector<std::byte> noise(3 * kReach);
  for (std::byte& byte : noise) byte = static_cast<std::byte>(random());
  SparseMemory memory;
  std::byte* const before = memory.claim(kFirst, kReach);
  std::byte* const after = memory.claim(kFirst + kReach, kReach);

  for (int i = 0; i < 3000; ++i) {
    std::vector<std::byte> expected = noise;
    std::vector<std::byte> actual = noise;
    std::memcpy(before, &noise[kReach], kReach);
    std::memcpy(after, &noise[2 * kReach], kReach);
    Transfer transfer = random_transfer(random);
    run_plainly(transfer, expected.data(), &expected[kReach + transfer.global - kFirst]);

    transfer.scratchpad = actual.data();
    transfer.memory = &memory;
    transfer.simplify();
    if (i % 2 == 0 && transfer.elements() > 1) {
      const Transfer rest = transfer.halve();
      transfer.run();
      transfer = rest;
    }
    transfer.run();
    std::memcpy(&actual[kReach], before, kReach);
    std::memcpy(&actual[2 * kReach], after, kReach);
    ASSERT_EQ(std::memcmp(actual.data(), expected.data(), actual.size()), 0) << "case " << i;
  }
}

TEST(Transfer, ListsTheBytesThatAStoreWrites) {
  std::mt19937 random(8);
  std::vector<std::byte> ones(kReach, std::byte{1});
  for (int i = 0; i < 300; ++i) {
    Transfer transfer = random_transfer(random);
    if (transfer.kind != Transfer::Kind::store) continue;
    transfer.global = kReach;
    std::vector<std::byte> expected(2 * kReach);
    std::vector<std::byte> actual = expected;
    run_plainly(transfer, ones.data(), &expected[kReach]);
    transfer.for_each_run([&](int64_t begin, int64_t end) {
      std::fill(actual.begin() + begin, actual.begin() + end, std::byte{1});
    });
    ASSERT_EQ(std::memcmp(actual.data(), expected.data(), actual.size()), 0) << "case " << i;
  }
}

class OnThreads : public ::testing::TestWithParam<int> {
  void SetUp() override { simulator::set_threads(GetParam()); }
  void TearDown() override { simulator::set_threads(1); }
};

INSTANTIATE_TEST_SUITE_P(Values, OnThreads, ::testing::Values(1, 2));

// Each of the three waits for many batches of additions, and is given their total.
TEST_P(OnThreads, ReadsIndicesAndFaultsSeeAllEarlierWork) {
  constexpr int64_t kCount = 4096;
  constexpr int64_t kRounds = 1500;
  constexpr int64_t kSums = 1 << 16;
  constexpr int64_t kResults = 1 << 20;
  enum { kLoaded, kAdded };
  const auto loaded = semaphores({kLoaded});
  const auto added = semaphores({kAdded});
  Rig rig("edge");
  rig.upload(0, std::vector<int32_t>(kCount, 1));

  ProgramBuilder code;
  const auto add_ones = [&] {
    auto add = run_of(kCount, kSums, 0, 0, 0);
    add.type = Type::int32;
    add.add = 1;
    code.loop(kRounds - 1, {}, [&] { code.store(add); });
    add.signal = added;
    code.store(add);
  };
  const auto mark_at = [&](auto address) { return run_of(1, address, 0, 0, 0); };
  code.load(run_of(kCount, 0, 0, 0, loaded));
  code.store(run_of(0, 0, 0, loaded, 0));
  add_ones();
  code.read({.wait = added, .dst = 5, .address = kSums, .bytes = 4});
  code.scalar({.op = arch::ScalarOp::mul, .dst = 5, .a = reg(5), .b = 4});
  code.store(mark_at(reg(5) + kResults));

  add_ones();
  code.load(run_of(1, kSums, kSums, added, loaded));
  auto scatter = mark_at(kResults);
  scatter.wait = loaded;
  scatter.global_stride[4] = 1;
  scatter.indexed = 1;
  scatter.indices = kSums;
  scatter.index_limit = kCount;
  code.store(scatter);

  add_ones();
  code.load(run_of(1, kSums, kSums + 4, added, loaded));
  constexpr uint32_t kJustTooMuch = INT32_MAX - 3 * kRounds + 1;
  code.vector({.wait = loaded, .out = kSums + 4, .inputs = 1, .in = {kSums + 4}},
              {{arch::LaneOp::iadd_checked, 0, {0, arch::LaneStep::kImmediate}, kJustTooMuch}});

  EXPECT_EQ(rig.run(code).fault, FaultCode::integer_overflow);
  rig.reset();
  std::vector<int32_t> marks(kCount);
  marks[kRounds] = marks[2 * kRounds] = 1;
  EXPECT_EQ(rig.download(kResults, kCount), marks);
  EXPECT_EQ(rig.download(kSums, kCount), std::vector<int32_t>(kCount, 3 * kRounds));
}

TEST_P(OnThreads, ALongCopyArrivesWhole) {
  constexpr int64_t kCount = 1'500'001;
  Rig rig("server");
  rig.upload(4, counting(kCount));
  ProgramBuilder code;
  code.load(run_of(kCount, 4, 0, 0, semaphores({0})));
  code.store(run_of(kCount, 1 << 24, 0, semaphores({0}), 0));
  EXPECT_EQ(rig.run(code).fault, FaultCode::none);
  EXPECT_TRUE(rig.download(1 << 24, kCount) == counting(kCount));
}

}  // namespace
}  // namespace tilery::testing
