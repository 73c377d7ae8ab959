#include "fuse/attention/mask.hpp"

#include <algorithm>
#include <cmath>

#include "kernel/attention.hpp"

namespace tilery::compiler {
namespace {

using Kind = Term::Kind;

// The fills that models write for "never": a score this low has the weight 0 beside an ordinary
// one.
constexpr double kRemoved = -9.9e8;  // -1e9, even in bf16
constexpr double kLowestFp16 = -65504;
// Sums of positions and constants within this cannot wrap.
constexpr int64_t kLargest = int64_t{1} << 27;
// Shared terms are visited once for each path to them.
constexpr int kMaxMaskVisits = 1000;

class MaskReader {
 public:
  MaskReader(const Expression& expression, const Shape& extents)
      : terms_(expression), extents_(extents), axes_(expression.axes(0)) {
    for (const Term& term : terms_.terms()) {
      const auto is_scored = [&](int argument) -> bool { return is_scored_[argument]; };
      is_scored_.push_back(term.kind == Kind::contract ||
                           std::ranges::any_of(term.arguments, is_scored));
    }
  }

  Mask read(int score) {
    read_score(score, false);
    return std::move(mask_);
  }

 private:
  bool is_spent() {
    mask_.is_complete &= ++visits_ <= kMaxMaskVisits;
    return visits_ > kMaxMaskVisits;
  }

  [[nodiscard]] std::optional<double> constant(int term) const {
    const Term& each = terms_[term];
    if (each.kind == Kind::constant) return each.access.fill;
    const bool keeps_value =
        each.is_map(MapOp::cast) && (each.dtype == DType::fp32 || each.dtype == DType::bf16);
    return keeps_value ? constant(each.arguments[0]) : std::nullopt;
  }

  /// Whether the term is made of the product and of ordinary constants only.
  bool is_plain(int term) {
    if (is_spent()) return false;
    const Term& each = terms_[term];
    if (each.kind == Kind::constant) return std::abs(each.access.fill) < 1e6;
    if (each.kind != Kind::map) return each.kind == Kind::contract;
    return each.map_op != MapOp::log && each.map_op != MapOp::log1p &&
           std::ranges::all_of(each.arguments, [&](int argument) { return is_plain(argument); });
  }

  void read_score(int term, bool is_added) {
    if (is_spent()) return;
    const Term& each = terms_[term];
    const std::vector<int>& arguments = each.arguments;
    if (is_fp8(each.dtype)) {  // which has no room for a mask's fill
      mask_.is_complete &= is_plain(term);
      return;
    }
    if (each.is_map(MapOp::add)) {
      for (const int argument : arguments) read_score(argument, true);
      return;
    }
    if (each.is_map(MapOp::cast) && is_float(terms_[arguments[0]].dtype)) {
      read_score(arguments[0], is_added);
      return;
    }
    for (size_t i = 1; each.is_map(MapOp::select) && i < 3; ++i) {
      const double fill = constant(arguments[i]).value_or(0);
      if (!(fill <= kRemoved) && fill != kLowestFp16) continue;
      add_test(arguments[0], i == 2, {fill, is_added});
      // A finite fill may be above the scores that an inner mask leaves, and lets in its keys.
      if (std::isfinite(fill) && !is_plain(arguments[3 - i])) {
        mask_.is_complete = false;
      } else {
        read_score(arguments[3 - i], is_added);
      }
      return;
    }
    if (is_plain(term)) return;
    if (is_added && !is_scored_[term]) {
      const double fill = each.dtype == DType::fp16 ? kLowestFp16 : kRemoved;
      mask_.tests.push_back({term, MaskTest::bias, {fill, true}});
    } else {
      mask_.is_complete = false;
    }
  }

  void add_test(int term, bool wanted, MaskFill fill) {
    const bool is_linear = require(term, wanted, fill);
    if (is_scored_[term]) {
      mask_.is_complete = false;
    } else {
      mask_.tests.push_back(
          {term, wanted ? MaskTest::keeps_if_true : MaskTest::keeps_if_false, fill, is_linear});
    }
  }

