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
         index_run == other.index_run && adds == other.adds && access == other.access;
}

int Expression::add(Term term) {
  root_ = static_cast<int>(std::ranges::find(terms_, term) - terms_.begin());
  if (root_ == size()) terms_.push_back(std::move(term));
  return root_;
}

int Expression::add(const Expression& other) {
  return add_changed(other, [](int /*number*/, Term& /*term*/) {})[other.root_];
}

bool Expression::fuse_product(size_t position) {
  Term sum = terms_[root_];
  if (!sum.is_map(MapOp::add) || !is_float(sum.dtype)) return false;
  const Term& product = terms_[sum.arguments[position]];
  if (!product.is_map(MapOp::mul)) return false;
  sum.arguments = {product.arguments[0], product.arguments[1], sum.arguments[1 - position]};
  add(sum);
  *this = part_of(*this, root_);
  return true;
}

void Expression::rename_buffer(int from, int to) {
  rename_buffers([&](int buffer) { return buffer == from ? to : buffer; });
}

void Expression::rename_buffers(const std::function<int(int)>& name) {
  for (Term& term : terms_) {
    if (term.access.buffer >= 0) term.access.buffer = name(term.access.buffer);
  }
}

int Expression::count(Term::Kind kind) const {
  return static_cast<int>(std::ranges::count(terms_, kind, &Term::kind));
}

const Term* Expression::contraction() const {
  const auto found = std::ranges::find(terms_, Term::Kind::contract, &Term::kind);
  return found == terms_.end() ? nullptr : &*found;
}

const Term* Expression::ragged_sum() const {
  const auto found = std::ranges::find_if(terms_, &Term::is_ragged);
  return found == terms_.end() ? nullptr : &*found;
}

std::vector<AxisSet> Expression::axes(AxisSet reduced) const {
  std::vector<AxisSet> sets;
  sets.reserve(terms_.size());
  for (const Term& term : terms_) {
    AxisSet set = term.access.axes() | (term.is_indexed() ? only(0) : 0);
    for (const int argument : term.arguments) set |= sets[argument];
    sets.push_back(term.reduces() || term.kind == Term::Kind::scan ? set & ~reduced : set);
  }
  return sets;
}

bool Expression::ends_product() const { return std::ranges::any_of(terms_, &Term::ends_product); }

Expression Expression::substitute(const Substitution& change) const {
  // Terms that differed only in their axes may become one.
  return with_terms(*this, [&](int /*number*/, Term& term) {
    const bool has_axes = term.kind == Term::Kind::index || term.kind == Term::Kind::scan;
    if (!term.reads_memory() && !has_axes && !term.is_ragged()) return;
    if (std::optional<Access> access = compiler::substitute(term.access, change)) {
      term.access = std::move(*access);
    } else {
      term = Term::constant(term.access.fill, term.dtype);
    }
  });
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

Expression part_of(const Expression& expression, int root) {
  std::vector<bool> is_needed(root + 1);
  is_needed[root] = true;
  for (int term = root; term >= 0; --term) {
    if (!is_needed[term]) continue;
    for (const int argument : expression[term].arguments) is_needed[argument] = true;
  }
  Expression part;
  std::vector<int> placed(root + 1);
  for (int term = 0; term <= root; ++term) {
    if (!is_needed[term]) continue;
    Term copy = expression[term];
    for (int& argument : copy.arguments) argument = placed[argument];
    placed[term] = part.add(std::move(copy));
  }
  return part;
}

}  // namespace tilery::compiler
