// The vector engine is three parts with queues between them: the readers, the lanes, and the
// reducer with the writer. An instruction ends at the latest of the paths that change from one part
// to the next at some beat. While beats are alike that is near the first or the last, so only those
// are tried.
#include <algorithm>
#include <array>
#include <bit>
#include <utility>

#include "tilery/arch/latency.hpp"
#include "tilery/arch/numbers.hpp"

namespace tilery::arch {
namespace {

constexpr int64_t kGroupBeats = 8;
constexpr int64_t kLaneLatency = 6;
/// From the instruction's start to its end, a lone beat takes this besides its reads, its rounds
/// after the first, the reducer's operations and its writes.
constexpr int64_t kStages = 15;

/// One operand of an instruction, as its port sees it.
struct Stream {
  int64_t run;  ///< consecutive elements that the port reaches in a cycle
  int64_t column_stride;
  int64_t row_stride;

  /// Rows share a run only when they repeat or lie exactly as the lanes do, which takes no
  /// crossbar.
  [[nodiscard]] int64_t cycles(int64_t rows, int64_t columns, int64_t width) const {
    if (row_stride == 0) rows = 1;
    if (column_stride == 0) columns = 1;
    if (columns == 1 && row_stride == 1) return ceil_div(rows, run);
    if (column_stride != 1) return rows * columns;
    if (row_stride == width && run > width) return ceil_div(rows * width, run);
    return rows * ceil_div(columns, run);
  }
};

/// A cost for each shape of beat in a plane, by whether its rows and its columns are the last.
using Costs = std::array<std::array<int64_t, 2>, 2>;

/// The beats of one plane of dimensions 0 and 1.
struct Plane {
  int64_t row_groups;
  int64_t chunks;

  /// Of the first `count` beats, in this plane and those like it, if each comes `repeats` times.
  [[nodiscard]] int64_t total(const Costs& costs, int64_t count, int64_t repeats = 1) const {
    if (costs[0] == costs[1] && costs[0][0] == costs[0][1]) return count * costs[0][0];
    const auto whole_row = [&](int last) { return (chunks - 1) * costs[last][0] + costs[last][1]; };
    const int64_t places = count / repeats;
    const int64_t rows = places / chunks;
    const int64_t chunk = places % chunks;
    const int64_t last_rows = rows / row_groups;
    const auto& row = costs[rows % row_groups == row_groups - 1 ? 1 : 0];
    return repeats *
               ((rows - last_rows) * whole_row(0) + last_rows * whole_row(1) + chunk * row[0]) +
           count % repeats * row[chunk == chunks - 1 ? 1 : 0];
  }
};

/// From the first round of a group's last beat to its last round. A round is a cycle of a step for
/// each beat in turn, and waits for the rounds whose values it needs.
int64_t later_rounds(std::span<const LaneStep> program, int64_t beats) {
  std::array<int64_t, kLaneRegisters + 1> ready{};
  int64_t time = -beats;
  for (const LaneStep& step : program) {
    const LaneOpInfo& info = lane_ops()[static_cast<size_t>(step.op)];
    time += beats;
    for (int i = 0; i < info.operands; ++i) time = std::max(time, ready[step.source[i]]);
    time += (info.cycles - 1) * std::max(beats, kLaneLatency);
    ready[step.dst] = time + kLaneLatency;
  }
  return std::max<int64_t>(time, 0);
}

class Pipeline {
 public:
  Pipeline(const ChipSpec& chip, const Vector& op, std::span<const LaneStep> program)
      : width_(chip.core.vector.lanes >> op.fold),
        reduces_(op.reduce != Reduction::none),
        across_(reduces_ && op.across != 0),
        accumulates_(reduces_ && op.accumulate != 0),
        in_pairs_(op.reduce == Reduction::fadd),
        plane_{ceil_div(op.size[1], int64_t{1} << op.fold), ceil_div(op.size[0], width_)},
        result_plane_{plane_.row_groups, across_ ? 1 : plane_.chunks},
        results_(result_plane_.row_groups * result_plane_.chunks) {
    for (int d = 2; d < kDims; ++d)
      (reduces_ && d < 2 + op.depth ? depth_ : results_) *= op.size[d];
    terms_ = depth_ * (across_ ? plane_.chunks : 1);
    beats_ = results_ * terms_;
    last_group_ = (beats_ - 1) / kGroupBeats;
    operations_ = terms_ + (across_ ? std::countr_zero(static_cast<uint64_t>(width_)) : 0) +
                  (accumulates_ ? 1 : 0);
    full_rounds_ = later_rounds(program, kGroupBeats);
    const int64_t last_beats = beats_ - last_group_ * kGroupBeats;
    last_rounds_ = last_beats == kGroupBeats ? full_rounds_ : later_rounds(program, last_beats);
    const int64_t height = int64_t{1} << op.fold;
    for (const int last_rows : {0, 1}) {
      for (const int last_columns : {0, 1}) {
        measure(chip, op, last_rows != 0 ? (op.size[1] - 1) % height + 1 : height,
                last_columns != 0 ? (op.size[0] - 1) % width_ + 1 : width_, last_rows,
                last_columns);
      }
    }
  }

