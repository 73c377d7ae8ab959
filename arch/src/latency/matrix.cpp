#include "tilery/arch/latency.hpp"
#include "tilery/arch/numbers.hpp"

namespace tilery::arch {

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

}  // namespace tilery::arch
