// The piece of a weight that a core packs at a time. It is loaded in the runs in which it lies,
// rearranged in the scratchpad, and stored in the runs of the row of tiles, so a block may be
// several tiles or part of one.
#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <numeric>
#include <ranges>

#include "schedule/packing/packing.hpp"
#include "tilery/arch/invariant.hpp"
#include "tilery/arch/numbers.hpp"

namespace tilery::compiler {
namespace {

using arch::ceil_div;
using arch::Engine;
using tile::Operand;

// A block holds between so many requests' bytes: enough to hide a round trip to DRAM, and few
// enough that the first load and the last store, which overlap with nothing, are short.
constexpr int64_t kFewestRequests = 128;
constexpr int64_t kMaxRequests = 1024;
constexpr int64_t kTileAlignment = 4;

/// Each axis has two digits: the position in a tile, and the tile's number.
struct Digit {
  size_t axis = 0;
  int64_t count = 1;
  int64_t unit = 1;         // along the axis
  int64_t target_step = 0;  // in elements
};

/// A dimension of an instruction that moves elements from one layout to another.
struct Dimension {
  int64_t size = 1;
  int64_t from = 0;
  int64_t to = 0;
  int bounded = -1;   // the axis or digit whose edge cuts it short, if any
  int64_t scale = 1;  // elements for each step of that one
};

/// Adds `outer`, as part of the last dimension if the two move as one.
void append(std::vector<Dimension>& dimensions, const Dimension& outer) {
  if (outer.size == 1 && outer.bounded < 0) return;
  if (!dimensions.empty()) {
    Dimension& inner = dimensions.back();
    if (inner.bounded < 0 && outer.from == inner.from * inner.size &&
        outer.to == inner.to * inner.size) {
      inner = {inner.size * outer.size, inner.from, inner.to, outer.bounded, inner.size};
      return;
    }
  }
  dimensions.push_back(outer);
}

/// Integers pass through the lanes unchanged, whatever their bits mean.
arch::ElementType integer_like(arch::ElementType type) {
  const int64_t bytes = arch::element_bytes(type);
  return bytes == 4 ? arch::Type::int32 : bytes == 2 ? arch::Type::int16 : arch::Type::uint8;
}

class BlockPlanner {
 public:
  BlockPlanner(const PackedWeight& weight, int buffer, const arch::ChipSpec& chip)
      : weight_(weight),
        buffer_(buffer),
        extents_(weight.extents),
        source_(weight.load.access.address),
        type_(chip_type(weight.load.dtype)),
        bytes_(arch::element_bytes(type_)),
        chip_(chip) {
    const Shape& tile = weight.tile;
    int64_t step = 1;
    for (const bool numbers_tiles : {false, true}) {
      for (size_t axis = extents_.size(); axis-- > 0;) {
        const int64_t count = numbers_tiles ? ceil_div(extents_[axis], tile[axis]) : tile[axis];
        if (count > 1) digits_.push_back({axis, count, numbers_tiles ? tile[axis] : 1, step});
        step *= count;
      }
      step = arch::round_up(step * bytes_, kTileAlignment) / bytes_;
    }
    largest_ = std::clamp(step * bytes_ / (2 * chip.core.count),
                          kFewestRequests * chip.network.request_size,
                          kMaxRequests * chip.network.request_size);
    target_order_.resize(digits_.size());
    std::iota(target_order_.begin(), target_order_.end(), 0);
    source_order_ = target_order_;
    std::ranges::stable_sort(source_order_, {}, [&](size_t digit) {
      return std::abs(source_.steps[digits_[digit].axis]);
    });
  }

  /// Lengthens the shorter of the source's runs and the target's for as long as the block fits.
  /// With `transposes`, the transposer makes the tile's innermost axis the innermost as it is
  /// loaded.
  [[nodiscard]] Phase grow(bool transposes) const {
    Shape block(digits_.size(), 1);
    Block best = present(plan(block, transposes));
    for (bool grew = true; grew;) {
      grew = false;
      std::array runs = {run_of(block, source_order_), run_of(block, target_order_)};
      std::ranges::sort(runs);
      for (const auto& [length, digit] : runs) {
        if (grew || digit == digits_.size()) continue;
        Shape larger = block;
        larger[digit] = std::min(2 * block[digit], digits_[digit].count);
        if (std::optional<Block> planned = plan(larger, transposes)) {
          best = std::move(*planned);
          block = std::move(larger);
          grew = true;
        }
      }
    }
    return build(best, block);
  }

