#include "partition/estimate.hpp"

#include <algorithm>
#include <cmath>

#include "graph/queries.hpp"
#include "partition/shard.hpp"
#include "price/collectives.hpp"
#include "price/price.hpp"

namespace tilery::compiler {
namespace {

// A kernel's barrier, first loads and last stores, in trips across the chip and to its memory.
constexpr double kKernelTrips = 6;
// A product also fills and drains its pipeline of tiles.
constexpr double kProductKernels = 2.5;
constexpr double kSortKernels = 3;
constexpr double kSortSteps = 64;  // for each key
// Much of the lanes' work hides behind the arrays' and the memory's.
constexpr double kExposedSteps = 0.6;
constexpr double kFunctionSteps = 4;
// Of a loop whose count only the run tells.
constexpr double kUsualIterations = 4;

double lane_steps(const ir::Node& node) {
  using enum MapOp;
  if (is_map(node, cast)) return 0.25;
  return is_map(node, exp, expm1, log, log1p, tanh, erf, div, rem, pow, sin, cos, rsqrt, sqrt)
             ? kFunctionSteps
             : 1;
}

class Estimator {
 public:
  Estimator(const Graph& graph, const std::vector<InputRole>& inputs, bool has_weights_in_sram,
            const arch::ChipSpec& chip)
      : graph_(graph),
        chip_(chip),
        has_weights_in_sram_(has_weights_in_sram),
        roles_(graph, inputs, ShardRules(graph, 1)),
        lanes_(real(chip.core.count * chip.core.vector.lanes)),
        kernel_(kKernelTrips * (2 * real(chip.network.latency + chip.shared_sram.latency) + 20)) {}

  /// For each node, the sum of all up to it.
  [[nodiscard]] std::vector<Estimate> run() {
    std::vector<Estimate> sums;
    Estimate sum;
    for (int id = 0; id < std::ssize(graph_.nodes()); sums.push_back(sum), ++id) {
      const Use& use = roles_.use({id});
      if (!use.is_live || use.is_static) continue;
      sum.add(of({id}));
      const auto* collective = std::get_if<ir::Collective>(&graph_.nodes()[id].primitive);
      if (collective == nullptr) continue;
      if (collective->kind == ir::Collective::receive) stage_.add(sum, -1);
      if (collective->kind == ir::Collective::send) {
        stages_ = collective->chips;
        stage_.add(sum);
      }
    }
    return sums;
  }

  [[nodiscard]] int64_t stages() const { return stages_; }
  /// Between a pipeline's `receive` and its `send`, if the graph itself has them.
  [[nodiscard]] const Estimate& stage() const { return stage_; }
  [[nodiscard]] const Roles& roles() const { return roles_; }

 private:
  [[nodiscard]] const ir::Node& node(Value value) const { return graph_.nodes()[value.id]; }

  /// Of an intermediate tensor that is written or read once.
  [[nodiscard]] double spill(double bytes) const {
    const double in_sram = bytes / real(chip_.core.count * chip_.network.port_width);
    const double room = real(chip_.shared_sram.size) / 2;
    return bytes > room ? std::max(memory_cycles(bytes, chip_), in_sram) : in_sram;
  }

  [[nodiscard]] Estimate of_product(Value value) const {
    const ir::Node& made = node(value);
    const std::optional<size_t> side = roles_.weights_side(value);
    Estimate own{.fixed = kProductKernels * kernel_,
                 .arithmetic = arithmetic_cycles(graph_, made, chip_)};
    double activations = 0;
    for (const size_t each : {0, 1}) {
      const Value operand = made.operands[each];
      if (side != each) {
        own.other_reads += memory_cycles(roles_.input_bytes_behind(operand), chip_);
        if (side) activations += spill(roles_.bytes_behind(operand));
      } else if (!has_weights_in_sram_) {
        const double bytes = roles_.bytes_behind(operand) * share_read(graph_, made);
        (is<ir::RaggedContract>(made) ? own.other_reads : own.weights) +=
            memory_cycles(bytes, chip_);
      }
    }
    // Attention's scores are never stored, and its two products are one kernel.
    const DType dtype = graph_.type(made.operands[0]).dtype;
    const double result = side ? spill(real(chip_bytes({dtype, made.type.shape}))) : 0;
    double after = 0;
    if (const auto* ragged = std::get_if<ir::RaggedContract>(&made.primitive)) {
      // It takes only its own rows, but what follows reads them all.
      after = result;
      own.fixed *= 2;  // for its table of blocks, and the drain before each
      activations = (activations + result) / real(ragged->parts);
    } else {
      activations += result;
    }
    own.total =
        own.fixed + after + std::max(own.arithmetic, own.weights + own.other_reads + activations);
    return own;
  }

