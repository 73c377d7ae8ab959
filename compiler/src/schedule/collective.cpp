// Each core has a stripe of the tensor and a ring of its own, with its namesakes on the other
// chips. Even cores send to the next chip and odd ones to the previous, which uses both links.
// Pieces land in the receiver's copy of the result. In each hop a core handles the piece of the
// chip one further upstream.
#include <fmt/core.h>

#include <algorithm>

#include "schedule/builder.hpp"
#include "tilery/arch/invariant.hpp"
#include "tilery/arch/numbers.hpp"

namespace tilery::compiler {
namespace {

using arch::ceil_div;
using arch::Engine;
using tile::Operand;

// Several tiles in a piece hide the link's latency, and large ones each tile's overhead.
constexpr int64_t kTilesInPiece = 4;
constexpr int64_t kMinRequests = 8;
constexpr int64_t kMaxTileBytes = 128 << 10;
// An all-reduce's three kinds of hop have room for five tiles between them, each double-buffered.
constexpr int64_t kSlots = 10;

class RingBuilder {
 public:
  RingBuilder(const Kernel& kernel, const std::vector<Buffer>& buffers, const arch::ChipSpec& chip)
      : kernel_(kernel),
        buffers_(buffers),
        adds_(present(kernel.collective).kind == ir::Collective::all_reduce),
        chips_(present(kernel.collective).chips),
        elements_(kernel.extents[0]),
        type_(chip_type(kernel.root().dtype)),
        bytes_(arch::element_bytes(type_)) {
    const int64_t request = chip.network.request_size / bytes_;
    const int64_t shared_out = adds_ ? ceil_div(elements_, chips_) : elements_;
    int64_t& cores = program_.cores = std::min(ceil_div(shared_out, request), chip.core.count);
    if (cores > 1) cores -= cores % 2;
    piece_ = ceil_div(shared_out, cores);
    if (piece_ > request) piece_ = arch::round_up(piece_, request);
    const int64_t wanted = std::max(ceil_div(piece_, kTilesInPiece), kMinRequests * request);
    const int64_t room = std::min(chip.core.scratchpad.size / kSlots / 4 * 4, kMaxTileBytes);
    tile_ = std::min({arch::round_up(wanted, request), room / bytes_, piece_});
  }

  Phase build(const arch::ChipSpec& chip) {
    add_hops(1, {.reads_own = true});
    if (adds_) add_hops(chips_ - 1, {.reads_own = true, .receives = true});
    add_hops(chips_ - 2, {.receives = true});
    program_.add({.fields = tile::Copy{.size = {0}},
                  .loops = only(program_.add_loop({ceil_div(piece_, tile_)})),
                  .receives = 1});
    std::string summary =
        fmt::format("{} elements round {} chips, {}, in {} hops of tiles of {}", elements_, chips_,
                    program_.cores > 1 ? "both ways" : "one way", hops_, tile_);
    return {kernel_, std::move(program_), std::move(summary), chip};
  }

 private:
  /// A hop always sends what it has read, received or summed.
  struct Hop {
    bool reads_own = false;
    bool receives = false;
  };

  Operand by_direction(int64_t forward, int64_t backward) {
    return scalars_.by_core(program_.cores,
                            [=](int64_t core) { return core % 2 == 0 ? forward : backward; });
  }

  /// The chip whose piece is handled, `hop` hops after those so far.
  Operand owner(Operand hop) {
    const Operand place = scalars_.read(scalars_.buffer(kernel_.expression[0].access.buffer), 4);
    return scalars_.remainder(scalars_.mul(hop + hops_, by_direction(chips_ - 1, 1), place),
                              chips_);
  }

