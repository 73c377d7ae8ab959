#include <gmock/gmock.h>

#include "simulator/timing/stopwatch.hpp"

namespace tilery::testing {
namespace {

using ::testing::AllOf;
using ::testing::Ge;
using ::testing::Le;

/// One channel that moves a 32-byte burst a cycle. Rows are 2 KiB. Rows 0 and 31 share a bank.
/// It has no bank groups, and no limits but those that a test sets. A batch is 128 bursts.
Chip::Settings plain_dram(Chip::Settings settings = {}) {
  settings.insert({{"dram.channels", "1"},
                   {"dram.channel_bandwidth", "32 GB/s"},
                   {"dram.read_latency", "10 ns"},
                   {"dram.activate_time", "20 ns"},
                   {"dram.precharge_time", "30 ns"},
                   {"dram.row_active_time", "40 ns"},
                   {"dram.turnaround_time", "8 ns"},
                   {"dram.bank_groups", "1"},
                   {"dram.activate_gap", "0 ns"},
                   {"dram.activate_window", "0 ns"},
                   {"dram.read_recovery_time", "0 ns"},
                   {"dram.write_recovery_time", "0 ns"},
                   {"dram.write_to_read_time", "0 ns"},
                   {"dram.read_queue_time", "1 us"},
                   {"dram.write_queue_time", "171 ns"},
                   {"dram.refresh", "none"}});
  return settings;
}

/// Reads 256 bytes from each of these rows, waiting for each or not.
Timed read_rows(const std::vector<int64_t>& rows, bool one_at_a_time,
                Chip::Settings settings = {}) {
  settings["core.requests_in_flight"] = one_at_a_time ? "1" : "64";
  return measure(
      [&](ProgramBuilder& code) {
        for (const int64_t row : rows) code.load(rows_of(1, 256, 0, 2048 * row));
      },
      plain_dram(settings));
}

// Network 10, CL 10, 8 bursts, network 10, network port 4 and transfer port 4.
constexpr int64_t kHit = 46;
constexpr int64_t kClosed = kHit + 20;       // and tRCD
constexpr int64_t kConflict = kClosed + 30;  // and tRP
// The load engine's own stages, which it overlaps from one request to the next.
constexpr int64_t kStages = 2;

TEST(DramTiming, ARowIsClosedOpenOrInTheWay) {
  EXPECT_EQ(read_rows({0}, true).elapsed(), kStages + kClosed);
  const Timed timed = read_rows({0, 0, 31}, true);
  EXPECT_EQ(timed.elapsed(), kStages + kClosed + kHit + kConflict);
  EXPECT_EQ(timed.marked(Counter::dram_row_hits), 1);
  EXPECT_EQ(timed.marked(Counter::dram_row_misses), 2);
  EXPECT_EQ(timed.marked(Counter::dram_busy), 3 * 8);
  EXPECT_EQ(timed.marked(Counter::dram_stall), 20 + 50);
}

TEST(DramTiming, BanksWorkInParallelButARowStaysOpenForItsActiveTime) {
  EXPECT_EQ(read_rows({0, 1}, false).elapsed(), kStages + kClosed + 8);
  EXPECT_EQ(read_rows({0, 31}, false).elapsed(), kStages + 40 + kConflict);
  // The third passes the second, which is waiting for its bank, and follows it through the port.
  EXPECT_EQ(read_rows({0, 31, 1}, false).elapsed(), kStages + 40 + kConflict + 4);
}

TEST(DramTiming, SmallRequestsOfTwoCoresReachABankInTurn) {
  // Each core reads its own row of one bank. They start within a few cycles of each other, so most
  // of the 128 requests find the other's row open.
  const Timed timed = measure(
      [&](ProgramBuilder& code) {
        code.scalar({.op = arch::ScalarOp::mul, .dst = 5, .a = reg(4), .b = 31 * 2048});
        code.load({.global = reg(5), .size = {64}, .global_stride = {2}, .local_stride = {1}});
      },
      plain_dram(), 2);
  EXPECT_GE(timed[Counter::dram_row_misses], 64);
}

TEST(DramTiming, MovesWholeBursts) {
  const Timed timed = measure(
      [](ProgramBuilder& code) {
        code.load(rows_of(1, 2, 0, 31));
        code.store(rows_of(1, 1, 0, 4096, 64));
      },
      plain_dram());
  EXPECT_EQ(timed.marked(Counter::dram_read_bytes), 64);
  EXPECT_EQ(timed.marked(Counter::dram_write_bytes), 32);
}

TEST(DramTiming, RefreshStopsAllBanksOrOne) {
  const auto elapsed = [](const std::string& refresh) {
    return measure([](ProgramBuilder& code) { code.load(rows_of(4096, 256, 256, 0)); },
                   plain_dram({{"dram.refresh", refresh},
                               {"dram.refresh_interval", "1 us"},
                               {"dram.refresh_time", "180 ns"}}))
        .elapsed();
  };
  constexpr int64_t kBursts = 4096 * 8;
  EXPECT_EQ(elapsed("none"), kStages + kClosed - 8 + kBursts);
  // Of every 1,000 cycles, 180 go to the refresh and 20 to opening a row again. A request that has
  // started may run on for up to 8.
  EXPECT_THAT(elapsed("all-bank"), AllOf(Ge(kBursts * 1000 / 808), Le(kBursts * 1000 / 800 + 300)));
  // Other banks hide a refresh, but for the last. The requests that pass it, one in 8 cycles, then
  // take 4 each in the transfer port.
  EXPECT_THAT(elapsed("per-bank"),
              AllOf(Ge(kBursts), Le(kBursts + kStages + kClosed + 200 + 200 / 8 * 4)));
}

TEST(DramTiming, TurnsRoundBeforeAndAfterABatchOfWrites) {
  const Body body = [](ProgramBuilder& code) {
    code.load(rows_of(200, 256, 0, 0));
    code.store(rows_of(16, 256, 0, 2048, 256));
  };
  // The reads outlast the writes, which make one batch. Each stream stays in one row.
  // The pins idle for the turnaround before it, and after it for tWTR and CL.
  constexpr int64_t kBusy = kStages + kClosed - 8 + (200 + 16) * 8;
  EXPECT_EQ(measure(body, plain_dram()).elapsed(), kBusy + 8 + 10);
  EXPECT_EQ(measure(body, plain_dram({{"dram.write_to_read_time", "25 ns"}})).elapsed(),
            kBusy + 8 + 25 + 10);
}

/// The cycles that one more unit of work adds to a launch, once 320 are under way.
double cycles_each(const std::function<void(ProgramBuilder&, int64_t)>& work,
                   const Chip::Settings& settings) {
  const auto cycles = [&](int64_t count) {
    return measure([&](ProgramBuilder& code) { work(code, count); }, plain_dram(settings)).cycles();
  };
  return static_cast<double>(cycles(1600) - cycles(320)) / 1280;
}

TEST(DramTiming, ABankGroupIsSlowerThanThePins) {
  const Chip::Settings groups{
      {"dram.bank_groups", "4"}, {"dram.group_read_gap", "2"}, {"dram.group_write_gap", "3"}};
  // The last of a lone request's 8 bursts comes 7 cycles later.
  EXPECT_EQ(read_rows({0}, true, groups).elapsed(), kStages + kClosed + 7);
  const auto loads = [](int64_t pitch) {
    return [=](ProgramBuilder& code, int64_t count) { code.load(rows_of(count, 256, pitch, 0)); };
  };
  const auto stores = [](int64_t pitch) {
    return [=](ProgramBuilder& code, int64_t count) {
      code.store(rows_of(count, 256, pitch, 0, 256));
    };
  };
  // One block again and again, and then consecutive ones, which take turns among the groups.
  EXPECT_EQ(cycles_each(loads(0), groups), 2 * 8);
  EXPECT_EQ(cycles_each(stores(0), groups), 3 * 8);
  EXPECT_EQ(cycles_each(loads(256), groups), 8);
  EXPECT_NEAR(cycles_each(stores(256), groups), 8, 0.1);
}

TEST(DramTiming, RowsOpenNoFasterThanTrrdAndTfawAllow) {
  const auto one_burst_of_each_row = [](ProgramBuilder& code, int64_t count) {
    code.load(rows_of(count, 32, 2048, 0));
  };
  const auto each = [&](const char* gap, const char* window) {
    return cycles_each(
        one_burst_of_each_row,
        {{"dram.banks", "256"}, {"dram.activate_gap", gap}, {"dram.activate_window", window}});
  };
  EXPECT_NEAR(each("12 ns", "0 ns"), 12, 0.05);
  EXPECT_NEAR(each("12 ns", "64 ns"), 64 / 4.0, 0.05);
  // The fifth row opens a window after the first, and the fourth before that need not.
  const Chip::Settings window{{"dram.activate_window", "100 ns"}};
  EXPECT_EQ(read_rows({0, 1, 2, 3}, false, window).elapsed(), kStages + kClosed + 3 * 8);
  EXPECT_EQ(read_rows({0, 1, 2, 3, 4}, false, window).elapsed(), kStages + 100 + kClosed);
}

TEST(DramTiming, ARowRecoversBeforeItCloses) {
  // The last of 8 reads is asked for 20 + 7 cycles after its row opens.
  EXPECT_EQ(read_rows({0, 31}, false, {{"dram.read_recovery_time", "50 ns"}}).elapsed(),
            kStages + 27 + 50 + kConflict);
  // A batch each, to two rows of a bank in turn: its bursts, tWR, tRP, tRCD and the latency.
  const auto batches = [](ProgramBuilder& code, int64_t count) {
    code.loop(count / 2, {}, [&] { code.store(rows_of(2, 256, 31 * 2048, 0, 256)); });
  };
  EXPECT_EQ(cycles_each(batches,
                        {{"dram.write_recovery_time", "50 ns"}, {"dram.write_queue_time", "8 ns"}}),
            8 + 50 + 30 + 20 + 10);
}

TEST(DramTiming, AReadThatWaitsInAFullQueueHoldsUpOtherBanks) {
  // The third enters only when the second starts, after tRAS, tRP and tRCD.
  EXPECT_EQ(read_rows({0, 31, 1}, false, {{"dram.read_queue_time", "8 ns"}}).elapsed(),
            kStages + 40 + 30 + 20 + kClosed);
}

TEST(DramTiming, ACopyTurnsRoundForEveryBatch) {
  const auto copy = [](ProgramBuilder& code, int64_t count) {
    code.load(rows_of(count, 256, 0, 0));
    code.store(rows_of(count, 256, 0, 2048, 256));
  };
  // Sixteen reads, sixteen writes, and the two idle times.
  EXPECT_NEAR(cycles_each(copy, {}), (2 * 16 * 8 + 8 + 10) / 16.0, 0.1);
}

/// The share of the pins' bandwidth that every core reaches by running `body`. `r5` is the start of
/// 16 MiB of its own.
double efficiency(const std::string& preset, int64_t bytes_each, const Body& body,
                  const Chip::Settings& settings = {}) {
  const arch::ChipSpec chip = Chip::load(preset).replace(settings).spec();
  Rig rig(preset, settings, {.timing_only = true});
  ProgramBuilder code;
  code.scalar({.op = arch::ScalarOp::mul, .dst = 5, .a = reg(4), .b = 1 << 24});
  code.mark(0);
  body(code);
  const Outcome outcome = rig.run(std::vector(chip.core.count, code.finish()));
  EXPECT_EQ(outcome.fault, FaultCode::none);
  const int64_t now = static_cast<int64_t>(rig.bus().read_register(arch::kCounterWindow));
  const double seconds = static_cast<double>(now - outcome.marks[0][Counter::cycles]) / chip.clock;
  return static_cast<double>(bytes_each * chip.core.count) / seconds / chip.dram_bandwidth();
}

constexpr int64_t kStream = 8 << 20;
void read_stream(ProgramBuilder& code) { code.load(rows_of(kStream / 4096, 4096, 4096, reg(5))); }
void write_stream(ProgramBuilder& code) {
  code.store(rows_of(kStream / 4096, 4096, 4096, reg(5) + kStream, 4096));
}

TEST(DramBandwidth, ConcurrentStreamsComeCloseToThePins) {
  for (const char* preset : {"edge", "server"}) {
    EXPECT_THAT(efficiency(preset, kStream, read_stream), AllOf(Ge(0.88), Le(1))) << preset;
    EXPECT_THAT(efficiency(preset, kStream, write_stream), AllOf(Ge(0.85), Le(1))) << preset;
    const Body both = [](ProgramBuilder& code) {
      read_stream(code);
      write_stream(code);
    };
    // Ramulator 2 copies at 78% on LPDDR5, and at 81% on HBM3.
    EXPECT_THAT(efficiency(preset, 2 * kStream, both), AllOf(Ge(0.73), Le(0.86))) << preset;
  }
}

TEST(DramBandwidth, PerBankRefreshCostsWhatItsQueueCannotHide) {
  // Real HBM streams at about 92%.
  EXPECT_THAT(efficiency("server", kStream, read_stream), AllOf(Ge(0.9), Le(0.94)));
  EXPECT_GE(efficiency("server", kStream, read_stream, {{"dram.read_queue_time", "1 us"}}), 0.98);
}

TEST(DramBandwidth, HoldsForAnyNumberOfChannelsAndPowerOfTwoStrides) {
  for (const char* channels : {"2", "3"}) {
    EXPECT_GE(efficiency("edge", kStream, read_stream, {{"dram.channels", channels}}), 0.88);
  }
  EXPECT_GE(efficiency("datacenter", kStream, read_stream), 0.88);  // it has 96
  for (const int64_t pitch : {1024, 8192, 65536}) {
    const Body body = [&](ProgramBuilder& code) { code.load(rows_of(4096, 256, pitch, reg(5))); };
    EXPECT_GE(efficiency("edge", 4096 * 256, body), 0.75) << pitch;
  }
}

TEST(DramBandwidth, AScatteredReadIsSlowerThanASequentialOne) {
  const auto gather = [](int64_t bytes) {
    return efficiency("edge", 8192 * bytes, [&](ProgramBuilder& code) {
      code.load({.type = Type::uint8,
                 .size = {bytes, 1, 1, 1, 8192},
                 .global_stride = {1, 0, 0, 0, bytes},
                 .local_stride = {1},
                 .indexed = 1,
                 .indices = 4096,
                 .index_limit = 1 << 22});
    });
  };
  // A row opens every tRRD = 5 ns at best, which gives half of the pins' burst every
  // 2.5 ns. With 4 bytes used of each burst of 32, an eighth of that is left.
  EXPECT_THAT(gather(32), AllOf(Ge(0.3), Le(0.5)));
  EXPECT_LE(gather(4), 0.5 / 8);
}

TEST(SharedSramTiming, CoresContendForBanks) {
  const Body body = [](ProgramBuilder& code) { code.load(rows_of(1024, 256, 256, kSram)); };
  const Chip::Settings one_bank{{"shared_sram.banks", "1"}};
  // A request holds a bank for 4 cycles, as it does its own core's port.
  const auto launch = [&](const Chip::Settings& settings, size_t cores) {
    return measure(body, settings, cores).cycles();
  };
  EXPECT_NEAR(launch(one_bank, 4) - launch(one_bank, 1), 3 * 4096, 100);
  EXPECT_NEAR(launch({}, 4) - launch({}, 1), 0, 150);
  EXPECT_EQ(measure(body, one_bank, 4)[Counter::shared_sram_busy], 4 * 4096);
}

TEST(SharedSramTiming, APowerOfTwoStrideUsesEveryBank) {
  const Body body = [](ProgramBuilder& code) { code.load(rows_of(256, 256, 16 * 256, kSram)); };
  // One bank alone would take 16 cycles a request; the port takes 4.
  EXPECT_LE(measure(body, {{"shared_sram.bank_width", "16 B/cycle"}}).elapsed(), 256 * 4 + 70);
}

// A command's 64 bytes take a round trip of 2 x 500 cycles, and 4 at 16 bytes a cycle.
constexpr int64_t kCommand = 1004;

TEST(HostLinkTiming, CopiesRunAtItsBandwidth) {
  Rig rig("edge");
  constexpr int64_t kBytes = 1 << 20;
  // The last request takes 10 + (4 + 6) + 10 cycles after it arrives, or the first before it
  // leaves.
  const Outcome up = rig.copy(arch::Command::to_device, kSram, nullptr, kBytes);
  EXPECT_EQ(up.cycles(), kCommand + 1000 + kBytes / 16 + 30);
  EXPECT_EQ(up[Counter::host_link_busy], 4 + kBytes / 16);
  EXPECT_EQ(up[Counter::host_link_bytes], kBytes);
  const Outcome down = rig.copy(arch::Command::to_host, kSram, nullptr, kBytes);
  EXPECT_EQ(down.cycles(), kCommand + 30 + kBytes / 16 + 500);
  EXPECT_EQ(down[Counter::host_link_stall], 30);
}

TEST(HostLinkTiming, WaitsForASlowerDram) {
  Rig rig("edge",
          plain_dram({{"dram.channel_bandwidth", "8 GB/s"}, {"dram.write_queue_time", "684 ns"}}));
  constexpr int64_t kBytes = 1 << 20;
  const Outcome up = rig.copy(arch::Command::to_device, 0, nullptr, kBytes);
  // The first batch of 16 writes takes 256 cycles to arrive.
  EXPECT_NEAR(up.cycles(), kCommand + 1000 + 256 + kBytes / 8.0, 100);
  EXPECT_GT(up[Counter::host_link_stall], kBytes / 20);
}

TEST(LaunchTiming, IsTheCommandTheLatencyAFetchAndTheHalt) {
  Rig rig("edge", plain_dram());
  ProgramBuilder code;
  const Outcome outcome = rig.run(code);
  // One burst from a closed row, and a cycle from the buffer to the decoder.
  constexpr int64_t kFetch = 10 + 20 + 10 + 1 + 10 + 1 + 1;
  EXPECT_EQ(outcome.cycles(), kCommand + 1000 + kFetch + 1);
  EXPECT_EQ(outcome[Counter::fetch_stall], kFetch);
}

}  // namespace
}  // namespace tilery::testing
