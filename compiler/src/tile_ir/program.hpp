// The tile IR: what one kernel's cores do, as loops over operations on tiles. It means what it
// would if each operation finished before the next began. Overlap, and the semaphores, registers
// and local addresses that it takes, are the lowering's affair. docs/matmul.md has an example.
#pragma once

#include <string>
#include <string_view>
#include <variant>

#include "tile_ir/scalars.hpp"
#include "tilery/arch/chip_spec.hpp"

namespace tilery::compiler::tile {

using Copy = arch::CopyFields<Operand>;
using Matmul = arch::MatmulFields<Operand>;
using Vector = arch::VectorFields<Operand>;

/// A range of indices, which cores may divide and a loop may run over.
struct Axis {
  /// Iterations, where the count varies.
  struct Expected {
    double most = 1;  ///< on the busiest core
    double mean = 1;
  };

  /// If it is known only at run time, it is at least 1, unless its loop holds every operation.
  Operand count = 1;
  /// Cores that each take a stretch of a constant count, or take turns at any other. The first
  /// axis's part runs fastest in a worker's number.
  int64_t split = 1;

  // The lowering has no use for the rest.
  std::optional<Expected> expected{};
  Operand size{};         ///< of a tile along it
  int64_t last_size = 0;  ///< what that typically is in the last iteration, if it varies

  /// If the program is placed: from the core of one part to that of the next.
  int64_t core_stride = 0;
};

/// The ways into a core's memories. Two that read, or two that write, take turns in a section.
using Ports = unsigned;
struct Port {
  static constexpr Ports loaded = 1, computed = 2;  ///< writes, by a load and by the lanes
  static constexpr Ports weights = 4, transfer = 8, lanes = 16, scales = 32, rows = 64, sums = 128;
  static constexpr Ports reads = ~(loaded | computed);
};

/// Room in a core's memory. One engine writes it, and at most one other reads it.
struct Tile {
  std::string_view name;
  int64_t bytes = 0;  ///< of each slot; a multiple of 4
  int64_t slots = 1;  ///< 2 is double buffering
  bool in_accumulators = false;
  /// The loops around all its users. Each iteration of them takes the next slot.
  AxisSet loops = ~AxisSet{0};
  /// Those of the loops that find it as their first iteration left it. It then has a slot for each
  /// iteration of the loops inside them.
  AxisSet kept = 0;
  int writer = -1;  ///< an engine
  int reader = -1;  ///< the other engine, if there is one
  Ports ports = 0;

  [[nodiscard]] bool is_handed_over() const { return reader >= 0; }
};

/// A load that several cores share. Each loads a slice of the tile, `lead` tiles before it is
/// needed. If it is direct, each stores its slice in all the others' tiles. Otherwise each stores
/// it in the next slot of their ring in the shared SRAM, signals the others, and loads the whole
/// slot.
struct Multicast {
  int64_t sharers = 0;  ///< 0 if each core loads the tile where it lies
  int64_t lead = 0;
  // The load's dimension that is outermost in the scratchpad, and so is sliced.
  size_t dimension = 0;
  int64_t length = 1;
  int64_t stride = 1;

  int64_t slice_length = 0;
  int64_t core_stride = 0;  ///< from one sharer's core to the next; 0 unless it is direct

  // Of a ring.
  int64_t slice_bytes = 0;
  int64_t slot_bytes = 0;
  int64_t slots = 0;

  [[nodiscard]] bool is_direct() const { return sharers > 0 && core_stride > 0; }
  [[nodiscard]] bool has_ring() const { return sharers > 0 && core_stride == 0; }
};

/// A core of this chip.
struct Peer {
  Operand core;
};

/// A count that passes between this core and the one of its number on another chip.
struct Message {
  enum Kind : uint8_t {
    ready,    ///< the other may store to the sender's memory
    arrived,  ///< the sender's earlier stores are there
  };
  Kind kind = arrived;
  bool waits = false;  ///< for one, in its engine's order; otherwise it sends one
  Operand chip;        ///< as in a `sync`, and never 0
};

/// One instruction of an engine. Its local addresses are tiles' scalars, or else those of a buffer
/// that is resident in the scratchpad. It sets no semaphore.
struct Op {
  static constexpr int kMaxLag = 2;

