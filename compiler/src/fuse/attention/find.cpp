#include "fuse/attention/find.hpp"

#include <algorithm>
#include <bit>
#include <limits>
#include <ranges>
#include <utility>

#include "graph/queries.hpp"
#include "kernel/uses.hpp"

namespace tilery::compiler {
namespace {

using Kind = Term::Kind;

constexpr double kInfinity = std::numeric_limits<double>::infinity();
// The score's terms must fit the instruction buffer, and its loads and positions the registers.
constexpr int kMaxTerms = 64;
constexpr int kMaxLoads = 7;
constexpr int kMaxPositions = 8;
// Nodes between the exponential and the mixing contraction, and between that and the result.
constexpr int kLongestPath = 12;

/// Recognises the terms of a softmax between two contractions.
class Softmax {
 public:
  explicit Softmax(const Expression& expression) : terms_(expression) {}

  /// The score's term, with `attention`'s values, sink, casts and empty rows filled in.
  std::optional<int> match(Attention& attention) {
    int term = terms_.root();
    for (; is_float_cast(term); term = argument(term, 0)) {
      attention.casts.insert(attention.casts.begin(), terms_[term].dtype);
    }
    attention.casts.push_back(terms_[terms_.root()].dtype);
    const std::optional<Quotient> after = quotient(term);
    const int mixing = after ? after->dividend : term;
    if (terms_[mixing].kind != Kind::contract) return std::nullopt;
    const int weights = uncast(argument(mixing, 0));
    const std::optional<Quotient> before = quotient(weights);
    if (before.has_value() == after.has_value()) return std::nullopt;
    const int powers = before ? before->dividend : weights;
    const int divisor = before ? before->divisor : after->divisor;

    const int total = unguarded(divisor, 0, 1);
    const std::optional<Row> sum = row_of(total, ReduceOp::sum);
    if (!sum || uncast(sum->keys) != powers || !is(powers, MapOp::exp)) return std::nullopt;
    Row row{argument(powers, 0)};
    if (sum->sink >= 0) {
      if (!is(uncast(sum->sink), MapOp::exp)) return std::nullopt;
      row.sink = argument(uncast(sum->sink), 0);
    }
    std::optional<Shifted> shifted = unshifted(row);
    if (!shifted) return std::nullopt;
    // Some models subtract the maximum themselves first, which changes no weight.
    bool is_guarded = total != divisor;
    for (; shifted; shifted = unshifted(row)) {
      row = shifted->row;
      is_guarded &= shifted->is_guarded;
    }
    attention.empty_rows_are_zero = is_guarded;
    attention.values = argument(mixing, 1);
    attention.sink = row.sink;
    return row.keys;
  }

  /// The term that adds a trace's two products, if one does.
  [[nodiscard]] std::optional<int> sum_of_products() const {
    const auto is_product = [&](int term) { return terms_[uncast(term)].kind == Kind::contract; };
    for (int term = 0; term < terms_.size(); ++term) {
      if (is(term, MapOp::add) && std::ranges::all_of(terms_[term].arguments, is_product) &&
          uncast(argument(term, 0)) != uncast(argument(term, 1))) {
        return term;
      }
    }
    return std::nullopt;
  }

 private:
  /// The terms of a row's elements: one for all its keys, and one for its sink if it has one.
  struct Row {
    int keys;
    int sink = -1;
  };
  struct Shifted {
    Row row;
    bool is_guarded;  ///< against a maximum of minus infinity
  };
  struct Quotient {
    int dividend;
    int divisor;
  };

  [[nodiscard]] int argument(int term, size_t i) const { return terms_[term].arguments[i]; }
  [[nodiscard]] bool is(int term, MapOp op) const { return terms_[term].is_map(op); }
  [[nodiscard]] bool is_reduction(int term, ReduceOp op) const {
    return terms_[term].kind == Kind::reduce && terms_[term].reduce_op == op;
  }
  [[nodiscard]] bool is_constant(int term, double value) const {
    const Term& bare = terms_[uncast(term)];
    return bare.kind == Kind::constant && bare.access.fill == value;
  }
  /// Not to fp8, which is too coarse a rounding to move or to leave out.
  [[nodiscard]] bool is_float_cast(int term) const {
    return is(term, MapOp::cast) && is_float(terms_[term].dtype) && !is_fp8(terms_[term].dtype) &&
           is_float(terms_[argument(term, 0)].dtype);
  }
  [[nodiscard]] int uncast(int term) const {
    while (is_float_cast(term)) term = argument(term, 0);
    return term;
  }
  [[nodiscard]] int unwidened(int term) const {
    while (is_float_cast(term) && terms_[term].dtype == DType::fp32) term = argument(term, 0);
    return term;
  }

