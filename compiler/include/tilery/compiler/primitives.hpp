// What a graph is made of.
#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <variant>
#include <vector>

#include "tilery/compiler/tensor_type.hpp"

namespace tilery {

class Graph;

// clang-format off
// name, operands, the types it takes (any, number, real, integer, or bits: integer and bool), meaning
#define TILERY_MAP_OPS(X) \
  X(neg,         1, number,  "-a") \
  X(abs,         1, number,  "the magnitude of a") \
  X(floor,       1, real,    "rounds down") \
  X(round,       1, real,    "rounds to nearest, ties to even") \
  X(sqrt,        1, real,    "square root") \
  X(rsqrt,       1, real,    "1 / sqrt(a)") \
  X(exp,         1, real,    "e to the power a") \
  X(expm1,       1, real,    "exp(a) - 1, accurate near 0") \
  X(log,         1, real,    "natural logarithm") \
  X(log1p,       1, real,    "log(1 + a), accurate near 0") \
  X(sin,         1, real,    "sine") \
  X(cos,         1, real,    "cosine") \
  X(tanh,        1, real,    "hyperbolic tangent") \
  X(erf,         1, real,    "the error function") \
  X(bit_not,     1, bits,    "flips every bit; on bool, logical not") \
  X(add,         2, number,  "a + b") \
  X(sub,         2, number,  "a - b") \
  X(mul,         2, number,  "a * b") \
  X(div,         2, number,  "a / b; integers round towards zero, and b = 0 is an error") \
  X(rem,         2, integer, "the remainder of div, with the sign of a") \
  X(pow,         2, real,    "a to the power b, as C's pow") \
  X(min,         2, any,     "the lesser; NaN if either is") \
  X(max,         2, any,     "the greater; NaN if either is") \
  X(bit_and,     2, bits,    "and") \
  X(bit_or,      2, bits,    "or") \
  X(bit_xor,     2, bits,    "exclusive or") \
  X(shift_left,  2, integer, "a << b; 0 if b is negative or past the type's width") \
  X(shift_right, 2, integer, "a >> b, keeping the sign; as the widest shift if b is negative or past the width") \
  X(eq,          2, any,     "a = b, as bool") \
  X(ne,          2, any,     "a != b, as bool") \
  X(lt,          2, any,     "a < b, as bool") \
  X(le,          2, any,     "a <= b, as bool") \
  X(select,      3, any,     "b where the bool a is true, else c") \
  X(cast,        1, any,     "converts: floats round to nearest, or towards zero into integers; integers wrap; bool is a != 0") \
  X(bitcast,     1, any,     "the same bits, between fp32 and int32") \
  X(from_fp4,    1, integer, "the E2M1 in the low four bits, as fp32") \
  X(to_fp4,      1, real,    "the code of the nearest E2M1, as uint8")
// clang-format on

enum class MapOp : uint8_t {
#define X(name, ...) name,
  TILERY_MAP_OPS(X)
#undef X
};

/// On bool, `max` is "any" and `min` is "all"; `sum` does not take bool.
enum class ReduceOp : uint8_t { sum, max, min };

/// What a scatter does with each row of its updates. `add` does not take bool.
enum class ScatterOp : uint8_t { set, add };

std::string_view to_string(MapOp op);
std::string_view to_string(ReduceOp op);
std::string_view to_string(ScatterOp op);

/// A position along one axis of a view's source: `offset + sum(steps[j] * i[j])` over the view's
/// own axes `j`.
struct AffineIndex {
  int64_t offset = 0;
  std::vector<int64_t> steps;
  bool operator==(const AffineIndex&) const = default;
};

/// A node's result, meaningful only in the graph that made it.
struct Value {
  int32_t id = -1;
  bool operator==(const Value&) const = default;
};

/// Hand-written code that every core runs. docs/kernels.md has the contract that it must keep.
struct CustomKernel {
  static constexpr int kCoreRegister = 4;
  static constexpr int kCoreCountRegister = 5;
  static constexpr int kResultRegister = 6;
  static constexpr int kFirstOperandRegister = 7;
  static constexpr int kFirstSemaphore = 8;  ///< those below are the compiler's
  static constexpr int kMaxOperands = 16;
  static constexpr int kMaxCodeBytes = 1 << 20;

  std::string name;  ///< letters, digits and underscores, for the report
  std::string code;  ///< assembly; `arch::disassemble` makes it of a `ProgramBuilder`'s words
  /// If it is left out, twice the multiply-adds of the `matmul` instructions.
  std::optional<int64_t> flops;
};

/// How often a loop runs, and in which order it takes rows.
struct LoopControl {
  static constexpr int64_t kMaxLimit = (int64_t{1} << 31) - 1;
  static constexpr int kMaxDepth = 6;  ///< of loops within loops