  [[nodiscard]] int64_t cycles() const {
    const int64_t together = in_pairs_ && results_ > 1 ? 2 : 1;
    const int64_t last_together = in_pairs_ && results_ % 2 == 0 ? 2 : 1;
    const int64_t last_start = last_group_ * kGroupBeats;
    int64_t latest = 0;
    int64_t tried = -1;
    for (const int64_t beat :
         {int64_t{0}, together * (terms_ - 1), last_start - 2 * kGroupBeats,
          last_start - kGroupBeats, last_start, beats_ - last_together * terms_ - 1,
          beats_ - last_together, beats_ - 1}) {
      if (beat < 0 || std::exchange(tried, beat) == beat) continue;
      latest = std::max(latest, computed(beat) + retiring(beat));
    }
    return latest + kStages + (reduces_ ? 1 : 0) + (in_pairs_ ? 1 : 0);
  }

  [[nodiscard]] VectorTiming timing() const {
    VectorTiming timing{.cycles = cycles(), .reading = read(beats_)};
    timing.steady = std::max(timing.cycles - kStages - 1, timing.reading);
    for (int i = 0; i < kVectorInputs; ++i) {
      timing.input_reads[i] = plane_.total(input_reads_[i], beats_, depth_);
    }
    timing.writes = result_plane_.total(writes_, results_);
    timing.output_reads = accumulates_ ? timing.writes : 0;
    return timing;
  }

 private:
  void measure(const ChipSpec& chip, const Vector& op, int64_t rows, int64_t columns, int last_rows,
               int last_columns) {
    const auto run_of = [&](int64_t type) { return chip.scratchpad_width() / element_bytes(type); };
    // The accumulators have a port of their own, as wide as the lanes. An index takes a turn of it.
    int64_t scratchpad = 0;
    int64_t accumulators = 0;
    for (int64_t i = 0; i < op.inputs; ++i) {
      const auto cycles = [&](int64_t run) {
        const Stream in{run, op.in_stride[kDims * i], op.in_stride[kDims * i + 1]};
        return input_reads_[i][last_rows][last_columns] = in.cycles(rows, columns, width_);
      };
      if (op.in_type[i] == Type::index) {
        ++accumulators;
      } else if (op.in[i] >= kAccumulatorBase) {
        accumulators += cycles(chip.core.vector.lanes);
      } else {
        scratchpad += cycles(run_of(op.in_type[i]));
      }
    }
    const Stream out{run_of(op.out_type), across_ ? 0 : op.out_stride[0], op.out_stride[1]};
    const int64_t read = std::max({scratchpad, accumulators, int64_t{1}});
    const int64_t write = out.cycles(rows, columns, width_);
    reads_[last_rows][last_columns] = read;
    writes_[last_rows][last_columns] = write;
    rereads_[last_rows][last_columns] =
        accumulates_ ? std::max(scratchpad + write, accumulators) - read : 0;
  }