 private:
  /// The block's elements that are consecutive in this order, and the digit that ends them.
  [[nodiscard]] std::pair<int64_t, size_t> run_of(const Shape& block,
                                                  const std::vector<size_t>& order) const {
    int64_t length = 1;
    for (const size_t digit : order) {
      length *= block[digit];
      if (block[digit] < digits_[digit].count) return {length, digit};
    }
    return {length, digits_.size()};
  }

  /// The block as it is loaded.
  struct Arrival {
    std::vector<Dimension> dimensions;
    Shape strides;  // of each axis
    int64_t source_offset = 0;
    int64_t first = 0;     // where the block's first element lies
    int64_t elements = 1;  // with any past a ragged edge, which the lanes read though nobody uses
  };

  [[nodiscard]] Arrival arrival(const Shape& block, bool transposes) const {
    const size_t rank = extents_.size();
    Shape lengths(rank, 1);
    Shape covered(rank, 1);  // by all the blocks
    std::vector<size_t> axes;
    for (const size_t digit : source_order_) {
      const auto& [axis, count, unit, target_step] = digits_[digit];
      lengths[axis] += (block[digit] - 1) * unit;
      covered[axis] += (arch::round_up(count, block[digit]) - 1) * unit;
      if (std::ranges::count(axes, axis) == 0) axes.push_back(axis);
    }
    std::vector<size_t> local_order = axes;
    if (transposes && !axes.empty()) {
      std::ranges::stable_partition(local_order,
                                    [&](size_t axis) { return axis == digits_[0].axis; });
    }
    Arrival result{.strides = Shape(rank), .source_offset = source_.offset};
    int64_t stride = 1;
    for (const size_t axis : local_order) {
      result.strides[axis] = stride;
      result.elements += (lengths[axis] - 1) * stride;
      stride *= std::min(lengths[axis], extents_[axis]);
    }
    for (const size_t axis : axes) {
      const bool is_cut = lengths[axis] < covered[axis] && covered[axis] > extents_[axis];
      Dimension side{std::min(lengths[axis], extents_[axis]), source_.steps[axis],
                     result.strides[axis], is_cut ? static_cast<int>(axis) : -1};
      // A reversed axis is loaded as it lies, and the lanes read it backwards.
      if (side.from < 0 && lengths[axis] == extents_[axis] && covered[axis] == extents_[axis]) {
        result.source_offset += side.from * (side.size - 1);
        result.first += side.to * (side.size - 1);
        result.strides[axis] = -side.to;
        side.from = -side.from;
      }
      append(result.dimensions, side);
    }
    // The transposer wants the scratchpad's innermost as dimension 1.
    const auto transposed = std::ranges::find(result.dimensions, 1, &Dimension::to);
    if (transposed != result.dimensions.end() && transposed != result.dimensions.begin()) {
      std::rotate(result.dimensions.begin() + 1, transposed, transposed + 1);
    }
    return result;
  }

  struct Block {
    Arrival in;
    std::vector<Dimension> shuffle;  // none if the load leaves it in order
    std::vector<Dimension> out;
    int64_t elements = 1;
  };

  /// Nothing if the block is too large, or an instruction would need more dimensions than it has.
  [[nodiscard]] std::optional<Block> plan(const Shape& sizes, bool transposes) const {
    Block block{arrival(sizes, transposes)};
    auto& [in, shuffle, out, elements] = block;
    for (size_t digit = 0; digit < digits_.size(); ++digit) {
      const auto& [axis, count, unit, target_step] = digits_[digit];
      append(shuffle, {sizes[digit], unit * in.strides[axis], elements});
      append(out, {sizes[digit], target_step, elements,
                   count % sizes[digit] == 0 ? -1 : static_cast<int>(digit)});
      elements *= sizes[digit];
    }
    if (shuffle.size() == 1 && shuffle[0].from == 1) shuffle.clear();
    const int64_t room = arch::round_up(in.elements * bytes_, kTileAlignment) +
                         (shuffle.empty() ? 0 : arch::round_up(elements * bytes_, kTileAlignment));
    if (std::max({in.dimensions.size(), shuffle.size(), out.size()}) > arch::kDims ||
        elements * bytes_ > largest_ || 2 * room > chip_.core.scratchpad.size) {
      return std::nullopt;
    }
    return block;
  }

  /// The program's axis `i` counts the blocks along digit `i`.
  void add_loops(tile::Program& program, const Shape& sizes) const {
    for (size_t digit = 0; digit < digits_.size(); ++digit) {
      program.axes.push_back({ceil_div(digits_[digit].count, sizes[digit])});
    }
    for (const size_t digit : std::views::reverse(source_order_)) {
      if (sizes[digit] < digits_[digit].count) program.nesting.push_back(digit);
    }
    // Cores go to the longest loop first, where sharing is the most even.
    std::vector<size_t> order = program.nesting;
    std::ranges::stable_sort(order, {}, [&](size_t i) { return -program.axes[i].count.constant; });
    for (const size_t i : order) {
      const int64_t count = program.axes[i].count.constant;
      program.cores *= program.axes[i].split =
          ceil_div(count, ceil_div(count, chip_.core.count / program.cores));
    }
  }

