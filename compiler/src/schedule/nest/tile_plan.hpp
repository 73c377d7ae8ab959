// The instructions that compute one tile of a kernel. The search prices this plan and the code
// generator emits it, so the two cannot drift apart.
#pragma once

#include <optional>
#include <variant>
#include <vector>

#include "schedule/nest/mapping.hpp"
#include "tilery/arch/chip_spec.hpp"
#include "tilery/arch/isa.hpp"

namespace tilery::compiler {

/// A number that changes from tile to tile. A plan's operands name variable `i` as register `i +
/// 1`.
struct Variable {
  enum class Kind {
    position,  ///< `sum(steps * tile number)`, plus the address of `owner` if that is a buffer
    size,      ///< `sum(steps * this tile's size)`
    tile,      ///< the address of the copy of tile `owner` that is in use
  };

  Kind kind = Kind::position;
  std::vector<int64_t> steps;
  int owner = -1;
  bool operator==(const Variable&) const = default;
};

/// Room for one tile of a term in a core's memory.
struct Tile {
  int term = -1;                 ///< -1 for the kernel's result
  AxisSet axes = 0;              ///< it is filled again whenever the tile moves along one of these
  std::vector<int64_t> strides;  ///< of each axis, in elements
  std::vector<Side> sides;       ///< innermost first
  arch::ElementType type = arch::Type::fp32;
  int64_t elements = 1;
  bool in_accumulators = false;
  /// It passes from one engine to another, under semaphores, and has more copies if it is refilled.
  bool is_handed_over = true;
  /// It is a window on a resident buffer, so it has no room of its own and its copy is empty.
  bool is_resident = false;

  /// Of each copy, padded to a whole word.
  [[nodiscard]] int64_t bytes() const { return (elements * arch::element_bytes(type) + 3) / 4 * 4; }
};

struct Step {
  arch::Engine::Code engine = arch::Engine::load;
  std::variant<arch::CopyFields<arch::Operand>, arch::MatmulFields<arch::Operand>,
               arch::VectorFields<arch::Operand>>
      fields;
  const std::vector<arch::LaneStep>* program = nullptr;  ///< the problem's
  AxisSet axes = 0;        ///< it runs again whenever the tile moves along one of these
  std::vector<int> reads;  ///< tiles
  int writes = -1;
  bool in_dram = false;   ///< of a copy's far end
  bool is_early = false;  ///< the matmul or a reduction needs it, if there is either
  int64_t words = 0;      ///< of its instruction, at most
};

/// The dimension of a load that is outermost in the scratchpad, along which cores can share it.
struct Outermost {
  size_t dimension = 0;
  int64_t length = 1;
  int64_t stride = 1;  ///< in the scratchpad
};

struct TilePlan {
  /// The tile, and the step, that load a lookup's indices.
  static constexpr size_t kIndices = 2;
  /// Stands for a packed tile's buffer until the mapping is chosen.
  static constexpr int packed_buffer(int tile) { return -2 - tile; }

  Shape sizes;
  std::vector<Variable> variables;
  std::vector<Tile> tiles;
  std::vector<Step> steps;  ///< loads, any widening, the matmul, vector instructions, the store
  /// One for each operand of a contraction. Those are the first tiles, and loaded by the first
  /// steps.
  std::vector<Outermost> operands;

  /// Whether a step comes before the loops inside its own. A load for a contraction's epilogue
  /// comes after them if it can, so that the operands' loads do not wait behind it.
  [[nodiscard]] bool is_early(const Step& step, const Mapping& mapping) const {
    return step.is_early || (step.engine == arch::Engine::load &&
                             mapping.depth_of(step.axes) != mapping.depth_of(steps.back().axes));
  }
  /// An instruction as it is for a first tile of these sizes.
  template <template <class> class Fields>
  [[nodiscard]] Fields<int64_t> first(const Fields<arch::Operand>& fields,
                                      const Shape& tile) const {
    const auto operands = std::bit_cast<arch::Slots<Fields, arch::Operand>>(fields);
    arch::Slots<Fields, int64_t> values;
    for (size_t slot = 0; slot < values.size(); ++slot) {
      const auto [constant, number] = operands[slot];
      values[slot] = number == 0 ? constant : constant + first_value(variables[number - 1], tile);
    }
    return std::bit_cast<Fields<int64_t>>(values);
  }
  [[nodiscard]] int64_t first_value(const Variable& variable, const Shape& tile) const;
};

/// Nothing if some instruction would need more dimensions than it has.
std::optional<TilePlan> plan_tile(const Problem& problem, const Tiling& tiling,
                                  const arch::ChipSpec& chip);

}  // namespace tilery::compiler
