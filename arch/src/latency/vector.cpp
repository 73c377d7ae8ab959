#include "latency/blocks.hpp"
#include "tilery/arch/latency.hpp"
#include "tilery/arch/numbers.hpp"

namespace tilery::arch {
namespace {

/// One operand of a vector instruction, as its port sees it.
struct Stream {
  int64_t bytes;
  int64_t column_stride;
  int64_t row_stride;
  int64_t port;

  /// A port reaches one run of consecutive bytes in a cycle. Rows share a run only when they repeat
  /// or lie exactly as the lanes do, which takes no crossbar.
  [[nodiscard]] int64_t beat_cycles(int64_t rows, int64_t columns, int64_t width) const {
    if (row_stride == 0) rows = 1;
    if (column_stride == 0 || columns == 1) {
      return row_stride == 1 ? ceil_div(rows * bytes, port) : rows;
    }
    if (column_stride != 1) return rows * columns;
    if (row_stride == width) return ceil_div(((rows - 1) * width + columns) * bytes, port);
    return rows * ceil_div(columns * bytes, port);
  }
};

}  // namespace

VectorTiming vector_timing(const ChipSpec& chip, const Vector& op,
                           std::span<const LaneStep> program) {
  const int64_t height = int64_t{1} << op.fold;
  const int64_t width = chip.core.vector.lanes >> op.fold;
  const bool reduces = op.reduce != Reduction::none;
  int64_t planes = 1;
  int64_t result_planes = 1;
  for (int d = 2; d < kDims; ++d) {
    planes *= op.size[d];
    if (!reduces || d >= 2 + op.depth) result_planes *= op.size[d];
  }
  if (planes == 0 || op.size[0] == 0 || op.size[1] == 0) return {.cycles = 1};

  const auto port_cycles = [&](const Stream& stream, int64_t columns) {
    return over_blocks(op.size[1], columns, height, width, [&](int64_t rows, int64_t wide) {
      return stream.beat_cycles(rows, wide, width);
    });
  };
  // The accumulators have a port of their own, as wide as the lanes.
  int64_t scratchpad_reads = 0;
  int64_t accumulator_reads = 0;
  for (int64_t i = 0; i < op.inputs; ++i) {
    if (op.in_type[i] == Type::index) continue;
    const bool in_accumulators = op.in[i] >= kAccumulatorBase;
    const Stream stream{element_bytes(op.in_type[i]), op.in_stride[kDims * i],
                        op.in_stride[kDims * i + 1],
                        in_accumulators ? 4 * chip.core.vector.lanes : chip.scratchpad_width()};
    (in_accumulators ? accumulator_reads : scratchpad_reads) +=
        planes * port_cycles(stream, op.size[0]);
  }

  const bool across = reduces && op.across != 0;
  const int64_t result_columns = across ? 1 : op.size[0];
  const int64_t row_groups = ceil_div(op.size[1], height);
  const int64_t result_beats = result_planes * row_groups * ceil_div(result_columns, width);
  int64_t beat = reduces ? 1 : 0;
  for (const LaneStep& step : program) beat += lane_ops()[static_cast<size_t>(step.op)].cycles;

  VectorTiming timing;
  timing.compute = planes * row_groups * ceil_div(op.size[0], width) * std::max<int64_t>(beat, 1);
  if (across) timing.compute += result_beats * std::countr_zero(static_cast<uint64_t>(width));
  const Stream out{element_bytes(op.out_type), op.out_stride[0], op.out_stride[1],
                   chip.scratchpad_width()};
  timing.write = result_planes * port_cycles(out, result_columns);
  if (reduces && op.accumulate != 0) {
    scratchpad_reads += timing.write;
    timing.compute += result_beats;
  }
  timing.read = std::max(scratchpad_reads, accumulator_reads);
  timing.cycles = std::max({timing.read, timing.compute, timing.write}) + kVectorPipelineDepth;
  return timing;
}

}  // namespace tilery::arch
