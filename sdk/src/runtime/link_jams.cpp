#include "runtime/link_jams.hpp"

#include <algorithm>
#include <sstream>

#include "tilery/arch/link_topology.hpp"

namespace tilery::runtime {
namespace {

constexpr double kJammedShare = 1.0 / 60;
// In a smaller ring no packet passes through more than one chip.
constexpr int64_t kMinJammedChips = 5;
constexpr double kBytesPerElement = 2;
// A product hides its own scatter while the links are no busier than this.
constexpr double kHiddenShare = 0.7;

/// The bytes that each wire carries for a collective in which every member sends to every other,
/// over `ring` chips in a line at most. 0 for any other kernel, and for groups within the `period`.
double direct_load(const Executable::Kernel& kernel, int64_t ring, int64_t period) {
  std::istringstream text(kernel.mapping);  // "N elements among K chips S apart, how"
  double elements = 0;
  int64_t members = 0;
  int64_t stride = 0;
  std::string word;
  if (!(text >> elements >> word >> word >> members >> word) || !word.starts_with("chips"))
    return 0;
  const int64_t span = members * (text >> stride ? stride : 1);
  if (span <= period || span < kMinJammedChips) return 0;

  const auto has = [&](const char* words) {
    return kernel.mapping.find(words) != std::string::npos;
  };
  int64_t steps = (has("direct") ? 1 : 0) + (has("scattered") ? 1 : 0);
  if (has("one shot") || kernel.name.starts_with("reduce_scatter")) {
    steps *= members;
  } else if (has(", direct") && kernel.name.starts_with("all_reduce")) {
    steps = 2;
  }
  return kBytesPerElement * elements * static_cast<double>(steps * std::min(span, ring)) / 8;
}

}  // namespace

bool jams_links(const Executable& executable, const arch::ChipSpec& chip, int64_t period) {
  const int64_t chips = executable.plan.working_chips();
  const auto links = arch::LinkTopology::make(chip, chips);
  if (links->switch_ports() > 0) return false;
  const int64_t ring = links->row_length() > 0 ? links->row_length() : chips;
  const double wire_rate = chip.links.bandwidth * static_cast<double>(links->wires().front().links);
  const auto& matrix = chip.core.matrix;
  const double peak =
      2 * chip.clock *
      static_cast<double>(chips * chip.core.count * matrix.count * matrix.rows * matrix.columns);

  double jammed = 0;  // seconds, as are the next two
  double multiplying = 0;
  double latest_product = 0;
  for (const Executable::Kernel& kernel : executable.main.kernels) {
    const double load = kernel.flops > 0 ? 0 : direct_load(kernel, ring, period) / wire_rate;
    const bool is_hidden = kernel.mapping.find("scattered") != std::string::npos &&
                           load < kHiddenShare * latest_product;
    if (load > chip.links.latency && !is_hidden) jammed += load;
    latest_product = static_cast<double>(kernel.flops) / peak;
    multiplying += latest_product;
  }
  double bytes = 0;
  for (const Executable::Tensor& input : executable.inputs) {
    bytes += static_cast<double>(input.needed_bytes) / static_cast<double>(chips);
  }
  const double bandwidth = static_cast<double>(chip.dram.channels) * chip.dram.channel_bandwidth;
  return jammed > kJammedShare * std::max(multiplying, chip.has_dram() ? bytes / bandwidth : 0);
}

}  // namespace tilery::runtime
