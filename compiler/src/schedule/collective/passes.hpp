// The pieces that every collective's tile program is made of: loops over a core's tiles of a block,
// the loads and sums that make a tile, stores to other chips, and messages.
#pragma once

#include <array>
#include <span>

#include "lower/phase.hpp"
#include "price/collectives.hpp"
#include "schedule/collective/members.hpp"

namespace tilery::compiler {

class Passes {
 public:
  using Operand = tile::Operand;
  /// Which block: a member along each of the group's one or two dimensions.
  using Cell = std::array<Operand, 2>;

  /// Where the blocks lie in a buffer, in elements.
  struct Blocks {
    int buffer = -1;
    Cell steps{};  ///< 0 if it has only one
    int64_t offset = 0;
  };
  /// A block's value is the sum of these.
  struct Addend {
    Blocks blocks;
    int across = -1;  ///< a dimension, if it is a block from each member along that
  };
  /// A tile on its way, in the loops that are open.
  struct Piece {
    Operand local;
    Operand size;
  };

  /// With `rounds`, the tensor has so many blocks for each member, in turn.
  Passes(const Kernel& kernel, const std::vector<Buffer>& buffers,
         const CollectiveAlgorithm& algorithm, int64_t rounds);

  /// Runs `body(index)` in a loop. A count that is not constant is at most `most`.
  void loop(Operand count, int64_t most, const auto& body) {
    const size_t axis = open(count, most);
    body(scalars.along(axis));
    loops_ &= ~only(axis);
  }
  /// Runs `body()` for each of this core's tiles of a block.
  void for_tiles(const auto& body) {
    const auto in_round = [&](Operand round) {
      loop(tiles_.count, tiles_.most, [&](Operand tile) {
        column_ = scaled(scalars, tile, tile_, scalars.mul(tiles_.first, tile_));
        round_start_ = scaled(scalars, round, round_, scalars.mul(rounds_.first, round_));
        body();
      });
    };
    rounds_.most > 1 ? loop(rounds_.count, rounds_.most, in_round)
                     : loop(rounds_.count, 1, [&](Operand) { in_round(0); });
  }

  Piece fetch(std::span<const Addend> addends, const Cell& cell, int64_t slots = 2);
  /// `chip` is as an instruction names it.
  void store(const Piece& piece, const Blocks& blocks, const Cell& cell, Operand chip = 0);
  void message(const tile::Message& message, arch::Engine::Code engine);
  /// Later loads see what this core has stored on its own chip.
  void fence();

  tile::Program program;
  tile::Scalars& scalars = program.scalars;
  std::vector<Members> dimensions;
  Cell whole_steps{};  ///< in a tensor that has all the blocks
  /// Of an all-reduce, whose last blocks may be short or empty; otherwise 0.
  int64_t ragged_end = 0;

 private:
  /// One core's indices of a loop.
  struct Range {
    Operand first = 0;
    Operand count = 1;
    int64_t most = 1;
  };

  Range shared_out(int64_t count);
  size_t open(Operand count, int64_t most);
  /// `scale` times the place of the current tile, plus `base`.
  Operand position(const Cell& steps, const Cell& cell, int64_t scale, Operand base);
  tile::Op& add_copy(arch::Engine::Code engine, const Piece& piece, const Blocks& blocks,
                     const Cell& cell);
  Operand add_sum(Operand addends, Operand count, Operand size);

  const std::vector<Buffer>& buffers_;
  const DType dtype_;
  const arch::ElementType type_;
  const int64_t bytes_;
  const int64_t block_;  // in elements, as are the next two
  const int64_t tile_;
  const int64_t round_;
  Range tiles_;
  Range rounds_;

  AxisSet loops_ = 0;
  Operand column_;
  Operand round_start_;
};

}  // namespace tilery::compiler
