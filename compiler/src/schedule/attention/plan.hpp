// The engines' instructions for one step of attention. The search prices them and the code is
// written from them.
//
// Steps overlap. The *front* of one (its scores and weights) runs beside the *back* of the one
// before (its product with the values, and the running sums), from item to item as well.
#pragma once

#include <vector>

#include "schedule/attention/operations.hpp"
#include "schedule/attention/tiling.hpp"
#include "schedule/phase.hpp"

namespace tilery::compiler {

/// The scalar registers that a plan's operands name. Those `before` are the back's.
struct AttentionRegister {
  enum Number : uint8_t {
    keys = kFirstKernelRegister,  ///< in this step, in units of the plan's `key_unit`
    granules,                     ///< the same, in granules
    key_elements,                 ///< and in elements
    is_first,                     ///< of its item's steps
    ping_pong,                    ///< the offset of the copy of each doubled tile that is in use
    query_ping_pong,
    keys_before,
    is_first_before,
    ping_pong_before,
    values_before,  ///< global addresses
    output_before,
    rows_before,  ///< how many of the tile's queries are stored
    first_cursor,
  };
};

/// Each `free` counts the copies of a tile that may be filled, and each `full` those that are.
struct AttentionSemaphore {
  enum Mask : int32_t {
    keys_free = 1 << kFirstKernelSemaphore,
    keys_full = keys_free << 1,
    values_free = keys_free << 2,
    values_full = keys_free << 3,
    mask_free = keys_free << 4,
    mask_full = keys_free << 5,
    product_free = keys_free << 6,
    product_full = keys_free << 7,
    weights_full = keys_free << 8,
    mixed_free = keys_free << 9,
    mixed_full = keys_free << 10,
    output_free = keys_free << 11,
    output_full = keys_free << 12,
    /// The phase has begun, so the sequencer can read its bounds. The sequencer waits for it while
    /// earlier kernels still run, so it is one that no kernel has another use for.
    may_read = 1 << kSequencerSemaphore,
    part_stored = keys_free << 13,
    parts_loaded = keys_free << 14,
  };
};

/// A register that holds a global address, or a position, at the first point of the step.
struct Cursor {
  int buffer = -1;
  AffineIndex place;  ///< in bytes, for an address
};

struct Transfer {
  arch::CopyFields<arch::Operand> fields;
  bool in_dram = true;
};

struct AttentionPlan {
  /// Cursor `i` is register `first_cursor + i`. These two come first.
  static constexpr size_t kValueCursor = 0;
  static constexpr size_t kOutputCursor = 1;

  AttentionTiling tiling;
  /// Steps hold a multiple of this many keys.
  int64_t granule = 1;
  int64_t key_length = 0;  ///< in elements, if a tile of keys is loaded as one run
  int64_t key_unit = 1;    ///< 1, or the granule
  std::vector<Cursor> cursors;
  int64_t ping_pong_bytes = 0;
  int64_t query_ping_pong_bytes = 0;
  int64_t scratchpad_end = 0;

  // The front.
  Transfer queries;
  Transfer keys;
  std::vector<Transfer> masks;
  arch::MatmulFields<arch::Operand> product;
  std::vector<VectorOperation> scores;
  std::vector<VectorOperation> softmax;
  // The back.
  Transfer values;
  arch::MatmulFields<arch::Operand> mixing;
  std::vector<VectorOperation> update;
  // After an item's last step.
  std::vector<VectorOperation> merge;  ///< of its parts' states, once they lie one after another
  /// Of the rows' largest scores, if a finite mask skips keys. Input 1 is the first bound's shift.
  std::vector<VectorOperation> check;
  std::vector<VectorOperation> finish;
  Transfer output;

  /// Where the running sums and maxima are, as so many fp32 elements.
  int64_t state = 0;
  int64_t state_elements = 0;
};

/// For a tiling without a fault. It may still need more scratchpad than there is.
AttentionPlan plan_attention(const AttentionProblem& problem, const AttentionTiling& tiling,
                             const arch::ChipSpec& chip);

}  // namespace tilery::compiler