  arch::Engine::Code engine = arch::Engine::load;
  std::variant<Copy, Matmul, Vector> fields;
  std::vector<arch::LaneStep> program{};
  bool in_dram = false;  ///< of a copy's far end; otherwise that is in the shared SRAM
  AxisSet loops = 0;     ///< that enclose it
  /// For software pipelining, the lowering runs it so many iterations of the innermost loop late.
  int lag = 0;

  /// A store may be a send, which tells a peer when its bytes are there.
  std::optional<Peer> sends{};
  int64_t receives = 0;  ///< a load waits for so many sends
  /// If set, it is nothing but this, and its copy is empty.
  std::optional<Message> message{};
  /// The load engine is then idle for about so many cycles, and may prefetch.
  int64_t idle_after = 0;

  AxisSet axes = ~AxisSet{0};  ///< whose indices it depends on
  AxisSet kept = 0;            ///< loops in whose first iteration alone a load reads its buffer
  bool is_packed = false;      ///< it loads one stretch of packed weights
  Multicast multicast{};

  // Tiles, which `Program::add` finds in the fields.
  std::vector<int> reads{};
  int writes = -1;
};

/// The indices of an axis that one core takes.
struct Share {
  Share(int64_t indices, int64_t split, int64_t part)
      : first(indices * part / split), count(indices * (part + 1) / split - first) {}

  int64_t first;
  int64_t count;
};

struct Program {
  int64_t cores = 1;  ///< that work; the first so many, unless it is placed
  std::vector<Axis> axes;
  std::vector<size_t> nesting;  ///< the axes that have a loop, outer before inner
  Scalars scalars;
  std::vector<Tile> tiles;
  std::vector<Op> ops;  ///< in order, so those of one loop are consecutive

  /// Adds an axis and its loop, which lies inside or after the others.
  size_t add_loop(Axis axis);
  /// Returns its address.
  Operand add_tile(std::string_view name, int64_t bytes, int64_t slots = 1,
                   bool in_accumulators = false);
  Op& add(Op&& op);
  /// Sets the tiles' `loops` again, after the operations' have changed.
  void find_tile_loops();

  /// Whether its axes say where the workers lie, as they do for a direct multicast.
  [[nodiscard]] bool is_placed() const;
  /// The core of one of the `cores` workers. Worker 0 is core 0.
  [[nodiscard]] int64_t core_of(int64_t worker) const;
  [[nodiscard]] bool uses(arch::Engine::Code engine) const;
  /// Those of `loops` that lie inside all of `outer`.
  [[nodiscard]] AxisSet inside(AxisSet loops, AxisSet outer) const;
  /// On the busiest core, of loops with constant counts.
  [[nodiscard]] int64_t iterations(AxisSet loops) const;
  template <template <class> class Fields>
  [[nodiscard]] Fields<int64_t> first(const Fields<Operand>& fields) const {
    return map_fields<int64_t>(fields, [this](Operand x) { return scalars.first(x); });
  }
};

/// What a program takes of each core, and of the shared SRAM.
struct Footprint {
  explicit Footprint(const Program& program);

  // Bytes, as reals, since a tile that is tried may be absurdly large.
  double scratchpad = 0;
  double accumulators = 0;
  double shared_sram = 0;
  int64_t semaphores = 0;  ///< at most, for its tiles and multicasts
};

/// Throws `std::logic_error`, with the rule and the program, if a builder has broken a rule.
void verify(const Program& program);

/// As indented lines, for people.
std::string to_text(const Program& program);

}  // namespace tilery::compiler::tile
