// The compiler's settings: the cache, the effort and pinned mappings.
#include <fmt/core.h>

#include <filesystem>

#include "compiling/cache.hpp"
#include "compiling/explanation.hpp"
#include "fails_with.hpp"
#include "scratch_folder.hpp"
#include "sdk/two_products.hpp"
#include "tilery/arch/files.hpp"
#include "tilery/arch/invariant.hpp"
#include "tilery/tilery.hpp"

namespace tilery {
namespace {

namespace fs = std::filesystem;
using Effort = CompilerSettings::Effort;
using testing::HasSubstr;

class Tuning : public testing::Test {
 protected:
  struct Run {
    Device device;
    Program program;
    Report report;
    std::vector<float> y;
  };

  Tuning() {
    if (const char* value = std::getenv("TILERY_CACHE_DIR")) usual_folder_ = value;
    setenv("TILERY_CACHE_DIR", (folder / "cache").c_str(), 1);
    unsetenv("TILERY_CACHE_MIB");
  }
  ~Tuning() override {
    setenv("TILERY_CACHE_DIR", usual_folder_.c_str(), 1);
    setenv("TILERY_CACHE_MIB", "0", 1);
  }

  /// The inputs are small whole numbers, so every order of summing gives the same result.
  [[nodiscard]] Run run(const CompilerSettings& settings = {}, Target target = Target::sim) const {
    const Device device = Device::open(chip, target, {.compiler = settings});
    const Program program = device.compile(graph);
    std::vector<Buffer> arguments;
    for (const Executable::Tensor& input : program.inputs()) {
      std::vector<float> values(input.type.elements());
      for (size_t i = 0; i < values.size(); ++i) values[i] = static_cast<float>(i * i % 7) - 2;
      arguments.push_back(device.upload(values, input.type.shape));
    }
    const Launch launch = device.launch(program, arguments);
    return {device, program, launch.report(), launch.wait().outputs[0].download<float>()};
  }

  [[nodiscard]] bool hits(const CompilerSettings& settings = {}) const {
    const Report report = run(settings).report;
    EXPECT_EQ(report.cache_hits + report.cache_misses, 1);
    return report.cache_hits == 1;
  }

  [[nodiscard]] std::vector<fs::path> entries() const {
    return {fs::directory_iterator(folder / "cache/executables"), {}};
  }

  [[nodiscard]] CompilerSettings with_file(const std::string& text) const {
    arch::write_file(folder / "m", text, "mappings");
    return {.mappings = folder / "m"};
  }
  /// `entries` begin on line 3.
  [[nodiscard]] CompilerSettings pinning(const std::string& entries) const {
    return with_file(
        fmt::format("tilery mappings 1\ngraph {}\n{}", compiler::graph_id(graph), entries));
  }

  [[nodiscard]] compiling::Explanation explain(const Run& done, const std::string& kernel) const {
    return compiling::Explanation::of(kernel, {{&graph, done.program.mappings(), done.report}},
                                      done.device, {});
  }

  test::ScratchFolder folder;
  Chip chip = Chip::load("tiny");
  Graph graph = test::two_products();

