#include "fuse/attention/find.hpp"

#include <algorithm>
#include <bit>
#include <limits>
#include <ranges>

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

  /// The score's term, with `attention`'s values, casts and empty rows filled in.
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
    if (!is_reduction(total, ReduceOp::sum) || uncast(argument(total, 0)) != powers) return {};
    if (!is(powers, MapOp::exp)) return std::nullopt;
    const int difference = uncast(argument(powers, 0));
    if (!is(difference, MapOp::sub)) return std::nullopt;
    const int shift = uncast(argument(difference, 1));
    const int guarded = unguarded(shift, -kInfinity, 0);
    const int largest = unbounded(guarded);
    const int score = unwidened(argument(difference, 0));
    if (!is_reduction(largest, ReduceOp::max) || unwidened(argument(largest, 0)) != score)
      return {};
    attention.empty_rows_are_zero = total != divisor && guarded != shift;
    attention.values = argument(mixing, 1);
    return score;
  }

 private:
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
  [[nodiscard]] bool is_float_cast(int term) const {
    return is(term, MapOp::cast) && is_float(terms_[term].dtype) &&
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

std::optional<AttentionMatch> match(Trace trace, const TypeFilter& takes) {
  Attention attention;
  const std::optional<int> score = Softmax(trace.expression).match(attention);
  if (!score) return std::nullopt;
  const Term values = trace.expression[attention.values];
  Expression& expression = trace.expression = part_of(trace.expression, *score);
  if (expression.count(Kind::contract) != 1 || expression.has(Kind::reduce) ||
      expression.size() > kMaxTerms || expression.count(Kind::load) > kMaxLoads ||
      expression.count(Kind::index) > kMaxPositions || values.kind != Kind::load) {
    return std::nullopt;
  }
  attention.score = expression.root();
  const auto product = std::ranges::find(expression.terms(), Kind::contract, &Term::kind);
  attention.product = static_cast<int>(product - expression.terms().begin());

  const std::vector<AxisSet> axes = expression.axes(only(Attention::kDepthAxis));
  const auto has_keys = [&](int term) { return contains(axes[term], Attention::kKeyAxis); };
  const AxisSet own = values.access.axes() & ~axes[attention.score];
  if (has_keys(product->arguments[0]) == has_keys(product->arguments[1]) ||
      !std::has_single_bit(own)) {
    return std::nullopt;
  }
  for (const DType dtype : {values.dtype, expression[product->arguments[0]].dtype}) {
    if (!is_float(dtype) || !takes(dtype)) return std::nullopt;
  }
  attention.value_axis = std::countr_zero(own);

  expression = with_terms(expression, [&](int /*number*/, Term& term) {
    if (term.kind == Kind::contract && has_keys(term.arguments[1])) {
      std::swap(term.arguments[0], term.arguments[1]);
    }
  });
  attention.values = expression.add(values);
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
        std::optional<Trace> trace = tracer_.trace({root, mixing, weights, follows_masks});
        std::optional<AttentionMatch> found =
            trace ? match(std::move(*trace), takes_) : std::nullopt;
        if (!found) continue;
        tracer_.stop_at(root);
        found->mixing = mixing;
        return found;
      }
    }
    return std::nullopt;
  }

 private:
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
