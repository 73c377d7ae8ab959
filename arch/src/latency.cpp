#include "tilery/arch/latency.hpp"

#include "tilery/arch/numbers.hpp"

namespace tilery::arch {
namespace {

/// The sum of `cost(rows, columns)` over the blocks that cover a rectangle, ragged edges included.
template <class Cost>
int64_t over_blocks(int64_t rows, int64_t columns, int64_t height, int64_t width, Cost cost) {
  const auto along_columns = [&](int64_t block_rows) {
    const int64_t rest = columns % width;
    return columns / width * cost(block_rows, width) + (rest > 0 ? cost(block_rows, rest) : 0);
  };
  return rows / height * along_columns(height) +
         (rows % height > 0 ? along_columns(rows % height) : 0);
}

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

int64_t pass_depth(const ChipSpec& chip, int64_t type) {
  return chip.core.matrix.rows * (type == Type::int8 ? 2 : 1);
}

int64_t row_interval(int64_t type) { return type == Type::fp32 ? 4 : 1; }

MatmulTiming matmul_timing(const ChipSpec& chip, const Matmul& op) {
  const auto& matrix = chip.core.matrix;
  const int64_t depth = pass_depth(chip, op.type);
  const int64_t columns = matrix.count * matrix.columns;
  const int64_t rows = op.m[0] * op.m[1] * op.m[2];
  const int64_t passes =
      op.batch * ceil_div(op.n, columns) * ceil_div(op.k[0], depth) * op.k[1] * op.k[2];
  if (rows == 0 || passes == 0) return {.stream = 1, .last_pass = 1};

  const int64_t bytes = element_bytes(op.type);
  const int64_t port = chip.scratchpad_width();
  // Every row of the array is loaded, with zeros past a ragged depth.
  const int64_t weight_row = std::min(op.n, columns) * bytes * (depth / matrix.rows);
  const int64_t load = matrix.rows * ceil_div(weight_row, port);
  const int64_t pass =
      rows * std::max(row_interval(op.type), ceil_div(std::min(op.k[0], depth) * bytes, port));
  return {.first_load = load,
          .stream = (passes - 1) * std::max(pass, load) + pass,
          .last_pass = pass,
          .drain = matrix.rows + matrix.columns};
}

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

CopyMode copy_mode(const Copy& op) {
  if (op.global_stride[0] != 1) return CopyMode::elements;
  if (op.local_stride[0] == 1) return CopyMode::runs;
  return op.local_stride[1] == 1 ? CopyMode::transposed : CopyMode::elements;
}

int64_t copy_port_cycles(const ChipSpec& chip, const Copy& op) {
  const int64_t port = std::min(chip.network.port_width, chip.scratchpad_width());
  const int64_t bytes = element_bytes(op.type);
  const int64_t planes = op.size[2] * op.size[3] * op.size[4];
  switch (copy_mode(op)) {
    case CopyMode::runs: return planes * op.size[1] * ceil_div(op.size[0] * bytes, port);
    case CopyMode::transposed: {
      // A block fills by rows while the one before it empties by columns.
      const int64_t side = port / bytes;
      return planes * over_blocks(op.size[1], op.size[0], side, side,
                                  [](int64_t rows, int64_t wide) { return std::max(rows, wide); });
    }
    case CopyMode::elements: break;
  }
  return planes * op.size[1] * op.size[0];
}

}  // namespace tilery::arch
