#include <fmt/core.h>

#include <cstring>
#include <functional>
#include <map>
#include <vector>

#include "axi/read_channels.hpp"
#include "axi/write_channels.hpp"
#include "fails_with.hpp"
#include "tilery/arch/address.hpp"
#include "tilery/arch/chip.hpp"

namespace tilery::rtl {
namespace {

using simulator::Cycle;
using testing::ElementsAre;
using testing::Pair;

constexpr uint32_t kWidth = 16;

std::byte stored_at(uint64_t address) { return static_cast<std::byte>(address % 251); }

uint32_t length_of(uint64_t address, uint32_t bytes) {
  return (address % kWidth + bytes - 1) / kWidth;
}

/// A slave on `tiny` whose memory answers after `latency`. The test drives `core`.
struct Bench final : simulator::GlobalMemory {
  explicit Bench(uint64_t seed = 0)
      : reads(chip, *this, {seed, 0}),
        writes(chip, *this, {seed, 1}, [this](int64_t address, std::span<std::byte> bytes) {
          written[address].assign(bytes.begin(), bytes.end());
        }) {}

  Cycle read(Cycle at, int64_t address, std::byte* data, int64_t bytes) override {
    for (int64_t i = 0; i < bytes; ++i) data[i] = stored_at(address + i);
    return at + latency;
  }
  Cycle write(Cycle at, int64_t /*address*/, std::byte* /*data*/, int64_t /*bytes*/) override {
    return at + latency;
  }

  void ask(uint32_t id, uint64_t address, uint32_t bytes) {
    core.axi_arvalid = true;
    core.axi_arid = id;
    core.axi_araddr = address;
    core.axi_aruser = bytes;
    core.axi_arlen = length_of(address, bytes);
  }
  void announce(uint64_t address, uint32_t bytes) {
    core.axi_awvalid = true;
    core.axi_awaddr = address;
    core.axi_awuser = bytes;
    core.axi_awlen = length_of(address, bytes);
  }
  void give(uint16_t strobes, bool last, std::byte fill = {}) {
    core.axi_wvalid = true;
    core.axi_wlast = last;
    core.axi_wdata.fill(fill);
    std::memcpy(core.axi_wstrb.data(), &strobes, sizeof strobes);
  }

  void run(int cycles = 1) {
    for (; cycles > 0; --cycles, ++now) {
      reads.serve(now, core, pins);
      writes.serve(now, core, pins);
      core.axi_arvalid &= !pins.axi_arready;
      core.axi_awvalid &= !pins.axi_awready;
      core.axi_wvalid &= !pins.axi_wready;
      if (pins.axi_bvalid) responses.push_back(now);
      if (!pins.axi_rvalid) continue;
      beats.emplace_back(now, pins.axi_rid);
      auto& bytes = received[pins.axi_rid];
      bytes.insert(bytes.end(), pins.axi_rdata.begin(), pins.axi_rdata.begin() + kWidth);
      if (pins.axi_rlast) finished.push_back(pins.axi_rid);
    }
  }

  arch::ChipSpec chip = Chip::load("tiny").spec();
  ReadChannels reads;
  WriteChannels writes;
  Cycle latency = 10;
  Cycle now = 0;
  Outputs core{.axi_arsize = 4,
               .axi_arburst = 1,
               .axi_rready = true,
               .axi_awsize = 4,
               .axi_awburst = 1,
               .axi_bready = true};
  Inputs pins;

