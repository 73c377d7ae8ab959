// Attention as a tile program. A step's product with the values, and the running sums, lag behind
// its scores and weights, from item to item as well.
//
// Its tiles lie in one of two ways. Mostly they are transposed, with the rows along the lanes: the
// keys stream past the queries, and then the values past the weights. A maximum or a sum over the
// keys then never crosses lanes.
//
// For few queries on wide arrays, the arrays hold the keys and the values instead. One key's values
// are too few to span the arrays, and too few bytes to fill a request. So a *line* is several
// consecutive keys abreast, and each has a *place* in it. The rows of scores are those of every
// place, and hold a score for each line. Multiplied by the lines of values, each row meets the
// values of every place, and the products with those of its own are added up. Where heads alternate
// in memory, a place holds one key's values for each of them, and a row takes its own.
//
// Where the values are the start of the keys, as in a latent cache, the keys' tile may be *kept*
// for them, and is then the stationary operand. The weights have to be transposed for that, which
// only a DMA engine can do, so they go out to memory and back. The sums then have a row's columns
// along the lanes.
//
// Keys and values of 8 bits are loaded as they would lie, and the lanes widen them into the tile
// that the arrays read. While the arrays multiply a step's keys, the lanes widen its values and the
// next step's keys. So the scores then lag too, and what follows them lags twice.
#pragma once

#include <map>

#include "schedule/attention/items.hpp"
#include "schedule/attention/operations.hpp"

namespace tilery::compiler {

class AttentionPlanner {
 public:
  /// For a tiling without a fault. The program may still need more scratchpad than there is.
  /// Unless it `widens_ahead`, the arrays wait while narrow keys are widened.
  AttentionPlanner(const AttentionProblem& problem, const AttentionTiling& tiling,
                   const arch::ChipSpec& chip, bool widens_ahead = true);

  tile::Program program;

 private:
  using Operand = tile::Operand;
  using Reduction = arch::Reduction;

  /// A side of a tile runs along one of the kernel's axes, `scale` points at a time.
  struct TileAxis {
    size_t axis = Attention::kNoAxis;
    int64_t scale = 1;
  };
  using TileAxes = std::array<TileAxis, arch::kDims>;

  // layout.cpp: all that depends on which way the tiles lie.
  /// Of a tile with so many columns in each row, for so many of a line's places.
  [[nodiscard]] Lengths each_row(Length columns = 1, int64_t places = 1) const;
  [[nodiscard]] TileAxes row_axes(TileAxis columns, size_t places = Attention::kNoAxis) const;
  /// Of an operand or a result of the arrays. If they hold the keys, the rows of one place lie
  /// together; otherwise one column is `pitch` elements from the next.
  LocalTile take_rows(std::string_view name, int64_t columns, int64_t pitch, arch::ElementType type,
                      int64_t slots, bool in_accumulators = false);
  /// Of a step's keys or values, whose own axis is `inner`.
  [[nodiscard]] TileAxes line_axes(size_t inner) const;
  [[nodiscard]] Lengths line_lengths(size_t inner) const;
  LocalTile add_values();
  /// Each returns its result.
  LocalTile add_product();
  LocalTile add_mixing(const LocalTile& weights, const LocalTile& values);
  LocalTile add_kept_mixing(const LocalTile& weights);
  /// Of a tile like the sums, with no address yet, and its bytes.
  [[nodiscard]] std::pair<LocalTile, int64_t> sums_tile(arch::ElementType type) const;
  /// Over such a tile.
  void add_sums_map(LocalTile out, std::vector<LocalTile> inputs,
                    std::vector<arch::LaneStep> lane_program);
  /// For a step's scores, with any padding filled.
  LocalTile take_scores();
  void reduce_keys(Reduction::Code reduction, const LocalTile& out, LocalTile in);
  void add_store(LocalTile result);

  // lines.cpp
  /// Keys or values, or the part of the keys that one product has.
  struct Lines {
    size_t summed;  ///< the axis that their contraction sums over
    size_t inner;
    int term;
    LocalTile tile;  ///< where the arrays read them
  };
  /// Loads the parts of one tile, and widens them if they are narrow.
  void fill(std::span<const Lines> parts);
  /// Those of this step. Returns their address, or 0 if there is no table.
  Operand load_page_numbers();
  tile::Copy& load_lines(int term, const TileAxes& axes, Lengths lengths, const LocalTile& tile,
                         Operand page_numbers);
  void add_widening(const Lines& part, const std::vector<LocalTile>& inputs);
  [[nodiscard]] bool is_narrow(size_t summed) const {
    return !problem_.widenings[summed].loads.empty();
  }

  // plan.cpp
  /// Room for a `dense_tile`.
  LocalTile take(std::string_view name, const Lengths& lengths, int64_t slots = 1,
                 arch::ElementType type = arch::Type::fp32);
  tile::Op& add(tile::Op&& op);
  void add_map(const Lengths& lengths, const LocalTile& out, const std::vector<LocalTile>& inputs,
               std::vector<arch::LaneStep> lane_program,
               Reduction::Code reduction = Reduction::none, bool across = false);
  tile::Copy& add_load(int term, const TileAxes& axes, const Lengths& lengths,
                       const LocalTile& tile);
  [[nodiscard]] Operand address_of(const Access& access, arch::ElementType type);
  static Strides strides_of(const Access& access, const TileAxes& axes);
  [[nodiscard]] arch::ElementType type_of(int term) const { return chip_type(terms_[term].dtype); }
  /// Of a tile of a term of the score, which is 1 along an axis that the term is the same on.
  [[nodiscard]] Lengths lengths_of(int term) const;
  void add_masks();
  LocalTile add_scores(const LocalTile& product);
  /// Returns the weights.
  LocalTile add_softmax(const LocalTile& scores);
  void add_update(const LocalTile& mixed);
  void add_merge();
  /// Returns its weight.
  LocalTile add_sink();
  void add_finish();

  const AttentionProblem& problem_;
  const Attention& attention_;
  const Expression& terms_;
  const AttentionTiling& tiling_;
  const arch::ChipSpec& chip_;
  const bool holds_;        // the keys and values, in the arrays
  const bool is_one_step_;  // for each item, which then needs no running sums
  const int lead_;          // the iterations by which widening the keys runs ahead of the scores
  const int64_t rows_;
  const int64_t places_;
  const int64_t pitch_;
  const int64_t granule_;
  const int64_t fold_;
  const ItemLoops loops_;
  const Length lines_;    // of keys, in this step
  const Length padded_;   // those, up to a whole fold
  const Lengths points_;  // of a step's scores
  const TileAxes sides_;  // likewise

  // Of the operations that are being added.
  AxisSet scope_ = 0;
  int lag_ = 0;
  std::map<int, LocalTile> tiles_;  // of the score's terms
  LocalTile keys_;
  LocalTile rescale_;
  LocalTile largest_, sums_, total_;  // where they are after the operations so far
};

}  // namespace tilery::compiler
