#include <gmock/gmock.h>

#include "harness.hpp"

namespace tilery::test {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;
using testing::IsEmpty;
using testing::SizeIs;
using testing::ThrowsMessage;

const TensorType kPair{DType::fp32, {2}};

Graph doubling() {
  Graph graph;
  const Value state = graph.weight("state", kPair);
  graph.update(state, graph.map(MapOp::add, {state, state}));
  return graph;
}

Chip without_sram() { return Chip::load("edge").replace({{"shared_sram.size", "0"}}); }

TEST(Update, ACacheMovesOnlyItsNewRows) {
  Graph graph;
  const Value cache = graph.input("cache", {DType::fp32, {2, 4, 512, 64}});
  const Value position = graph.map(MapOp::abs, {graph.input("position", {DType::int64, {1}})});
  const Value rows = graph.permute(graph.input("rows", {DType::fp32, {2, 4, 1, 64}}), {2, 0, 1, 3});
  const Value turned =
      graph.scatter(ScatterOp::set, graph.permute(cache, {2, 0, 1, 3}), position, rows);
  const Value value = graph.permute(turned, {1, 2, 0, 3});
  graph.update(cache, value);
  constexpr int64_t kRowBytes = 2 * 4 * 64 * 4;
  const Report report = estimate(graph, Chip::load("edge"));
  EXPECT_EQ(report.counters[arch::Counter::dram_write_bytes], kRowBytes);
  EXPECT_LT(report.counters[arch::Counter::dram_read_bytes], 8 * kRowBytes);
  EXPECT_EQ(report.transfer_bytes, kRowBytes + 4);

  graph.output("y",
               graph.contract("bhld,bhd->bhl", value, graph.input("q", {DType::fp32, {2, 4, 64}})));
  EXPECT_LT(compile(graph, without_sram()).workspace_bytes, kRowBytes);
  EXPECT_TRUE(agrees(graph, Chip::load("edge")));
}

TEST(Update, AnOptimiserNeedsNoSecondBufferAndNoSetUp) {
  Graph graph;
  const TensorType type{DType::fp32, {300, 70}};
  const Value weights = graph.weight("weights", type);
  const Value momentum = graph.weight("momentum", type);
  graph.output("y", graph.contract("mk,nk->mn", graph.input("x", {DType::fp32, {3, 70}}), weights));
  const Value moved = graph.map(MapOp::add, {momentum, graph.input("gradient", type)});
  graph.update(momentum, moved);
  graph.update(weights, graph.map(MapOp::sub, {weights, moved}));
  const Executable executable = compile(graph, without_sram());
  EXPECT_EQ(executable.workspace_bytes + executable.prepared_bytes, 0);
  EXPECT_THAT(executable.setup.kernels, IsEmpty());
  EXPECT_THAT(executable.main.kernels, SizeIs(3));
  EXPECT_EQ(Executable::deserialize(executable.serialize()), executable);
  EXPECT_TRUE(agrees(graph, Chip::load("edge")));
}

TEST(Update, EveryNodeSeesTheOldValue) {
  for (const Target target : {Target::cpu, Target::sim}) {
    Graph graph;
    const Value a = graph.input("a", kPair);
    const Value b = graph.input("b", kPair);
    const Value c = graph.input("c", kPair);
    graph.update(a, b);
    graph.update(b, a);
    graph.update(c, graph.view(c, {2}, {{1, {-1}}}));
    graph.output("y", graph.map(MapOp::mul, {b, c}));
    const Device device = Device::open(Chip::load("tiny"), target);
    const std::vector<Buffer> given = {device.upload<float>({1, 2}, {2}),
                                       device.upload<float>({3, 4}, {2}),
                                       device.upload<float>({5, 6}, {2})};
    EXPECT_THAT(device.launch(device.compile(graph), given).wait().outputs[0].download<float>(),
                ElementsAre(15, 24));
    EXPECT_THAT(given[0].download<float>(), ElementsAre(3, 4));
    EXPECT_THAT(given[1].download<float>(), ElementsAre(1, 2));
    EXPECT_THAT(given[2].download<float>(), ElementsAre(6, 5));
    EXPECT_THAT(
        [&] {
          static_cast<void>(device.launch(device.compile(graph), {given[0], given[0], given[2]}));
        },
        ThrowsMessage<Error>(HasSubstr("cannot be another argument too")));
  }
}

TEST(Update, IsSeenByLaterReadsAndSetUpsWithoutAWait) {
  Graph reader;
  const Value weight = reader.weight("w", kPair);
  reader.output(
      "y", reader.map(MapOp::add, {reader.map(MapOp::neg, {weight}), reader.input("x", kPair)}));
  for (const Target target : {Target::cpu, Target::sim}) {
    const Device device = Device::open(Chip::load("tiny"), target);
    const Buffer state = device.upload<float>({1, 2}, {2});
    const Program doubles = device.compile(doubling());
    const Program reads = device.compile(reader);
    const auto read = [&] {
      return device.launch(reads, {state, device.allocate(kPair)})
          .wait()
          .outputs[0]
          .download<float>();
    };
    EXPECT_THAT(read(), ElementsAre(-1, -2));
    static_cast<void>(device.launch(doubles, {state}));
    const Launch pending = device.launch(doubles, {state});
    EXPECT_THAT(state.download<float>(), ElementsAre(4, 8));
    EXPECT_THAT(read(), ElementsAre(-4, -8));
  }
}

TEST(Update, AFailedLaunchLeavesNoValues) {
  Graph graph;
  const Value state = graph.input("state", kPair);
  graph.update(state,
               graph.scatter(ScatterOp::add, state, graph.input("i", {DType::int32, {2}}), state));
  for (const Target target : {Target::cpu, Target::sim}) {
    const Device device = Device::open(Chip::load("tiny"), target);
    const Buffer buffer = device.upload<float>({1, 2}, {2});
    EXPECT_THROW(
        device.launch(device.compile(graph), {buffer, device.upload<int32_t>({0, 2}, {2})}).wait(),
        Error);
    EXPECT_THAT([&] { static_cast<void>(buffer.download<float>()); },
                ThrowsMessage<Error>(HasSubstr("a launch that updates it failed")));
  }
}

TEST(Update, NamesWhatIsWrong) {
  Graph graph = doubling();
  const Value state = graph.inputs()[0];
  const Value narrow = graph.cast(state, DType::bf16);
  const auto says = [](const char* text) { return ThrowsMessage<Error>(HasSubstr(text)); };
  EXPECT_THAT([&] { graph.update(state, state); }, says("already has a new value"));
  EXPECT_THAT([&] { graph.update(state, narrow); }, says("its new value is bf16[2]"));
  EXPECT_THAT([&] { graph.update(narrow, narrow); }, says("not an input or a weight"));
  EXPECT_THAT([&] { graph.output("state", state); }, says("an updated input is already named"));
}

}  // namespace
}  // namespace tilery::test
