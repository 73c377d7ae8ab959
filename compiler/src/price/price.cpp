#include "price/price.hpp"

#include <algorithm>
#include <limits>

#include "tilery/arch/latency.hpp"
#include "tilery/arch/noc.hpp"
#include "tilery/arch/numbers.hpp"

namespace tilery::compiler {
namespace {

using arch::ceil_div;

// Opening DRAM rows overlaps with moving their data, but for this share of the shorter.
constexpr double kBankConflicts = 0.3;
// Fitted to the streams of `server`, whose pins idle this many times as long as one bank holds up
// the queue.
constexpr double kClogging = 2.3;

/// A copy as runs of consecutive bytes in global memory.
struct ByteRuns {
  explicit ByteRuns(const arch::Copy& copy) {
    const int64_t element = arch::element_bytes(copy.type);
    const int64_t elements = copy.global_stride[0] == 1 ? copy.size[0] : 1;
    bytes = elements * element;
    count = 1 / real(elements);
    int64_t starts = bytes;
    for (size_t d = 0; d < arch::kDims; ++d) {
      count *= real(copy.size[d]);
      if (copy.size[d] == 1 || (d == 0 && elements > 1)) continue;
      starts |= copy.global_stride[d] * element;
      span += real(copy.size[d] - 1) * real(std::abs(copy.global_stride[d]) * element);
    }
    span += real(bytes);
    alignment = starts & -starts;
  }

  /// The aligned blocks of this size that a run reaches, on average.
  [[nodiscard]] double blocks(int64_t size) const {
    return real(bytes + size - std::min(size, alignment)) / real(size);
  }