  void add_hops(int64_t count, Hop hop) {
    if (count == 0) return;
    const size_t number = program_.add_loop({count});
    const size_t tile = program_.add_loop({ceil_div(piece_, tile_)});
    const AxisSet loops = only(number) | only(tile);
    const Operand chunk = owner(scalars_.along(number));
    hops_ += count;

    // Elements past the end are left out.
    const Operand core = scalars_.by_core(program_.cores, std::identity());
    const Operand stripe = scalars_.mul(core, piece_ * (adds_ ? chips_ : 1));
    const Operand in_operand = scalars_.mul(chunk, adds_ ? piece_ : 0, stripe);
    const Operand in_result = adds_ ? in_operand : scalars_.mul(chunk, elements_, stripe);
    const Operand left = scalars_.min(scalars_.mul(in_operand, -1, elements_), piece_);
    const Operand size = scalars_.max(scalars_.min(scalars_.along(tile, -tile_, left), tile_), 0);
    const auto copy = [&](Engine::Code engine, bool is_own, Operand local,
                          Operand far = 0) -> tile::Op& {
      const int buffer = is_own ? kernel_.root().access.buffer : kernel_.output.buffer;
      const Operand start =
          scalars_.mul(is_own ? in_operand : in_result, bytes_,
                       scalars_.compute(arch::ScalarOp::add, scalars_.buffer(buffer), far));
      return program_.add(
          {.engine = engine,
           .fields = tile::Copy{.type = type_,
                                .global = scalars_.along(tile, tile_ * bytes_, start),
                                .local = local,
                                .size = {size},
                                .global_stride = {1},
                                .local_stride = {1}},
           .in_dram = buffers_[buffer].in_dram(),
           .loops = loops});
    };

    const bool sums = hop.reads_own && hop.receives;
    const int64_t room = arch::round_up(tile_ * bytes_, 4);
    const Operand loaded = program_.add_tile(sums ? "addends" : "piece", sums ? 2 * room : room, 2);
    if (hop.reads_own) copy(Engine::load, true, loaded);
    if (hop.receives) copy(Engine::load, false, loaded + (sums ? room : 0)).receives = 1;
    const Operand sent = sums ? add_sum(loaded, loaded + room, size, loops) : loaded;
    const Operand neighbour = by_direction(arch::kNextChip, arch::kPreviousChip);
    copy(Engine::store, false, sent, scalars_.mul(neighbour, arch::chip_base(1))).sends = {
        core, neighbour};
    // This chip's result takes its own piece of an all-gather, or the last of an all-reduce's sums.
    if (adds_ ? !sums : hop.receives) return;
    const Operand is_last = scalars_.less(count - 2, scalars_.along(number));
    std::get<tile::Copy>(copy(Engine::store, false, sent).fields).size[0] =
        scalars_.mul(size, is_last);
  }

  Operand add_sum(Operand own, Operand arrived, Operand size, AxisSet loops) {
    using arch::LaneOp;
    tile::Vector both{.size = {size},
                      .out = program_.add_tile("sum", tile_ * bytes_, 2),
                      .out_type = type_,
                      .out_stride = {1},
                      .inputs = 2,
                      .in = {own, arrived},
                      .in_type = {type_, type_}};
    both.in_stride[0] = both.in_stride[arch::kDims] = 1;
    const DType dtype = kernel_.root().dtype;
    const LaneOp of_integers = dtype == DType::int64 ? LaneOp::iadd_checked : LaneOp::iadd;
    program_.add({.engine = Engine::vector,
                  .fields = both,
                  .program = {{is_float(dtype) ? LaneOp::fadd : of_integers, 0, {0, 1}}},
                  .loops = loops});
    return both.out;
  }

  const Kernel& kernel_;
  const std::vector<Buffer>& buffers_;
  const bool adds_;
  const int64_t chips_;
  const int64_t elements_;  // of the operand
  const arch::ElementType type_;
  const int64_t bytes_;
  int64_t piece_;  // elements that a core sends in a hop
  int64_t tile_;
  int64_t hops_ = 0;
  tile::Program program_;
  tile::Scalars& scalars_ = program_.scalars;
};

}  // namespace

Phase collective_phase(const Kernel& kernel, const std::vector<Buffer>& buffers,
                       const arch::ChipSpec& chip) {
  return RingBuilder(kernel, buffers, chip).build(chip);
}

}  // namespace tilery::compiler
