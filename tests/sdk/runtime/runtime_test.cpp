#include "runtime/runtime.hpp"

#include <gmock/gmock.h>

#include "fails_with.hpp"
#include "runtime/role_tracker.hpp"

namespace tilery::runtime {
namespace {

using testing::Contains;
using testing::Each;
using testing::ElementsAre;
using testing::HasSubstr;

constexpr int64_t kSide = 256;
constexpr int64_t kRowBytes = kSide * 4;
constexpr int64_t kMatrixBytes = kSide * kRowBytes;

template <class T>
std::span<std::byte> bytes_of(std::vector<T>& values) {
  return std::as_writable_bytes(std::span(values));
}

Device open_edge(DeviceOptions options = {}, const Chip::Settings& keys = {}) {
  options.compiler.cache = false;
  return Device::open(Chip::load("edge").replace(keys), Target::sim, options);
}

/// A row times twice a weight. The set-up program doubles it.
Graph product() {
  Graph graph;
  const Value x = graph.input("x", {DType::fp32, {1, kSide}});
  const Value w = graph.weight("w", {DType::fp32, {kSide, kSide}});
  graph.output("y", graph.contract("mk,kn->mn", x, graph.map(MapOp::add, {w, w})));
  return graph;
}

/// Adds 1 to one element of its state.
Graph counter() {
  Graph graph;
  const Value counts = graph.input("counts", {DType::fp32, {4}});
  const Value at = graph.input("at", {DType::int32, {1}});
  const Value one = graph.constant(1, {DType::fp32, {1}});
  graph.update(counts, graph.scatter(ScatterOp::add, counts, at, one));
  return graph;
}

struct Layer {
  explicit Layer(Runtime& owner, float value = 1)
      : runtime(owner), resident(owner.add_resident()), w(kSide * kSide, value) {}

  Report run(CachedGraph& graph) {
    if (runtime.device().timing_only()) return runtime.launch(graph, {{}, {resident}});
    return runtime.launch(graph, {{.data = bytes_of(x)}, {resident, bytes_of(w)}}, {bytes_of(y)});
  }