  int64_t bytes = 0;
  int64_t alignment = 1;
  double count = 0;
  double span = 0;  ///< from the first byte to the last
};

/// The share of the time that refresh leaves to the pins.
double awake_share(const arch::ChipSpec::Dram& dram) {
  if (dram.refresh == "none") return 1;
  if (dram.refresh == "all-bank") return 1 - dram.refresh_time / dram.refresh_interval;
  // Reads that wait for the refreshing bank clog a queue that is shorter than their wait.
  const double clogged = std::max(dram.bank_refresh_time - dram.read_queue_time, 0.0);
  return std::max(1 - kClogging * clogged / dram.refresh_interval, 0.5);
}

double dram_cycles(const ByteRuns& runs, bool is_indexed, const arch::ChipSpec& chip) {
  const auto& dram = chip.dram;
  // A run opens a row in each channel that it reaches, unless the run before it did.
  double rows = runs.count * std::min(runs.blocks(chip.network.request_size), real(dram.channels));
  if (!is_indexed) rows = std::min(rows, runs.span / real(dram.row_size) + real(dram.channels));
  // About half the banks work at once.
  const double opening =
      rows * std::max({(dram.row_active_time + dram.precharge_time) / real(ceil_div(dram.banks, 2)),
                       dram.activate_gap, dram.activate_window / 4});
  const double pins =
      runs.count * runs.blocks(dram.burst_size) * real(dram.burst_size) / dram.channel_bandwidth;
  return (std::max(pins, opening) + kBankConflicts * std::min(pins, opening)) / awake_share(dram) *
         chip.clock / real(dram.channels);
}

/// A copy ends with its slowest request, and the more it has the longer one of them waits for a
/// bank that is being refreshed.
double refresh_delay(double requests, const arch::ChipSpec& chip) {
  if (chip.dram.refresh != "per-bank") return 0;
  const double delayed = requests * chip.dram.bank_refresh_time / chip.dram.refresh_interval;
  return chip.dram.bank_refresh_time * chip.clock * delayed / (delayed + 2);
}

}  // namespace

Price price_of(const arch::Copy& copy, bool in_dram, const arch::ChipSpec& chip) {
  if (copy.size[0] == 0) return {.engine = 1};
  const ByteRuns runs(copy);
  const int64_t request = chip.network.request_size;
  const double requests = runs.count * runs.blocks(request);
  const arch::NocTopology& noc = arch::NocTopology::of(chip);
  const arch::NocTopology::Path path =
      in_dram && chip.has_dram() ? noc.to_dram(chip) : noc.to_shared_sram(chip);
  Price price{.latency = 2 * path.latency, .port = real(arch::copy_port_cycles(chip, copy))};
  if (arch::copy_mode(copy) == arch::CopyMode::runs) price.port = std::max(price.port, requests);
  price.bytes.scratchpad = runs.count * real(runs.bytes);
  if (in_dram && chip.has_dram()) {
    const auto& dram = chip.dram;
    price.dram = dram_cycles(runs, copy.indexed != 0, chip);
    price.latency +=
        (dram.precharge_time + dram.activate_time + dram.read_latency +
         real(std::min(runs.bytes, request) * dram.group_read_gap) / dram.channel_bandwidth) *
        chip.clock;
    price.latency += refresh_delay(requests, chip);
    price.bytes.dram = runs.count * runs.blocks(dram.burst_size) * real(dram.burst_size);
  } else {
    const auto& sram = chip.shared_sram;
    price.shared_sram =
        runs.count * runs.blocks(std::min(sram.bank_width, request)) / real(sram.banks);
    price.latency += real(sram.latency);
    price.bytes.shared_sram = price.bytes.scratchpad;
  }
  const double beats = runs.count * runs.blocks(std::min(chip.network.port_width, request));
  price.noc = beats * path.share;
  // A request holds its slot while it crosses both ports too.
  const double round_trip = price.latency + (beats + price.port) / requests;
  price.engine =
      std::max({price.port, beats, requests * round_trip / real(chip.core.requests_in_flight)});
  // It starts only once the engine's earlier copies have finished.
  if (copy.indexed != 0) price.engine += round_trip;
  if (copy.indexed != 0 && chip.has_dram()) {
    // Cores that share DRAM run dry together, and it idles from the slowest of their requests.
    const double opening = (chip.dram.activate_time + chip.dram.read_latency) * chip.clock;
    const double slowest = refresh_delay(real(chip.core.requests_in_flight), chip);
    price.dram += (2 * noc.to_dram(chip).latency + opening + slowest) / real(chip.core.count);
  }
  price.latency = round_trip;
  return price;
}

Price price_of(const arch::Matmul& matmul, const arch::ChipSpec& chip) {
  const arch::MatmulTiming timing = arch::matmul_timing(chip, matmul);
  const auto& matrix = chip.core.matrix;
  const double rows = real(matmul.batch) * real(matmul.m[0] * matmul.m[1] * matmul.m[2]);
  const double planes = real(matmul.k[1] * matmul.k[2]);
  const double depth = planes * real(matmul.k[0]);
  const double passes = planes * real(ceil_div(matmul.k[0], arch::pass_depth(chip, matmul.type)));
  const double elements = rows * depth * real(ceil_div(matmul.n, matrix.count * matrix.columns)) +
                          real(matmul.batch) * depth * real(matmul.n);
  return {
      .engine = real(timing.stream + std::max<int64_t>(timing.first_load - timing.last_pass, 0)),
      .latency = real(std::min(timing.first_load, timing.last_pass) + timing.drain),
      .bytes = {.scratchpad = elements * real(arch::element_bytes(matmul.type)),
                .accumulators = 2 * 4 * rows * real(matmul.n) * passes}};
}

Price price_of(const arch::Vector& vector, const std::vector<arch::LaneStep>& program,
               const arch::ChipSpec& chip) {
  Price price{.engine = real(arch::vector_cycles(chip, vector, program))};
  double points = 1;
  double results = 1;
  for (int64_t d = 0; d < arch::kDims; ++d) {
    points *= real(vector.size[d]);
    if (vector.out_stride[d] != 0) results *= real(vector.size[d]);
  }
  price.bytes.scratchpad = results * real(arch::element_bytes(vector.out_type));
  for (int64_t i = 0; i < vector.inputs; ++i) {
    if (vector.in_type[i] == arch::Type::index) continue;
    (vector.in[i] >= arch::kAccumulatorBase ? price.bytes.accumulators : price.bytes.scratchpad) +=
        points * real(arch::element_bytes(vector.in_type[i]));
  }
  return price;
}

int64_t choose_fold(arch::Vector& vector, const std::vector<arch::LaneStep>& program,
                    const arch::ChipSpec& chip) {
  int64_t fewest = std::numeric_limits<int64_t>::max();
  double points = 1;
  for (const int64_t size : vector.size) points *= real(size);
  arch::Vector trial = vector;
  for (trial.fold = 0; points <= 0x1p40 && (chip.core.vector.lanes >> trial.fold) > 0;
       ++trial.fold) {
    const int64_t cycles = arch::vector_cycles(chip, trial, program);
    if (cycles < fewest) vector.fold = trial.fold;
    fewest = std::min(fewest, cycles);
    if ((int64_t{1} << trial.fold) >= trial.size[1]) break;
  }
  return fewest;
}

}  // namespace tilery::compiler
