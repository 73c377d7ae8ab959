#include <algorithm>
#include <array>
#include <bit>
#include <limits>

#include "tilery/arch/latency.hpp"
#include "tilery/arch/numbers.hpp"

namespace tilery::arch {
namespace {

enum Stage { kRead, kCompute, kWrite, kStages };

/// What some consecutive beats do to the pipeline. After them, stage `i` is free no sooner than
/// `[i][j]` cycles after stage `j` was free before them.
using Delays = std::array<std::array<int64_t, kStages>, kStages>;
constexpr int64_t kUnrelated = std::numeric_limits<int64_t>::min() / 2;

/// A beat that only adds to the lanes' totals.
Delays partial_beat(int64_t read, int64_t compute) {
  return {
      {{read, 0, kUnrelated}, {read + compute, compute, kUnrelated}, {kUnrelated, kUnrelated, 0}}};
}

/// A beat with a result, whose last cycle in the lanes waits for the previous result to be written.
Delays final_beat(int64_t read, int64_t compute, int64_t write) {
  return {{{read, 0, kUnrelated},
           {read + compute, compute, 0},
           {read + compute + write, compute + write, write}}};
}

Delays then(const Delays& first, const Delays& second) {
  Delays both;
  for (int i = 0; i < kStages; ++i) {
    for (int j = 0; j < kStages; ++j) {
      both[i][j] = kUnrelated;
      for (int k = 0; k < kStages; ++k) {
        both[i][j] = std::max(both[i][j], second[i][k] + first[k][j]);
      }
    }
  }
  return both;
}

/// `body` `count` times and then `last`, by repeated squaring.
Delays repeat_before(Delays body, int64_t count, Delays last) {
  for (; count > 0; count /= 2) {
    if (count % 2 != 0) last = then(body, last);
    if (count > 1) body = then(body, body);
  }
  return last;
}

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

class Pipeline {
 public:
  Pipeline(const ChipSpec& chip, const Vector& op, std::span<const LaneStep> program)
      : chip_(chip),
        op_(op),
        width_(chip.core.vector.lanes >> op.fold),
        reduces_(op.reduce != Reduction::none),
        across_(reduces_ && op.across != 0),
        compute_(reduces_ || program.empty() ? 1 : 0) {
    for (const LaneStep& step : program) {
      compute_ += lane_ops()[static_cast<size_t>(step.op)].cycles;
    }
    for (int d = 2; d < kDims; ++d) (reduces_ && d < 2 + op.depth ? terms_ : planes_) *= op.size[d];
  }

  [[nodiscard]] Delays instruction() const {
    const int64_t height = int64_t{1} << op_.fold;
    const int64_t before = (op_.size[1] - 1) / height;
    Delays plane = row_group(op_.size[1] - before * height);
    if (before > 0) {
      plane = repeat_before(op_.size[1] % height == 0 ? plane : row_group(height), before, plane);
    }
    return repeat_before(plane, planes_ - 1, plane);
  }

 private:
  [[nodiscard]] Delays row_group(int64_t rows) const {
    const int64_t before = (op_.size[0] - 1) / width_;
    const Delays last = chunk(rows, op_.size[0] - before * width_, true);
    return before == 0 ? last : repeat_before(chunk(rows, width_, !across_), before, last);
  }

  [[nodiscard]] Delays chunk(int64_t rows, int64_t columns, bool has_result) const {
    // The accumulators have a port of their own, as wide as the lanes. An index takes a turn of it.
    int64_t scratchpad = 0;
    int64_t accumulators = 0;
    for (int64_t i = 0; i < op_.inputs; ++i) {
      const auto cycles = [&](int64_t run) {
        const Stream in{run, op_.in_stride[kDims * i], op_.in_stride[kDims * i + 1]};
        return in.cycles(rows, columns, width_);
      };
      if (op_.in_type[i] == Type::index) {
        ++accumulators;
      } else if (op_.in[i] >= kAccumulatorBase) {
        accumulators += cycles(chip_.core.vector.lanes);
      } else {
        scratchpad += cycles(scratchpad_run(op_.in_type[i]));
      }
    }
    const int64_t read = std::max({scratchpad, accumulators, int64_t{1}});
    const Delays partial = partial_beat(read, compute_);
    if (!has_result) return repeat_before(partial, terms_ - 1, partial);

    const Stream out{scratchpad_run(op_.out_type), across_ ? 0 : op_.out_stride[0],
                     op_.out_stride[1]};
    const int64_t write = out.cycles(rows, columns, width_);
    const int64_t tree = across_ ? std::countr_zero(static_cast<uint64_t>(width_)) : 0;
    const Delays last =
        reduces_ && op_.accumulate != 0
            ? final_beat(std::max(scratchpad + write, accumulators), compute_ + tree + 1, write)
            : final_beat(read, compute_ + tree, write);
    return repeat_before(partial, terms_ - 1, last);
  }

  [[nodiscard]] int64_t scratchpad_run(int64_t type) const {
    return chip_.scratchpad_width() / element_bytes(type);
  }

  const ChipSpec& chip_;
  const Vector& op_;
  const int64_t width_;
  const bool reduces_;
  const bool across_;
  int64_t compute_;     ///< cycles of each beat
  int64_t terms_ = 1;   ///< planes that are reduced into one
  int64_t planes_ = 1;  ///< of results
};

}  // namespace

int64_t vector_cycles(const ChipSpec& chip, const Vector& op, std::span<const LaneStep> program) {
  if (std::ranges::min(op.size) == 0) return 1;
  return Pipeline(chip, op, program).instruction()[kWrite][kRead] + kVectorOverhead;
}

}  // namespace tilery::arch
