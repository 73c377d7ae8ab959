// Builds y = relu(x w), runs it with the same calls on the CPU and on the simulated chip, compares
// the two and prints the chip's report.
#include <algorithm>
#include <cmath>
#include <iostream>
#include <random>
#include <tilery/tilery.hpp>

namespace {

constexpr int64_t kBatch = 64;
constexpr int64_t kFeatures = 256;

tilery::Graph linear_layer() {
  using tilery::DType;
  tilery::Graph graph;
  const auto x = graph.input("x", {DType::fp32, {kBatch, kFeatures}});
  const auto w = graph.weight("w", {DType::fp32, {kFeatures, kFeatures}});
  graph.set_source("linear");
  const auto product = graph.contract("bi,io->bo", x, w);
  const auto zero = graph.constant(0, {DType::fp32, {kBatch, kFeatures}});
  graph.output("y", graph.map(tilery::MapOp::max, {product, zero}));
  return graph;
}

std::vector<float> random_values(int64_t count, unsigned seed) {
  std::mt19937 engine(seed);
  std::normal_distribution<float> normal;
  std::vector<float> values(count);
  for (float& value : values) value = normal(engine);
  return values;
}

tilery::Launch launch_on(tilery::Target target) {
  const auto device = tilery::Device::open(tilery::Chip::load("edge"), target);
  const auto program = device.compile(linear_layer());
  const auto x = device.upload(random_values(kBatch * kFeatures, 1), {kBatch, kFeatures});
  const auto w = device.upload(random_values(kFeatures * kFeatures, 2), {kFeatures, kFeatures});
  return device.launch(program, {x, w});  // the launch keeps all four alive
}

}  // namespace

int main() try {
  const auto expected = launch_on(tilery::Target::cpu).wait().outputs[0].download<float>();
  const auto launch = launch_on(tilery::Target::sim);
  const auto y = launch.wait().outputs[0].download<float>();

  float error = 0;
  for (size_t i = 0; i < y.size(); ++i) {
    const float difference = std::abs(y[i] - expected[i]);
    if (difference > error || std::isnan(difference)) error = difference;
  }
  tilery::Report report = launch.report();
  report.check = {"the CPU target", error / std::ranges::max(expected), 1e-5};
  std::cout << report;
  return report.check->passed() ? 0 : 1;
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return 2;
}