  [[nodiscard]] tile::Copy copy_of(const Block& block, const Shape& sizes, bool is_load,
                                   tile::Scalars& scalars) const {
    const auto moving = [&](Operand base, const auto& step) {
      Shape steps(digits_.size());
      for (size_t i = 0; i < steps.size(); ++i)
        steps[i] = sizes[i] < digits_[i].count ? sizes[i] * step(i) : 0;
      return scalars.affine(base, std::move(steps));
    };
    tile::Copy copy{.type = type_};
    copy.global = moving(
        is_load ? scalars.buffer(weight_.load.access.buffer) + block.in.source_offset * bytes_
                : scalars.buffer(buffer_),
        [&](size_t i) {
          const Digit& digit = digits_[i];
          return bytes_ * (is_load ? digit.unit * source_.steps[digit.axis] : digit.target_step);
        });
    const std::vector<Dimension>& dimensions = is_load ? block.in.dimensions : block.out;
    for (size_t d = 0; d < dimensions.size(); ++d) {
      const Dimension& each = dimensions[d];
      copy.size[d] = each.size;
      copy.global_stride[d] = each.from;
      copy.local_stride[d] = each.to;
      if (each.bounded < 0) continue;
      // The edge nears as the loops go on.
      const int64_t edge = is_load ? extents_[each.bounded] : digits_[each.bounded].count;
      copy.end[d] = moving(each.scale * edge, [&](size_t i) {
        const bool nears = std::cmp_equal(each.bounded, is_load ? digits_[i].axis : i);
        return nears ? -each.scale * (is_load ? digits_[i].unit : 1) : 0;
      });
    }
    return copy;
  }

  [[nodiscard]] Phase build(const Block& block, const Shape& sizes) const {
    tile::Program program;
    add_loops(program, sizes);
    AxisSet loops = 0;
    for (const size_t axis : program.nesting) loops |= only(axis);
    tile::Copy load = copy_of(block, sizes, true, program.scalars);
    tile::Copy store = copy_of(block, sizes, false, program.scalars);
    store.local = load.local = program.add_tile("loaded", block.in.elements * bytes_, 2);
    program.add({.fields = load, .in_dram = true, .loops = loops});
    if (!block.shuffle.empty()) {
      store.local = program.add_tile("shuffled", block.elements * bytes_, 2);
      tile::Vector shuffle{.out = store.local,
                           .out_type = integer_like(type_),
                           .inputs = 1,
                           .in = {load.local + block.in.first * bytes_},
                           .in_type = {integer_like(type_)}};
      for (size_t d = 0; d < block.shuffle.size(); ++d) {
        shuffle.size[d] = block.shuffle[d].size;
        shuffle.in_stride[d] = block.shuffle[d].from;
        shuffle.out_stride[d] = block.shuffle[d].to;
      }
      program.add({.engine = Engine::vector, .fields = shuffle, .loops = loops});
    }
    program.add({.engine = Engine::store, .fields = store, .in_dram = true, .loops = loops});
    Phase phase(
        {.extents = extents_,
         .expression = Expression(weight_.load),
         .output = {buffer_, {0, Shape(extents_.size(), 1)}},
         .is_setup = true,
         .source = weight_.source},
        std::move(program),
        fmt::format("tile {} of {}, in runs of {} and {} elements", fmt::join(weight_.tile, "x"),
                    fmt::join(extents_, "x"), load.size[0].constant, store.size[0].constant),
        chip_);
    phase.kind = "pack";
    return phase;
  }

  const PackedWeight& weight_;
  int buffer_;
  const Shape& extents_;
  const AffineIndex& source_;
  arch::ElementType type_;
  int64_t bytes_;
  const arch::ChipSpec& chip_;
  int64_t largest_ = 0;        // block, in bytes
  std::vector<Digit> digits_;  // innermost first, as the target has them
  std::vector<size_t> target_order_;
  std::vector<size_t> source_order_;
};

}  // namespace

Phase packing_phase(const PackedWeight& weight, int buffer, const arch::ChipSpec& chip) {
  const BlockPlanner planner(weight, buffer, chip);
  // Transposing breaks up a run that passes through the tile's innermost axis.
  Phase transposed = planner.grow(true);
  Phase plain = planner.grow(false);
  return std::move(plain.cost.cycles < transposed.cost.cycles ? plain : transposed);
}

}  // namespace tilery::compiler
