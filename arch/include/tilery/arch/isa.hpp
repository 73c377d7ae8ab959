// The instruction set as C++ types, all made from isa_definition.hpp.
#pragma once

#include <algorithm>
#include <array>
#include <bit>
#include <cstdint>
#include <initializer_list>
#include <span>
#include <string_view>

#include "tilery/arch/address.hpp"
#include "tilery/arch/element_type.hpp"
#include "tilery/arch/isa_definition.hpp"

namespace tilery::arch {

/// Rises whenever a program can mean something new. Those of earlier versions run as they did.
inline constexpr int kIsaVersion = 5;

inline constexpr int kScalarRegisters = 64;  ///< `r0` is always 0
inline constexpr int kSemaphores = 32;       ///< in each core; all 0 at a launch
inline constexpr int kSemaphoreMax = 65535;  ///< counting past this faults
/// In each core, for each other chip. Only the core of that number there can signal them.
inline constexpr int kLinkSemaphores = 2;
inline constexpr int kLoopDepth = 12;
inline constexpr int kEngines = 4;
inline constexpr int kDims = 5;        ///< of a copy or a vector instruction
inline constexpr int kMatmulDims = 3;  ///< of a matmul's rows, and of its depth
inline constexpr int kLoopSteps = 16;
inline constexpr int kVectorInputs = 6;
inline constexpr int kLaneRegisters = 16;
inline constexpr int kLaneProgramLength = 96;

enum class Opcode : uint8_t {
#define X(name, code, ...) name = code,
  TILERY_OPCODES(X)
#undef X
};

enum class LaneOp : uint8_t {
#define X(name, code, ...) name = code,
  TILERY_LANE_OPS(X)
#undef X
};

// Values of fields. Like `Type`, these convert to integers.
#define X(name, code, meaning) name = code,
struct ScalarOp {
  enum Code : uint8_t { TILERY_SCALAR_OPS(X) };
};
struct Engine {
  enum Code : uint8_t { TILERY_ENGINES(X) };
};
struct Scope {
  enum Code : uint8_t { TILERY_SCOPES(X) };
};
struct Reduction {
  enum Code : uint8_t { TILERY_REDUCTIONS(X) };
};
#undef X

/// What a program writes for a field: a scalar register plus a constant.
struct Operand {
  int64_t constant = 0;
  int64_t reg = 0;

  constexpr Operand() = default;
  constexpr Operand(int64_t value) : constant(value) {}
  constexpr Operand operator+(int64_t offset) const {
    Operand sum = *this;
    sum.constant += offset;
    return sum;
  }
  constexpr Operand operator-(int64_t offset) const { return *this + -offset; }
  bool operator==(const Operand&) const = default;
};

/// Scalar register `number`, as in `reg(3) + 64`.
constexpr Operand reg(int64_t number) {
  Operand operand;
  operand.reg = number;
  return operand;
}

/// A field with several entries. Those a braced list leaves out keep the field's default.
template <class Value, size_t Count, int64_t Default>
struct Entries : std::array<Value, Count> {
  constexpr Entries() : std::array<Value, Count>{} { this->fill(Value{Default}); }
  constexpr Entries(std::initializer_list<Value> first) : Entries() {
    size_t next = 0;
    for (const Value& value : first) this->at(next++) = value;
  }
};

// Each kind of instruction is a structure of its fields. With `Operand` values it is what a program
// says; with `int64_t` values it is what an engine receives, the registers added in.
#define ONE(name, bits, sign, initial, meaning) Value name{initial};
#define MANY(name, count, bits, sign, initial, meaning) Entries<Value, count, initial> name{};
#define TILERY_FIELD_STRUCT(Name, FIELDS) \
  template <class Value>                  \
  struct Name##Fields {                   \
    FIELDS(ONE, MANY)                     \
  };                                      \
  using Name = Name##Fields<int64_t>;
TILERY_FIELD_STRUCT(Scalar, TILERY_SCALAR_FIELDS)
TILERY_FIELD_STRUCT(Read, TILERY_READ_FIELDS)
TILERY_FIELD_STRUCT(Loop, TILERY_LOOP_FIELDS)
TILERY_FIELD_STRUCT(End, TILERY_END_FIELDS)
TILERY_FIELD_STRUCT(Sync, TILERY_SYNC_FIELDS)
TILERY_FIELD_STRUCT(Mark, TILERY_MARK_FIELDS)
TILERY_FIELD_STRUCT(Copy, TILERY_COPY_FIELDS)
TILERY_FIELD_STRUCT(Matmul, TILERY_MATMUL_FIELDS)
TILERY_FIELD_STRUCT(Vector, TILERY_VECTOR_FIELDS)
#undef TILERY_FIELD_STRUCT
#undef MANY
#undef ONE

/// Where an fp4 product's scales lie, as the operands of a product with one term for each block.
Matmul scales_of(Matmul op);

/// A field structure as an array indexed by slot. `std::bit_cast` converts either way.
template <template <class> class Fields, class Value>
using Slots = std::array<Value, sizeof(Fields<Value>) / sizeof(Value)>;

/// One step of a lane program: `v[dst] = op(a, b, c)`. A source is a lane register's number, or
/// `kImmediate`. Registers past the inputs start at 0 for each point. The program's result is the
/// value its last step wrote, or `v0` if it is empty.
struct LaneStep {
  static constexpr uint8_t kImmediate = kLaneRegisters;

  LaneOp op = LaneOp::mov;
  uint8_t dst = 0;
  std::array<uint8_t, 3> source{};
  uint32_t immediate = 0;

  bool operator==(const LaneStep&) const = default;
};

struct SlotInfo {
  std::string_view field;
  int entry;    ///< position within the field, or -1 if the field has one value
  int entries;  ///< how many the field has
  int bits;
  bool is_signed;
  int64_t initial;
  std::string_view meaning;

  [[nodiscard]] constexpr bool holds(int64_t value) const {
    if (bits == 64) return true;
    const int64_t limit = int64_t{1} << (is_signed ? bits - 1 : bits);
    return value < limit && value >= (is_signed ? -limit : 0);
  }
};

struct OpcodeInfo {
  Opcode opcode;
  std::string_view name;
  std::string_view effect;
  std::span<const SlotInfo> slots;
};

struct LaneOpInfo {
  std::string_view name;
  int operands;
  int cycles;
  std::string_view meaning;
};

/// A value that a field can name.
struct Choice {
  std::string_view name;
  int code;
  std::string_view meaning;
};

std::span<const OpcodeInfo> opcodes();
/// Null if `code` is no opcode.
const OpcodeInfo* find_opcode(int code);
/// Indexed by `LaneOp`.
std::span<const LaneOpInfo> lane_ops();
/// The named values of a field (`type`, `op`, `engine`, ...), indexed by code; empty for a number.
std::span<const Choice> field_choices(std::string_view field);

}  // namespace tilery::arch
