#include <cmath>
#include <sstream>

#include "fails_with.hpp"
#include "report/format.hpp"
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

// On edge: 1 GHz, 4 cores, 4 DRAM channels and 16 banks of shared SRAM.
Report sample() {
  Report report{
      .target = Target::sim,
      .chip = Chip::load("edge").to_json(),
      .workload = R"({"model":"net","inputs":[{"name":"x","dtype":"bf16","shape":[2,3]}]})",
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
  EXPECT_FAILS(sample() + Report{.chip = Chip::load("tiny").to_json()}, "'edge' and 'tiny'");
  EXPECT_FAILS(sample() + Report{.target = Target::cpu}, "'cpu'", "'sim'");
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
  EXPECT_FAILS(Report{.workload = "resnet"}.to_json(), "workload");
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
  report.workload = R"({"model":")" + long_name + "\"}";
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
  EXPECT_EQ(report::grouped(-123456), "-123,456");
  EXPECT_EQ(report::shortened("ééééééééé", 10), "é...éé");
}

}  // namespace
}  // namespace tilery
