#include "graph/verify.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <cmath>
#include <map>

#include "graph/loops.hpp"
#include "graph/spelling.hpp"
#include "tilery/arch/address.hpp"
#include "tilery/arch/error.hpp"
#include "tilery/arch/text.hpp"
#include "tilery/compiler/graph.hpp"

namespace tilery::ir {
namespace {

/// The types of a node's operands.
class Operands {
 public:
  Operands(const Node& node, const std::vector<Node>& earlier)
      : values_(node.operands), earlier_(earlier) {}

  [[nodiscard]] size_t size() const { return values_.size(); }
  [[nodiscard]] bool empty() const { return values_.empty(); }
  const TensorType& operator[](size_t i) const { return earlier_[values_[i].id].type; }
  [[nodiscard]] const TensorType& back() const { return (*this)[size() - 1]; }

 private:
  const std::vector<Value>& values_;
  const std::vector<Node>& earlier_;
};

// Limits on a view's reach and on a contraction's multiply-adds. Both leave room in an int64 for
// the bytes of an element, and for sums.
constexpr int kMaxProductLog2 = 56;
constexpr double kMaxProduct = int64_t{1} << kMaxProductLog2;

template <typename... Args>
[[noreturn]] void reject(fmt::format_string<Args...> format, Args&&... args) {
  throw Error(fmt::format(format, std::forward<Args>(args)...));
}

void check_type(const TensorType& type) {
  if (type.rank() > Graph::kMaxRank) {
    reject("a tensor has at most {} axes, but got {}", Graph::kMaxRank, type.rank());
  }
  static_cast<void>(type.bytes());  // rejects an unknown dtype and impossible sizes
}

void check_count(const Operands& operands, size_t count) {
  if (operands.size() == count) return;
  reject("takes {} operand{}, but got {}", count, count == 1 ? "" : "s", operands.size());
}

const TensorType& only(const Operands& operands) {
  check_count(operands, 1);
  return operands[0];
}

void check_axis(int64_t axis, const TensorType& type) {
  if (axis >= 0 && axis < type.rank()) return;
  if (type.rank() == 0) reject("got axis {}, but {} has no axes", axis, to_string(type));
  reject("got axis {}, but the axes of {} are 0 to {}", axis, to_string(type), type.rank() - 1);
}

void check_representable(std::string_view what, double value, DType dtype) {
  if (is_float(dtype)) return;
  const int bits = dtype == DType::boolean ? 1 : static_cast<int>(8 * dtype_bytes(dtype));
  const bool is_signed = dtype != DType::boolean && dtype != DType::uint8;
  const uint64_t end = uint64_t{1} << (is_signed ? bits - 1 : bits);
  const double lowest = is_signed ? -static_cast<double>(end) : 0;
  if (value >= lowest && value < static_cast<double>(end) && value == std::floor(value)) return;
  reject("the {} {} does not fit {}, which holds whole numbers from {:.0f} to {}", what, value,
         to_string(dtype), lowest, end - 1);
}

bool is_index_type(DType dtype) { return dtype == DType::int32 || dtype == DType::int64; }

TensorType result(const Input& input, const Operands& operands, const TensorType& asked) {
  check_count(operands, 0);
  if (input.name.empty()) reject("the name is empty");
  return asked;
}

TensorType result(const View& view, const Operands& operands, const TensorType& asked) {
  const TensorType& source = only(operands);
  TensorType type{source.dtype, asked.shape};
  check_type(type);
  if (view.index.size() != source.shape.size()) {
    reject("needs an index for each of the {} axes of {}, but got {}", source.rank(),
           to_string(source), view.index.size());
  }
  // Horner's rule gives the furthest row-major position, in doubles, which cannot wrap.
  double reach = 0;
  for (size_t axis = 0; axis < view.index.size(); ++axis) {
    const AffineIndex& index = view.index[axis];
    if (index.steps.size() != asked.shape.size()) {
      reject("index {} needs a step for each of the {} axes of {}, but got {}", axis, asked.rank(),
             spell_list(asked.shape), index.steps.size());
    }
    reach = reach * std::max<double>(source.shape[axis], 1) + std::fabs(index.offset);
    for (size_t j = 0; j < index.steps.size(); ++j) {
      reach += std::fabs(index.steps[j]) * std::max<double>(asked.shape[j], 1);
    }
    if (reach > kMaxProduct) {
      reject("index {} ({}) reaches more than 2^{} elements from the start of {}", axis,
             spell_index(index), kMaxProductLog2, to_string(source));
    }
  }
  check_representable("fill", view.fill, source.dtype);
  return type;
}

TensorType result(const Reshape&, const Operands& operands, const TensorType& asked) {
  const TensorType& source = only(operands);
  TensorType type{source.dtype, asked.shape};
  if (type.elements() != source.elements()) {
    reject("{} has {} elements, but the shape {} has {}", to_string(source), source.elements(),
           spell_list(type.shape), type.elements());
  }
  return type;
}

TensorType result(const Constant& constant, const Operands& operands, const TensorType& asked) {
  check_count(operands, 0);
  check_representable("value", constant.value, asked.dtype);
  return asked;
}

TensorType result(const Iota& iota, const Operands& operands, const TensorType& asked) {
  check_count(operands, 0);
  check_type(asked);
  if (!is_index_type(asked.dtype)) reject("gives int32 or int64, not {}", to_string(asked.dtype));
  check_axis(iota.axis, asked);
  check_representable("last position", static_cast<double>(asked.shape[iota.axis] - 1),
                      asked.dtype);
  return asked;
}

// The kinds of type that TILERY_MAP_OPS names.
struct TypeClass {
  bool floats, integers, booleans;
  std::string_view description;
};
namespace takes {
constexpr TypeClass any{true, true, true, "any type"};
constexpr TypeClass number{true, true, false, "floats or integers"};
constexpr TypeClass real{true, false, false, "floats"};
constexpr TypeClass integer{false, true, false, "integers"};
constexpr TypeClass bits{false, true, true, "integers or bool"};
}  // namespace takes

struct MapRule {
  size_t operands;
  TypeClass types;
};
constexpr std::array kMapRules = {
#define X(name, operands, types, meaning) MapRule{operands, takes::types},
    TILERY_MAP_OPS(X)
#undef X
};

void check_class(const TensorType& type, const TypeClass& allowed) {
  const bool is_bool = type.dtype == DType::boolean;
  if (is_float(type.dtype) ? allowed.floats : (is_bool ? allowed.booleans : allowed.integers))
    return;
  reject("takes {}, but got {}; cast it first", allowed.description, to_string(type));
}

void check_same_dtype(const TensorType& a, const TensorType& b) {
  if (a.dtype == b.dtype) return;
  reject("the operands must have one element type, but got {} and {}; cast one first", to_string(a),
         to_string(b));
}

DType map_dtype(MapOp op, DType from, DType asked) {
  switch (op) {
    case MapOp::eq:
    case MapOp::ne:
    case MapOp::lt:
    case MapOp::le: return DType::boolean;
    case MapOp::cast: return asked;
    case MapOp::from_fp4: return DType::fp32;
    case MapOp::to_fp4: return DType::uint8;
    case MapOp::bitcast:
      if (from == DType::fp32 && asked == DType::int32) return asked;
      if (from == DType::int32 && asked == DType::fp32) return asked;
      reject("goes between fp32 and int32, not from {} to {}", to_string(from), to_string(asked));
    default: return from;
  }
}

TensorType result(const Map& map, const Operands& operands, const TensorType& asked) {
  const MapRule& rule = kMapRules.at(static_cast<size_t>(map.op));
  check_count(operands, rule.operands);
  const TensorType& last = operands.back();
  for (size_t i = 0; i < operands.size(); ++i) {
    if (operands[i].shape != last.shape) {
      reject("the operands must have one shape, but got {} and {}; broadcast first",
             to_string(operands[i]), to_string(last));
    }
    if (map.op != MapOp::select || i > 0) {
      check_same_dtype(operands[i], last);
    } else if (operands[i].dtype != DType::boolean) {
      reject("the condition must be bool, but got {}", to_string(operands[i]));
    }
  }
  check_class(last, rule.types);
  return {map_dtype(map.op, last.dtype, asked.dtype), last.shape};
}

/// For the operations of reductions, scans and scatters, of which only `adding` refuses bool.
template <class Op>
void check_combines(Op op, Op adding, const TensorType& source) {
  const std::string_view name = to_string(op);
  if (op == adding && source.dtype == DType::boolean) {
    reject("{} takes floats or integers, but got {}; cast it first", name, to_string(source));
  }
}

TensorType result(const Reduce& reduce, const Operands& operands, const TensorType&) {
  const TensorType& source = only(operands);
  check_combines(reduce.op, ReduceOp::sum, source);
  TensorType type = source;
  int64_t previous = -1;
  for (const int64_t axis : reduce.axes) {
    check_axis(axis, source);
    if (axis <= previous) {
      reject("the axes must rise without repeats, but got {}", spell_list(reduce.axes));
    }
    if (reduce.op != ReduceOp::sum && source.shape[axis] == 0) {
      reject("{} needs at least one element, but axis {} of {} is empty", to_string(reduce.op),
             axis, to_string(source));
    }
    type.shape.erase(type.shape.end() - (source.rank() - axis));
    previous = axis;
  }
  return type;
}

void check_letters(const Contract& contract) {
  const std::string equation = quote(spell_equation(contract));
  const std::string all = contract.lhs + contract.rhs + contract.result;
  for (const std::string& part : {contract.lhs, contract.rhs, contract.result}) {
    for (const char letter : part) {
      if ((letter < 'a' || letter > 'z') && (letter < 'A' || letter > 'Z')) {
        reject("axes are named by letters, but {} has {}", equation, quote({&letter, 1}));
      }
      if (std::ranges::count(part, letter) > 1) {
        reject("'{}' appears twice in one part of {}; take a diagonal with a view", letter,
               equation);
      }
      if (std::ranges::count(all, letter) < 2) {
        reject("'{}' appears in only one part of {}; it must be in at least two", letter, equation);
      }
    }
  }
}

void learn_sizes(const std::string& part, const TensorType& type, std::map<char, int64_t>& sizes) {
  if (part.size() != type.shape.size()) {
    reject("{} must have a letter for each of the {} axes of {}", quote(part), type.rank(),
           to_string(type));
  }
  for (size_t axis = 0; axis < part.size(); ++axis) {
    const int64_t size = sizes.emplace(part[axis], type.shape[axis]).first->second;
    if (size != type.shape[axis]) {
      reject("'{}' must have one size, but is {} on the left and {} on the right", part[axis], size,
             type.shape[axis]);
    }
  }
}

TensorType product_type(const Contract& contract, const TensorType& lhs, const TensorType& rhs) {
  check_same_dtype(lhs, rhs);
  check_class(lhs, takes::number);
  check_letters(contract);
  std::map<char, int64_t> sizes;
  learn_sizes(contract.lhs, lhs, sizes);
  learn_sizes(contract.rhs, rhs, sizes);
  double work = 1;
  for (const auto& [letter, size] : sizes) work *= std::max<double>(size, 1);
  if (work > kMaxProduct) {
    reject("{} by {} takes more than the limit of 2^{} multiply-adds", to_string(lhs),
           to_string(rhs), kMaxProductLog2);
  }
  TensorType type{lhs.dtype, {}};
  if (type.dtype != DType::int64) type.dtype = is_float(type.dtype) ? DType::fp32 : DType::int32;
  for (const char letter : contract.result) type.shape.push_back(sizes.at(letter));
  return type;
}

TensorType result(const Contract& contract, const Operands& operands, const TensorType&) {
  check_count(operands, 2);
  return product_type(contract, operands[0], operands[1]);
}

TensorType result(const RaggedContract& ragged, const Operands& operands, const TensorType&) {
  check_count(operands, 3);
  const TensorType& rows = operands[0];
  const TensorType& matrices = operands[1];
  Contract each = ragged.equation;
  if (rows.shape.size() != each.lhs.size() || matrices.shape.size() != each.rhs.size()) {
    reject("takes rows[m, k] and matrices[g, k, n], but got {} and {}", to_string(rows),
           to_string(matrices));
  }
  const int64_t groups = matrices.shape[0];
  if (groups > Graph::kMaxGroups) {
    reject("takes at most {} groups, but got {}", Graph::kMaxGroups, groups);
  }
  check_representable("number of rows", static_cast<double>(rows.shape[0]), DType::int32);
  const TensorType ends{DType::int32, {groups + (ragged.all_groups > 0 ? 1 : 0)}};
  if (ragged.block == 0 && operands[2] != ends) {
    reject("the ends of {} must be {}, but got {}", to_string(matrices), to_string(ends),
           to_string(operands[2]));
  }
  const TensorType one{matrices.dtype, {matrices.shape.begin() + 1, matrices.shape.end()}};
  each.rhs.erase(0, 1);
  return product_type(each, rows, one);
}

TensorType result(const ScaledContract& /*scaled*/, const Operands& operands, const TensorType&) {
  check_count(operands, 4);
  const TensorType& lhs = operands[0];
  const TensorType& rhs = operands[1];
  if (lhs.rank() != 3 || rhs.rank() != 3 || lhs.dtype != DType::uint8) {
    reject("takes uint8[m, blocks, d] and uint8[blocks, d, n], but got {} and {}", to_string(lhs),
           to_string(rhs));
  }
  const Shape shape = product_type({"mpd", "pdn", "mn"}, lhs, rhs).shape;
  if (lhs.shape[2] != 8 && lhs.shape[2] != 16) {
    reject("a block has 16 bytes in MXFP4 and 8 in NVFP4, but those of {} have {}", to_string(lhs),
           lhs.shape[2]);
  }
  const DType dtype = lhs.shape[2] == 8 ? DType::fp8 : DType::uint8;
  const std::array<TensorType, 2> scales = {
      {{dtype, {shape[0], lhs.shape[1]}}, {dtype, {lhs.shape[1], shape[1]}}}};
  for (const size_t side : {0, 1}) {
    if (operands[2 + side] == scales[side]) continue;
    reject("the scales of {} must be {}, but got {}", to_string(operands[side]),
           to_string(scales[side]), to_string(operands[2 + side]));
  }
  return {DType::fp32, shape};
}

/// The type of the rows of `source` that `indices` name.
TensorType indexed_rows(std::string_view role, const TensorType& source,
                        const TensorType& indices) {
  if (source.rank() == 0)
    reject("the {} needs an axis to index, but is {}", role, to_string(source));
  if (!is_index_type(indices.dtype)) {
    reject("the indices must be int32 or int64, but got {}", to_string(indices));
  }
  TensorType type{source.dtype, indices.shape};
  type.shape.insert(type.shape.end(), source.shape.begin() + 1, source.shape.end());
  return type;
}

TensorType result(const Gather&, const Operands& operands, const TensorType&) {
  check_count(operands, 2);
  return indexed_rows("source", operands[0], operands[1]);
}

TensorType result(const Scatter& scatter, const Operands& operands, const TensorType&) {
  check_count(operands, 3);
  const TensorType& target = operands[0];
  check_combines(scatter.op, ScatterOp::add, target);
  if (const TensorType rows = indexed_rows("target", target, operands[1]); operands[2] != rows) {
    reject("the updates of {} at {} must be {}, but got {}", to_string(target),
           to_string(operands[1]), to_string(rows), to_string(operands[2]));
  }
  return target;
}

TensorType result(const Sort& sort, const Operands& operands, const TensorType&) {
  const TensorType& keys = only(operands);
  check_axis(sort.axis, keys);
  check_representable("last position", static_cast<double>(keys.shape[sort.axis] - 1),
                      DType::int32);
  return {DType::int32, keys.shape};
}

TensorType result(const Scan& scan, const Operands& operands, const TensorType&) {
  const TensorType& source = only(operands);
  check_combines(scan.op, ReduceOp::sum, source);
  check_axis(scan.axis, source);
  return source;
}

TensorType result(const Concatenate& concatenate, const Operands& operands, const TensorType&) {
  if (operands.empty()) reject("takes at least one part, but got none");
  const int64_t axis = concatenate.axis;
  TensorType type = operands[0];
  check_axis(axis, type);
  type.shape[axis] = 0;
  for (size_t i = 0; i < operands.size(); ++i) {
    const TensorType& part = operands[i];
    check_same_dtype(operands[0], part);
    Shape expected = type.shape;
    if (part.rank() == type.rank()) expected[axis] = part.shape[axis];
    if (part.shape != expected) {
      reject("the parts may differ only along axis {}, but got {} and {}", axis,
             to_string(operands[0]), to_string(part));
    }
    type.shape[axis] += part.shape[axis];
    check_type(type);
  }
  return type;
}

TensorType result(const Collective& collective, const Operands& operands, const TensorType&) {
  const auto [kind, chips, stride, working] = collective;
  if (kind > Collective::send) reject("is of no known kind");
  check_count(operands, kind == Collective::send ? 3 : 2);
  if (chips < 2) reject("needs two chips or more, but got {}", chips);
  if (working > arch::kMaxChips || chips > working || stride < 1 || stride > working ||
      working % (chips * stride) != 0) {
    reject("groups of {} chips that are {} apart do not make up {} working chips", chips, stride,
           working);
  }
  if (operands[1].dtype != DType::int32 || operands[1].elements() != 1) {
    reject("the chip's number must be one int32, but got {}", to_string(operands[1]));
  }
  TensorType type = operands[0];
  if (kind == Collective::send && operands[2] != type) {
    reject("sends {}, but its receive takes {}", to_string(type), to_string(operands[2]));
  }
  if ((kind == Collective::reduce_scatter || kind == Collective::all_to_all) &&
      (type.rank() == 0 || type.shape[0] != chips)) {
    reject("needs a row for each of {} chips, but got {}", chips, to_string(type));
  }
  if (kind == Collective::reduce_scatter) type.shape.erase(type.shape.begin());
  if (kind == Collective::all_gather) type.shape.insert(type.shape.begin(), chips);
  check_type(type);
  return type;
}

TensorType result(const CustomKernel& kernel, const Operands& operands, const TensorType& asked) {
  constexpr size_t kLongestName = 64;
  if (kernel.name.empty() || kernel.name.size() > kLongestName ||
      !std::ranges::all_of(kernel.name, arch::is_word_letter)) {
    reject("the name must be 1 to {} letters, digits and underscores, but got {}", kLongestName,
           quote(kernel.name.substr(0, kLongestName + 1)));
  }
  if (operands.empty() || operands.size() > CustomKernel::kMaxOperands) {
    reject("takes 1 to {} operands, but got {}", CustomKernel::kMaxOperands, operands.size());
  }
  if (kernel.code.size() > CustomKernel::kMaxCodeBytes) {
    reject("the code has {} bytes, and the limit is {}", kernel.code.size(),
           CustomKernel::kMaxCodeBytes);
  }
  if (kernel.flops && (*kernel.flops < 0 || *kernel.flops > int64_t{1} << kMaxProductLog2)) {
    reject("flops is from 0 to 2^{}, not {}", kMaxProductLog2, *kernel.flops);
  }
  return asked;
}

void check_body(const Graph& body, int depth) {
  if (depth > LoopControl::kMaxDepth) reject("loops nest at most {} deep", LoopControl::kMaxDepth);
  for (const Node& node : body.nodes()) {
    if (const auto* loop = std::get_if<Loop>(&node.primitive)) check_body(*loop->body, depth + 1);
    if (const auto* kernel = std::get_if<CustomKernel>(&node.primitive)) {
      reject("its body holds the custom kernel {}, which may use any register",
             quote(kernel->name));
    }
  }
}

void check_flag(const Loop& loop) {
  const std::vector<Graph::Output>& outputs = loop.body->outputs();
  const auto flag = std::ranges::find(outputs, loop.flag, &Graph::Output::name);
  if (flag == outputs.end()) reject("its body has no output {} to be its flag", quote(loop.flag));
  const TensorType& type = loop.body->type(flag->value);
  if (type.rank() > 0 || (type.dtype != DType::boolean && type.dtype != DType::int32)) {
    reject("the flag must be bool[] or int32[], but got {}", to_string(type));
  }
}

TensorType result(const Loop& loop, const Operands& operands, const TensorType&) {
  const Graph& body = *loop.body;
  if (loop.limit < 0 || loop.limit > LoopControl::kMaxLimit) {
    reject("the limit is from 0 to {}, not {}", LoopControl::kMaxLimit, loop.limit);
  }
  check_body(body, 1);
  check_count(operands, body.inputs().size() + (loop.is_counted ? 1 : 0));
  if (loop.is_counted && (operands.back().rank() > 0 || !is_index_type(operands.back().dtype))) {
    reject("the count must be int32[] or int64[], but got {}", to_string(operands.back()));
  }
  if (!loop.flag.empty()) check_flag(loop);
  for (size_t i = 0; i < body.inputs().size(); ++i) {
    const Node& input = body.nodes()[body.inputs()[i].id];
    if (operands[i] == input.type) continue;
    TensorType rows = input.type;
    rows.shape.insert(rows.shape.begin(), loop.limit);
    const bool is_carried = compiler::carrying_update(body, i).has_value();
    if (operands[i] == rows && !is_carried) continue;
    reject("the body's input {} takes {}{}, but got {}",
           quote(std::get<Input>(input.primitive).name), to_string(input.type),
           is_carried ? "" : " or the rows of " + to_string(rows), to_string(operands[i]));
  }
  for (const TensorType& type : compiler::result_types(loop)) check_type(type);
  return {DType::boolean, {0}};
}

TensorType type_of_result(const Result& result, const Node& node,
                          const std::vector<Node>& earlier) {
  const auto* loop = node.operands.size() == 1
                         ? std::get_if<Loop>(&earlier[node.operands[0].id].primitive)
                         : nullptr;
  if (loop == nullptr) reject("its one operand must be a loop");
  const std::vector<TensorType> types = compiler::result_types(*loop);
  if (result.number >= types.size()) {
    reject("the loop has {} results, counted from 0, so none is {}", types.size(), result.number);
  }
  return types[result.number];
}

}  // namespace

TensorType verified_type(const Node& node, const std::vector<Node>& earlier) {
  const std::string_view name = operation_name(node.primitive);
  try {
    const Operands operands(node, earlier);
    for (const Value operand : node.operands) {
      if (operand.id < 0 || operand.id >= std::ssize(earlier)) {
        reject("the operand %{} is not a value of this graph", operand.id);
      }
    }
    const auto type_of = [&]<class Kind>(const Kind& primitive) {
      if constexpr (std::is_same_v<Kind, Result>) {
        return type_of_result(primitive, node, earlier);
      } else {
        return result(primitive, operands, node.type);
      }
    };
    TensorType type = std::visit(type_of, node.primitive);
    check_type(type);
    return type;
  } catch (const Error& error) {
    reject("{}: {}", name, error.what());
  }
}

}  // namespace tilery::ir
