// A Verilated core among the platform's other parts, and among other chips in one process.
#include <future>
#include <vector>

#include "builder/sources.hpp"
#include "fails_with.hpp"
#include "scratch_folder.hpp"
#include "simulator/rig.hpp"
#include "tilery/arch/files.hpp"
#include "tilery/rtl/rtl.hpp"

namespace tilery::testing {
namespace {

Chip tiny(const Chip::Settings& settings = {}) { return Chip::load("tiny").replace(settings); }

Code spinning(int64_t rounds) {
  return program(
      [&](ProgramBuilder& code) { code.loop(rounds, {}, [&] { code.set(5, reg(5) + 1); }); });
}

TEST(CoreAdapter, SignalsAndStuckCoresTakeTheSimulatorsCyclesAndCounts) {
  const auto player = [](int me) {
    return program([&](ProgramBuilder& code) {
      code.loop(10, {}, [&] {
        if (me == 1) code.sync({.wait = 1});
        code.loop(20, {}, [&] { code.set(5, 1); });
        code.read({.dst = 6, .address = 0});
        code.sync({.signal = 1, .scope = Scope::one, .core = 1 - me});
        if (me == 0) code.sync({.wait = 1});
      });
    });
  };
  for (const char* latency : {"1 cycles", "300 cycles"}) {
    const Chip chip =
        tiny({{"core.count", "2"}, {"network.latency", latency}, {"launch_latency", "1 ns"}});
    const Outcome simulated = Rig(simulator::open(chip)).run({player(0), player(1)});
    const Outcome real = Rig(rtl::open(chip)).run({player(0), player(1)});
    EXPECT_EQ(real.fault, FaultCode::none);
    EXPECT_GT(real[Counter::load_stall], 0);
    for (size_t i = 0; i < arch::kCounterNames.size(); ++i) {
      EXPECT_EQ(real.counters.values[i], simulated.counters.values[i])
          << arch::kCounterNames[i] << " at " << latency;
    }
  }
}

TEST(CoreAdapter, ARequestTakesEveryAlignedBeatThatItTouches) {
  const Code copies = program([](ProgramBuilder& code) {
    code.load(run_of(4, 0));
    code.load(run_of(4, 4, 16));
    code.store(run_of(8, 1036, 64));
  });
  const auto check = [&](std::unique_ptr<arch::Bus> bus) {
    const Outcome outcome = Rig(std::move(bus)).run({copies});
    const int64_t code_beats = (std::ssize(copies) + 1) / 2;
    EXPECT_EQ(outcome[Counter::network_in_busy], code_beats + 1 + 2);
    EXPECT_EQ(outcome[Counter::network_out_busy], 3);
  };
  check(simulator::open(tiny()));
  check(rtl::open(tiny()));
}

TEST(CoreAdapter, ChipsOnSeveralThreadsKeepTheirOwnMemories) {
  std::vector<std::future<Ints>> results;
  results.reserve(3);
  for (int value = 1; value <= 3; ++value) {
    results.push_back(std::async(std::launch::async, [value] {
      Rig rig(rtl::open(tiny()));
      rig.upload(0, {value, 9});
      rig.run({program([](ProgramBuilder& code) { code.load(run_of(1, 0)); })});
      rig.run({spinning(5000)});
      rig.reset();
      rig.run({program([](ProgramBuilder& code) { code.store(run_of(2, 0)); })});
      return rig.download(0, 2);
    }));
  }
  for (int value = 1; value <= 3; ++value) EXPECT_EQ(results[value - 1].get(), (Ints{value, 0}));
}

TEST(CoreAdapter, MemoriesStartAtZeroWhateverTheRegistersHold) {
  const int64_t words = tiny().spec().core.scratchpad.size / 4;
  for (uint64_t seed = 0; seed < 8; ++seed) {
    Rig rig(rtl::open(tiny(), {.register_seed = seed}));
    rig.upload(0, Ints(words, 1));
    rig.run({program([&](ProgramBuilder& code) { code.store(run_of(words, 0)); })});
    EXPECT_EQ(rig.download(0, words), Ints(words, 0)) << seed;
  }
}

class Spoilt : public ::testing::Test {
 protected:
  Spoilt() {
    rtl::write_design(folder / "sv", rtl::design_sources(tiny().spec(), ""));
    std::string top = arch::read_file(folder / "sv/tilery_core.sv", "source");
    const std::string slot = "assign mark_slot_o = ";
    top.insert(top.rfind("endmodule"), R"(
      always_ff @(posedge clk_i) begin
        if (rst_ni && argument1_i == 1 && trace_decode_o) $finish;
        if (rst_ni && argument1_i == 2 && trace_decode_o) $stop;
      end
      logic [3:0] never_reset_q;
      always_ff @(posedge clk_i) begin
        if (argument1_i == 8) never_reset_q <= '0;
      end
      logic ring;
      assign ring = argument1_i == 4 && !ring;
    )");
    top.insert(top.find(slot) + slot.size(), "argument1_i == 3 ? 24'(axi_rvalid_i) : ring ? '0 : ");
    const auto spoil = [&](const std::string& before, const std::string& after) {
      top.replace(top.find(before), before.size(), after);
    };
    spoil(".done_i(trace_done_o)", ".done_i(trace_done_o | 4'(argument1_i == 5))");
    spoil(".ar_ready_i(ar_ready[ByFetcher])",
          ".ar_ready_i(ar_ready[ByFetcher] || argument1_i == 6)");
    spoil(".ready_i(axi_arready_i)", ".ready_i(axi_arready_i && argument1_i != 6)");
    spoil(".valid_o(axi_arvalid_o)", ".valid_o(shown)");
    spoil("  read_beat_t r;",
          "  read_beat_t r; logic shown; assign axi_arvalid_o = shown && argument1_i != 6;");
    spoil("halted_i(halted_o)", "halted_i(halted_o && !(argument1_i == 7 && never_reset_q != 0))");
    arch::write_file(folder / "sv/tilery_core.sv", top, "source");
  }