  Runtime& runtime;
  std::shared_ptr<Resident> resident;
  std::vector<float> w;
  std::vector<float> x = std::vector<float>(kSide, 1);
  std::vector<float> y = std::vector<float>(kSide);
};

TEST(Runtime, SendsAndSetsUpAWeightOnlyWhenItChanges) {
  Runtime runtime(open_edge());
  const auto graph = runtime.add_graph(product());
  Layer layer(runtime);
  EXPECT_EQ(layer.run(*graph).setup_runs, 1);
  EXPECT_EQ(layer.run(*graph).setup_runs, 0);
  EXPECT_EQ(runtime.uploaded_bytes(), kMatrixBytes + 2 * kRowBytes);
  layer.w.back() = 2;
  EXPECT_EQ(layer.run(*graph).setup_runs, 1);
  EXPECT_EQ(layer.y.back(), 2 * kSide + 2);
}

TEST(Runtime, CompilesOnceForLayersThatKeepTheirOwnSetUp) {
  Runtime runtime(open_edge());
  const auto graph = runtime.add_graph(product());
  Layer first(runtime, 1);
  Layer second(runtime, 3);
  const Report start = first.run(*graph) + second.run(*graph);
  EXPECT_EQ(start.cache_misses, 1);
  EXPECT_EQ(start.setup_runs, 2);
  EXPECT_EQ((first.run(*graph) + second.run(*graph)).setup_runs, 0);
  EXPECT_THAT(second.y, Each(6 * kSide));
}

TEST(Runtime, AnEstimateTakesTheCyclesOfARun) {
  const auto counters = [](bool timing_only) {
    Runtime runtime(open_edge({.timing_only = timing_only}));
    return Layer(runtime).run(*runtime.add_graph(product())).counters;
  };
  EXPECT_EQ(counters(true), counters(false));
}

TEST(Runtime, AProgramGoesWithItsWeight) {
  int collections = 0;
  Runtime runtime(open_edge({}, {{"dram.capacity", "2 MiB"}}), {}, [&] { ++collections; });
  const auto graph = runtime.add_graph(product());
  for (int i = 0; i < 10; ++i) Layer(runtime).run(*graph);
  EXPECT_EQ(collections, 0);
}

TEST(Runtime, EvictsProgramsToMakeRoom) {
  int collections = 0;
  Runtime runtime(open_edge({}, {{"dram.capacity", "2 MiB"}}), {}, [&] { ++collections; });
  const auto graph = runtime.add_graph(product());
  std::vector<Layer> layers;
  layers.reserve(5);
  for (int i = 0; i < 5; ++i) {
    // Each is set up for the first time, even if its first attempt found no room.
    EXPECT_THAT(layers.emplace_back(runtime).run(*graph).notes, testing::IsEmpty()) << i;
  }
  EXPECT_GT(collections, 0);
  EXPECT_THAT(layers.back().y, Each(2 * kSide));
  EXPECT_THAT(layers.front().run(*graph).notes, Contains(HasSubstr("The set-up program")));
}

TEST(Runtime, StateSurvivesALaunchThatFails) {
  Runtime runtime(open_edge());
  const auto graph = runtime.add_graph(counter());
  const auto resident = runtime.add_resident();
  std::vector<float> counts(4);
  const auto count = [&](int32_t place) {
    std::vector<int32_t> at = {place};
    Update update;
    runtime.launch(*graph, {{resident, bytes_of(counts), &update}, {.data = bytes_of(at)}});
    update.apply(bytes_of(counts));
  };
  count(1);
  EXPECT_FAILS(count(4), "range");
  count(1);
  EXPECT_THAT(counts, ElementsAre(0, 2, 0, 0));
}

TEST(Runtime, AnEstimateSetsAsideValuesOnWhichARunFails) {
  Runtime runtime(open_edge({.timing_only = true}));
  std::vector<int32_t> at = {4};
  const Report report = runtime.launch(*runtime.add_graph(counter()),
                                       {{runtime.add_resident()}, {.data = bytes_of(at)}});
  EXPECT_THAT(report.notes, Contains(HasSubstr("set aside")));
}

TEST(Runtime, NamesAnInputThatCannotBeSent) {
  Runtime runtime(open_edge());
  const auto graph = runtime.add_graph(counter(), {"the counts", "the place"});
  std::vector<float> few(3);
  EXPECT_FAILS(runtime.launch(*graph, {{.data = bytes_of(few)}, {}}), "cannot send the counts");
  EXPECT_FAILS(runtime.launch(*graph, {}), "takes 2 arguments");
}

TEST(RoleTracker, AWeightIsAnInputWhileItChangesAtEveryCall) {
  using Role = RoleTracker::Role;
  Runtime runtime(open_edge());
  const auto graph = runtime.add_graph(product());
  Layer layer(runtime);
  RoleTracker tracker({false});
  std::vector<Role> roles;
  for (const float value : {1.0F, 2.0F, 3.0F, 4.0F, 4.0F}) {
    layer.w[0] = value;
    const auto read = [&](size_t /*tensor*/) { return copy_of(bytes_of(layer.w)); };
    roles.push_back(tracker.begin({{layer.resident, true, true}}, read).roles[0]);
    if (roles.back() == Role::declared) layer.run(*graph);
    tracker.end();
  }
  EXPECT_THAT(
      roles, ElementsAre(Role::declared, Role::declared, Role::input, Role::input, Role::declared));
}

TEST(Runtime, AnOutputStaysOnTheChipWhileLaterLaunchesTakeIt) {
  Runtime runtime(open_edge());
  const auto graph = runtime.add_graph(product());
  Layer layer(runtime, 1.0F / (2 * kSide));
  std::shared_ptr<Resident> last;
  const auto step = [&] {
    const auto result = runtime.add_resident();
    const Report report =
        runtime.launch(*graph, {{last, bytes_of(layer.x)}, {layer.resident, bytes_of(layer.w)}},
                       {bytes_of(layer.y)}, {}, {result});
    last = result;
    layer.x = layer.y;
    return report.transfer_bytes / kRowBytes;
  };
  EXPECT_THAT((std::array{step(), step(), step()}), ElementsAre(2, 1, 0));
  std::ranges::fill(layer.x, 3);  // the host has a use for it
  EXPECT_EQ(step(), 2);
  EXPECT_THAT(layer.y, Each(3));
  EXPECT_THAT((std::array{step(), step()}), ElementsAre(1, 0));
  last.reset();  // no launch took it
  EXPECT_EQ(step(), 2);
}

}  // namespace
}  // namespace tilery::runtime