  /// When the first `count` beats have been read.
  [[nodiscard]] int64_t read(int64_t count) const {
    const int64_t operands = plane_.total(reads_, count, depth_);
    if (!accumulates_) return operands;
    // Two results that go together close with their last two beats.
    int64_t closed = count / terms_;
    if (in_pairs_ && count < beats_ && closed % 2 != 0 && (count + 1) % terms_ != 0) --closed;
    return operands + result_plane_.total(rereads_, closed);
  }

  /// When `beat` begins its last round, if the reducer keeps up.
  [[nodiscard]] int64_t computed(int64_t beat) const {
    if (full_rounds_ == 0) return read(beat + 1);
    const auto end_of = [&](int64_t group) { return std::min((group + 1) * kGroupBeats, beats_); };
    const int64_t group = beat / kGroupBeats;
    int64_t time = 0;
    for (const int64_t awaited : {int64_t{0}, std::max<int64_t>(group - 1, 0), group}) {
      time = std::max(time, read(end_of(awaited)) + (group - awaited) * full_rounds_ + beat + 1 -
                                end_of(awaited));
    }
    return time + (group == last_group_ ? last_rounds_ : full_rounds_);
  }

  /// From then until the last result is written, if the lanes keep up.
  [[nodiscard]] int64_t retiring(int64_t beat) const {
    const auto writing = [&](int64_t first, int64_t end) {
      return result_plane_.total(writes_, end) - result_plane_.total(writes_, first);
    };
    const int64_t last_write = writes_[1][1];
    if (!in_pairs_) {
      const int64_t result = beat / terms_;
      return operations_ - 1 - beat % terms_ + last_write +
             std::max((results_ - 1 - result) * operations_, writing(result, results_ - 1));
    }
    const int64_t first = beat / (2 * terms_) * 2;
    const int64_t place = beat - first * terms_;
    if (first == results_ - 1) return 2 * (operations_ - 1 - place) + last_write;
    // The second of a pair waits for the first's write, and the next pair starts behind it.
    const int64_t later = results_ - 2 - first;
    const int64_t rest = writing(first + 1, results_ - 1);
    const int64_t second =
        place == 2 * operations_ - 1 ? 0 : 2 * operations_ - 2 - place + writing(first, first + 1);
    const int64_t waits = later == 0 ? 0 : rest * (later / 2) / later;
    return second + std::max(ceil_div(later, 2) * (2 * operations_ - 1) + waits, rest) + last_write;
  }

  const int64_t width_;
  const bool reduces_;
  const bool across_;
  const bool accumulates_;
  const bool in_pairs_;
  const Plane plane_;
  const Plane result_plane_;
  int64_t results_;
  int64_t depth_ = 1;       ///< planes that are reduced into one
  int64_t terms_ = 0;       ///< beats of a result
  int64_t operations_ = 0;  ///< the reducer's, for a result
  int64_t beats_ = 0;
  int64_t last_group_ = 0;
  int64_t full_rounds_ = 0;  ///< `later_rounds` of a full group
  int64_t last_rounds_ = 0;  ///< and of the last
  Costs reads_{};
  std::array<Costs, kVectorInputs> input_reads_{};
  Costs writes_{};
  Costs rereads_{};  ///< what `accumulate` adds to the reads of a result's last beat
};

}  // namespace

int64_t vector_cycles(const ChipSpec& chip, const Vector& op, std::span<const LaneStep> program) {
  if (std::ranges::min(op.size) == 0) return 1;
  return Pipeline(chip, op, program).cycles();
}

VectorTiming vector_timing(const ChipSpec& chip, const Vector& op,
                           std::span<const LaneStep> program) {
  return Pipeline(chip, op, program).timing();
}

}  // namespace tilery::arch