  /// The row that the term is the sum or the maximum of.
  [[nodiscard]] std::optional<Row> row_of(int term, ReduceOp op) const {
    if (is_reduction(term, op)) return Row{argument(term, 0)};
    for (size_t i = 0; i < 2 && is(term, op == ReduceOp::max ? MapOp::max : MapOp::add); ++i) {
      const int reduced = uncast(argument(term, i));
      if (is_reduction(reduced, op)) return Row{argument(reduced, 0), argument(term, 1 - i)};
    }
    return std::nullopt;
  }

  /// `x`, if the row is `x - max(x)`.
  [[nodiscard]] std::optional<Shifted> unshifted(Row row) const {
    const int difference = uncast(row.keys);
    if (!is(difference, MapOp::sub)) return std::nullopt;
    const int shift = uncast(argument(difference, 1));
    Row inner{unwidened(argument(difference, 0))};
    if (row.sink >= 0) {
      const int own = uncast(row.sink);
      if (!is(own, MapOp::sub) || uncast(argument(own, 1)) != shift) return std::nullopt;
      inner.sink = unwidened(argument(own, 0));
    }
    const int guarded = unguarded(shift, -kInfinity, 0);
    const std::optional<Row> largest = row_of(unbounded(guarded), ReduceOp::max);
    if (!largest || unwidened(largest->keys) != inner.keys ||
        (largest->sink >= 0 && unwidened(largest->sink) != inner.sink)) {
      return std::nullopt;
    }
    return Shifted{inner, guarded != shift};
  }

  /// `a / b`, or `a * (1 / b)`.
  [[nodiscard]] std::optional<Quotient> quotient(int term) const {
    if (is(term, MapOp::div)) return Quotient{uncast(argument(term, 0)), uncast(argument(term, 1))};
    for (size_t i = 0; i < 2 && is(term, MapOp::mul); ++i) {
      const int inverse = uncast(argument(term, i));
      if (is(inverse, MapOp::div) && is_constant(argument(inverse, 0), 1)) {
        return Quotient{uncast(argument(term, 1 - i)), uncast(argument(inverse, 1))};
      }
    }
    return std::nullopt;
  }

  /// `x`, if the term is `x == special ? replacement : x`.
  [[nodiscard]] int unguarded(int term, double special, double replacement) const {
    if (!is(term, MapOp::select) || !is_constant(argument(term, 1), replacement)) return term;
    const int test = argument(term, 0);
    const bool guards = is(test, MapOp::eq) && argument(test, 0) == argument(term, 2) &&
                        is_constant(argument(test, 1), special);
    return guards ? uncast(argument(term, 2)) : term;
  }

  /// `x`, if the term is the greater of `x` and minus infinity.
  [[nodiscard]] int unbounded(int term) const {
    for (size_t i = 0; i < 2 && is(term, MapOp::max); ++i) {
      if (is_constant(argument(term, i), -kInfinity)) return uncast(argument(term, 1 - i));
    }
    return term;
  }

