// The vector engine, as an interpreter that runs each step over a block of hundreds of points.
// Each result sees its terms in the chip's order, whatever the blocks are.
#include <algorithm>
#include <bit>
#include <utility>
#include <vector>

#include "datapath/float_mode.hpp"
#include "datapath/kernels.hpp"
#include "datapath/vector_block.hpp"
#include "datapath/vector_nest.hpp"
#include "datapath/words.hpp"
#include "tilery/arch/arithmetic.hpp"
#include "tilery/arch/numbers.hpp"

namespace tilery::simulator {
namespace {

/// Enough to hide the cost of dispatching a step, while the registers fit the host's first cache.
constexpr int64_t kBlockPoints = 1024;

/// Buffers that each hold a block. Those of the lane registers come first.
enum Buffer : int { kSpare = arch::kLaneRegisters, kTotals, kLeft, kRight, kBuffers };

constexpr std::array<uint32_t, kOverrun> kZeros{};

struct VectorWorkspace {
  Words buffers, immediates;
  std::vector<Strip> strips;
};

class Interpreter {
 public:
  Interpreter(const Kernels& kernels, const arch::Vector& op, int64_t width,
              std::span<const arch::LaneStep> program, LocalMemory memory, VectorWorkspace& space)
      : kernels_(kernels),
        op_(op),
        nest_(op),
        program_(program),
        chunk_(std::min(nest_.columns.size, nest_.across ? width : kBlockPoints)),
        pitch_(nest_.across ? static_cast<int64_t>(std::bit_ceil<uint64_t>(chunk_)) : chunk_),
        buffer_size_(arch::round_up(std::max(pitch_, kBlockPoints), kOverrun) + kOverrun),
        buffers_(space.buffers.reserve(kBuffers * buffer_size_)),
        immediates_(space.immediates.reserve(std::ssize(program) * kOverrun)),
        strips_(space.strips),
        out_(kernels, nest_, Offsets::kOut, op.out_type, op.out, memory, buffer(kSpare)) {
    if (op.reduce != arch::Reduction::none) rule_ = arch::reduction_rule(op.reduce);
    for (int i = 0; i < op.inputs; ++i) {
      inputs_[i] = Port(kernels, nest_, i, op.in_type[i], op.in[i], memory, buffer(kSpare));
    }
    for (size_t i = 0; i < program.size(); ++i) {
      std::fill_n(immediates_ + i * kOverrun, kOverrun, program[i].immediate);
    }
  }

  /// Gathers rows, from anywhere in the nest, until they fill a block.
  arch::FaultCode run() {
    const int64_t block_rows = std::max<int64_t>(kBlockPoints / pitch_, 1);
    int64_t rows = 0;
    strips_.clear();
    nest_.outer.for_each([&](const Offsets& at) {
      for (int64_t row = 0; row < nest_.rows.size;) {
        const int64_t count = std::min(nest_.rows.size - row, block_rows - rows);
        strips_.push_back({at.plus(nest_.rows.strides, row), count});
        row += count;
        rows += count;
        if (rows == block_rows) run_rows(std::exchange(rows, 0));
      }
    });
    if (rows > 0) run_rows(rows);
    return fault_;
  }

 private:
  [[nodiscard]] uint32_t* buffer(int number) const { return buffers_ + number * buffer_size_; }

  void apply(arch::LaneOp op, const Sources& from, int64_t count, uint32_t* to) {
    fault_ = arch::merge_faults(fault_, kernels_.lane_op(op, from, count, to));
  }

  void combine(const uint32_t* a, const uint32_t* b, int64_t count, uint32_t* to) {
    apply(rule_.combine, operands(a, b), count, to);
  }

  void fill(uint32_t* words, int64_t count, uint32_t value) const {
    kernels_.ramp({&value, 1}, count, 0, words);
  }

  /// Takes `columns` words from the start of each row of `pitch`.
  void compact(const uint32_t* from, int64_t rows, int64_t pitch, int64_t columns,
               uint32_t* to) const {
    kernels_.widen(arch::Type::int32, {as_bytes(from), rows, pitch * 4, columns}, to);
  }

  /// The inverse of `compact`, which leaves the rest of each row alone.
  static void spread(const uint32_t* from, int64_t rows, int64_t columns, int64_t pitch,
                     uint32_t* to) {
    for (int64_t row = 0; row < rows; ++row) {
      std::copy_n(from + row * columns, columns, to + row * pitch);
    }
  }

