// The compiler's second form: kernels, each one loop nest, that pass buffers to each other.
#pragma once

#include <functional>
#include <memory>
#include <span>
#include <string>
#include <vector>

#include "kernel/fragment.hpp"
#include "tilery/compiler/segments.hpp"

namespace tilery::compiler {

struct Attention;
struct Bracket;
struct CustomCode;

struct Buffer {
  enum class Home {
    argument,   ///< an input or an output; `place` is its entry in the launch's table
    workspace,  ///< in the rest, `place` is a byte offset
    prepared,
    shared_sram,
  };

  /// In a loop's body, a name for all of another buffer, or for one row of it in each iteration.
  struct Alias {
    int whole = -1;
    int64_t stride = 0;  ///< bytes from one row to the next; 0 for all of it
    int64_t limit = 0;   ///< of the loop's iterations
    int depth = 0;       ///< as that loop's `Bracket` has it
    int64_t offset = 0;  ///< bytes from the start of the other to row 0
    /// The other is an argument, and each iteration takes the one `stride` entries further on.
    bool is_in_table = false;
  };

  int64_t bytes = 0;
  bool is_static = false;  ///< it depends on weights alone
  Home home = Home::workspace;
  int64_t place = 0;
  std::optional<Alias> alias{};  ///< if so, it has the other's home and no place

  [[nodiscard]] bool in_dram() const { return home != Home::shared_sram; }
};

/// A tensor of more than this is likely to go to DRAM and back.
inline int64_t large_bytes(const arch::ChipSpec& chip) { return chip.shared_sram.size / 4; }

/// The buffer that owns the memory of buffer `id`.
int owner(std::span<const Buffer> buffers, int id);

/// Axes run from outermost to innermost, and each is longer than 1 but for axis 0 of a gather or
/// a scatter, which runs over the indices.
struct Kernel {
  /// A load that is rows of a table. Its step along `axis` only tells
  /// the rows apart: the one that is read lies `stride` times an index from the access's offset.
  struct Lookup {
    int operand = -1;              ///< a term, as is the next
    int indices = -1;              ///< a load that no other term uses
    std::optional<size_t> axis{};  ///< none if there is one row
    /// If over 1, the extent of the next axis, which also tells rows apart and is never tiled.
    int64_t inner_rows = 1;
    int64_t limit = 0;
    int64_t stride = 0;

    [[nodiscard]] AxisSet inner_axis() const {
      return axis && inner_rows > 1 ? only(*axis + 1) : 0;
    }
    bool operator==(const Lookup&) const = default;
  };

  /// A product whose tiles are the blocks of a table, each some rows of one group.
  struct Ragged {
    Segments segments;
    int table = -1;  ///< a load that no other term uses
    size_t row_axis = 0;
    size_t group_axis = 0;
    bool operator==(const Ragged&) const = default;
  };

  Shape extents;
  AxisSet reduced = 0;
  Expression expression;
  Access output;
  /// Of a scan, a second output in a buffer of its own: its value at the last step.
  std::optional<Access> last_state;
  bool is_setup = false;
  std::vector<int> nodes;  ///< of the graph, that it computes
  std::string source;
  int64_t flops = 0;
  int64_t max_macs = 0;       ///< as in `Executable::Kernel`
  Buffer spare_sram;          ///< the largest stretch of the shared SRAM that is free while it runs
  int64_t workspace_end = 0;  ///< from here up, so is the workspace
  /// If set, this is two contractions around a softmax, which only schedule/attention maps. Its
  /// loads and its output are true accesses, but its axes and its terms must keep their numbers.
  std::shared_ptr<const Attention> attention;
  /// If set, it takes `extents[0]` elements from its root's offset on. Term 0 loads the chip's
  /// number, and term 1 of a `send` the buffer that it fills on the next chip.
  std::optional<ir::Collective> collective;
  int inbox = -1;  ///< the buffer, if any, in which other chips' addends arrive
  /// So many kernels before a collective, the chip tells the others that they may store to it.
  int announced_before = 0;
  std::optional<Lookup> lookup;
  std::optional<Ragged> ragged;
  /// If set, this is hand-written code. Its loads and its output only name buffers, any of whose
  /// elements it may reach at any time.
  std::shared_ptr<const CustomCode> custom;
  /// If set, this is a chain of two nests. The producer has the same axes, and makes each tile of
  /// one load as it is needed, so that buffer is never stored.
  std::shared_ptr<const Kernel> producer;
  bool stores_produced = false;  ///< all the same, since that buffer is an argument
  /// If set, this opens or closes a loop. Its loads and its output only name buffers.
  std::shared_ptr<const Bracket> bracket;