  const Expression& terms_;
};

/// Keeps the leaves that the expression still loads.
void drop_unused_leaves(Trace& trace) {
  std::vector<Element> leaves;
  trace.expression = with_terms(trace.expression, [&](int /*number*/, Term& term) {
    if (term.kind != Kind::load) return;
    leaves.push_back(trace.leaves[term.access.buffer]);
    term.access.buffer = static_cast<int>(leaves.size()) - 1;
  });
  trace.leaves = std::move(leaves);
}

/// Makes the keys each contraction's argument 0. False unless just one argument moves with them.
bool put_keys_first(Expression& expression) {
  const std::vector<AxisSet> axes = expression.axes(Attention::kDepthAxes);
  const auto has_keys = [&](int term) { return contains(axes[term], Attention::kKeyAxis); };
  bool holds = true;
  expression = with_terms(expression, [&](int /*number*/, Term& term) {
    if (term.kind != Kind::contract) return;
    holds &= has_keys(term.arguments[0]) != has_keys(term.arguments[1]);
    if (has_keys(term.arguments[1])) std::swap(term.arguments[0], term.arguments[1]);
  });
  return holds;
}

int first_product(const Expression& expression) {
  return static_cast<int>(expression.contraction() - expression.terms().data());
}

/// Leaves the first product in the place of the sum of two, and returns the second. Nothing unless
/// the arrays can take them as one, over the two depths joined.
std::optional<Expression> split_off_second_product(Expression& score) {
  const std::optional<int> sum = Softmax(score).sum_of_products();
  if (!sum) return std::nullopt;
  std::vector<int> products;
  for (int term = 0; term < score.size(); ++term) {
    if (score[term].kind == Kind::contract) products.push_back(term);
  }
  for (size_t side = 0; side < 2; ++side) {
    const Term& first = score[score[products[0]].arguments[side]];
    const Term& second = score[score[products[1]].arguments[side]];
    // Keys of either product may be narrow, and are widened to their queries' type.
    if ((side == 1 && first.dtype != second.dtype) ||
        !contains(first.access.axes(), Attention::kDepthAxis) ||
        (second.access.axes() & ~first.access.axes() & ~only(Attention::kSecondDepthAxis)) != 0) {
      return std::nullopt;
    }
  }
  Expression second = part_of(score, products[1]);
  // Neither product may be seen but through their sum.
  const Expression rest = with_terms(score, [&](int number, Term& term) {
    if (number == *sum) term = Term::constant(0, term.dtype);
  });
  if (part_of(rest, rest.root()).has(Kind::contract)) return std::nullopt;
  const Expression whole = with_terms(score, [&](int number, Term& term) {
    if (number != *sum) return;
    term = term.dtype == DType::fp32 ? score[products[0]]
                                     : Term::map(MapOp::cast, term.dtype, {products[0]});
  });
  score = part_of(whole, whole.root());
  return second;
}

std::optional<AttentionMatch> match(Trace trace, const TypeFilter& takes) {
  Attention attention;
  const std::optional<int> score = Softmax(trace.expression).match(attention);
  if (!score) return std::nullopt;
  const Term values = trace.expression[attention.values];
  Expression expression = part_of(trace.expression, *score);
  const bool has_second = trace.second_product != Value{};
  if (expression.count(Kind::contract) != (has_second ? 2 : 1) || !put_keys_first(expression)) {
    return std::nullopt;
  }
  const std::optional<Expression> second =
      has_second ? split_off_second_product(expression) : std::nullopt;
  if (second.has_value() != has_second || expression.has(Kind::reduce) ||
      expression.size() > kMaxTerms || expression.count(Kind::load) > kMaxLoads ||
      expression.count(Kind::index) > kMaxPositions || values.kind != Kind::load) {
    return std::nullopt;
  }
  attention.score = expression.root();
  attention.product = first_product(expression);

  const AxisSet rows = expression.axes(Attention::kDepthAxes)[attention.score];
  const AxisSet own = values.access.axes() & ~rows;
  if (!std::has_single_bit(own)) return std::nullopt;
  const std::optional<Expression>& wide = trace.cached[Attention::kKeyAxis].widening;
  const DType of_queries = expression[expression[attention.product].arguments[1]].dtype;
  for (const DType dtype : {wide ? (*wide)[wide->root()].dtype : values.dtype, of_queries}) {
    if (!is_float(dtype) || is_fp8(dtype) || !takes(dtype)) return std::nullopt;
  }
  attention.value_axis = std::countr_zero(own);

  if (attention.sink >= 0) {
    const Expression sink = part_of(trace.expression, attention.sink);
    if (sink.has(Kind::contract) || sink.has(Kind::reduce) || sink.size() > kMaxTerms ||
        sink.count(Kind::load) > kMaxLoads ||
        (sink.axes(0)[sink.root()] & (own | only(Attention::kKeyAxis))) != 0) {
      return std::nullopt;
    }
    attention.sink = expression.add(sink);
  }
  if (second) attention.second_product = expression.add(*second);
  attention.values = expression.add(values);
  for (size_t axis = 0; axis < (has_second ? 3 : 2); ++axis) {
    const std::optional<Expression> widening = std::exchange(trace.cached[axis].widening, {});
    if (widening) attention.widened[axis] = expression.add(*widening);
  }
  trace.expression = std::move(expression);
  drop_unused_leaves(trace);
  return AttentionMatch{std::move(trace), std::move(attention)};
}

/// Whether the node could come between a softmax's exponential and attention's result.
bool scales_or_moves(const ir::Node& node) {
  return only_moves(node) ||
         (is_float(node.type.dtype) && is_map(node, MapOp::cast, MapOp::mul, MapOp::div));
}

bool follows_exponential(const Graph& graph, Value value, int steps) {
  const ir::Node& node = graph.nodes()[value.id];
  if (is_map(node, MapOp::exp)) return true;
  return steps > 0 && scales_or_moves(node) && std::ranges::any_of(node.operands, [&](Value each) {
           return follows_exponential(graph, each, steps - 1);
         });
}

class Finder {
 public:
  Finder(const Graph& graph, const TypeFilter& takes)
      : graph_(graph), takes_(takes), uses_(find_uses(graph, {})), tracer_(graph) {
    for (const Value result : results_of(graph)) results_.insert(result.id);
  }

