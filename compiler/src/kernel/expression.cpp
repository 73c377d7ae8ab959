#include "kernel/expression.hpp"

#include <algorithm>
#include <bit>
#include <utility>

namespace tilery::compiler {

Term Term::constant(double value, DType dtype) {
  return {.kind = Kind::constant, .dtype = dtype, .access = {.fill = value}};
}

Term Term::load(Access access, DType dtype) {
  return {.kind = Kind::load, .dtype = dtype, .access = std::move(access)};
}

Term Term::map(MapOp op, DType dtype, std::vector<int> arguments) {
  return {.kind = Kind::map, .dtype = dtype, .arguments = std::move(arguments), .map_op = op};
}

bool Term::operator==(const Term& other) const {
  if (kind != other.kind || dtype != other.dtype) return false;
  if (kind == Kind::constant) {
    return std::bit_cast<uint64_t>(access.fill) == std::bit_cast<uint64_t>(other.access.fill);
  }
  return map_op == other.map_op && reduce_op == other.reduce_op && arguments == other.arguments &&
         index_stride == other.index_stride && index_limit == other.index_limit &&
         adds == other.adds && access == other.access;
}

int Expression::add(Term term) {
  root_ = static_cast<int>(std::ranges::find(terms_, term) - terms_.begin());
  if (root_ == size()) terms_.push_back(std::move(term));
  return root_;
}

int Expression::add(const Expression& other) {
  std::vector<int> placed;
  for (Term term : other.terms_) {
    for (int& argument : term.arguments) argument = placed[argument];
    placed.push_back(add(std::move(term)));
  }
  return root_ = placed[other.root_];
}

bool Expression::fuse_product(size_t position) {
  Term sum = terms_[root_];
  if (sum.kind != Term::Kind::map || sum.map_op != MapOp::add || !is_float(sum.dtype)) return false;
  const Term& product = terms_[sum.arguments[position]];
  if (product.kind != Term::Kind::map || product.map_op != MapOp::mul) return false;
  sum.arguments = {product.arguments[0], product.arguments[1], sum.arguments[1 - position]};
  add(sum);
  drop_unused();
  return true;
}

void Expression::rename_buffer(int from, int to) {
  for (Term& term : terms_) {
    if (term.access.buffer == from) term.access.buffer = to;
  }
}

void Expression::drop_unused() {
  std::vector<bool> is_used(terms_.size());
  is_used[root_] = true;
  for (int term = root_; term >= 0; --term) {
    if (!is_used[term]) continue;
    for (const int argument : terms_[term].arguments) is_used[argument] = true;
  }
  std::vector<int> placed;
  for (Term& term : std::exchange(terms_, {})) {
    const bool stays = is_used[placed.size()];
    for (int& argument : term.arguments) argument = placed[argument];
    placed.push_back(stays ? add(std::move(term)) : -1);
  }
}

int Expression::count(Term::Kind kind) const {
  return static_cast<int>(std::ranges::count(terms_, kind, &Term::kind));
}

std::vector<AxisSet> Expression::axes(AxisSet reduced) const {
  std::vector<AxisSet> sets;
  for (const Term& term : terms_) {
    AxisSet set = term.access.axes() | (term.is_indexed() ? only(0) : 0);
    for (const int argument : term.arguments) set |= sets[argument];
    sets.push_back(term.reduces() ? set & ~reduced : set);
  }
  return sets;
}

Expression Expression::substitute(const Substitution& change) const {
  Expression changed;
  changed.terms_ = terms_;
  changed.root_ = root_;
  for (Term& term : changed.terms_) {
    if (!term.reads_memory() && term.kind != Term::Kind::index) continue;
    const std::optional<Access> access = compiler::substitute(term.access, change);
    if (access) {
      term.access = *access;
    } else {
      term = Term::constant(term.access.fill, term.dtype);
    }
  }
  // Terms that differed only in their axes may now be equal.
  Expression result;
  result.add(changed);
  return result;
}

bool Expression::can_merge(size_t outer, size_t inner, int64_t extent) const {
  const auto follows = [&](const std::vector<int64_t>& steps) {
    return steps.empty() || steps[outer] == steps[inner] * extent;
  };
  return std::ranges::all_of(terms_, [&](const Term& term) {
    return follows(term.access.address.steps) &&
           std::ranges::all_of(term.access.guards, follows, &Guard::steps);
  });
}

}  // namespace tilery::compiler
