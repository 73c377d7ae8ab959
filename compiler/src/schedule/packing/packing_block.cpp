#include "schedule/packing/packing_block.hpp"

#include <algorithm>
#include <numeric>
#include <ranges>

#include "tilery/arch/invariant.hpp"
#include "tilery/arch/latency.hpp"
#include "tilery/arch/numbers.hpp"

namespace tilery::compiler {
namespace {

using arch::ceil_div;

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

/// Requests that a copy makes, if its runs start anywhere.
double requests_of(const arch::Copy& copy, int64_t request_size) {
  const int64_t run = copy.global_stride[0] == 1 ? copy.size[0] : 1;
  const int64_t runs =
      std::reduce(copy.size.begin(), copy.size.end(), int64_t{1}, std::multiplies<>()) / run;
  return static_cast<double>(runs) *
         (1 + static_cast<double>(run * arch::element_bytes(copy.type)) /
                  static_cast<double>(request_size));
}

class BlockPlanner {
 public:
  BlockPlanner(const Kernel& copy, const Shape& tile, const arch::ChipSpec& chip)
      : extents_(copy.extents),
        source_(copy.root().access.address),
        type_(chip_type(copy.root().dtype)),
        bytes_(arch::element_bytes(type_)),
        chip_(chip) {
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
  [[nodiscard]] PackingBlock grow(bool transposes) const {
    Shape block(digits_.size(), 1);
    PackingBlock best = present(plan(block, transposes));
    for (bool grew = true; grew;) {
      grew = false;
      std::array runs = {run_of(block, source_order_), run_of(block, target_order_)};
      std::ranges::sort(runs);
      for (const auto& [length, digit] : runs) {
        if (grew || digit == digits_.size()) continue;
        Shape larger = block;
        larger[digit] = std::min(2 * block[digit], digits_[digit].count);
        if (std::optional<PackingBlock> planned = plan(larger, transposes)) {
          best = std::move(*planned);
          block = std::move(larger);
          grew = true;
        }
      }
    }
    best.cycles = price(best);
    return best;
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

  /// Nothing if the block is too large, or an instruction would need more dimensions than it has.
  [[nodiscard]] std::optional<PackingBlock> plan(const Shape& block, bool transposes) const {
    const Arrival in = arrival(block, transposes);
    std::vector<Dimension> shuffle;
    std::vector<Dimension> out;
    int64_t elements = 1;
    for (size_t digit = 0; digit < digits_.size(); ++digit) {
      const auto& [axis, count, unit, target_step] = digits_[digit];
      append(shuffle, {block[digit], unit * in.strides[axis], elements});
      append(out, {block[digit], target_step, elements,
                   count % block[digit] == 0 ? -1 : static_cast<int>(digit)});
      elements *= block[digit];
    }
    const bool is_in_order = shuffle.empty() || (shuffle.size() == 1 && shuffle[0].from == 1);
    const int64_t loaded = arch::round_up(in.elements * bytes_, kTileAlignment);
    PackingBlock result{
        .room = loaded + (is_in_order ? 0 : arch::round_up(elements * bytes_, kTileAlignment))};
    if (std::max({in.dimensions.size(), shuffle.size(), out.size()}) > arch::kDims ||
        elements * bytes_ > largest_ || 2 * result.room > chip_.core.scratchpad.size) {
      return std::nullopt;
    }
    result.load = copy_of(in.dimensions);
    result.load.global = in.source_offset * bytes_;
    result.store = copy_of(out);
    if (!is_in_order) {
      result.shuffle = shuffle_of(shuffle, in.first * bytes_, loaded);
      result.store.local = loaded;
    }
    add_loops(result, block, in.dimensions, out);
    return result;
  }

  [[nodiscard]] arch::Copy copy_of(const std::vector<Dimension>& dimensions) const {
    arch::Copy copy{.type = type_};
    for (size_t d = 0; d < dimensions.size(); ++d) {
      copy.size[d] = dimensions[d].size;
      copy.global_stride[d] = dimensions[d].from;
      copy.local_stride[d] = dimensions[d].to;
    }
    return copy;
  }

  [[nodiscard]] arch::Vector shuffle_of(const std::vector<Dimension>& dimensions, int64_t in,
                                        int64_t out) const {
    arch::Vector vector{.out = out, .out_type = integer_like(type_), .inputs = 1};
    vector.in[0] = in;
    vector.in_type[0] = vector.out_type;
    for (size_t d = 0; d < dimensions.size(); ++d) {
      vector.size[d] = dimensions[d].size;
      vector.in_stride[d] = dimensions[d].from;
      vector.out_stride[d] = dimensions[d].to;
    }
    return vector;
  }

  void add_loops(PackingBlock& result, const Shape& block, const std::vector<Dimension>& in,
                 const std::vector<Dimension>& out) const {
    for (size_t d = 0; d < in.size(); ++d) {
      if (in[d].bounded < 0) continue;
      result.bounds.push_back({true, d, in[d].scale * extents_[in[d].bounded]});
    }
    for (size_t d = 0; d < out.size(); ++d) {
      if (out[d].bounded < 0) continue;
      result.bounds.push_back({false, d, out[d].scale * digits_[out[d].bounded].count});
    }
    for (const size_t digit : std::views::reverse(source_order_)) {
      const auto& [axis, count, unit, target_step] = digits_[digit];
      const int64_t size = block[digit];
      if (size == count) continue;
      Shape steps = {size * unit * source_.steps[axis] * bytes_, size * target_step * bytes_};
      for (const PackingBlock::Bound& bound : result.bounds) {
        const Dimension& cut = (bound.is_load ? in : out)[bound.dimension];
        const bool nears = std::cmp_equal(cut.bounded, bound.is_load ? axis : digit);
        steps.push_back(nears ? -cut.scale * size * (bound.is_load ? unit : 1) : 0);
      }
      result.loops.push_back({ceil_div(count, size), std::move(steps)});
    }
  }

  /// A short request is charged as a whole one, which is what opening a row for it comes to.
  [[nodiscard]] double price(const PackingBlock& block) const {
    const int64_t request = chip_.network.request_size;
    const double bandwidth =
        chip_.dram.channel_bandwidth * static_cast<double>(chip_.dram.channels) / chip_.clock;
    const double dram = (requests_of(block.load, request) + requests_of(block.store, request)) *
                        static_cast<double>(request * chip_.core.count) / bandwidth;
    const int64_t port =
        arch::copy_port_cycles(chip_, block.load) + arch::copy_port_cycles(chip_, block.store);
    const int64_t lanes = block.shuffle ? arch::vector_cycles(chip_, *block.shuffle, {}) : 0;
    return std::max(dram, static_cast<double>(std::max(port, lanes)));
  }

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

double total_cycles(const PackingBlock& block) {
  double cycles = block.cycles;
  for (const PackingBlock::Loop& loop : block.loops) cycles *= static_cast<double>(loop.count);
  return cycles;
}

}  // namespace

PackingBlock choose_block(const Kernel& copy, const Shape& tile, const arch::ChipSpec& chip) {
  const BlockPlanner planner(copy, tile, chip);
  // Transposing breaks up a run that passes through the tile's innermost axis.
  return std::ranges::min({planner.grow(true), planner.grow(false)}, {}, total_cycles);
}

}  // namespace tilery::compiler