  Rig open(const Chip& chip, uint64_t register_seed = 0) {
    return Rig(rtl::open(chip, {.register_seed = register_seed,
                                .waves = folder / "my waves.fst",
                                .sources = folder / "sv"}));
  }
  static Outcome run(Rig& rig, uint64_t spoiler) {
    arch::Command launch = rig.prepare({spinning(10)});
    launch.arguments[0] = spoiler;
    return rig.execute(launch);
  }

  test::ScratchFolder folder;
};

TEST_F(Spoilt, EachCoresWavesAreWholeOnceTheChipIsGone) {
  const Chip chip = tiny({{"core.count", "2"}});
  const std::vector<Code> cores{spinning(10), spinning(1000)};
  arch::write_file(folder / "my waves.core0.fst", "older", "waves");
  {
    Rig rig = open(chip);
    EXPECT_EQ(rig.run(cores).counters, Rig(rtl::open(chip)).run(cores).counters);
    EXPECT_EQ(arch::read_file(folder / "my waves.core0.fst", "waves"), "older");
  }

  // An FST header has its last time at byte 17, which is written on closing.
  const auto last_picosecond = [&](const std::string& name) {
    uint64_t time = 0;
    for (const unsigned char byte : arch::read_file(folder / name, "waves").substr(17, 8)) {
      time = time << 8 | byte;
    }
    return time;
  };
  constexpr uint64_t kPeriod = 2000;
  EXPECT_GT(last_picosecond("my waves.core0.fst"), 0);
  EXPECT_GT(last_picosecond("my waves.core1.fst"),
            last_picosecond("my waves.core0.fst") + 1000 * kPeriod);
}

TEST_F(Spoilt, ADesignThatStopsIsAnErrorAndTheChipLives) {
  Rig rig = open(tiny());
  for (const auto& [spoiler, reason] : {std::pair{1, "$finish at tilery_core.sv"},
                                        {2, "$stop at tilery_core.sv"},
                                        {3, "mark_slot_o depends combinationally"},
                                        {5, "the assertion u_queues.g_engine[0].u_queue."},
                                        {6, "the assertion u_read_arbiter."}}) {
    EXPECT_FAILS(run(rig, spoiler), "core 0", reason);
    rig.reset();
    EXPECT_EQ(run(rig, 0).fault, FaultCode::none);
  }
}

// The spoilt core fails to count its `halt` unless a register that it never resets is 0.
TEST_F(Spoilt, AMissingResetShowsAndFollowsTheSeed) {
  const auto instructions = [&](uint64_t seed, uint64_t spoiler) {
    Rig rig = open(tiny(), seed);
    return run(rig, spoiler)[Counter::instructions];
  };
  const int64_t right = instructions(0, 0);
  int wrong = 0;
  for (uint64_t seed = 0; seed < 16; ++seed) {
    const int64_t counted = instructions(seed, 7);
    EXPECT_EQ(instructions(seed, 7), counted);
    wrong += counted == right ? 0 : 1;
  }
  EXPECT_GE(wrong, 12);  // 15 on average
}

TEST_F(Spoilt, LogicThatNeverSettlesEndsOnlyItsOwnChip) {
  Rig rig = open(tiny());
  EXPECT_FAILS(run(rig, 4), "stopped for good", "converge");
  rig.reset();
  EXPECT_FAILS(run(rig, 0), "stopped for good");
  EXPECT_EQ(Rig(rtl::open(tiny())).run({spinning(10)}).fault, FaultCode::none);
}

}  // namespace
}  // namespace tilery::testing