  /// A key counts only if the term is not 0 or, unless `wanted`, only if it is 0. Returns
  /// whether the conditions that it adds say all of that.
  bool require(int term, bool wanted, MaskFill fill) {
    if (is_spent()) return false;
    const Term& each = terms_[term];
    const std::vector<int>& arguments = each.arguments;
    if (each.kind == Kind::constant && (each.access.fill != 0) == wanted) return true;
    const auto is = [&](MapOp op) { return each.is_map(op); };
    const bool is_bool = each.dtype == DType::boolean;
    const bool keeps_truth =
        (is(MapOp::cast) && (is_bool || terms_[arguments[0]].dtype == DType::boolean)) ||
        (is(MapOp::select) && constant(arguments[1]) == 1.0 && constant(arguments[2]) == 0.0);
    if (is_bool && wanted && each.kind == Kind::load && !fill.is_finite())
      mask_.flags.push_back(term);
    if (is_bool && is(wanted ? MapOp::bit_and : MapOp::bit_or)) {
      const bool first = require(arguments[0], wanted, fill);
      return require(arguments[1], wanted, fill) && first;
    }
    if (is_bool && is(MapOp::bit_not)) return require(arguments[0], !wanted, fill);
    if (keeps_truth) return require(arguments[0], wanted, fill);
    if ((is(MapOp::eq) || is(MapOp::ne)) && constant(arguments[1]) == 0.0) {
      return require(arguments[0], wanted == is(MapOp::ne), fill);
    }
    return (is(MapOp::le) || is(MapOp::lt)) && compare(each, wanted, fill);
  }

  bool compare(const Term& comparison, bool wanted, MaskFill fill) {
    const bool is_strict = (comparison.map_op == MapOp::lt) == wanted;
    MaskCondition condition{.index = {is_strict ? -1 : 0, Shape(extents_.size())}, .fill = fill};
    magnitude_ = 0;
    if (!add(condition, comparison.arguments[0], wanted ? -1 : 1) ||
        !add(condition, comparison.arguments[1], wanted ? 1 : -1) || magnitude_ > kLargest ||
        std::abs(condition.index.steps[Attention::kKeyAxis]) != 1) {
      return false;
    }
    mask_.conditions.push_back(std::move(condition));
    return true;
  }

  /// Adds `sign` times the term to the condition's sum, if that can hold it.
  bool add(MaskCondition& condition, int term, int64_t sign) {
    const Term& each = terms_[term];
    if (is_spent() || (each.dtype != DType::int32 && each.dtype != DType::int64)) return false;
    if (each.kind == Kind::constant) {
      if (std::abs(each.access.fill) > static_cast<double>(kLargest)) return false;
      magnitude_ += std::abs(static_cast<int64_t>(each.access.fill));
      condition.index.offset += sign * static_cast<int64_t>(each.access.fill);
      return true;
    }
    if (each.kind == Kind::index) {
      const auto [least, greatest] = reach(each.access.address, extents_);
      magnitude_ += std::max(-least, greatest);
      condition.index.offset += sign * each.access.address.offset;
      for (size_t axis = 0; axis < extents_.size(); ++axis) {
        condition.index.steps[axis] += sign * each.access.address.steps[axis];
      }
      return true;
    }
    if (each.is_map(MapOp::add) || each.is_map(MapOp::sub)) {
      return add(condition, each.arguments[0], sign) &&
             add(condition, each.arguments[1], each.map_op == MapOp::add ? sign : -sign);
    }
    if (condition.term >= 0 || contains(axes_[term], Attention::kKeyAxis)) return false;
    condition.term = term;
    condition.sign = sign;
    return true;
  }

  const Expression& terms_;
  const Shape& extents_;
  std::vector<AxisSet> axes_;
  std::vector<bool> is_scored_;  // whether each term depends on the product
  Mask mask_;
  int visits_ = 0;
  int64_t magnitude_ = 0;  // of the comparison's positions and constants together
};

}  // namespace

void Mask::drop_finite() {
  const auto is_finite = [](const auto& each) { return each.fill.is_finite(); };
  std::erase_if(conditions, is_finite);
  std::erase_if(tests, is_finite);
}

Mask read_mask(const Expression& expression, int score, const Shape& extents) {
  return MaskReader(expression, extents).read(score);
}

}  // namespace tilery::compiler
