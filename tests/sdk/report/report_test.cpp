#include <cmath>
#include <sstream>

#include "fails_with.hpp"
#include "report/format.hpp"
#include "report/weighted_sum.hpp"
#include "tilery/arch/invariant.hpp"
#include "tilery/tilery.hpp"

namespace tilery {
namespace {

using arch::Counter;
using testing::ElementsAre;
using testing::HasSubstr;

Report::Kernel kernel(const std::string& name, int64_t cores, Counter busy, int64_t busy_cycles) {
  Report::Kernel made{.name = name, .source = "net." + name, .cores = cores, .flops = 500};
  made.counters[Counter::cycles] = 1000;
  made.counters[Counter::dram_read_bytes] = 64;
  made.counters[Counter::dram_write_bytes] = 32;
  made.counters[busy] = busy_cycles;
  return made;
}

std::shared_ptr<const arch::ChipSpec> spec_of(const std::string& preset) {
  return std::make_shared<arch::ChipSpec>(Chip::load(preset).spec());
}

// On edge: 1 GHz, 4 cores, 4 DRAM channels and 16 banks of shared SRAM.
Report sample() {
  Report report{
      .target = Target::sim,
      .chip = spec_of("edge"),
      .workload = {.model = "net", .inputs = std::vector<Workload::Input>{{"x", "bf16", {2, 3}}}},
      .launches = 1,
      .setup_runs = 1,
      .setup_cycles = 70,
      .transfer_cycles = 500,
      .transfer_bytes = 12,
      .kernels = {kernel("conv", 4, Counter::matrix_busy, 3600),
                  kernel("fc", 4, Counter::dram_busy, 3000)},
      .compile_seconds = 0.25,
      .simulate_seconds = 1.5};
  for (const Report::Kernel& each : report.kernels) report.counters += each.counters;
  return report;
}

TEST(Report, DerivesItsFigures) {
  const Report report = sample();
  EXPECT_DOUBLE_EQ(report.seconds(), 2e-6);
  EXPECT_DOUBLE_EQ(report.end_to_end_seconds(), 2.5e-6);
  EXPECT_EQ(report.flops(), 1000);
  EXPECT_EQ(report.dram_bytes(), 192);
  EXPECT_THAT(report.utilisation(), testing::Contains(testing::FieldsAre("matrix", 0.45)));
  EXPECT_THAT(report.utilisation(), testing::Contains(testing::FieldsAre("dram", 0.375)));
}

TEST(Report, BoundIsTheBusiestResourceOfTheCoresUsed) {
  const auto bound = [](int64_t cores, Counter busy, int64_t cycles) {
    return sample().bound(kernel("k", cores, busy, cycles));
  };
  EXPECT_EQ(bound(1, Counter::vector_busy, 900), "vector");
  EXPECT_EQ(bound(4, Counter::vector_busy, 900), "latency");
  EXPECT_EQ(bound(1, Counter::dram_busy, 1999), "latency");
  EXPECT_EQ(bound(1, Counter::dram_busy, 2000), "dram");
  EXPECT_EQ(bound(4, Counter::shared_sram_busy, 7999), "latency");
  EXPECT_EQ(bound(4, Counter::shared_sram_busy, 8000), "shared_sram");
  EXPECT_EQ(bound(2, Counter::network_out_busy, 1500), "network");
  EXPECT_EQ(bound(2, Counter::scratchpad_busy, 1500), "scratchpad");
  EXPECT_EQ(bound(2, Counter::sequencer_busy, 1500), "sequencer");
  EXPECT_EQ(bound(2, Counter::load_busy, 2000), "latency");
  Report::Kernel both = kernel("k", 4, Counter::matrix_busy, 3000);
  both.counters[Counter::dram_busy] = 3001;
  EXPECT_EQ(sample().bound(both), "dram");
}

TEST(Report, AddsUpAndMergesRepeatedKernels) {
  Report other = sample();
  other.kernels[1].mapping = "another shape";
  other.host_ops = {"aten.sort"};
  other.check = {"eager", 0.5, 0.1};
  Report first = sample();
  first.check = {"eager", 0.75, 1};
  const Report sum = Report() + first + other + other;
  EXPECT_EQ(sum.launches, 3);
  EXPECT_EQ(sum.cycles(), 6000);
  EXPECT_EQ(sum.setup_runs, 3);
  EXPECT_EQ(sum.setup_cycles, 210);
  EXPECT_EQ(sum.flops(), 3000);
  EXPECT_DOUBLE_EQ(sum.end_to_end_seconds(), 7.5e-6);
  const auto launches = [](int64_t count) {
    return testing::Field(&Report::Kernel::launches, count);
  };
  EXPECT_THAT(sum.kernels, ElementsAre(launches(3), launches(1), launches(2)));
  EXPECT_THAT(sum.host_ops, ElementsAre("aten.sort"));
  EXPECT_FALSE(sum.complete());
  EXPECT_EQ(sum.check, other.check);
}

TEST(Report, KeepsLookAlikesOfOneLaunchApartAndAddsToItself) {
  Report report = sample();
  report.kernels[1] = report.kernels[0];
  report += report;
  ASSERT_EQ(report.kernels.size(), 2U);
  EXPECT_EQ(report.kernels[0].cycles(), 2000);
  EXPECT_EQ(report.kernels[1].cycles(), 2000);
}

TEST(Report, TheSumOfNothingIsIncompleteAndChangesNothing) {
  EXPECT_FALSE(Report().complete());
  EXPECT_EQ(Report().seconds(), 0);
  EXPECT_THAT(Report().to_text(), HasSubstr("Nothing ran"));
  EXPECT_EQ((sample() + Report()).to_json(), sample().to_json());
  EXPECT_EQ((Report() + sample()).to_json(), sample().to_json());
}

TEST(Report, RefusesToMixChipsOrTargets) {
  EXPECT_FAILS(sample() + Report{.chip = spec_of("tiny")}, "'edge' and 'tiny'");
  EXPECT_FAILS(sample() + Report{.target = Target::cpu}, "'cpu'", "'sim'");
}

// Four `server` chips: 32 cores, 256 DRAM channels and 8 one-way links.
Report ring_of_four(const Report::Kernel& only) {
  return {.target = Target::sim,
          .chip = spec_of("server"),
          .num_chips = 4,
          .launches = 1,
          .counters = only.counters,
          .kernels = {only}};
}

TEST(Report, IdleChipsArePricedButInNoShare) {
  Report report = ring_of_four(kernel("k", 8, Counter::matrix_busy, 12000));
  const Report all_working = report;
  const Plan chosen{.tp = 2, .idle = 2};
  // At 1.5 GHz.
  report.plans = {{chosen, {{chosen, 1500, 3000}, {{.tp = 2, .dp = 2}, 4500}}}};
  report.kernels[0].chips = 2;
  EXPECT_THAT(report.utilisation(), testing::Contains(testing::FieldsAre("matrix", 0.75)));
  EXPECT_EQ(report.bound(), "matrix");
  EXPECT_EQ(present(report.cost()).build_usd.typical,
            present(all_working.cost()).build_usd.typical);
  for (const char* words :
       {"Plan: tp=2,idle=2", "2 of the 4 chips are idle", "over 2 working chips"}) {
    EXPECT_THAT(report.to_text(), HasSubstr(words));
  }
  EXPECT_THAT(report.to_text(),
              testing::ContainsRegex("1 us +2 us +tp=2,idle=2 +.chosen.\n +3 us +- +tp=2,dp=2"));

  const Report stored = Report::from_json(report.to_json());
  EXPECT_EQ(stored.plans, report.plans);
  EXPECT_EQ(stored.kernels, report.kernels);
  Report pinned = report;
  pinned.plans[0].weighed.clear();
  EXPECT_EQ((pinned + report).plans, report.plans);
  Report other = all_working;
  other.plans = {{{.tp = 4}}};
  const Report sum = report + other;
  EXPECT_EQ(sum.working_chips(), 4);
  EXPECT_EQ(sum.bound(sum.kernels.at(0)), "matrix");
  EXPECT_EQ(sum.bound(sum.kernels.at(1)), "latency");
}

TEST(Report, SharesAreOfAllTheChips) {
  const Report report = ring_of_four(kernel("k", 8, Counter::matrix_busy, 24000));
  EXPECT_THAT(report.utilisation(), testing::Contains(testing::FieldsAre("matrix", 0.75)));
  EXPECT_EQ(report.bound(kernel("k", 8, Counter::matrix_busy, 15999)), "latency");
  EXPECT_THAT(report.to_text(), testing::ContainsRegex("on 4 'server' chips.*of 6.55 TB/s"));
  EXPECT_EQ(Report::from_json(report.to_json()).num_chips, 4);
  EXPECT_EQ((Report() + report + Report()).num_chips, 4);
  Report pair = report;
  pair.num_chips = 2;
  EXPECT_FAILS(report + pair, "numbers of chips", "4 and 2");
}

TEST(Report, LinksCanBeTheBound) {
  Report report = ring_of_four(kernel("all_reduce", 8, Counter::link_busy, 7200));
  EXPECT_THAT(report.utilisation(), testing::Contains(testing::FieldsAre("link", 0.9)));
  EXPECT_EQ(report.bound(), "link");
  EXPECT_THAT(report.to_text(), HasSubstr("100.0% of the run is bound by link"));

  Report::Kernel waiting = kernel("all_reduce", 8, Counter::link_bytes, 64);
  EXPECT_EQ(report.bound(waiting), "link");
  waiting.counters[Counter::matrix_busy] = 30000;
  EXPECT_EQ(report.bound(waiting), "matrix");
  report.kernels.insert(report.kernels.end(), 2, waiting);
  EXPECT_EQ(report.bound(), "matrix");
  EXPECT_EQ(sample().utilisation().back().name, "dram");  // one chip has no link
}

TEST(Report, IsPricedWithTheSettingsGiven) {
  const Report report = sample();
  const Cost usual = present(report.cost());
  EXPECT_DOUBLE_EQ(usual.average_watts.typical * 2.5e-6, usual.energy_joules.typical);
  EXPECT_LT(usual.area_mm2.low, usual.area_mm2.typical);
  EXPECT_GT(usual.area_mm2.high, usual.area_mm2.typical);
  const Report dearer = report.priced(CostSettings::parse({{"cost.dram.lpddr5.price", "6.83"}}));
  EXPECT_NEAR(present(dearer.cost()).build_usd.typical - usual.build_usd.typical, 8, 1e-9);

  const CostSettings bad = CostSettings::parse({{"cost.electricity", "-1"}});
  EXPECT_FAILS(bad.check(), "electricity", "negative");
  EXPECT_FALSE(report.priced(bad).cost());
  EXPECT_THAT(report.priced(bad).to_json(), HasSubstr("electricity cannot be negative"));
  EXPECT_FALSE(Report().cost());
}

Report with_kernels(const std::vector<std::pair<std::string, int64_t>>& cycles) {
  Report report = sample();
  report.counters = {};
  report.kernels.clear();
  for (const auto& [name, count] : cycles) {
    report.kernels.push_back(kernel(name, 4, Counter::cycles, count));
    report.counters += report.kernels.back().counters;
  }
  return report;
}

auto took(const std::string& name, int64_t cycles) {
  return testing::AllOf(testing::Field(&Report::Kernel::name, name),
                        testing::Property(&Report::Kernel::cycles, cycles));
}

TEST(WeightedSum, ExtrapolatesFromOneLayerAndTwo) {
  const Report one = with_kernels({{"first", 1000}, {"head", 300}});
  const Report two = with_kernels({{"first", 1000}, {"second", 900}, {"head", 300}});
  const Report sum = report::weighted_sum({{two, 31}, {one, -30}});
  EXPECT_THAT(sum.kernels,
              ElementsAre(took("first", 1000), took("second", 27900), took("head", 300)));
  EXPECT_EQ(sum.cycles(), 29200);
  EXPECT_EQ(sum.flops(), 33 * 500);
  EXPECT_EQ(sum.dram_bytes(), 33 * 96);
  EXPECT_EQ(sum.transfer_cycles, 500);
  EXPECT_EQ(sum.simulate_seconds, 3);
}

TEST(WeightedSum, KernelsAddUpAfterRounding) {
  const Report sum = report::weighted_sum({{with_kernels({{"a", 101}, {"b", 11}}), 0.5}});
  EXPECT_EQ(sum.cycles(), 56);
  EXPECT_THAT(sum.kernels, ElementsAre(took("a", 50), took("b", 6)));
}

TEST(WeightedSum, FoldsKernelsThatDoNotCancel) {
  const Report before = with_kernels({{"old_name", 100}});
  const Report after = with_kernels({{"long", 5000}, {"new_name", 110}});
  const Report sum = report::weighted_sum({{after, 1}, {before, -1}});
  EXPECT_THAT(sum.kernels, ElementsAre(took("long", 5000), took("other kernels", 10)));
  EXPECT_EQ(Report::from_json(sum.to_json()).cycles(), 5010);
  EXPECT_FAILS(report::weighted_sum({{before, 1}, {after, -1}}), "negative");
  EXPECT_FAILS(report::weighted_sum({{before, 1e30}}), "too large");
  EXPECT_FAILS(report::weighted_sum({{before, std::nan("")}}), "nan");
}

TEST(Report, RoundTripsThroughJson) {
  Report full = sample();
  full.host_ops = {"aten.sort"};
  full.notes = {"a \"note\""};
  full.unseen_work = full.timing_only = true;
  full.check = {"eager", std::nan(""), 3e-4};
  for (const Report& report : {full, Report(), Report{.target = Target::cpu, .launches = 2}}) {
    const Report back = Report::from_json(report.to_json());
    EXPECT_EQ(back.to_json(), report.to_json());
    EXPECT_EQ(back.to_text(), report.to_text());
    EXPECT_EQ((back + report).launches, 2 * report.launches);
  }
}

TEST(Report, JsonHasThePromisedKeys) {
  const std::string json = sample().to_json();
  for (const char* entry :
       {R"("format_version": 1)", "tilery_version", R"("target": "sim")", "workload", "host_ops",
        R"("complete": true)", "peak_flops", "dram_bandwidth", R"("cycles": 2000)",
        R"("seconds": 2e-06)", R"("end_to_end_seconds": 2.5e-06)", R"("flops": 1000)",
        R"("dram_bytes": 192)", R"("source": "net.fc")", R"("bound": "dram")",
        R"("compile_seconds": 0.25)", R"("simulate_seconds": 1.5)"}) {
    EXPECT_THAT(json, HasSubstr(entry));
  }
}

TEST(Report, RefusesBadJson) {
  const auto read_with = [](const std::string& from, const std::string& to) {
    std::string json = sample().to_json();
    return Report::from_json(json.replace(json.find(from), from.size(), to));
  };
  EXPECT_FAILS(Report::from_json("[1"), "not a JSON object");
  EXPECT_FAILS(Report::from_json("{}"), "not a Tilery report", "format_version");
  EXPECT_FAILS(Report::from_json(std::string(100000, '[')), "nests");
  EXPECT_FAILS(read_with(R"("format_version": 1)", R"("format_version": 2)"), "version 2");
  EXPECT_FAILS(read_with(R"("launches": 1)", R"("launches": -1)"), "'launches'");
  EXPECT_FAILS(read_with(R"("clock")", R"("click")"), "chip", "clock");
  EXPECT_FAILS(read_with(R"("model": "net")", R"("model": 5)"), "workload.model");
  EXPECT_FAILS(Workload::from_json("resnet"), "workload");
}

TEST(Report, OpensWithoutTheKeysThatCameLater) {
  std::string json = sample().to_json();
  for (const std::string key : {"num_chips", "cache_hits", "matrix_type", "link_bytes"}) {
    for (size_t at = 0; (at = json.find('"' + key + '"')) != std::string::npos;) json[at + 1] = '_';
  }
  const Report back = Report::from_json(json);
  EXPECT_EQ(back.num_chips, 1);
  EXPECT_EQ(back.kernels, sample().kernels);
}

TEST(Workload, KeepsEveryKeyOfItsJson) {
  const std::string json = R"({"model":"m","inputs":[],"options":{"a":null,"b":true,"c":"d"},)"
                           R"("mappings":["line"],"batch":2,"recipe":{"model":"m"}})";
  EXPECT_EQ(Workload::from_json(json).to_json(), json);
  EXPECT_EQ(Workload::from_json(json).batch, 2);
}

TEST(ReportText, OpensWithTheVerdict) {
  Report report = sample();
  report.check = {"eager PyTorch", 2.1e-6, 3e-4};
  std::ostringstream out;
  out << report;
  EXPECT_THAT(out.str(),
              testing::StartsWith(
                  "net ran wholly on the chip 'edge' (target sim), in 1 launch.\n"
                  "Error against eager PyTorch: 2.1e-06, within the tolerance of 0.0003.\n"));
  EXPECT_THAT(out.str(), testing::ContainsRegex("x bf16\\[2, 3\\].*2 us +2,000 cycles at 1 GHz.*"
                                                "matrix +45.0%.*50.0% +1 us +dram +net.fc +fc"));
  report.host_ops = {"aten.sort"};
  report.check->error = 1;
  EXPECT_THAT(report.to_text(), testing::ContainsRegex("PARTLY.*FAILING.*aten.sort"));
}

TEST(ReportText, CountsTheLaunchesThatRanSetUp) {
  const Report sum = sample() + sample() + Report{.launches = 1};
  EXPECT_THAT(sample().to_text(), HasSubstr("preparing weights, in 1 launch;"));
  EXPECT_THAT(sum.to_text(), HasSubstr("preparing weights, in 2 launches;"));
  EXPECT_THAT(sum.to_json(), HasSubstr(R"("setup_runs": 2)"));
}

TEST(ReportText, ExplainsBusyLanesThatComputeNothing) {
  Report report = sample();
  report.counters[Counter::vector_busy] = 80;
  EXPECT_THAT(report.to_text(), HasSubstr("moving data, with no arithmetic"));
  report.counters[Counter::vector_lane_ops] = 2;
  EXPECT_THAT(report.to_text(), HasSubstr("2 op at 1 Mop/s"));
}

TEST(ReportText, ShowsNumberedModulesAsIndices) {
  Report report = sample();
  report.kernels[0].source = "0";
  report.kernels[1].source = "12.fc";
  EXPECT_THAT(report.to_text(), HasSubstr("model[0]      conv"));
  EXPECT_THAT(report.to_text(), HasSubstr("model[12].fc  fc"));
}

TEST(ReportText, StaysWithin100Columns) {
  const std::string long_name(300, 'n');
  Report report = sample();
  report.workload = {.model = long_name};
  report.host_ops.assign(40, "aten.some_operator.default");
  report.notes = {long_name + " " + long_name};
  report.check = {long_name, 1, 2};
  report.kernels.assign(30, kernel(long_name, 4, Counter::shared_sram_busy, 16000));
  report.counters.values.fill(999'999'999'999'999);
  std::istringstream lines(report.to_text());
  for (std::string line; std::getline(lines, line);) EXPECT_LE(line.size(), 100U) << line;
  EXPECT_THAT(report.to_text(), HasSubstr("20 other kernels"));
}

TEST(ReportText, SpellsNumbers) {
  EXPECT_EQ(report::si(0.005214, "s"), "5.21 ms");
  EXPECT_EQ(report::si(999.7, "B"), "1 kB");
  EXPECT_EQ(report::si(0, "B"), "0 B");
  EXPECT_EQ(report::binary_size(1023), "1023 B");
  EXPECT_EQ(report::binary_size(int64_t{5} << 28), "1.25 GiB");
  EXPECT_EQ(report::binary_size(int64_t{1} << 51), "2,048.00 TiB");
  EXPECT_EQ(report::dollars(12345), "$12,300");
  EXPECT_EQ(report::grouped(-123456), "-123,456");
  EXPECT_EQ(report::shortened("ééééééééé", 10), "é...éé");
}

}  // namespace
}  // namespace tilery
