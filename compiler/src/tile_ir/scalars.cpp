#include "tile_ir/scalars.hpp"

#include <algorithm>
#include <bit>
#include <stdexcept>

#include "tilery/arch/numbers.hpp"

namespace tilery::compiler::tile {
namespace {

using Kind = Scalar::Kind;

constexpr size_t kUsualSize = 32;

int64_t apply(int64_t op, int64_t a, int64_t b) {
  using Op = arch::ScalarOp;
  switch (op) {
    case Op::add: return a + b;
    case Op::mul: return a * b;
    case Op::min: return std::min(a, b);
    case Op::max: return std::max(a, b);
    case Op::less: return a < b ? 1 : 0;
    case Op::bit_and: return a & b;
    case Op::shift_right: return a >> b;
    default: throw std::logic_error("a tile program has no such scalar operation");
  }
}

}  // namespace

void Scalars::bound(size_t axis, int64_t count) {
  bounds_.resize(std::max(bounds_.size(), axis + 1));
  bounds_[axis] = count;
}

Operand Scalars::add(Scalar&& scalar) {
  const auto same = std::ranges::find_if(scalars_, [&](const Scalar& each) {
    return each.kind == scalar.kind && each.id == scalar.id && each.operands == scalar.operands &&
           each.numbers == scalar.numbers;
  });
  if (same != scalars_.end()) return arch::reg(same - scalars_.begin() + 1);
  for (const Operand operand : scalar.operands) scalar.axes |= axes(operand);
  scalars_.reserve(kUsualSize);
  scalars_.push_back(std::move(scalar));
  return arch::reg(size());
}

Operand Scalars::affine(Operand base, Shape steps) {
  for (size_t axis = 0; axis < std::min(steps.size(), bounds_.size()); ++axis) {
    if (bounds_[axis] == 1) steps[axis] = 0;
  }
  while (!steps.empty() && steps.back() == 0) steps.pop_back();
  if (steps.empty()) return base;
  const Operand start = arch::reg(base.reg);
  Scalar scalar{.operands = {start}, .axes = axes_of(steps), .first = first(start)};
  scalar.range = range(start);
  for (size_t axis = 0; scalar.range && axis < steps.size(); ++axis) {
    if (steps[axis] == 0) continue;
    if (axis >= bounds_.size() || bounds_[axis] == 0) {
      scalar.range.reset();
    } else {
      auto& [least, most] = *scalar.range;
      (steps[axis] < 0 ? least : most) += steps[axis] * (bounds_[axis] - 1);
    }
  }
  scalar.numbers = std::move(steps);
  return add(std::move(scalar)) + base.constant;
}

Operand Scalars::along(size_t axis, int64_t step, Operand base) {
  Shape steps(axis + 1);
  steps[axis] = step;
  return affine(base, std::move(steps));
}

Scalars::Range Scalars::range(Operand x) const {
  const Range own = x.reg == 0 ? std::pair<int64_t, int64_t>() : (*this)[x].range;
  return own ? Range({own->first + x.constant, own->second + x.constant}) : own;
}

Scalars::Range Scalars::range(Op::Code op, Operand a, Operand b) const {
  const Range left = range(a);
  const Range right = range(b);
  if (!left || !right || (op == Op::bit_and && (a.reg != 0 || b.reg != 0))) return std::nullopt;
  // The other operations are monotonic in each operand.
  return std::minmax({apply(op, left->first, right->first), apply(op, left->first, right->second),
                      apply(op, left->second, right->first),
                      apply(op, left->second, right->second)});
}

std::optional<Operand> Scalars::simplified(Op::Code op, Operand a, Operand b) const {
  if (const Range result = range(op, a, b); result && result->first == result->second) {
    return result->first;
  }
  const auto is_at_most = [&](Operand x, Operand y) {
    const Range low = range(x);
    const Range high = range(y);
    return low && high && low->second <= high->first;
  };
  for (const auto& [x, y] : {std::pair(a, b), std::pair(b, a)}) {
    if (op == Op::add && y.reg == 0) return x + y.constant;
    if (op == Op::mul && (y == Operand(1) || x == Operand(0))) return x;
    if (op == Op::bit_and && y == Operand(-1)) return x;
    if (op == Op::min && is_at_most(x, y)) return x;
    if (op == Op::max && is_at_most(y, x)) return x;
  }
  return op == Op::shift_right && b == Operand(0) ? std::optional(a) : std::nullopt;
}

Operand Scalars::compute(Op::Code op, Operand a, Operand b, Operand c) {
  if (a.reg == 0 && b.reg == 0) return c + apply(op, a.constant, b.constant);
  if (const std::optional<Operand> plain = simplified(op, a, b)) {
    return c.reg == 0 ? *plain + c.constant : compute(Op::add, *plain, c);
  }
  const Operand addend = arch::reg(c.reg);
  return add({.kind = Kind::compute,
              .id = op,
              .operands = {a, b, addend},
              .first = apply(op, first(a), first(b)) + first(addend),
              .range = c.reg == 0 ? range(op, a, b) : std::nullopt}) +
         c.constant;
}

Operand Scalars::divide(Operand dividend, int64_t divisor) {
  if (dividend.reg == 0) return dividend.constant / divisor;
  const auto bits = static_cast<int64_t>(std::bit_width(static_cast<uint64_t>(divisor - 1)));
  if (divisor == int64_t{1} << bits) return compute(Op::shift_right, dividend, bits);
  // The sequencer has no divider, so it multiplies by the reciprocal.
  const int64_t shift = std::countr_zero(static_cast<uint64_t>(kMaxDividend)) + bits;
  return compute(Op::shift_right, mul(dividend, arch::ceil_div(int64_t{1} << shift, divisor)),
                 shift);
}

Operand Scalars::remainder(Operand dividend, int64_t divisor) {
  if (const Range known = range(dividend); known && known->second < divisor) return dividend;
  return std::has_single_bit(static_cast<uint64_t>(divisor))
             ? compute(Op::bit_and, dividend, divisor - 1)
             : mul(divide(dividend, divisor), -divisor, dividend);
}

std::vector<Operand> Scalars::digits(Operand number, const Shape& radices) {
  std::vector<Operand> found;
  for (size_t i = 0; i < radices.size(); ++i) {
    const Operand rest = i + 1 < radices.size() ? divide(number, radices[i]) : 0;
    found.push_back(mul(rest, -radices[i], number));
    number = rest;
  }
  return found;
}

Operand Scalars::by_core(int64_t cores, const std::function<int64_t(int64_t)>& value) {
  Shape numbers(cores);
  for (int64_t core = 0; core < cores; ++core) numbers[core] = value(core);
  const int64_t first = numbers[0];
  if (std::ranges::count(numbers, first) == cores) return first;
  return add({.kind = Kind::by_core, .numbers = std::move(numbers), .first = first});
}

Operand Scalars::read(Operand address, int64_t bytes, int64_t usual) {
  return add({.kind = Kind::read, .id = bytes, .operands = {address}, .first = usual});
}

Operand Scalars::leaf(Kind kind, int64_t id, int64_t first) {
  return add({.kind = kind, .id = id, .first = first});
}

void Scalars::rename_buffer(int from, int to) {
  for (Scalar& scalar : scalars_) {
    if (scalar.kind == Kind::buffer && scalar.id == from) scalar.id = to;
  }
}

int64_t Scalars::supposing(Operand x, Operand other, int64_t value) const {
  if (x.reg == other.reg) return value - other.constant + x.constant;
  if (x.reg < other.reg || (*this)[x].kind != Kind::compute ||
      (axes(x) & axes(other)) != axes(other))
    return first(x);
  const auto operand = [&](size_t i) { return supposing((*this)[x].operands[i], other, value); };
  return x.constant + apply((*this)[x].id, operand(0), operand(1)) + operand(2);
}

Operand Rebinder::operator()(Operand x) {
  if (x.reg == 0) return x;
  std::optional<Operand>& known = known_[x.reg - 1];
  if (!known) known = rebound(from_[x]);
  return *known + x.constant;
}

Operand Rebinder::rebound(const Scalar& scalar) {
  Operand a = (*this)(scalar.operands[0]);
  if (scalar.kind == Kind::read) return to_.read(a, scalar.id);
  if (scalar.kind == Kind::compute) {
    const Operand b = (*this)(scalar.operands[1]);
    return to_.compute(static_cast<arch::ScalarOp::Code>(scalar.id), a, b,
                       (*this)(scalar.operands[2]));
  }
  if (scalar.kind != Kind::affine) return leaf_(scalar);

  // Indices that are themselves affine stay so. Others are multiplied in afterwards.
  Shape steps;
  std::vector<std::pair<Operand, int64_t>> others;
  for (size_t axis = 0; axis < scalar.numbers.size(); ++axis) {
    const int64_t step = scalar.numbers[axis];
    const Operand index = step == 0 ? 0 : index_(axis);
    if (index.reg != 0 && (to_[index].kind != Kind::affine || to_[index].operands[0].reg != 0)) {
      others.emplace_back(index, step);
      continue;
    }
    a = a + step * index.constant;
    if (index.reg == 0) continue;
    const Shape& inner = to_[index].numbers;
    steps.resize(std::max(steps.size(), inner.size()));
    for (size_t each = 0; each < inner.size(); ++each) steps[each] += step * inner[each];
  }
  a = to_.affine(a, std::move(steps));
  for (const auto& [index, step] : others) a = to_.mul(index, step, a);
  return a;
}

}  // namespace tilery::compiler::tile
