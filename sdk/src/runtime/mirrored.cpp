#include "runtime/mirrored.hpp"

#include <algorithm>
#include <cmath>

#include "tilery/compiler/digits.hpp"

namespace tilery::runtime {
namespace {

using arch::Counter;

/// Whether the elements repeat from one chip's share to the next or, if those are uneven, are one.
bool has_equal_shares(ChipStorage& storage, const Executable::Tensor& tensor,
                      const Progress& progress) {
  const TensorType& type = tensor.type;
  std::vector<std::byte> data(type.bytes());
  storage.read(data, progress);
  const Split& split = tensor.placement.splits.front();
  const bool is_even = tensor.placement.splits.size() == 1 && split.units % split.ways == 0;
  const int64_t element = type.bytes() / std::max<int64_t>(type.elements(), 1);
  const int64_t period = element * (is_even ? split.held() * split.block : 1);
  return std::equal(data.begin() + period, data.end(), data.begin());
}

/// The mean blocks and rows of some chips' experts.
struct ExpertLoad {
  ExpertLoad(int64_t chips, const auto& table_of) {
    for (int64_t chip = 0; chip < chips; ++chip) {
      const auto [its_blocks, its_rows] = Segments::load_of(table_of(chip));
      blocks += static_cast<double>(its_blocks) / static_cast<double>(chips);
      rows += static_cast<double>(its_rows) / static_cast<double>(chips);
    }
  }

  double blocks = 0;
  double rows = 0;
};

/// What crosses the links during a ragged product is the rest of a collective's.
bool is_of_the_product(Counter counter) {
  return counter != Counter::cycles && counter != Counter::link_busy &&
         counter != Counter::link_stall && counter != Counter::link_bytes &&
         counter != Counter::link_forwarded_bytes;
}

bool follows_rows(Counter counter) {
  return counter == Counter::matrix_macs || counter == Counter::vector_lane_ops ||
         counter == Counter::accumulator_bytes || counter == Counter::drawn_indices;
}

}  // namespace

simulator::Mirror mirror_of(const Plan& plan, const arch::ChipSpec& chip) {
  // Under a causal mask, each part of a context takes its own time.
  return simulator::Mirror::of(chip, plan.working_chips(), compiler::digit_strides(plan),
                               plan.cp > 1 ? plan.tp * plan.cp : 1);
}

bool suits(const simulator::Mirror& mirror, const Plan& plan, const arch::ChipSpec& chip,
           double routing_skew) {
  // Chips with unpopular experts send early, which spares the busiest one a wait. And where several
  // are simulated, it matters which of them are busy.
  if (plan.ep > 1 && (routing_skew > 0 || (mirror.period > 1 && plan.ep > mirror.period)))
    return false;
  // Across two tiers of switches, a near group's signals would be taken for a far one's.
  const bool has_spine =
      chip.links.topology == "switch" && plan.working_chips() > chip.links.switch_radix;
  return !has_spine || plan.tp == plan.working_chips() || plan.dp == plan.working_chips();
}

bool steers_chips_alike(const Executable& executable, const Steering& steering,
                        const LaunchTensors& tensors, const Progress& progress) {
  using enum Executable::Dataflow::Steering;
  if (steering.exchanges_values() || steering.knows(blocks)) return false;
  if (!steering.knows(key_range) && !steering.knows(iterations) && !steering.knows(anything)) {
    return true;
  }
  for (size_t i = 0; i < tensors.inputs.size(); ++i) {
    const Executable::Tensor& input = executable.inputs[i];
    if (steering.needs(i) && !input.placement.splits.empty() && tensors.inputs[i]->has_values() &&
        !has_equal_shares(*tensors.inputs[i], input, progress)) {
      return false;
    }
  }
  return true;
}

void even_out_experts(const Executable& executable, const simulator::Mirror& mirror,
                      Steering& steering, Report& report) {
  for (size_t i = 0; i < executable.main.kernels.size(); ++i) {
    const Segments& segments = executable.main.kernels[i].segments;
    if (segments.parts == 1) continue;
    const ExpertLoad simulated(mirror.period, [&](int64_t chip) -> const auto& {
      return steering.drawn_table(segments, chip);
    });
    const ExpertLoad all(segments.parts, [&](int64_t part) -> const auto& {
      return steering.drawn_tables(segments)[part];
    });
    arch::Counters change;
    for (size_t k = 0; k < change.values.size(); ++k) {
      const auto counter = static_cast<Counter>(k);
      if (!is_of_the_product(counter)) continue;
      const double share =
          follows_rows(counter) ? all.rows / simulated.rows : all.blocks / simulated.blocks;
      change[counter] =
          std::llround((share - 1) * static_cast<double>(report.kernels[i].counters[counter]));
    }
    report.kernels[i].counters += change;
    report.counters += change;
  }
}

}  // namespace tilery::runtime
