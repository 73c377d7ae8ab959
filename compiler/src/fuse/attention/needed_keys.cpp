#include "fuse/attention/needed_keys.hpp"

#include <algorithm>
#include <numeric>
#include <set>

#include "associate/associate.hpp"
#include "fuse/attention/find.hpp"
#include "fuse/attention/selection.hpp"
#include "graph/queries.hpp"
#include "kernel/uses.hpp"
#include "tilery/arch/numbers.hpp"
#include "tilery/compiler/steering.hpp"

namespace tilery::compiler {
namespace {

// A larger mask is judged by some of its queries.
constexpr int64_t kMaxMaskPoints = int64_t{1} << 22;
// float16's lowest is the mildest fill that models use.
constexpr double kLowestVisibleScore = -6e4;

/// For each input that is read as keys and values and in no other way, the matches that do.
std::vector<std::set<size_t>> sole_readers(const Graph& graph,
                                           const std::vector<AttentionMatch>& matches) {
  struct Readers {
    std::set<size_t> matches;
    bool is_kept = false;  ///< as the new value of some state
    bool has_others = false;
  };
  std::map<std::pair<int, size_t>, size_t> operands;  // by contraction and side
  for (size_t number = 0; number < matches.size(); ++number) {
    const auto& [trace, attention, mixing, selection, paging] = matches[number];
    const auto& cached = trace.cached;
    operands.emplace(std::pair(trace.product.id, cached[Attention::kDepthAxis].side), number);
    if (attention.second_product >= 0) {
      const size_t side = cached[Attention::kSecondDepthAxis].side;
      operands.emplace(std::pair(trace.second_product.id, side), number);
    }
    operands.emplace(std::pair(mixing.id, cached[Attention::kKeyAxis].side), number);
  }
  std::vector<Readers> readers(graph.nodes().size());
  for (const Graph::Output& output : graph.outputs()) readers[output.value.id].has_others = true;
  for (const Graph::Update& update : graph.updates()) readers[update.value.id].is_kept = true;
  const std::vector<Use> uses = find_uses(graph, {});
  for (auto id = static_cast<int>(readers.size()); id-- > 0;) {
    const ir::Node& node = graph.nodes()[id];
    const Readers& own = readers[id];
    for (size_t i = 0; uses[id].is_live && i < node.operands.size(); ++i) {
      Readers& operand = readers[node.operands[i].id];
      const bool passes_on = only_moves(node) || is<ir::Concatenate>(node) ||
                             (is<ir::Scatter>(node) && i == 0) ||
                             (is<ir::Map>(node) && !own.is_kept) || is_map(node, MapOp::select);
      if (const auto found = operands.find({id, i}); found != operands.end()) {
        operand.matches.insert(found->second);
      } else if (passes_on && !own.has_others) {
        operand.matches.insert(own.matches.begin(), own.matches.end());
        operand.is_kept |= own.is_kept;
      } else {
        operand.has_others = true;
      }
    }
  }
  std::vector<std::set<size_t>> sole;
  sole.reserve(graph.inputs().size());
  for (const Value input : graph.inputs()) {
    sole.push_back(readers[input.id].has_others ? std::set<size_t>() : readers[input.id].matches);
  }
  return sole;
}

/// A score with 0 for its product, which is very low just where its mask hides a key.
struct BareMask {
  std::vector<Term> terms;  ///< the last is the score
  std::vector<Element> leaves;
  Shape extents;
  AxisSet axes = 0;    ///< that the score depends on
  AxisSet shared = 0;  ///< of those, the ones along which the same keys are read
  bool operator==(const BareMask&) const = default;
};

/// Nothing if it hides no particular keys, or if which it hides cannot be known.
std::optional<BareMask> bare_mask(const AttentionMatch& match,
                                  const std::vector<bool>& is_knowable) {
  const Trace& trace = match.trace;
  Expression bare;
  const auto placed = bare.add_changed(trace.expression, [&](int /*number*/, Term& term) {
    const bool is_unknown =
        term.kind == Term::Kind::load && !is_knowable[trace.leaves[term.access.buffer].value.id];
    // A bias that is worked out from the activations hides nothing.
    if (term.kind == Term::Kind::contract || (is_unknown && is_float(term.dtype))) {
      term = Term::constant(0, term.dtype);
    }
  });
  bare = part_of(bare, placed[match.attention.score]);
  BareMask mask{.terms = bare.terms(), .extents = trace.extents, .axes = bare.axes(0).back()};
  for (Term& term : mask.terms) {
    if (term.kind != Term::Kind::load) continue;
    mask.leaves.push_back(trace.leaves[term.access.buffer]);
    term.access.buffer = static_cast<int>(mask.leaves.size()) - 1;
    if (!is_knowable[mask.leaves.back().value.id]) return std::nullopt;
  }
  const Term& keys = trace.expression[trace.expression[match.attention.product].arguments[0]];
  mask.shared = mask.axes & ~keys.access.axes();
  if (!contains(mask.axes, Attention::kKeyAxis)) return std::nullopt;
  return mask;
}

class ShareWriter {
 public:
  ShareWriter(const Graph& whole, Graph& shares) : whole_(whole), graph_(shares) {}