  /// Whether it is a plain loop nest, whose axes and terms may be rearranged.
  [[nodiscard]] bool is_nest() const {
    return !attention && !collective && !lookup && !ragged && !custom && !producer && !bracket;
  }
  [[nodiscard]] bool is_scaled() const {
    return expression.contraction() != nullptr && expression.contraction()->is_scaled();
  }
  /// The load of the codes, if it sums products with weights that the lanes widen. The arrays may
  /// do the summing, or else the lanes.
  [[nodiscard]] std::optional<int> narrow_weights() const;
  /// The terms that read memory, with those of the producer.
  [[nodiscard]] std::vector<const Term*> loads() const;
  /// The buffers that it writes, with the output's last.
  [[nodiscard]] std::vector<int> written() const;
  /// Those of its loads, in order, and then those.
  [[nodiscard]] std::vector<int> buffers() const;
  /// Replaces each buffer by `name(buffer)`, all at once.
  void rename_buffers(const std::function<int(int)>& name);
  /// That holds tensor number `tensor` of its hand-written code.
  [[nodiscard]] int custom_buffer(size_t tensor) const;
  [[nodiscard]] const Term& root() const { return expression[expression.root()]; }
  /// Whether a reduction's result is used along the reduced axes, so that they cannot be tiled.
  [[nodiscard]] bool needs_whole_rows() const;
  /// The axis along which it, or its producer, carries a recurrence; or none.
  [[nodiscard]] AxisSet scanned() const;
  /// A collective's name, "attention", "chain", "ragged", "contract", "reduce", "scan",
  /// "gather", "scatter", "copy", "map", "loop", "end", or "custom_" and the name of hand-written
  /// code.
  [[nodiscard]] std::string kind() const;
};

/// A kernel's contraction, seen as a batch of matrix products.
struct Product {
  explicit Product(const Kernel& kernel);

  int term;
  const Term* streamed;
  const Term* stationary;
  arch::ElementType type;  ///< of the matmuls
  AxisSet batch;
  AxisSet rows;
  AxisSet columns;
};

/// The points of the nest along `axes`.
int64_t points(const Kernel& kernel, AxisSet axes);

struct Schedule {
  std::vector<Buffer> buffers;  ///< the inputs, the outputs, then the rest
  std::vector<Kernel> kernels;  ///< in the order they run, within the set-up and the main program
};

/// Rewrites a kernel over new axes, of which `reduced` are summed over.
void change_axes(Kernel& kernel, const Substitution& change, AxisSet reduced);

/// All of a fragment's axes, from outermost to innermost, as its kernel would best walk them. The
/// visible ones, in this order, are the layout in which it is cheapest to store.
std::vector<size_t> natural_order(const Fragment& fragment);

/// The kernel that stores `fragment` at `output`, an address over its visible axes. An axis with
/// the step 0 there is one that the fragment does not depend on.
Kernel make_kernel(const Fragment& fragment, Access output);
/// Completes one that was so made of a ragged sum, and has its flops.
void make_ragged(Kernel& kernel, const ir::RaggedContract& product);

}  // namespace tilery::compiler