  template <class Visit>
  void for_each_chunk(int64_t rows, const Visit& visit) const {
    for (int64_t column = 0; column < nest_.columns.size; column += chunk_) {
      visit(Block{strips_, rows, std::min(chunk_, nest_.columns.size - column)},
            Offsets{}.plus(nest_.columns.strides, column));
    }
  }

  void run_rows(int64_t rows) {
    if (nest_.across) {
      reduce_across(rows);
    } else {
      for_each_chunk(rows, [this](const Block& block, const Offsets& shift) {
        if (op_.reduce == arch::Reduction::none) {
          return out_.write(block, shift, evaluate(block, shift));
        }
        fill(buffer(kTotals), block.points(), rule_.identity);
        reduce_depth(block, shift, buffer(kTotals));
        write_totals(block, shift);
      });
    }
    strips_.clear();
  }

  /// The program's result at each point.
  const uint32_t* evaluate(const Block& block, const Offsets& shift) {
    std::array<Source, arch::kLaneRegisters + 1> values;
    values.fill({kZeros.data(), true});
    for (int i = 0; i < op_.inputs; ++i) values[i] = {inputs_[i].read(block, shift, buffer(i))};
    const uint32_t* immediate = immediates_;
    for (const arch::LaneStep& step : program_) {
      values[arch::LaneStep::kImmediate] = {std::exchange(immediate, immediate + kOverrun), true};
      const Sources from = {values[step.source[0]], values[step.source[1]], values[step.source[2]]};
      apply(step.op, from, block.points(), buffer(step.dst));
      values[step.dst] = {buffer(step.dst)};
    }
    if (!program_.empty()) return buffer(program_.back().dst);
    if (op_.inputs > 0) return values[0].words;
    fill(buffer(0), block.points(), 0);
    return buffer(0);
  }

  void reduce_depth(const Block& block, const Offsets& shift, uint32_t* totals) {
    nest_.reduced.for_each([&](const Offsets& at) {
      combine(totals, evaluate(block, shift.plus(at)), block.points(), totals);
    });
  }

  /// Each row has `pitch_` totals: one for each lane that can see a point, padded with identities.
  void reduce_across(int64_t rows) {
    uint32_t* totals = buffer(kTotals);
    fill(totals, rows * pitch_, rule_.identity);
    for_each_chunk(rows, [&](const Block& block, const Offsets& shift) {
      if (block.columns == pitch_) return reduce_depth(block, shift, totals);
      compact(totals, rows, pitch_, block.columns, buffer(kLeft));
      reduce_depth(block, shift, buffer(kLeft));
      spread(buffer(kLeft), rows, block.columns, pitch_, totals);
    });

    // The levels of the tree that meet only idle lanes change nothing, as no sum is ever -0.
    for (int64_t half = pitch_ / 2; half > 0; half /= 2) {
      compact(totals, rows, 2 * half, half, buffer(kLeft));
      compact(totals + half, rows, 2 * half, half, buffer(kRight));
      combine(buffer(kLeft), buffer(kRight), rows * half, totals);
    }
    write_totals({strips_, rows, 1}, {});
  }

  void write_totals(const Block& block, const Offsets& shift) {
    uint32_t* totals = buffer(kTotals);
    if (op_.accumulate != 0) {
      combine(totals, out_.read(block, shift, buffer(kLeft)), block.points(), totals);
    }
    out_.write(block, shift, totals);
  }

  const Kernels& kernels_;
  const arch::Vector& op_;
  const VectorNest nest_;
  const std::span<const arch::LaneStep> program_;
  const int64_t chunk_;  ///< columns in a block
  const int64_t pitch_;  ///< words that a block sets aside for a row
  const int64_t buffer_size_;
  uint32_t* const buffers_;
  uint32_t* const immediates_;
  std::vector<Strip>& strips_;
  const Port out_;
  std::array<Port, arch::kVectorInputs> inputs_;
  arch::ReductionRule rule_{};
  arch::FaultCode fault_ = arch::FaultCode::none;
};

}  // namespace

arch::FaultCode execute_vector(const Kernels& kernels, const arch::ChipSpec& chip,
                               const arch::Vector& op, std::span<const arch::LaneStep> program,
                               LocalMemory memory) {
  if (std::ranges::min(op.size) == 0) return arch::FaultCode::none;
  thread_local VectorWorkspace space;
  const ChipFloatMode mode(Subnormals::kept);
  return Interpreter(kernels, op, chip.core.vector.lanes >> op.fold, program, memory, space).run();
}

}  // namespace tilery::simulator
