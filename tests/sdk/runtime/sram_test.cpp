// Weights that stay in the shared SRAM, and chips that have nothing else.
#include <gmock/gmock.h>

#include "fails_with.hpp"
#include "tilery/tilery.hpp"

namespace tilery {
namespace {

using testing::Contains;
using testing::Each;
using testing::HasSubstr;

constexpr int64_t kWidth = 128;
constexpr int64_t kLayerBytes = kWidth * kWidth * 4;

/// With room for the weights of 16 layers, less the intermediates.
Chip small_sram(Chip::Settings keys = {}) {
  keys.insert({{"shared_sram.size", "1 MiB"}, {"shared_sram.reserved", "0 B"}});
  return Chip::load("edge").replace(keys);
}

Device open_device(const Chip& chip, DeviceOptions options = {}) {
  options.compiler.cache = false;
  return Device::open(chip, Target::sim, options);
}

/// Each layer averages a row and adds a bias, so ones become `1 + layers * bias`.
class Stack {
 public:
  Stack(const Device& device, int layers, float bias, int64_t rows = 1)
      : device_(device), program_(device.compile(graph(layers, rows))) {
    arguments_.push_back(device.upload(std::vector<float>(rows * kWidth, 1), {rows, kWidth}));
    for (int layer = 0; layer < layers; ++layer) {
      const std::vector<float> mean(kWidth * kWidth, 1.0F / kWidth);
      arguments_.push_back(device.upload(mean, {kWidth, kWidth}));
      arguments_.push_back(device.upload(std::vector<float>(kWidth, bias), {kWidth}));
    }
    expected_ = 1 + static_cast<float>(layers) * bias;
  }

  static Graph graph(int layers, int64_t rows = 1) {
    Graph graph;
    Value x = graph.input("x", {DType::fp32, {rows, kWidth}});
    for (int layer = 0; layer < layers; ++layer) {
      const std::string name = std::to_string(layer);
      graph.set_source("layers." + name);
      const Value w = graph.weight("layers." + name + ".w", {DType::fp32, {kWidth, kWidth}});
      const Value b = graph.weight("layers." + name + ".b", {DType::fp32, {kWidth}});
      x = graph.map(MapOp::add,
                    {graph.contract("mk,kn->mn", x, w), graph.broadcast(b, {rows, kWidth})});
    }
    graph.output("y", x);
    return graph;
  }

  void set_last_bias(float from, float to) {
    const std::vector<float> values(kWidth, to);
    arguments_.back().write(std::as_bytes(std::span(values)));
    expected_ += to - from;
  }

  /// Checks the values.
  Report run() {
    const Launch launch = device_.launch(program_, arguments_);
    if (!device_.timing_only()) {
      EXPECT_THAT(launch.wait().outputs[0].download<float>(), Each(expected_));
    }
    return launch.report();
  }

  /// How many layers' matrices cross DRAM in a launch.
  int64_t layers_read() { return run().dram_bytes() / kLayerBytes; }

