// Stores from core to core, and signals to a group.
#include "conformance/target_rig.hpp"

namespace tilery::testing {
namespace {

constexpr int64_t kPeer = arch::kPeerScratchpadBase;

class PeerStores : public ::testing::TestWithParam<const char*> {
 protected:
  static constexpr int kCores = 6;
  TargetRig rig_{{{"core.count", std::to_string(kCores)}, {"network.topology", GetParam()}}};

  /// What each core's scratchpad holds, from a launch of its own.
  std::vector<Ints> scratchpads(int64_t address, int64_t count) {
    constexpr int64_t kResults = 1 << 20;
    const Code dump = program([&](ProgramBuilder& code) {
      code.scalar({.op = arch::ScalarOp::mul, .dst = 5, .a = reg(4), .b = 4 * count});
      code.store(run_of(count, reg(5) + kResults, address));
    });
    EXPECT_EQ(rig_.run(std::vector(kCores, dump)).fault, FaultCode::none);
    std::vector<Ints> all;
    all.reserve(kCores);
    for (int core = 0; core < kCores; ++core)
      all.push_back(rig_.download(kResults + 4 * count * core, count));
    return all;
  }
};
INSTANTIATE_TEST_SUITE_P(Topologies, PeerStores, ::testing::Values("crossbar", "mesh"));

TEST_P(PeerStores, ReachEveryReceiverButTheSenderWhetherRunningHaltedOrIdle) {
  constexpr int64_t kCount = 150;
  rig_.upload(0, counting(kCount));
  const Code halted = program([](ProgramBuilder& /*code*/) {});
  const Code running = program([](ProgramBuilder& code) { code.sync({.wait = 1}); });
  const Code sender = program([&](ProgramBuilder& code) {
    code.load(run_of(kCount, 0, 0, 0, 2));
    auto store = run_of(kCount, kPeer + 1004, 0, 2);
    store.last_core = 5;
    code.store(store);
    // These fields mean nothing to a load.
    code.load({.local = 4096, .core = 1, .last_core = 2, .core_stride = 3});
    code.sync({.signal = 1, .engine = Engine::store, .scope = Scope::one, .core = 1});
  });
  const Outcome outcome = rig_.run({halted, running, sender});
  ASSERT_EQ(outcome.fault, FaultCode::none);
  // A load and a store at the sender, the second load's word, and a copy in each of five cores.
  EXPECT_EQ(outcome[Counter::scratchpad_bytes], 4 * (7 * kCount + 1));

  Ints expected = counting(kCount);
  expected.insert(expected.begin(), 0);
  expected.push_back(0);
  std::vector all(kCores, expected);
  all[2] = Ints(kCount + 2);
  EXPECT_EQ(scratchpads(1000, kCount + 2), all);
}

TEST_P(PeerStores, TakeAnyTileToASpacedGroup) {
  rig_.upload(0, counting(12));
  std::vector<Code> cores(kCores, program([](ProgramBuilder& /*code*/) {}));
  cores[0] = program([](ProgramBuilder& code) {
    code.load(run_of(12, 0, 0, 0, 2));
    // Three rows of four, transposed into rows of four places, without the first column.
    code.store({.wait = 2,
                .global = kPeer + 512,
                .size = {3, 4},
                .global_stride = {1, 4},
                .local_stride = {4, 1},
                .begin = {0, 1},
                .core = 1,
                .last_core = 4,
                .core_stride = 2});
    code.sync({.signal = 1,
               .engine = Engine::store,
               .scope = Scope::group,
               .core = 1,
               .last_core = 4,
               .core_stride = 2});
  });
  cores[1] = cores[3] = program([](ProgramBuilder& code) {
    code.vector({.wait = 1,
                 .size = {16},
                 .out = 512,
                 .out_type = Type::int32,
                 .out_stride = {1},
                 .inputs = 1,
                 .in = {512},
                 .in_type = {Type::int32},
                 .in_stride = {1}},
                {{.op = LaneOp::iadd}});
  });
  ASSERT_EQ(rig_.run(cores).fault, FaultCode::none);
  std::vector all(kCores, Ints(16));
  all[1] = all[3] = {0, 0, 0, 0, 4, 12, 20, 0, 6, 14, 22, 0, 8, 16, 24, 0};
  EXPECT_EQ(scratchpads(512, 16), all);
}

TEST_P(PeerStores, ShareTheTransferPortAndTheSectionsWithAllElse) {
  constexpr int64_t kEach = 101;
  rig_.upload(0, counting(kCores * kEach));
  // All gather each other's parts, in the section that their own loads and lanes are writing.
  const Code code = program([&](ProgramBuilder& code) {
    code.scalar({.op = arch::ScalarOp::mul, .dst = 5, .a = reg(4), .b = 4 * kEach});
    code.load(run_of(kEach, reg(5), reg(5), 0, 2));
    auto store = run_of(kEach, reg(5) + kPeer, reg(5), 2);
    store.last_core = kCores - 1;
    code.store(store);
    code.loop(12, {}, [&] {
      code.load(run_of(64, 0, 3000));
      code.vector({.size = {128}, .out = 3500, .out_stride = {1}});
    });
  });
  ASSERT_EQ(rig_.run(std::vector(kCores, code)).fault, FaultCode::none);
  EXPECT_EQ(scratchpads(0, kCores * kEach), std::vector(kCores, counting(kCores * kEach)));
  EXPECT_EQ(scratchpads(3000, 64), std::vector(kCores, counting(64)));
}

TEST_P(PeerStores, RaceWithWhatTheReceiverDoesUnlessASignalOrdersThem) {
  const auto sender = [](int64_t wait, int64_t signal) {
    return program([&](ProgramBuilder& code) {
      auto store = run_of(4, kPeer + 60, 0, wait);
      store.core = 1;
      code.store(store);
      code.sync({.signal = signal, .engine = Engine::store, .scope = Scope::one, .core = 1});
    });
  };
  for (const int64_t semaphore : {0, 1}) {
    const FaultCode expected = semaphore != 0 ? FaultCode::none : FaultCode::race;
    const Code reads_late = program([&](ProgramBuilder& code) {
      code.loop(500, {}, [] {});
      code.store(run_of(16, 4096, 0, semaphore));
    });
    const Outcome outcome = rig_.run({sender(0, semaphore), reads_late});
    EXPECT_EQ(outcome.fault, expected);
    if (semaphore == 0) {
      EXPECT_EQ(outcome.value, 60);
      EXPECT_EQ(outcome.other_site, (Site{0, Engine::store, 0}));
    }
    const Code reads_early = program([&](ProgramBuilder& code) {
      code.store(run_of(16, 4096));
      code.sync({.signal = semaphore, .engine = Engine::store, .scope = Scope::one});
    });
    EXPECT_EQ(rig_.run({sender(semaphore, 0), reads_early}).fault, expected);
  }
  const Code idle = program([](ProgramBuilder& /*code*/) {});
  EXPECT_EQ(rig_.run({sender(0, 0), idle, sender(0, 0)}).fault, FaultCode::race);
}

}  // namespace
}  // namespace tilery::testing