  /// The number of its output. Layers mostly have the same mask.
  int64_t add(const BareMask& mask) {
    const auto number = std::ranges::find(masks_, mask) - masks_.begin();
    if (number < std::ssize(masks_)) return number;
    masks_.push_back(mask);
    choose_points(mask);
    std::vector<Value> values;
    values.reserve(mask.terms.size());
    for (const Term& term : mask.terms) values.push_back(write(term, mask, values));

    const Value score = graph_.cast(values.back(), DType::fp32);
    const Value lowest = graph_.constant(kLowestVisibleScore, graph_.type(score));
    Value is_visible = graph_.map(MapOp::lt, {lowest, score});
    Shape shared;
    for (size_t i = 0; i < sides_.size(); ++i) {
      if (contains(mask.shared, sides_[i].axis)) shared.push_back(static_cast<int64_t>(i));
    }
    if (!shared.empty()) is_visible = graph_.reduce(ReduceOp::max, is_visible, shared);
    const int64_t keys = graph_.type(is_visible).elements();
    const Value flat = graph_.reshape(graph_.cast(is_visible, DType::fp32), {keys});
    const Value all = graph_.constant(static_cast<double>(keys), {DType::fp32, {}});
    graph_.output(std::to_string(number),
                  graph_.map(MapOp::div, {graph_.reduce(ReduceOp::sum, flat, {0}), all}));
    return number;
  }

 private:
  /// Every `step`th point of an axis, from its last backwards.
  struct Side {
    size_t axis;
    int64_t last;
    int64_t step = 1;
  };

  void choose_points(const BareMask& mask) {
    sides_.clear();
    shape_.clear();
    for (size_t axis = mask.extents.size(); axis-- > 0;) {
      if (!contains(mask.axes, axis)) continue;
      sides_.push_back({axis, mask.extents[axis] - 1});
      shape_.push_back(mask.extents[axis]);
    }
    for (size_t i = 0; i < sides_.size(); ++i) {
      if (!contains(mask.shared, sides_[i].axis)) continue;
      sides_[i].step = arch::ceil_div(TensorType{DType::fp32, shape_}.elements(), kMaxMaskPoints);
      shape_[i] = arch::ceil_div(shape_[i], sides_[i].step);
    }
  }

  [[nodiscard]] AffineIndex over_points(const AffineIndex& index) const {
    AffineIndex result{index.offset, {}};
    for (const auto& [axis, last, step] : sides_) {
      result.offset += index.steps[axis] * last;
      result.steps.push_back(-index.steps[axis] * step);
    }
    return result;
  }

  Value write(const Term& term, const BareMask& mask, const std::vector<Value>& values) {
    const TensorType type{term.dtype, shape_};
    if (term.kind == Term::Kind::constant) return graph_.constant(term.access.fill, type);
    if (term.kind == Term::Kind::load) {
      const Element& leaf = mask.leaves[term.access.buffer];
      std::vector<AffineIndex> index;
      index.reserve(leaf.index.size());
      for (const AffineIndex& each : leaf.index) index.push_back(over_points(each));
      return graph_.view(copy(leaf.value), shape_, index);
    }
    if (term.kind == Term::Kind::index) {
      AffineIndex position = over_points(term.access.address);
      const auto [least, greatest] = reach(position, shape_);
      const TensorType line{term.dtype, {greatest - least + 1}};
      const Value first = graph_.constant(static_cast<double>(least), line);
      position.offset -= least;
      return graph_.view(graph_.map(MapOp::add, {graph_.iota(0, line), first}), shape_, {position});
    }
    ir::Node node{ir::Map{term.map_op}, {}, type, ""};
    for (const int argument : term.arguments) node.operands.push_back(values[argument]);
    return graph_.append(std::move(node));
  }

  /// With all that it is made from.
  Value copy(Value value) {
    std::set<int> missing = {value.id};
    // Operands come earlier, so this backward walk reaches what it adds.
    for (auto each = missing.end(); each != missing.begin();) {
      if (copies_.contains(*--each)) continue;
      for (const Value operand : whole_.nodes()[*each].operands) missing.insert(operand.id);
    }
    for (const int id : missing) {
      if (copies_.contains(id)) continue;
      ir::Node node = whole_.nodes()[id];
      if (is<ir::Input>(node)) {
        const auto position = std::ranges::find(whole_.inputs(), Value{id});
        node.primitive = ir::Input{std::to_string(position - whole_.inputs().begin())};
      }
      for (Value& operand : node.operands) operand = copies_.at(operand.id);
      copies_[id] = graph_.append(std::move(node));
    }
    return copies_.at(value.id);
  }

  const Graph& whole_;
  Graph& graph_;
  std::map<int, Value> copies_;
  std::vector<BareMask> masks_;
  // Of the mask being written.
  std::vector<Side> sides_;
  Shape shape_;
};

}  // namespace

NeededKeys find_needed_keys(const Graph& written) {
  // Only then does attention read a latent cache itself.
  const std::optional<Graph> associated = reassociate(written);
  const Graph& graph = associated ? *associated : written;
  std::vector<AttentionMatch> matches;
  std::vector<std::optional<BareMask>> masks;
  std::vector<double> selected;
  const std::vector<bool> is_knowable = knowable_nodes(graph);
  for (auto& [root, match] : match_attention(graph, [](DType /*dtype*/) { return true; })) {
    std::optional<BareMask> mask = bare_mask(match, is_knowable);
    if (mask && std::popcount(mask->axes) > Graph::kMaxRank) mask.reset();
    const double share = mask ? 1 : selected_share(graph, match.trace, match.attention);
    if (!mask && share == 1) continue;
    masks.push_back(std::move(mask));
    selected.push_back(share);
    matches.push_back(std::move(match));
  }
  NeededKeys needed;
  ShareWriter writer(graph, needed.shares);
  for (const std::set<size_t>& readers : sole_readers(graph, matches)) {
    std::vector<int64_t>& outputs = needed.masks.emplace_back();
    double share = readers.empty() ? 1 : 0;
    for (const size_t number : readers) {
      if (const std::optional<BareMask>& mask = masks[number]) outputs.push_back(writer.add(*mask));
      share = std::max(share, selected[number]);
    }
    needed.selected.push_back(share);
  }
  return needed;
}

}  // namespace tilery::compiler