 private:
  Device device_;
  Program program_;
  std::vector<Buffer> arguments_;
  float expected_;
};

TEST(SramWeights, ThatFitAreNotReadFromDram) {
  for (const bool packs : {true, false}) {
    const DeviceOptions options{.compiler = {.pack_weights = packs}};
    Stack kept(open_device(small_sram(), options), 12, 2);
    Stack streamed(open_device(small_sram({{"shared_sram.reserved", "1 MiB"}}), options), 12, 2);
    const Report first = kept.run();
    EXPECT_LT(first.dram_bytes(), kLayerBytes);
    EXPECT_EQ(first.sram_weight_bytes, 12 * (kLayerBytes + kWidth * 4));
    EXPECT_EQ(kept.run().counters, first.counters);
    EXPECT_EQ(streamed.layers_read(), 12);
    EXPECT_LT(first.cycles(), streamed.run().cycles());
  }
}

TEST(SramWeights, ThatDoNotFitOrWouldLoadSlowerStayInDram) {
  EXPECT_EQ(Stack(open_device(small_sram()), 17, 1).layers_read(), 17);
  const Chip narrow =
      small_sram({{"shared_sram.banks", "1"}, {"shared_sram.bank_width", "16 B/cycle"}});
  EXPECT_EQ(Stack(open_device(narrow), 4, 1).layers_read(), 4);
}

TEST(SramWeights, AnEstimateTakesTheCyclesOfARun) {
  EXPECT_EQ(Stack(open_device(small_sram(), {.timing_only = true}), 6, 1).run().counters,
            Stack(open_device(small_sram()), 6, 1).run().counters);
}

TEST(SramWeights, ProgramsShareTheRoomOrSettleWhoHasIt) {
  const Device device = open_device(small_sram());
  Stack first(device, 8, 1);
  Stack second(device, 4, 2);
  Stack third(device, 7, 3);
  for (int turn = 0; turn < 3; ++turn) {
    EXPECT_EQ(first.layers_read(), 0);
    EXPECT_EQ(second.layers_read(), 0);
    EXPECT_EQ(third.layers_read(), 7);
  }
  // Launched again with no other between, it takes the room, and then keeps it.
  EXPECT_EQ(third.layers_read(), 0);
  const Report displaced = first.run();
  EXPECT_EQ(displaced.dram_bytes() / kLayerBytes, 8);
  EXPECT_THAT(displaced.notes, Contains(HasSubstr("other programs use it")));
  EXPECT_EQ(third.layers_read(), 0);
}

TEST(SramWeights, ThatAnotherLaunchOverwritesComeFromDram) {
  const Device device = open_device(small_sram({{"core.scratchpad.size", "64 KiB"}}));
  Stack small(device, 12, 1);
  Stack wide(device, 3, 2, 900);  // with two intermediates of 450 KiB
  EXPECT_EQ(small.layers_read(), 0);
  EXPECT_THAT(wide.run().notes, Contains(HasSubstr("overwrote")));
  EXPECT_EQ(small.layers_read(), 12);
  // It is loaded a second time once it runs alone, but not a third.
  EXPECT_EQ(small.layers_read(), 0);
  wide.run();
  EXPECT_EQ(small.layers_read(), 12);
  EXPECT_EQ(small.layers_read(), 12);
}

TEST(SramWeights, FollowTheirChanges) {
  Stack stack(open_device(small_sram()), 4, 1);
  stack.run();
  stack.set_last_bias(1, 5);
  EXPECT_EQ(stack.layers_read(), 0);
  stack.set_last_bias(5, 9);
  EXPECT_EQ(stack.layers_read(), 4);
}

TEST(SramWeights, EachChipKeepsItsShard) {
  const Chip linked = small_sram({{"links.count", "2"}});
  for (const char* plan : {"tp=2", "pp=2"}) {
    const Report report =
        Stack(open_device(linked, {.num_chips = 2, .parallel = plan}), 20, 1).run();
    EXPECT_LT(report.dram_bytes(), 4 * kLayerBytes) << plan;
  }
}

TEST(NoDram, RunsFromTheSharedSram) {
  const Chip chip = small_sram({{"dram.channels", "0"}, {"links.count", "2"}});
  const Report report = Stack(open_device(chip), 12, 2, 8).run();
  EXPECT_EQ(report.dram_bytes(), 0);
  EXPECT_GT(report.counters[arch::Counter::shared_sram_bytes], 12 * kLayerBytes);
  EXPECT_EQ(Stack(open_device(chip, {.timing_only = true}), 12, 2, 8).run().counters,
            report.counters);
  EXPECT_TRUE(report.cost().has_value());
  Stack(open_device(chip, {.num_chips = 2, .parallel = "tp=2"}), 20, 1).run();
}

TEST(NoDram, RefusesWhatCannotRun) {
  const Device device = open_device(small_sram({{"dram.channels", "0"}}));
  EXPECT_FAILS(device.compile(Stack::graph(17)), "does not fit the shared SRAM",
               "shared_sram.size");
  EXPECT_FAILS(device.allocate({DType::fp32, {1 << 20}}), "shared SRAM");
  EXPECT_FAILS(device.load(compile(Stack::graph(2), small_sram())), "dram.channels=0");
}

}  // namespace
}  // namespace tilery
