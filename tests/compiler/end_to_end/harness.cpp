#include "harness.hpp"

#include <cmath>
#include <cstring>
#include <random>

#include "tilery/arch/arithmetic.hpp"
#include "tilery/compiler/tuning.hpp"

namespace tilery::test {
namespace {

std::vector<std::byte> seeded_bytes(const TensorType& type, std::mt19937& random) {
  const int64_t size = dtype_bytes(type.dtype);
  std::vector<std::byte> bytes(type.bytes());
  for (int64_t i = 0; i < type.elements(); ++i) {
    int64_t value = static_cast<int64_t>(random() % (2 * kInputBound + 1)) - kInputBound;
    if (type.dtype == DType::boolean) value &= 1;
    if (is_float(type.dtype)) {
      arch::write_element(compiler::chip_type(type.dtype), &bytes[i * size],
                          std::bit_cast<uint32_t>(static_cast<float>(value)));
    } else {
      std::memcpy(&bytes[i * size], &value, size);
    }
  }
  return bytes;
}

template <class T>
std::vector<double> widened(const Buffer& buffer) {
  const std::vector<T> values = buffer.download<T>();
  return {values.begin(), values.end()};
}

}  // namespace

std::vector<Buffer> seeded_arguments(const Graph& graph, const Device& device, uint32_t seed) {
  std::mt19937 random(seed);
  std::vector<Buffer> arguments;
  for (const Value input : graph.inputs()) {
    arguments.push_back(device.upload(graph.type(input), seeded_bytes(graph.type(input), random)));
  }
  return arguments;
}

Outcome run(const Graph& graph, const Chip& chip, Target target, const CompilerSettings& settings,
            const Chips& chips) {
  const Device device = Device::open(
      chip, target, {.compiler = settings, .num_chips = chips.count, .parallel = chips.parallel});
  const std::vector<Buffer> arguments = seeded_arguments(graph, device);
  const Launch launch = device.launch(device.compile(graph), arguments);
  Outcome outcome{.report = launch.report()};
  std::vector<Buffer> results = launch.wait().outputs;
  for (const Graph::Update& update : graph.updates()) results.push_back(arguments[update.input]);
  for (const Buffer& output : results) {
    outcome.outputs.push_back(output.type().dtype == DType::fp32 ? widened<float>(output)
                                                                 : widened<int32_t>(output));
  }
  return outcome;
}

Report estimate(const Graph& graph, const Chip& chip, const Chips& chips) {
  const Device device =
      Device::open(chip, Target::sim,
                   {.timing_only = true, .num_chips = chips.count, .parallel = chips.parallel});
  std::vector<Buffer> arguments;
  for (const Value input : graph.inputs()) arguments.push_back(device.allocate(graph.type(input)));
  return device.launch(device.compile(graph), arguments).report();
}

Report steered_estimate(const Graph& graph, const Chip& chip, const Chips& chips) {
  const Device device =
      Device::open(chip, Target::sim,
                   {.timing_only = true, .num_chips = chips.count, .parallel = chips.parallel});
  const std::vector<Buffer> arguments = seeded_arguments(graph, device);
  return device.launch(device.compile(graph), arguments).report();
}

Executable compile_for(const Graph& graph, const Chip& chip, const Chips& chips) {
  compiler::Tuning tuning{.num_chips = chips.count};
  if (!chips.parallel.empty()) tuning.plan = Plan::parse(chips.parallel, chips.count);
  return compiler::compile(graph, chip, tuning).executable;
}

testing::AssertionResult agrees(const Graph& graph, const Chip& chip, double tolerance,
                                const CompilerSettings& settings, const Chips& chips) {
  const auto expected = run(graph, chip, Target::cpu).outputs;
  std::vector<std::vector<double>> actual;
  try {
    actual = run(graph, chip, Target::sim, settings, chips).outputs;
  } catch (const std::exception& error) {
    return testing::AssertionFailure() << error.what() << "\n" << graph.to_text();
  }
  for (size_t output = 0; output < expected.size(); ++output) {
    double largest = 0;
    for (const double value : expected[output]) largest = std::max(largest, std::abs(value));
    for (size_t i = 0; i < expected[output].size(); ++i) {
      const double got = actual[output][i];
      const double wanted = expected[output][i];
      if (got == wanted || std::abs(got - wanted) <= tolerance * largest) continue;
      return testing::AssertionFailure() << "element " << i << " of output " << output << " is "
                                         << got << ", not " << wanted << "\n"
                                         << graph.to_text();
    }
  }
  return testing::AssertionSuccess();
}

Chip streaming(const std::string& preset) {
  return Chip::load(preset).replace({{"shared_sram.reserved", "16 GiB"}});
}

Graph matmul_graph(int64_t m, int64_t k, int64_t n, DType dtype) {
  Graph graph;
  const Value x = graph.input("x", {dtype, {m, k}});
  graph.output("y", graph.contract("mk,nk->mn", x, graph.weight("w", {dtype, {n, k}})));
  return graph;
}

Value windows(Graph& graph, Value image, int64_t size, int64_t stride, int64_t padding,
              double fill) {
  const Shape shape = graph.type(image).shape;
  const auto out = [&](int64_t in) { return (in + 2 * padding - size) / stride + 1; };
  return graph.view(image, {shape[0], shape[1], out(shape[2]), out(shape[3]), size, size},
                    {{0, {1, 0, 0, 0, 0, 0}},
                     {0, {0, 1, 0, 0, 0, 0}},
                     {-padding, {0, 0, stride, 0, 1, 0}},
                     {-padding, {0, 0, 0, stride, 0, 1}}},
                    fill);
}

Value parallel_scan(Graph& graph, Value a, Value b) {
  const Shape whole = graph.type(b).shape;
  if (whole[0] < 2) return b;
  const auto with_rows = [&](int64_t count) {
    Shape shape = whole;
    shape[0] = count;
    return shape;
  };
  const auto rows = [&](Value x, int64_t first, int64_t count, int64_t step) {
    std::vector<AffineIndex> index(whole.size(), {0, Shape(whole.size())});
    for (size_t axis = 1; axis < whole.size(); ++axis) index[axis].steps[axis] = 1;
    index[0].offset = first;
    index[0].steps[0] = step;
    return graph.view(x, with_rows(count), index);
  };
  const auto advance = [&](Value states, int64_t first, int64_t count) {
    const Value carried = graph.map(MapOp::mul, {rows(a, first, count, 2), states});
    return graph.map(MapOp::add, {carried, rows(b, first, count, 2)});
  };
  const int64_t pairs = whole[0] / 2;
  const int64_t rest = (whole[0] - 1) / 2;
  const Value both = graph.map(MapOp::mul, {rows(a, 0, pairs, 2), rows(a, 1, pairs, 2)});
  const Value odd = parallel_scan(graph, both, advance(rows(b, 0, pairs, 2), 1, pairs));
  Value even = rows(b, 0, 1, 1);
  if (rest > 0)
    even = graph.concatenate(std::vector{even, advance(rows(odd, 0, rest, 1), 2, rest)}, 0);
  const Shape flat = {rest + 1, graph.type(b).elements() / whole[0]};
  const Value mixed = graph.concatenate(
      std::vector{graph.reshape(even, flat), graph.reshape(rows(odd, 0, rest + 1, 1), flat)}, 1);
  return rows(graph.reshape(mixed, with_rows(2 * rest + 2)), 0, whole[0], 1);
}

Value softmax(Graph& graph, Value rows) {
  const Shape shape = graph.type(rows).shape;
  const auto along_rows = [&](ReduceOp op, Value value) {
    return graph.broadcast(graph.reshape(graph.reduce(op, value, {1}), {shape[0], 1}), shape);
  };
  const Value shifted = graph.map(MapOp::sub, {rows, along_rows(ReduceOp::max, rows)});
  const Value powers = graph.map(MapOp::exp, {shifted});
  return graph.map(MapOp::div, {powers, along_rows(ReduceOp::sum, powers)});
}

}  // namespace tilery::test
