// How attention is cut into tiles and shared out.
//
// An *item* is a tile of rows (queries, times the heads that share their keys) at one place along
// the batch axes, or at a few along the innermost. A core takes an item through the keys that its
// mask leaves, a tile at each *step*.
#pragma once

#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "kernel/attention.hpp"
#include "schedule/stages.hpp"
#include "tile_ir/scalars.hpp"

namespace tilery::compiler {

/// How the lanes make a tile of keys or values for the arrays.
struct Widening {
  std::vector<int> loads;  ///< the terms that are its inputs
  std::vector<arch::LaneStep> program;
};

/// An attention kernel with all that does not depend on its tiles worked out.
struct AttentionProblem {
  AttentionProblem(Kernel unmapped, const std::vector<Buffer>& buffers);

  Kernel kernel;
  const Attention& attention;  ///< the kernel's
  std::vector<Stage> stages;   ///< from the product to the score; there is at least one
  std::vector<AxisSet> axes;   ///< of each term
  std::vector<bool> in_dram;   ///< of each term that loads
  bool output_in_dram;
  /// The lane programs that take a row's sums to its result.
  std::vector<arch::LaneStep> invert_total, scale_sums;
  /// As `Attention::widened`, and with no loads where that is not set. One engine writes the tile
  /// of keys, so if either product's are narrow, the other's have one that copies them.
  std::array<Widening, Attention::kNoAxis> widenings;

  [[nodiscard]] int64_t keys() const { return kernel.extents[Attention::kKeyAxis]; }
  /// Of its products together.
  [[nodiscard]] int64_t depth() const {
    return kernel.extents[Attention::kDepthAxis] +
           (attention.second_product < 0 ? 0 : kernel.extents[Attention::kSecondDepthAxis]);
  }
  [[nodiscard]] int64_t width() const { return kernel.extents[attention.value_axis]; }
  [[nodiscard]] int64_t queries() const { return kernel.extents[attention.query_axis]; }
  [[nodiscard]] int64_t group() const { return kernel.extents[attention.group_axis]; }
  /// Of the weights, and of the values as the arrays take them.
  [[nodiscard]] arch::ElementType mixing_type() const {
    const int wide = attention.widened[Attention::kKeyAxis];
    return chip_type(kernel.expression[wide >= 0 ? wide : attention.values].dtype);
  }
  /// The innermost of the batch axes that are longer than 1, or `kNoAxis`.
  [[nodiscard]] size_t head_axis() const;
  [[nodiscard]] int64_t heads() const { return kernel.extents[head_axis()]; }
  /// Whether one key's values for successive heads lie one after another.
  [[nodiscard]] bool interleaves_heads() const {
    return kernel.expression[attention.values].access.address.steps[head_axis()] == width();
  }
};

struct AttentionTiling {
  int64_t queries = 1;
  int64_t group = 1;  ///< divides its extent
  int64_t keys = 1;
  int64_t parts = 1;  ///< cores that share each item's keys; if several, no core has two items
  /// If not 0, the arrays hold the keys and values, with this many side by side. A power of two.
  int64_t abreast = 0;
  /// With keys of their own, in an item whose keys are held. Divides its extent.
  int64_t heads = 1;
  /// The values are not loaded: the tile of keys, which they are the start of, is kept for them.
  bool keeps_values = false;

  [[nodiscard]] bool holds_keys() const { return abreast > 0; }
  [[nodiscard]] int64_t rows() const { return queries * group; }
  bool operator==(const AttentionTiling&) const = default;
};

/// Such as "queries 256, group 4, keys 128, parts 1", which ", abreast 4, heads 2" or ", kept" may
/// follow.
std::string to_text(const AttentionTiling& tiling);
/// Throws `Error` unless the text has that form.
AttentionTiling parse_attention_tiling(std::string_view text);

/// How many heads' values the arrays hold side by side for each key.
int64_t heads_abreast(const AttentionProblem& problem, const AttentionTiling& tiling);

/// An axis along which there are several items.
struct ItemAxis {
  size_t axis = 0;
  int64_t count = 1;
  int64_t size = 1;  ///< of a tile
};

/// In the order that they count in an item's number, fastest first. The queries come last, and run
/// backwards, so that under a causal mask the items come in order of falling work.
std::vector<ItemAxis> item_axes(const AttentionProblem& problem, const AttentionTiling& tiling);
int64_t count_items(const AttentionProblem& problem, const AttentionTiling& tiling);

/// Why the tiling does not suit the kernel or the chip, if it plainly does not.
std::optional<std::string> fault_of(const AttentionProblem& problem, const AttentionTiling& tiling,
                                    const arch::ChipSpec& chip);

/// Elements from one key's scores to the next's. Several keys share a beat only if this is a power
/// of two, so few rows are padded to one.
int64_t key_pitch(const AttentionProblem& problem, const AttentionTiling& tiling,
                  const arch::ChipSpec& chip);
/// A step holds a multiple of this many keys: a line of held keys, or of streaming ones the best
/// fold that takes no padding; and a page.
int64_t key_granule(const AttentionProblem& problem, const AttentionTiling& tiling,
                    const arch::ChipSpec& chip);
/// Over streaming keys, a reduction of few rows would leave most lanes idle, so it first takes this
/// many abreast. If that is more than a granule, the scores are padded with minus infinity.
int64_t key_fold(const AttentionProblem& problem, const AttentionTiling& tiling,
                 const arch::ChipSpec& chip);

/// The keys that are visited for the tile that begins at `first_query`. Both ends are multiples of
/// `granule`, and there is a granule for each part. `shifts` is what each bound adds to its key;
/// with none, the run-time bounds remove no key.
std::pair<tile::Operand, tile::Operand> key_range(const AttentionProblem& problem,
                                                  const AttentionTiling& tiling, int64_t granule,
                                                  tile::Scalars& scalars, tile::Operand first_query,
                                                  std::span<const tile::Operand> shifts);
/// That for tile number `tile`, with no shifts. A ragged tile is moved to lie inside, and its rows
/// that another tile has are not stored.
std::pair<int64_t, int64_t> key_range(const AttentionProblem& problem,
                                      const AttentionTiling& tiling, int64_t granule, int64_t tile);

/// Whether any tile of queries may pass over any key.
bool skips_keys(const AttentionProblem& problem, const AttentionTiling& tiling, int64_t granule);

}  // namespace tilery::compiler