  std::vector<std::pair<Cycle, uint32_t>> beats;
  std::map<uint32_t, std::vector<std::byte>> received;
  std::vector<uint32_t> finished;
  std::vector<Cycle> responses;
  std::map<int64_t, std::vector<std::byte>> written;
};

TEST(AxiReads, TheLastBeatIsInTheCycleBeforeTheResponseIsBack) {
  Bench bench;
  bench.ask(3, 8, 32);
  bench.run(20);
  EXPECT_THAT(bench.beats, ElementsAre(Pair(7, 3), Pair(8, 3), Pair(9, 3)));
  EXPECT_THAT(bench.finished, ElementsAre(3));

  const std::vector<std::byte>& bytes = bench.received[3];
  int64_t telling = 0;
  for (size_t i = 0; i < bytes.size(); ++i) {
    if (i >= 8 && i < 40) {
      EXPECT_EQ(bytes[i], stored_at(i));
    } else if (bytes[i] == stored_at(i) || bytes[i] == std::byte{0}) {
      ++telling;
    }
  }
  EXPECT_LT(telling, 3) << "the bytes around a request are garbage";
}

TEST(AxiReads, AnotherIdPassesAndInterleavesButTheSameIdWaits) {
  Bench bench;
  bench.ask(1, 0, 16);
  bench.run();
  bench.ask(2, 0, 48);
  bench.run();
  bench.latency = 3;
  bench.ask(1, 16, 16);
  bench.run(20);
  EXPECT_THAT(bench.beats,
              ElementsAre(Pair(7, 2), Pair(8, 2), Pair(9, 1), Pair(10, 2), Pair(11, 1)));
  EXPECT_EQ(bench.received[1][16], stored_at(16));
}

TEST(AxiReads, StallsReorderIdsButKeepEachInOrder) {
  constexpr uint32_t kIds = 4;
  Bench bench(1);
  std::vector<uint32_t> asked;
  for (uint32_t i = 0; i < 200; ++i) {
    bench.ask(asked.emplace_back(i % kIds), i / kIds * 64, 64);
    while (bench.core.axi_arvalid) bench.run();
  }
  EXPECT_GT(bench.now, 200);
  bench.run(2000);
  EXPECT_NE(bench.finished, asked);
  EXPECT_THAT(bench.finished, testing::UnorderedElementsAreArray(asked));
  std::vector<std::byte> expected(200 / kIds * 64);
  bench.read(0, 0, expected.data(), std::ssize(expected));
  for (uint32_t id = 0; id < kIds; ++id) EXPECT_EQ(bench.received[id], expected);
}

TEST(AxiWrites, BIsInTheCycleBeforeTheResponseIsBackPlusAnyGap) {
  for (const int gap : {0, 3}) {
    Bench bench;
    bench.announce(14, 3);
    bench.run(2);
    bench.give(0xc000, false, std::byte{1});
    bench.run(1 + gap);
    bench.give(0x0001, true, std::byte{2});
    bench.run(20);
    EXPECT_THAT(bench.responses, ElementsAre(2 + 10 - 1 + gap));
    EXPECT_THAT(bench.written[14], ElementsAre(std::byte{1}, std::byte{1}, std::byte{2}));
  }
}

TEST(AxiWrites, DataMayComeFirstAndUnderStallsLandsOnlyWithB) {
  Bench bench(1);
  bench.give(0xffff, true);
  while (bench.core.axi_wvalid) bench.run();
  bench.announce(0, 16);
  while (bench.responses.empty()) {
    ASSERT_TRUE(bench.written.empty());
    ASSERT_LT(bench.now, 1000);
    bench.run();
  }
  EXPECT_EQ(bench.written[0].size(), 16);
}

void expect_violation(const char* channel, const char* rule,
                      const std::function<void(Bench&)>& spoil) {
  Bench bench;
  bench.ask(0, 0, 16);
  bench.announce(0, 16);
  bench.give(0xffff, true);
  spoil(bench);
  EXPECT_FAILS(bench.run(20), fmt::format("on {}:", channel), rule);
}

TEST(AxiRules, BadBurstsAreErrors) {
  expect_violation("AR", "INCR", [](Bench& b) { b.core.axi_arburst = 0; });
  expect_violation("AR", "width", [](Bench& b) { b.core.axi_arsize = 3; });
  expect_violation("AR", "empty", [](Bench& b) { b.core.axi_aruser = 0; });
  expect_violation("AR", "length", [](Bench& b) { b.core.axi_araddr = 1; });
  expect_violation("AR", "crosses", [](Bench& b) { b.ask(0, 255, 2); });
  expect_violation("AR", "outside", [](Bench& b) { b.ask(0, b.chip.dram.capacity, 1); });
  expect_violation("AW", "outside", [](Bench& b) { b.announce(arch::kSharedSramBase, 16); });
  expect_violation("W", "wlast", [](Bench& b) { b.give(0xffff, false); });
  expect_violation("W", "strobes", [](Bench& b) { b.give(0x7fff, true); });
  expect_violation("W", "strobes", [](Bench& b) { b.announce(0, 15); });
  expect_violation("R", "at once", [](Bench& b) { b.core.axi_rready = false; });
  expect_violation("B", "at once", [](Bench& b) { b.core.axi_bready = false; });
}

TEST(AxiRules, AnOfferStandsUntilItIsTaken) {
  Handshake<int> channel("AR");
  channel.offer(1, false);
  EXPECT_FAILS(channel.rest(), "valid fell");
  EXPECT_FAILS(channel.offer(2, true), "changed");
  EXPECT_TRUE(channel.offer(1, true));
  channel.rest();
}

}  // namespace
}  // namespace tilery::rtl