 private:
  std::string usual_folder_;
};

TEST_F(Tuning, SettingsAreCheckedAndReported) {
  EXPECT_FAILS(CompilerSettings::parse({{"compiler.effort", "9"}}), "normal, high or", "'9'");
  EXPECT_FAILS(CompilerSettings::parse({{"compiler.cache", "no"}}), "true or false");
  EXPECT_FAILS(CompilerSettings::parse({{"effort", "high"}}), "'effort'", "compiler.effort");
  const Report report = run(CompilerSettings::parse({{"compiler.cache", "false"}})).report;
  EXPECT_THAT(report.workload.to_json(), HasSubstr(R"("compiler.cache":"false")"));
  EXPECT_THAT(report.to_text(), HasSubstr("compiler.cache false"));
  EXPECT_FALSE(fs::exists(folder / "cache"));
}

TEST_F(Tuning, ACachedExecutableIsTheCompiledOne) {
  const Run first = run();
  const Run second = run();
  EXPECT_EQ(first.report.cache_misses, 1);
  EXPECT_EQ(Report::from_json(second.report.to_json()).cache_hits, 1);
  EXPECT_THAT((first.report + second.report).to_text(), HasSubstr("1 of 2 from the cache"));
  EXPECT_EQ(second.program.executable(), compile(graph, chip));
  EXPECT_EQ(second.program.mappings(), first.program.mappings());
  EXPECT_EQ(second.y, run({}, Target::cpu).y);
}

TEST_F(Tuning, TheKeyHoldsAllThatTheCompilerSees) {
  EXPECT_FALSE(hits());
  chip = chip.replace({{"name", "renamed"}});
  EXPECT_TRUE(hits());
  EXPECT_FALSE(hits({.cache = false}));
  EXPECT_FALSE(hits({.effort = Effort::high}));
  EXPECT_FALSE(hits(pinning("")));
  EXPECT_TRUE(hits(pinning("")));
  EXPECT_FALSE(hits(pinning("kernel contract_0\nmap tile=8x8x8")));
  for (const auto& setting : Chip::Settings{{"clock", "501 MHz"}, {"dram.channels", "2"}}) {
    chip = chip.replace({setting});
    EXPECT_FALSE(hits()) << setting.first;
  }
  graph = test::two_products(17);
  EXPECT_FALSE(hits());
}

TEST_F(Tuning, KeysThatTheCompilerDoesNotReadCompileNothing) {
  EXPECT_FALSE(hits());
  EXPECT_FALSE(hits({.effort = Effort::high}));
  const auto change = [&](const Chip::Settings& settings, bool only_simulations_see_them) {
    for (const auto& setting : settings) {
      chip = chip.replace({setting});
      const Run done = run();
      EXPECT_EQ(done.report.cache_hits, 1) << setting.first;
      EXPECT_EQ(done.program.executable(), compile(graph, chip)) << setting.first;
      EXPECT_NE(hits({.effort = Effort::high}), only_simulations_see_them) << setting.first;
    }
  };
  change({{"process.node", "16 nm"}, {"links.count", "3"}, {"links.latency", "7 us"}}, false);
  change({{"launch_latency", "77 us"}, {"host_link.bandwidth", "3 MB/s"}}, true);
}

TEST_F(Tuning, ADamagedEntryIsBuiltAgain) {
  EXPECT_FALSE(hits());
  const fs::path path = entries().at(0);
  const std::string whole = arch::read_file(path, "entry");
  std::string flipped = whole;
  flipped[whole.size() / 2] ^= 1;
  // Another key's entry under this name is what a collision of digests would leave.
  EXPECT_FALSE(hits({.effort = Effort::high}));
  const std::string other = arch::read_file(entries()[entries()[0] == path ? 1 : 0], "entry");
  for (const std::string& damaged : {std::string(), whole.substr(0, 100), flipped, other}) {
    arch::write_file(path, damaged, "entry");
    EXPECT_FALSE(hits());
    EXPECT_TRUE(hits());
  }
}

TEST_F(Tuning, ACacheThatCannotBeUsedIsNoError) {
  arch::write_file(folder / "cache", "", "file in the folder's place");
  EXPECT_FALSE(hits());
  EXPECT_FALSE(hits());
  fs::remove(folder / "cache");
  setenv("TILERY_CACHE_MIB", "0", 1);
  EXPECT_FALSE(hits());
  EXPECT_FALSE(fs::exists(folder / "cache"));
  setenv("TILERY_CACHE_MIB", "1 GiB", 1);
  EXPECT_FAILS(run(), "TILERY_CACHE_MIB", "'1 GiB'");
}

TEST_F(Tuning, TheLeastRecentlyUsedAreEvicted) {
  const compiler::Compilation entry{{}, std::string(1000, 'm')};
  const compiling::Cache cache(folder / "cache/executables", 3000);
  cache.keep("a", entry);
  cache.keep("b", entry);
  arch::write_file(folder / "cache/executables/killed.part", "", "draft");
  for (const fs::path& path : entries()) {
    fs::last_write_time(path, fs::last_write_time(path) - std::chrono::hours(2));
  }
  EXPECT_TRUE(cache.find("a"));
  cache.keep("c", entry);
  cache.keep("too large", {{}, std::string(3000, 'm')});
  EXPECT_TRUE(cache.find("a"));
  EXPECT_TRUE(cache.find("c"));
  EXPECT_EQ(entries().size(), 2);
}

TEST_F(Tuning, SavedMappingsGiveTheSameExecutable) {
  for (const char* name : {"tiny", "edge", "server"}) {
    chip = Chip::load(name);
    const Run tuned = run({.effort = Effort::high});
    const Run pinned = run(with_file(tuned.program.mappings()));
    pinned.device.check_mappings_used();
    EXPECT_EQ(pinned.program.executable(), tuned.program.executable()) << name;
    EXPECT_EQ(pinned.y, run({}, Target::cpu).y) << name;
  }
}

TEST_F(Tuning, APartialFilePinsOnlyItsKernels) {
  const Run usual = run();
  const Run edited = run(pinning("kernel contract_1 # slow\r\n\tmap  tile=2x3x5\r\n"));
  EXPECT_EQ(edited.report.kernels[0].mapping, usual.report.kernels[0].mapping);
  EXPECT_THAT(edited.report.kernels[1].mapping, HasSubstr("tile 2x3x(5)"));
  EXPECT_GT(edited.report.cycles(), usual.report.cycles());
  EXPECT_EQ(edited.y, usual.y);
}

TEST_F(Tuning, ABadEntryIsNamedByItsLine) {
  EXPECT_FAILS(run({.mappings = folder / "absent"}), "cannot read the mappings file", "absent");
  EXPECT_FAILS(run(with_file("# nothing")), "empty");
  EXPECT_FAILS(run(with_file("tilery graph 1")), "m:1:", "not a mappings file");
  EXPECT_FAILS(run(with_file("tilery mappings 2")), "m:1:", "version 2", "version 1");
  EXPECT_FAILS(run(with_file("tilery mappings 1\nkernel map_0")), "m:2:", "'graph'");
  EXPECT_FAILS(run(pinning("tile=1")), "m:3:", "'tile=1'");
  EXPECT_FAILS(run(pinning("map tile=1")), "m:3:", "must follow");
  EXPECT_FAILS(run(pinning("kernel first")), "m:3:", "not a kernel's name");
  EXPECT_FAILS(run(pinning("kernel contract_0\nkernel contract_0")), "m:4:", "m:3");
  EXPECT_FAILS(run(pinning("kernel contract_2")), "m:3:", "no kernel contract_2", "has 2");
  EXPECT_FAILS(run(pinning("kernel gather_1")), "m:3:", "no kernel gather_1", "contract_1");
  EXPECT_FAILS(run(pinning("kernel contract_0")), "m:3:", "1 'map' line");
  EXPECT_FAILS(run(pinning("kernel contract_0\nform odd")), "m:4:", "no variant 'odd'");
  EXPECT_FAILS(run(pinning("kernel contract_0\n\nmap tile=8x8")), "m:5:", "3 axes");
  graph = test::two_products(4096);
  EXPECT_FAILS(run(pinning("kernel contract_0\nmap tile=4096x48x32")), "m:4:", "cannot pin");
}

TEST_F(Tuning, MappingsForAnotherGraphAreNoticed) {
  const CompilerSettings settings = pinning("");
  graph = test::two_products(17);
  const Run done = run(settings);
  EXPECT_THAT(done.report.to_text(), HasSubstr("does not have the graph"));
  EXPECT_FAILS(done.device.check_mappings_used(), "m:2:", "another model");
}

TEST_F(Tuning, EffortPicksWhatSimulatesFastest) {
  graph = {};
  const Value x = graph.input("x", {DType::fp32, {12, 16}});
  graph.output("y", graph.contract("mk,kn->mn", x, graph.weight("w", {DType::fp32, {16, 16}})));
  int64_t fewest = std::numeric_limits<int64_t>::max();
  for (const Effort effort : {Effort::high, Effort::exhaustive}) {
    const Run done = run({.effort = effort});
    EXPECT_EQ(done.y, run({}, Target::cpu).y);
    const compiler::KernelAccount account = explain(done, "contract_0").account;
    const int64_t alone = present(account.chosen.simulated);
    EXPECT_LE(alone, fewest);
    fewest = alone;
    // The only kernel's trial differs from the launch in where DRAM's refreshes fall.
    EXPECT_NEAR(alone, done.report.cycles(), 0.2 * static_cast<double>(alone));
    ASSERT_FALSE(account.runners_up.empty());
    for (const auto& other : account.runners_up) EXPECT_GE(other.simulated.value_or(alone), alone);
  }
}

TEST_F(Tuning, ExhaustiveEffortRefusesALargeKernel) {
  graph = {};
  graph.set_source("large");
  const Value x = graph.input("x", {DType::bf16, {4096, 4096}});
  graph.output("y", graph.contract("mk,kn->mn", x, x));
  chip = Chip::load("server");
  const Device device = Device::open(chip, Target::sim, {.compiler = {Effort::exhaustive}});
  EXPECT_FAILS(device.compile(graph), "contract_0 in 'large'", "compiler.effort=high");
}

TEST_F(Tuning, TuningCanBeCancelled) {
  const Device device = Device::open(chip, Target::sim, {.compiler = {Effort::high}});
  int calls = 0;
  const Progress stop = [&](std::string_view phase, int64_t, int64_t) {
    return phase != "tune" || ++calls < 3;
  };
  EXPECT_THROW((void)device.compile(graph, stop), Cancelled);
  EXPECT_FALSE(fs::exists(folder / "cache"));
}

TEST_F(Tuning, AnExplanationHasTheRoofline) {
  const compiling::Explanation it = explain(run(), "1:contract_0");
  EXPECT_EQ(it.account.loop_nest.find("store"), std::string::npos);  // the result is resident
  EXPECT_EQ(it.account.min_dram_bytes, 4 * (16 * 32 + 32 * 48));
  // An 8x8 array takes four cycles for a row of fp32, at 500 MHz.
  EXPECT_EQ(it.account.peak_flops, 2 * 64 / 4.0 * 500e6);
  EXPECT_THAT(it.to_text(), HasSubstr("1,536"));  // 16 x 32 x 48 over 16 a cycle
  EXPECT_FALSE(it.account.chosen.simulated);
  for (const auto& other : it.account.runners_up) {
    EXPECT_GE(other.predicted, it.account.chosen.predicted);
  }
  EXPECT_FAILS(explain(run(), "2:contract_0"), "no kernel '2:contract_0'", "contract_0 (first)");
}

TEST(GraphId, DependsOnEveryAttributeButOnNoName) {
  const auto id = [](const char* name, int64_t axis) {
    Graph graph;
    graph.set_source(name);
    graph.output(name,
                 graph.reduce(ReduceOp::sum, graph.input(name, {DType::fp32, {8, 8}}), {axis}));
    return compiler::graph_id(graph);
  };
  EXPECT_EQ(id("a", 0), id("b", 0));
  EXPECT_NE(id("a", 0), id("a", 1));
}

}  // namespace
}  // namespace tilery
