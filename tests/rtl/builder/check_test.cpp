// What is refused before any work, and which sources a build is given.
#include "builder/sources.hpp"
#include "fails_with.hpp"
#include "fake_tools.hpp"

namespace tilery::rtl {
namespace {

class Check : public FakeTools {
 protected:
  template <class... Parts>
  void expect_refused(const Chip& chip, const Options& options, const Parts&... parts) {
    EXPECT_FAILS(check(chip, options), parts...);
    EXPECT_FAILS(open(chip, options), parts...);
    EXPECT_EQ(builds(), 0);
  }
};

TEST_F(Check, AllowsTinyAndEdgeAndBuildsNothing) {
  check(tiny);
  check(Chip::load("edge"), {.waves = folder / "a.fst"});
  EXPECT_EQ(builds(), 0);
}

TEST_F(Check, NamesEveryMissingToolAndItsPackage) {
  remove_tool("verilator");
  expect_refused(tiny, {}, "verilator on the PATH", "sudo apt-get install verilator");
  remove_tool("make");
  remove_tool("g++");
  set("SYSTEMC_INCLUDE", folder / "nowhere");
  expect_refused(tiny, {}, "nowhere", "sudo apt-get install verilator make g++ libsystemc-dev");
}

TEST_F(Check, OnlyWavesNeedZlib) {
  tool("g++", "g++ 12", "false");
  check(tiny);
  expect_refused(tiny, {.waves = folder / "a.fst"}, "zlib1g-dev");
}

TEST_F(Check, WavesNeedLz4FromVerilator5050) {
  tool("g++", "g++ 12", R"(case "$*" in *lz4.h*) false;; esac)");
  check(tiny, {.waves = folder / "a.fst"});
  verilator("5.050", "");
  check(tiny);
  expect_refused(tiny, {.waves = folder / "a.fst"}, "lz4.h", "install liblz4-dev");
}

TEST_F(Check, NeedsVerilator5006) {
  for (const char* old : {"4.228", "5.004", "nonsense"}) {
    verilator(old, "");
    expect_refused(tiny, {}, "5.006 or later", old);
  }
  for (const char* recent : {"5.006", "5.008", "5.048", "6.000"}) {
    verilator(recent, "");
    EXPECT_NO_THROW(check(tiny));
  }
}

TEST_F(Check, RefusesChipsThatAreTooLarge) {
  expect_refused(Chip::load("server"), {}, "'server' is too large", "16384", "4096", "'sim'");
  check(tiny.replace({{"network.port_width", "128 B/cycle"}, {"core.count", "64"}}));
  expect_refused(tiny.replace({{"network.port_width", "256 B/cycle"}}), {},
                 "network.port_width is 256 B/cycle");
  expect_refused(tiny.replace({{"core.count", "65"}}), {}, "core.count is 65");
  expect_refused(tiny.replace({{"core.vector.lanes", "1024"}}), {}, "core.vector.lanes");
}

TEST_F(Check, RefusesOptionsThatCannotWork) {
  expect_refused(tiny, {.platform = {.timing_only = true}}, "timing-only", "'sim'");
  expect_refused(tiny, {.waves = folder / "absent/a.fst"}, "absent/a.fst", "No such file");
  expect_refused(tiny, {.waves = folder / "my tools"}, "Is a directory");
  expect_refused(tiny.replace({{"core.count", "2"}}), {.waves = folder / "absent/a.fst"},
                 "a.core0.fst");
  expect_refused(tiny, {.sources = folder / "absent"}, "absent", "No such file");
  set("TILERY_RTL_SOURCES", folder / "my tools");
  expect_refused(tiny, {}, "my tools", "no tilery_core.sv");
}

TEST_F(Check, PackagesComeBeforeTheirUsers) {
  const std::vector<Source> mine = {{"tilery_core.sv"},
                                    {"b/b_pkg.sv"},
                                    {"a/a.sv"},
                                    {"common/z_pkg.sv"},
                                    {"a/a_pkg.sv"},
                                    {"notes.txt"},
                                    {"tilery_chip_pkg.sv", "stale"}};
  write_sources(folder / "mine", mine);
  write_design(folder / "out", design_sources(tiny.spec(), folder / "mine"));
  EXPECT_EQ(read("out/files.f"),
            "tilery_isa_pkg.sv\ntilery_chip_pkg.sv\ncommon/z_pkg.sv\na/a_pkg.sv\nb/b_pkg.sv\n"
            "a/a.sv\ntilery_core.sv\n");
  EXPECT_THAT(read("out/tilery_chip_pkg.sv"), testing::HasSubstr("MatrixRows"));
}

}  // namespace
}  // namespace tilery::rtl