  std::optional<AttentionMatch> find(Value mixing, size_t weights) {
    if (!uses_[mixing.id].is_live || uses_[mixing.id].is_static) return std::nullopt;
    // The furthest root is the best: its kernel writes the layout and the type that are wanted.
    const std::vector<Value> roots = path_from(mixing);
    for (const Value root : std::views::reverse(roots)) {
      for (const bool follows_masks : {true, false}) {
        std::optional<AttentionMatch> found = find({root, mixing, weights, follows_masks});
        if (!found) continue;
        tracer_.stop_at(root);
        found->mixing = mixing;
        return found;
      }
    }
    return std::nullopt;
  }

 private:
  /// A second product that cannot join the first is a leaf, such as a bias.
  std::optional<AttentionMatch> find(TraceRequest request) {
    std::optional<Trace> trace = tracer_.trace(request);
    const bool may_retry = !trace || trace->second_product != Value{};
    std::optional<AttentionMatch> found = trace ? match(std::move(*trace), takes_) : std::nullopt;
    if (found || !may_retry || !std::exchange(request.follows_second_product, false)) return found;
    return find(request);
  }

  [[nodiscard]] std::vector<Value> path_from(Value value) const {
    std::vector<Value> path = {value};
    while (std::ssize(path) < kLongestPath && !results_.contains(value.id) &&
           uses_[value.id].users.size() == 1) {
      const Value user{uses_[value.id].users[0]};
      if (!scales_or_moves(graph_.nodes()[user.id]) ||
          graph_.type(user).elements() != graph_.type(value).elements()) {
        break;
      }
      path.push_back(value = user);
    }
    return path;
  }

  const Graph& graph_;
  const TypeFilter& takes_;
  std::vector<Use> uses_;
  Tracer tracer_;
  std::set<int> results_;
};

}  // namespace

std::map<int, AttentionMatch> match_attention(const Graph& graph, const TypeFilter& takes) {
  std::map<int, AttentionMatch> matches;
  std::optional<Finder> finder;
  for (int id = 0; id < std::ssize(graph.nodes()); ++id) {
    const ir::Node& node = graph.nodes()[id];
    if (!is<ir::Contract>(node)) continue;
    for (size_t side = 0; side < 2; ++side) {
      if (!follows_exponential(graph, node.operands[side], kLongestPath)) continue;
      if (!finder) finder.emplace(graph, takes);
      std::optional<AttentionMatch> found = finder->find({id}, side);
      if (!found) continue;
      const int root = found->trace.root.value.id;
      matches.emplace(root, std::move(*found));
    }
  }
  return matches;
}

std::map<int, AttentionMatch> find_attention(const Graph& graph, const arch::ChipSpec& chip,
                                             const std::set<int>& forced) {
  std::map<int, AttentionMatch> matches =
      match_attention(graph, [&](DType dtype) { return chip.has_matrix_type(chip_type(dtype)); });
  std::erase_if(matches,
                [&](const auto& each) { return forced.contains(each.second.trace.product.id); });
  for (auto& [root, found] : matches) {
    found.selection = find_selection(graph, found.trace, found.attention);
    if (found.selection) {
      found.trace.leaves[found.selection->leaf] = {found.selection->indices, {}};
    } else {
      found.paging = read_pages_in_place(graph, found.attention, found.trace);
    }
  }
  // Giving up one match can make the scores of another needed.
  while (!matches.empty()) {
    const std::vector<Use> uses = find_uses(graph, forced, operands_of(matches));
    const auto is_needed = [&](const auto& each) {
      return uses[each.second.trace.product.id].is_live;
    };
    if (std::erase_if(matches, is_needed) == 0) break;
  }
  return matches;
}

std::map<int, std::vector<Value>> operands_of(const std::map<int, AttentionMatch>& matches) {
  std::map<int, std::vector<Value>> operands;
  for (const auto& [root, found] : matches) {
    for (const Element& leaf : found.trace.leaves) operands[root].push_back(leaf.value);
  }
  return operands;
}

}  // namespace tilery::compiler
