// What every target must do alike.
#include <numeric>
#include <thread>

#include "fails_with.hpp"
#include "tilery/tilery.hpp"

namespace tilery {
namespace {

using testing::ElementsAre;
using Floats = std::vector<float>;

Graph product_graph() {
  Graph graph;
  const Value x = graph.input("x", {DType::fp32, {1, 2}});
  const Value w = graph.weight("w", {DType::fp32, {2, 3}});
  graph.output("y", graph.contract("mk,kn->mn", x, w));
  return graph;
}

Floats first_output(const Launch& launch) { return launch.wait().outputs.at(0).download<float>(); }

class Targets : public testing::TestWithParam<Target> {
 protected:
  [[nodiscard]] Buffer row(float a, float b) const { return device.upload(Floats{a, b}, {1, 2}); }

  Device device = Device::open(Chip::load("tiny"), GetParam());
  Buffer weights = device.upload(Floats{1, 2, 3, 4, 5, 6}, {2, 3});
};

TEST_P(Targets, RunAGraph) {
  const Program program = device.compile(product_graph());
  EXPECT_THAT(
      program.inputs(),
      ElementsAre(
          Executable::Tensor{.name = "x", .type = {DType::fp32, {1, 2}}, .needed_bytes = 8},
          Executable::Tensor{
              .name = "w", .type = {DType::fp32, {2, 3}}, .is_weight = true, .needed_bytes = 24}));
  const Launch launch = device.launch(program, {row(1, 10), weights});
  EXPECT_THAT(first_output(launch), ElementsAre(41, 52, 63));
  const Report report = launch.report();
  EXPECT_EQ(report.target, GetParam());
  EXPECT_TRUE(report.complete());
  EXPECT_EQ(report.flops(), GetParam() == Target::cpu ? 0 : 12);
  const std::string options =
      GetParam() == Target::cpu
          ? ""
          : R"(,"options":{"compiler.cache":"true","compiler.effort":"normal",)"
            R"("compiler.mappings":"","compiler.pack_weights":"true"})";
  EXPECT_EQ(report.workload.to_json(),
            R"({"inputs":[{"name":"x","dtype":"fp32","shape":[1,2]}])" + options + "}");
  EXPECT_GT(report.compile_seconds, 0);
  EXPECT_EQ(device.launch(program, {row(1, 10), weights}).report().compile_seconds, 0);
}

TEST_P(Targets, CheckArguments) {
  const Program program = device.compile(product_graph());
  const Device other = Device::open(device.chip(), GetParam());
  EXPECT_FAILS(device.launch(program, {weights}), "takes 2 arguments", "given 1");
  EXPECT_FAILS(device.launch(program, {weights, weights}), "'x'", "fp32[1, 2]", "fp32[2, 3]");
  EXPECT_FAILS(device.launch(program, {device.allocate({DType::bf16, {1, 2}}), weights}), "bf16");
  EXPECT_FAILS(device.launch(program, {other.allocate({DType::fp32, {1, 2}}), weights}), "'x'",
               "another device");
  EXPECT_FAILS(other.launch(program, {}), "another device");
}

TEST_P(Targets, CheckTransfers) {
  EXPECT_FAILS(device.upload(Floats{1, 2, 3}, {2, 2}), "takes 16 bytes", "12 were given");
  EXPECT_FAILS(device.allocate({DType::fp32, {-2}}), "negative");
  EXPECT_FAILS(weights.download<int32_t>(), "fp32[2, 3] as int32");
  std::array data{std::byte{1}, std::byte{2}};
  EXPECT_FAILS(weights.download(data), "takes 24 bytes");
  EXPECT_FAILS(weights.write(data), "takes 24 bytes");
  EXPECT_FAILS(device.upload({DType::boolean, {2}}, data), "element 1", "not 0 or 1");
}

TEST_P(Targets, MoveTensorsOfEverySize) {
  for (const int64_t count : {0, 1, 3, (1 << 20) + 7}) {
    std::vector<int64_t> values(count);
    std::iota(values.begin(), values.end(), INT32_MIN);
    EXPECT_EQ(device.upload(values, {count}).download<int64_t>(), values);
  }
  EXPECT_THAT(device.upload(Floats{7}, {}).download<float>(), ElementsAre(7));
  EXPECT_THAT(device.allocate({DType::int32, {3}}).download<int32_t>(), ElementsAre(0, 0, 0));
}

TEST_P(Targets, RunOnEmptyTensors) {
  Graph graph;
  const Value x = graph.input("x", {DType::fp32, {0, 3}});
  graph.output("y", graph.map(MapOp::neg, {x}));
  const Launch launch = device.launch(device.compile(graph), {device.upload(Floats{}, {0, 3})});
  EXPECT_THAT(first_output(launch), ElementsAre());
  EXPECT_THAT(launch.report().to_text(), testing::HasSubstr("wholly"));
}

TEST_P(Targets, OrderWritesBetweenLaunches) {
  const Program program = device.compile(product_graph());
  const Launch before = device.launch(program, {row(1, 0), weights});
  const Floats changed = {7, 8, 9, 0, 0, 0};
  weights.write(std::as_bytes(std::span(changed)));
  EXPECT_THAT(first_output(device.launch(program, {row(1, 0), weights})), ElementsAre(7, 8, 9));
  EXPECT_THAT(first_output(before), ElementsAre(1, 2, 3));
}

TEST_P(Targets, KeepWhatALaunchNeedsAlive) {
  const Launch launch = [] {
    const Device own = Device::open(Chip::load("tiny"), GetParam());
    return own.launch(own.compile(product_graph()),
                      {own.upload(Floats{2, 0}, {1, 2}), own.upload(Floats(6, 3), {2, 3})});
  }();
  EXPECT_THAT(first_output(launch), ElementsAre(6, 6, 6));
}

TEST_P(Targets, FailOnlyTheLaunchAtFault) {
  Graph graph;
  const Value table = graph.weight("table", {DType::fp32, {2, 3}});
  graph.output("row", graph.gather(table, graph.input("index", {DType::int32, {1}})));
  const Program program = device.compile(graph);
  const Launch bad = device.launch(program, {weights, device.upload(std::vector{2}, {1})});
  const Launch good = device.launch(program, {weights, device.upload(std::vector{1}, {1})});
  EXPECT_THAT(first_output(good), ElementsAre(4, 5, 6));
  EXPECT_FAILS(bad.wait(), "index");
  EXPECT_FAILS(bad.report(), "index");
}

TEST_P(Targets, ServeManyThreads) {
  const Program program = device.compile(product_graph());
  std::array<std::jthread, 4> threads;
  float scale = 0;
  for (std::jthread& thread : threads) {
    thread = std::jthread([&, x = ++scale] {
      for (int i = 0; i < 25; ++i) {
        ASSERT_THAT(first_output(device.launch(program, {row(x, 0), weights})),
                    ElementsAre(x, 2 * x, 3 * x));
      }
    });
  }
}

INSTANTIATE_TEST_SUITE_P(All, Targets, testing::Values(Target::cpu, Target::sim),
                         [](const auto& test) { return std::string(to_string(test.param)); });

TEST(CpuTarget, RefusesWhatNeedsAChip) {
  const Chip chip = Chip::load("tiny");
  const Device device = Device::open(chip, Target::cpu);
  EXPECT_FAILS(Device::open(chip, Target::cpu, {.timing_only = true}), "no cycles");
  EXPECT_FAILS(device.load(Executable::for_chip(chip)), "graphs, not executables");
  EXPECT_FAILS(device.compile(product_graph()).executable(), "no executable");
  EXPECT_FAILS(parse_target("gpu"), "'gpu'", "cpu, sim");
}

}  // namespace
}  // namespace tilery
