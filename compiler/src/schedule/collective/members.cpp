#include "schedule/collective/members.hpp"

#include <algorithm>

namespace tilery::compiler {

using tile::Operand;

Operand scaled(tile::Scalars& scalars, Operand x, Operand factor, Operand addend) {
  const AxisSet axes = scalars.axes(x);
  // Axes are numbered from the outermost loop, and the addend must not change in those of `x`.
  if (x.reg == 0 || factor.reg != 0 || scalars[x].kind != tile::Scalar::Kind::affine ||
      scalars[x].operands[0].reg != 0 || scalars.axes(addend) >= (axes & -axes)) {
    return scalars.mul(x, factor, addend);
  }
  Shape steps = scalars[x].numbers;
  for (int64_t& step : steps) step *= factor.constant;
  return scalars.affine(addend + x.constant * factor.constant, std::move(steps));
}

Members::Members(tile::Scalars& scalars, const ir::Collective& groups)
    : count(groups.chips),
      own(scalars.divide(scalars.leaf(tile::Scalar::Kind::chip, 0), groups.stride)),
      most(groups.chips),
      scalars_(&scalars),
      stride_(groups.stride),
      working_chips_(groups.working_chips),
      spans_all_(groups.chips * groups.stride == groups.working_chips) {
  if (!spans_all_) own = scalars.remainder(own, groups.chips);
}

Members Members::or_else(const Members& others, Operand swaps) const {
  const auto pick = [&](Operand first, Operand second) {
    return scalars_->mul(swaps, second, scalars_->mul(scalars_->mul(swaps, -1, 1), first));
  };
  Members picked = *this;
  picked.count = count == others.count ? count : pick(count, others.count);
  picked.own = pick(own, others.own);
  picked.stride_ = pick(stride_, others.stride_);
  picked.most = std::max(most, others.most);
  picked.spans_all_ = false;
  return picked;
}

Operand Members::wraps(Operand steps) const {
  return scalars_->less(scaled(*scalars_, steps, -1, count - 1), own);
}

Operand Members::after(Operand steps) const {
  return scalars_->mul(wraps(steps), scalars_->mul(count, -1), scaled(*scalars_, steps, 1, own));
}

// The code of a distance `d` is `2d - 1` forwards, and `2d` backwards.
Operand Members::code_after(Operand steps, bool may_be_own) const {
  tile::Scalars& scalars = *scalars_;
  const Operand twice = scalars.mul(stride_, 2);
  Operand code = scaled(scalars, steps, twice, -1);
  if (!spans_all_) {
    const Operand change =
        scaled(scalars, steps, scalars.mul(twice, -2), scalars.mul(count, twice, 1));
    code = scalars.mul(wraps(steps), change, code);
  }
  if (may_be_own) code = scalars.max(code, 0);
  // Only the shorter way round the working chips may fit the field.
  if (2 * working_chips_ <= arch::kMaxChips) return code;
  return scalars.min(code, scalars.mul(code, -1, 2 * working_chips_ - 1));
}

}  // namespace tilery::compiler
