#include "tilery/arch/latency.hpp"
#include "tilery/arch/numbers.hpp"

namespace tilery::arch {
namespace {

/// A row is read, then widened; after the array its sums are added to the accumulators.
constexpr int64_t kStagesAroundArray = 3;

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
  // Each term's weights are a row of `b`, so int8 reads two for a row of the array. Past a ragged
  // depth zeros are loaded at the same pace.
  const int64_t load = depth * ceil_div(std::min(op.n, columns) * bytes, port);
  const int64_t steps = row_interval(op.type);
  const int64_t interval = std::max(steps, ceil_div(std::min(op.k[0], depth) * bytes, port));
  const int64_t pass = rows * interval;
  // The last row enters the array with its first read, however many follow.
  const int64_t head_start = interval - steps;
  const int64_t diagonals = matrix.rows + matrix.columns - 1;
  return {.first_load = load,
          .stream = (passes - 1) * std::max(pass, load) + pass,
          .last_pass = pass,
          .drain = kStagesAroundArray + diagonals - head_start};
}

}  // namespace tilery::arch