  int64_t limit = 1;  ///< so many iterations run, unless one of the next two stops it sooner
  std::optional<Value> count{};  ///< an int32 or int64 with no axes: at most so many run
  /// If not empty, names an output of the body, a bool or an int32 with no axes. The loop stops
  /// after an iteration that makes it 0.
  std::string flag{};
  bool is_reversed = false;  ///< the first iteration has the last row
};

/// Internal: nodes as the compiler and the CPU target read them. `Graph` documents each.
namespace ir {

/// The inverses of `to_string`.
std::optional<MapOp> find_map_op(std::string_view name);
std::optional<ReduceOp> find_reduce_op(std::string_view name);
std::optional<ScatterOp> find_scatter_op(std::string_view name);

struct Input {
  std::string name;
  bool is_weight = false;
};
struct View {
  std::vector<AffineIndex> index;
  double fill = 0;
};
struct Reshape {};
struct Constant {
  double value = 0;
};
struct Iota {
  int64_t axis = 0;
};
struct Map {
  MapOp op = MapOp::add;
};
struct Reduce {
  ReduceOp op = ReduceOp::sum;
  std::vector<int64_t> axes;  ///< rising
  /// Set by the compiler's expansion, where it writes a contraction as products and their sums.
  bool sums_products = false;
};
struct Contract {
  std::string lhs, rhs, result;  ///< a letter for each axis
};
struct RaggedContract {
  /// Set by the compiler's expansion, which replaces the ends by a table of blocks of up to so many
  /// rows, and leaves the rows of no group undefined. See segments.hpp.
  int64_t block = 0;
  int64_t choices = 0;  ///< as in `Segments`, once it is known
  /// The expansion may split the depth and the columns, but the rows and the groups come first.
  Contract equation{"mk", "gkn", "mn"};
  /// Set by the partitioner where chips divide the groups, as in `Segments`. There is then one more
  /// end, past which rows are undefined, and not zeros.
  int64_t all_groups = 0;
  int64_t parts = 1;
};
struct ScaledContract {};
struct Gather {};
struct Scatter {
  ScatterOp op = ScatterOp::set;
  bool is_unique = false;  ///< set by the compiler's expansion, where no two indices can be equal
};
struct Scan {
  ReduceOp op = ReduceOp::sum;
  int64_t axis = 0;
};
struct Sort {
  int64_t axis = 0;
  bool descending = false;
};
struct Concatenate {
  int64_t axis = 0;
};
/// Only in the graph that each of several chips runs. Its second operand is the chip's number, an
/// int32. It joins groups of `chips` whose numbers lie `stride` apart: a chip is member
/// `number / stride % chips` of its group.
struct Collective {
  enum Kind : uint8_t {
    all_reduce,      ///< the sum of the members' operands, the same bits for each
    all_gather,      ///< the members' operands in order, along a new first axis
    reduce_scatter,  ///< for member `i`, the sum of row `i` of their operands, which have `chips`
    all_to_all,      ///< likewise, but those rows in order instead of their sum
    /// What the member before sends. The first member takes its own operand. It waits for no member
    /// but that one, so a pipeline's stages fall behind one another.
    receive,
    /// Gives its operand to the next member, if there is one, and is that operand. Its third is the
    /// `receive` that takes it there.
    send,
  };
  Kind kind = all_reduce;
  int64_t chips = 0;
  int64_t stride = 1;
  int64_t working_chips = 0;  ///< in all the groups together
  bool operator==(const Collective&) const = default;
};

/// Its operands are one for each of the body's inputs, and then any count. Its own value is empty.
struct Loop {
  std::shared_ptr<const Graph> body;
  int64_t limit = 0;
  bool is_counted = false;
  std::string flag;
  bool is_reversed = false;
};
/// Of the loop that is its operand.
struct Result {
  size_t number = 0;
};

using Primitive = std::variant<Input, View, Reshape, Constant, Iota, Map, Reduce, Contract, Gather,
                               Scatter, Scan, Sort, Concatenate, Collective, CustomKernel,
                               RaggedContract, Loop, Result, ScaledContract>;

struct Node {
  Primitive primitive;
  std::vector<Value> operands;  ///< all earlier in the graph
  TensorType type;
  std::string source;  ///< the module it came from
};

}  // namespace ir
}  // namespace tilery
