// `edge` with sixteen cores in four rows. Its ports and links carry 64 bytes a cycle.
#include "simulator/timing/stopwatch.hpp"

namespace tilery::testing {
namespace {

constexpr int64_t kHop = 3;
constexpr int64_t kLinkBytes = 64;

Chip::Settings sixteen_cores(const char* topology = "mesh") {
  return {{"core.count", "16"},
          {"network.topology", topology},
          {"network.hop_latency", std::to_string(kHop) + " cycles"}};
}

/// From core 0.
constexpr int64_t hops_to(int64_t core) { return core % 4 + core / 4; }

arch::CopyFields<arch::Operand> to_cores(int64_t bytes, arch::Operand first, int64_t last = 0) {
  auto store = rows_of(1, bytes, 0, arch::kPeerScratchpadBase + (1 << 19));
  store.core = first;
  store.last_core = last;
  return store;
}

/// The cycles that a launch takes for 64 KiB more, with `body(bytes)` on the first `cores`.
int64_t cycles_for_64_kib(const char* topology, size_t cores,
                          const std::function<void(ProgramBuilder&, int64_t)>& body) {
  const auto cycles = [&](int64_t bytes) {
    return measure([&](ProgramBuilder& code) { body(code, bytes); }, sixteen_cores(topology), cores)
        .cycles();
  };
  return cycles(128 << 10) - cycles(64 << 10);
}

TEST(MeshTiming, AStoreToACoreTakesItsHopsEachWay) {
  for (const int64_t core : {1, 3, 4, 10, 15}) {
    const Body body = [&](ProgramBuilder& code) { code.store(to_cores(256, core)); };
    // The engine 2, its transfer port 4, its slot 2, its port 4, the network 10, a register, the
    // receiver's transfer port 4, the network 10, and 1 to finish.
    EXPECT_EQ(measure(body, sixteen_cores("crossbar")).elapsed(), 38);
    EXPECT_EQ(measure(body, sixteen_cores()).elapsed(), 38 + 2 * kHop * hops_to(core));
  }
}

TEST(MeshTiming, BanksLieAtTheRoutersAndChannelsBeyondTheEdges) {
  const auto added = [](int64_t address, bool stores) {
    const Body body = [&](ProgramBuilder& code) {
      stores ? code.store(rows_of(1, 256, 0, address)) : code.load(rows_of(1, 256, 0, address));
    };
    Chip::Settings mesh = sixteen_cores();
    Chip::Settings crossbar = sixteen_cores("crossbar");
    mesh["dram.refresh"] = crossbar["dram.refresh"] = "none";
    // A burst a cycle, so that no time is rounded.
    mesh["dram.channel_bandwidth"] = crossbar["dram.channel_bandwidth"] = "32 GB/s";
    return measure(body, mesh).elapsed() - measure(body, crossbar).elapsed();
  };
  for (const bool stores : {false, true}) {
    for (const int64_t bank : {0, 6, 15})
      EXPECT_EQ(added(kSram + 256 * bank, stores), 2 * kHop * hops_to(bank));
    // Four channels: two on each side, at rows 1 and 3.
    EXPECT_EQ(added(0, stores), 2 * kHop * (1 + 1));
    EXPECT_EQ(added(3 * 256, stores), 2 * kHop * (4 + 3));
  }
}

TEST(MeshTiming, ASignalTakesItsHops) {
  const auto round_trip = [](const char* topology) {
    std::vector<Code> cores(16, program([](ProgramBuilder& /*code*/) {}));
    cores[0] = between_marks([](ProgramBuilder& code) {
      code.sync({.signal = 1, .engine = Engine::store, .scope = Scope::one, .core = 14});
      code.sync({.wait = 1, .engine = Engine::store});
    });
    cores[14] = program(
        [](ProgramBuilder& code) { code.sync({.wait = 1, .signal = 1, .scope = Scope::one}); });
    return Rig("edge", sixteen_cores(topology)).run(cores).marked();
  };
  EXPECT_EQ(round_trip("mesh") - round_trip("crossbar"), 2 * kHop * hops_to(14));
}

TEST(MeshTiming, TheBisectionIsOneLinkInEachRow) {
  // Eight cores each store across the middle: the western half eastwards, or the northern
  // southwards.
  for (const int64_t distance : {2, 8}) {
    const auto body = [&](ProgramBuilder& code, int64_t bytes) {
      code.scalar({.op = arch::ScalarOp::bit_and, .dst = 5, .a = reg(4), .b = distance});
      code.scalar({.op = arch::ScalarOp::equal, .dst = 5, .a = reg(5)});
      code.loop(reg(5), {}, [&] { code.store(to_cores(bytes, reg(4) + distance)); });
    };
    EXPECT_NEAR(cycles_for_64_kib("mesh", 16, body), 8.0 * 65536 / (4 * kLinkBytes), 20);
    EXPECT_NEAR(cycles_for_64_kib("crossbar", 16, body), 65536.0 / kLinkBytes, 20);
  }
}

TEST(MeshTiming, AMulticastCrossesEachLinkOnce) {
  const auto links_crossed = [](int64_t first, int64_t last, int64_t stride) {
    auto store = to_cores(4096, first, last);
    store.core_stride = stride;
    const Timed timed = measure([&](ProgramBuilder& code) { code.store(store); }, sixteen_cores());
    return static_cast<double>(timed.marked(Counter::network_hop_bytes)) / 4096;
  };
  EXPECT_EQ(links_crossed(0, 15, 1), 15);
  EXPECT_EQ(links_crossed(0, 3, 1), 3);
  EXPECT_EQ(links_crossed(2, 14, 4), 2 + 3);
  // The diagonal: along the row, and down three columns.
  EXPECT_EQ(links_crossed(0, 15, 5), 3 + 1 + 2 + 3);
  const auto to_all = [](ProgramBuilder& code, int64_t bytes) {
    code.store(to_cores(bytes, 0, 15));
  };
  EXPECT_EQ(cycles_for_64_kib("mesh", 1, to_all), 65536 / kLinkBytes);
}

}  // namespace
}  // namespace tilery::testing
