#include "tilery/arch/chip.hpp"

#include <filesystem>
#include <nlohmann/json.hpp>

#include "fails_with.hpp"
#include "scratch_folder.hpp"
#include "tilery/arch/chip_setting.hpp"
#include "tilery/arch/files.hpp"
#include "tilery/arch/units.hpp"

namespace tilery::test {
namespace {

Chip edge_with(const Chip::Settings& settings) { return Chip::load("edge").replace(settings); }

std::string write(const ScratchFolder& folder, const std::string& name, std::string_view text) {
  arch::write_file(folder / name, text, "chip file");
  return folder / name;
}

TEST(Chip, PresetsHaveTheirPublishedRates) {
  const auto json = [](const char* name) {
    return nlohmann::json::parse(Chip::load(name).to_json());
  };
  // 2 x cores x rows x columns x clock.
  EXPECT_DOUBLE_EQ(json("tiny")["peak_flops"]["bf16"], 64e9);
  EXPECT_DOUBLE_EQ(json("edge")["peak_flops"]["bf16"], 8.192e12);
  EXPECT_DOUBLE_EQ(json("edge")["peak_flops"]["fp32"], 2.048e12);
  EXPECT_DOUBLE_EQ(json("edge")["peak_flops"]["int8"], 16.384e12);
  EXPECT_DOUBLE_EQ(json("server")["peak_flops"]["bf16"], 393.216e12);
  EXPECT_DOUBLE_EQ(json("tiny")["dram_bandwidth"], 25.6e9);
  EXPECT_DOUBLE_EQ(json("edge")["dram_bandwidth"], 51.2e9);
  EXPECT_DOUBLE_EQ(json("server")["dram_bandwidth"], 1638.4e9);
  EXPECT_EQ(json("server")["dram"]["capacity"], int64_t{48} << 30);
  EXPECT_EQ(json("server")["dram"]["refresh"], "per-bank");
}

TEST(Chip, MergesOverAChainOfBases) {
  const ScratchFolder folder;
  std::filesystem::create_directory(folder / "caf\u00e9 chips");
  write(folder, "caf\u00e9 chips/wide.toml", "base = 'edge'\ncore.matrix = { rows = 64 }\n");
  const Chip chip =
      Chip::load(write(folder, "mine.toml",
                       "\xef\xbb\xbf"
                       "base = 'caf\u00e9 chips/wide.toml'\r\nclock = '1.2 GHz'\r\n"));
  EXPECT_EQ(chip.name(), "mine");
  EXPECT_EQ(chip.spec().clock, 1.2e9);
  EXPECT_EQ(chip.spec().core.matrix.rows, 64);
  EXPECT_EQ(chip.spec().core.matrix.columns, 32);
}

TEST(Chip, ReadsUnitsAsPeopleTypeThem) {
  for (const char* clock : {"1GHz", "1000 MHz", "1 ghz", " 1e9 Hz ", "1\u00a0GHz"}) {
    EXPECT_EQ(edge_with({{"clock", clock}}).spec().clock, 1e9) << clock;
  }
  EXPECT_EQ(edge_with({{"dram.capacity", "1.5 GiB"}}).spec().dram.capacity, 3 << 29);
  EXPECT_EQ(edge_with({{"dram.capacity", "2 GB"}}).spec().dram.capacity, 2000000000);
  EXPECT_EQ(edge_with({{"launch_latency", "2 \u00b5s"}}).spec().launch_latency, 2e-6);
  EXPECT_EQ(edge_with({{"shared_sram.size", "0"}}).spec().shared_sram.size, 0);
}

// Multiplying would make 4.1 GHz a bit less than 4100 MHz, and so another chip.
TEST(Chip, AQuantityIsTheSameInEveryUnit) {
  EXPECT_EQ(edge_with({{"clock", "4.1 GHz"}}).spec().clock, 4100000000.0);
  EXPECT_EQ(edge_with({{"launch_latency", "0.0139 us"}}).spec().launch_latency, 13.9e-9);
  for (int megahertz = 1000; megahertz < 10000; ++megahertz) {
    const std::string digits = std::to_string(megahertz);
    const std::string text = digits.substr(0, 1) + "." + digits.substr(1) + "GHz";
    ASSERT_EQ(arch::parse_quantity(text, arch::Unit::hertz), megahertz * 1e6) << text;
  }
  EXPECT_THAT(edge_with({{"dram.kind", "ddr5"}}).to_toml(), testing::HasSubstr("\"14.14 ns\""));
  EXPECT_FAILS(arch::parse_quantity("1e300 TiB", arch::Unit::bytes), "out of range");
  EXPECT_FAILS(edge_with({{"clock", "1,200 MHz"}}), "comma");
}

TEST(Chip, SurvivesARoundTripThroughToml) {
  for (const Chip& chip : {Chip::load("server"), edge_with({{"clock", "1234567891 Hz"},
                                                            {"core.matrix.types", "int8, bf16"},
                                                            {"name", "a \"b\""},
                                                            {"dram.kind", "gddr6"}})}) {
    EXPECT_EQ(Chip::parse(chip.to_toml()).to_json(), chip.to_json());
  }
}

TEST(Chip, ANewDramKindBringsItsTimingsUnlessOverridden) {
  const auto dram = edge_with({{"dram.kind", "hbm3"}, {"dram.banks", "32"}}).spec().dram;
  EXPECT_EQ(dram.channel_bandwidth, 25.6e9);
  EXPECT_EQ(dram.banks, 32);
  EXPECT_EQ(dram.channels, 4);
  EXPECT_EQ(Chip::load("server").replace({{"dram.kind", "hbm3"}}).spec().dram.refresh, "per-bank");
}

TEST(Chip, AFileOrAReportOfVersion1TakesTheNewTimingsFromItsKind) {
  const Chip server = Chip::load("server");
  EXPECT_EQ(Chip::parse("format_version = 1\nbase = 'server'").spec().dram.bank_refresh_time,
            200e-9);
  auto stored = nlohmann::json::parse(server.to_json());
  for (const char* key : {"bank_refresh_time", "bank_groups", "activate_window"}) {
    stored["dram"].erase(key);
  }
  EXPECT_EQ(arch::write_chip_json(arch::read_chip_json(stored.dump())), server.to_json());

  // It had one key for the time of either kind of refresh.
  stored["dram"]["refresh_time"] = 100e-9;
  EXPECT_EQ(arch::read_chip_json(stored.dump()).dram.bank_refresh_time, 100e-9);
  const auto per_bank = [&](const Chip::Settings& settings) {
    return server.replace(settings).spec().dram.bank_refresh_time;
  };
  EXPECT_EQ(per_bank({{"dram.refresh_time", "100 ns"}}), 100e-9);
  EXPECT_EQ(per_bank({{"dram.refresh_time", "100 ns"}, {"dram.bank_refresh_time", "50 ns"}}),
            50e-9);
}

TEST(Chip, WithoutChannelsHasOnlyItsSharedSram) {
  const Chip chip = edge_with({{"dram.channels", "0"}});
  EXPECT_EQ(chip.spec().dram.capacity, 0);
  EXPECT_EQ(chip.spec().memory_capacity(), 8 << 20);
  EXPECT_EQ(Chip::parse(chip.to_toml()).to_json(), chip.to_json());
  EXPECT_EQ(chip.replace({{"dram.channels", "2"}}).spec().memory_capacity(), int64_t{8} << 30);
  EXPECT_FAILS(chip.replace({{"shared_sram.size", "0"}}), "shared_sram.size", "no DRAM");
  EXPECT_FAILS(edge_with({{"dram.capacity", "0"}}), "dram.capacity", "dram.channels");
}

TEST(Chip, AChangedChipSaysSoInItsName) {
  EXPECT_EQ(edge_with({{"core.count", "4"}}).name(), "edge");
  EXPECT_EQ(edge_with({{"core.count", "2"}}).replace({{"clock", "2 GHz"}}).name(),
            "edge (modified)");
  EXPECT_EQ(edge_with({{"core.count", "2"}, {"name", "half"}}).name(), "half");
}

TEST(Chip, TheStampHoldsSizesButNotSpeeds) {
  const Chip::Settings stamp = Chip::load("edge").stamp();
  EXPECT_EQ(edge_with({{"clock", "2 GHz"}, {"dram.channels", "2"}}).stamp(), stamp);
  EXPECT_NE(edge_with({{"core.scratchpad.size", "2 MiB"}}).stamp(), stamp);
}

TEST(Chip, NamesTheNearestKey) {
  EXPECT_FAILS(edge_with({{"core.cuont", "2"}}), "core.cuont", "'core.count'");
  EXPECT_FAILS(edge_with({{"scratchpad.size", "2 MiB"}}), "'core.scratchpad.size'");
  EXPECT_FAILS(edge_with({{"dram.chanels", "2"}}), "'dram.channels'");
  EXPECT_FAILS(Chip::parse("base = 'edge'\n[core.matrix]\ncolums = 8"),
               ":3:", "core.matrix.columns");
}

TEST(Chip, RefusesWrongUnits) {
  EXPECT_FAILS(edge_with({{"clock", "1 GiB"}}), "clock", "'GiB' is the wrong unit", "GHz");
  EXPECT_FAILS(edge_with({{"clock", "1000"}}), "unit is missing");
  EXPECT_FAILS(edge_with({{"host_link.bandwidth", "100 Gb/s"}}), "wrong unit");
  EXPECT_FAILS(edge_with({{"core.count", "2.5"}}), "whole number");
  EXPECT_FAILS(edge_with({{"clock", "nan GHz"}}), "expected a number");
  EXPECT_FAILS(edge_with({{"dram.kind", "ddr9"}}), "ddr9", "hbm3");
  EXPECT_FAILS(edge_with({{"core.matrix.types", "fp6"}}), "fp6", "bf16");
}

TEST(Chip, RefusesImpossibleSizes) {
  EXPECT_FAILS(edge_with({{"core.count", "0"}}), "core.count", "from 1 to 1024");
  EXPECT_FAILS(edge_with({{"dram.capacity", "-1 GiB"}}), "dram.capacity");
  EXPECT_FAILS(edge_with({{"dram.capacity", "1e300 TiB"}}), "dram.capacity");
  EXPECT_FAILS(edge_with({{"core.vector.lanes", "48"}}), "core.vector.lanes", "power of two");
  EXPECT_FAILS(edge_with({{"core.matrix.rows", "1024"}, {"core.matrix.columns", "1024"}}),
               "core.scratchpad.size", "1024x1024", "4 MiB");
  EXPECT_FAILS(edge_with({{"network.request_size", "4 KiB"}}), "dram.row_size");
  EXPECT_FAILS(edge_with({{"network.request_size", "2 KiB"}, {"network.port_width", "4 B/cycle"}}),
               "network.request_size", "at most 256 times network.port_width");
}

TEST(Chip, RefusesBadFiles) {
  const ScratchFolder folder;
  write(folder, "a.toml", "base = 'b.toml'");
  EXPECT_FAILS(Chip::load(write(folder, "b.toml", "base = 'a.toml'")), "leads back to itself");
  EXPECT_FAILS(Chip::load("egde"), "egde", "tiny, edge, server");
  EXPECT_FAILS(Chip::load(folder / ""), "not a regular file");
  EXPECT_FAILS(Chip::parse("clock = '1 GHz'"), "does not set", "base");
  EXPECT_FAILS(Chip::parse("base = 'edge'\nclock = 1 GHz"), ":2:", "needs quotes");
  EXPECT_FAILS(Chip::parse("[core\ncount = 2"), ":1:", "table header");
  EXPECT_FAILS(Chip::parse("format_version = 3\nbase = 'edge'"), "reads versions 1 to 2");
  EXPECT_FAILS(Chip::parse(std::string(100000, '#')), "at most");
}

}  // namespace
}  // namespace tilery::test