  [[nodiscard]] Estimate of_loop(const ir::Node& made) const {
    const auto& loop = std::get<ir::Loop>(made.primitive);
    std::vector<InputRole> inputs;
    inputs.reserve(made.operands.size());
    for (const Value operand : made.operands) inputs.push_back({roles_.of(operand).is_weights});
    Estimator body(*loop.body, inputs, has_weights_in_sram_, chip_);
    const std::vector<Estimate> sums = body.run();
    int64_t iterations = loop.limit;
    if (loop.is_counted || !loop.flag.empty()) {
      const auto count = loop.is_counted ? constant_of(graph_, made.operands.back()) : std::nullopt;
      iterations =
          std::clamp<int64_t>(std::llround(count.value_or(kUsualIterations)), 0, loop.limit);
    }
    Estimate own{.total = kernel_};
    if (!sums.empty()) own.add(sums.back(), real(iterations + body.stages() - 1));
    for (const Graph::Output& output : loop.body->outputs()) {
      own.total += 2 * spill(real(iterations * chip_bytes(loop.body->type(output.value))));
    }
    return own;
  }

  [[nodiscard]] double of_collective(const ir::Node& made) const {
    const auto& collective = std::get<ir::Collective>(made.primitive);
    Value source = made.operands[0];
    const int64_t bytes = std::max(chip_bytes(made.type), chip_bytes(graph_.type(source)));
    if (is_map(node(source), MapOp::cast)) source = node(source).operands[0];
    const bool overlaps = collective.kind == ir::Collective::all_reduce &&
                          is<ir::Contract>(node(source)) && roles_.has_one_user(source);
    return overlaps ? collective_cycles_after_product(
                          collective, bytes, arithmetic_cycles(graph_, node(source), chip_), chip_)
                    : collective_cycles(collective, bytes, chip_);
  }

  [[nodiscard]] Estimate of(Value value) const {
    const ir::Node& made = node(value);
    if (is_product(made)) return of_product(value);
    if (is<ir::Loop>(made)) return of_loop(made);
    if (is<ir::Collective>(made)) {
      const double cycles = of_collective(made);
      return {cycles, cycles};
    }
    if (made.operands.empty() || only_moves(made) || is<ir::Result>(made)) return {};
    // Weights are dequantised on their way to the arrays.
    if (roles_.of(value).is_weights) return {};
    const double points = real(graph_
                                   .type(is<ir::Gather>(made)    ? made.operands[1]
                                         : is<ir::Scatter>(made) ? made.operands[2]
                                                                 : made.operands[0])
                                   .elements());
    const double steps = is<ir::Sort>(made) ? kSortSteps : lane_steps(made) * kExposedSteps;
    const double kernels = is<ir::Map>(made) ? 0 : is<ir::Sort, ir::Scan>(made) ? kSortKernels : 1;
    Estimate own{.fixed = kernels * kernel_, .arithmetic = points * steps / lanes_};
    own.total = own.fixed + own.arithmetic;
    return own;
  }

  const Graph& graph_;
  const arch::ChipSpec& chip_;
  const bool has_weights_in_sram_;
  const Roles roles_;
  const double lanes_;
  const double kernel_;
  int64_t stages_ = 1;
  Estimate stage_;
};

}  // namespace

void Estimate::add(const Estimate& other, double times) {
  total += times * other.total;
  links += times * other.links;
  fixed += times * other.fixed;
  arithmetic += times * other.arithmetic;
  weights += times * other.weights;
  other_reads += times * other.other_reads;
}

Estimate estimate(const ChipWork& work, const arch::ChipSpec& chip) {
  const Graph& graph = work.graph;
  Estimator estimator(graph, input_roles(graph, {}), work.has_weights_in_sram, chip);
  const std::vector<Estimate> sums = estimator.run();
  if (sums.empty()) return {};
  Estimate sum = sums.back();
  // A layer lasts from its first use of one of its inputs to the next layer's.
  for (const auto& [begin, layers] : work.runs) {
    const auto first_use = [&](const Layers::Family& family, int64_t layer) {
      const std::vector<int>& users = estimator.roles().use(graph.inputs()[family.of(layer)]).users;
      return users.empty() ? -1 : std::ranges::min(users);
    };
    for (const Layers::Family& family : layers.families) {
      if (family.is_output || first_use(family, 1) < 0 || first_use(family, 2) < 0) continue;
      sum.add(sums[first_use(family, 2)], real(layers.count - layers.kept));
      sum.add(sums[first_use(family, 1)], -real(layers.count - layers.kept));
      break;
    }
  }
  // With one microbatch the stages take turns. Any layers that were left out are the stage's.
  Estimate stage = estimator.stage();
  stage.add(sum);
  stage.add(sums.back(), -1);
  sum.add(stage, real(estimator.stages() - 1));
  return sum;
}

int64_t largest_activations(const Graph& graph) {
  const Roles roles(graph, input_roles(graph, {}), ShardRules(graph, 1));
  double most = 0;
  for (int id = 0; id < std::ssize(graph.nodes()); ++id) {
    const ir::Node& node = graph.nodes()[id];
    if (const auto* loop = std::get_if<ir::Loop>(&node.primitive)) {
      most = std::max(most, real(largest_activations(*loop->body)));
    }
    if (!is_product(node) || !roles.use({id}).is_live) continue;
    if (const std::optional<size_t> side = roles.weights_side({id})) {
      const Value operand = node.operands[1 - *side];
      const TensorType result{graph.type(operand).dtype, node.type.shape};
      most = std::max(most, roles.bytes_behind(operand) + real(chip_bytes(result)));
    }
  }
  return std::llround(most);
}

}  // namespace tilery::compiler
