#include "fuse/attention/paging.hpp"

#include <algorithm>
#include <bit>
#include <utility>

#include "graph/queries.hpp"

namespace tilery::compiler {
namespace {

// A tile holds whole pages, so a larger one would leave the search too little choice.
constexpr int64_t kMaxPageKeys = 256;

struct PagedLeaf {
  int64_t size = 0;
  Element table;
  Element pool;
};

Element behind_views(const Graph& graph, Element element, const Shape& extents) {
  std::vector<AxisSplit> unused;
  while (only_moves(graph.nodes()[element.value.id])) {
    std::optional<Element> source = source_of(graph, element, extents, unused);
    if (!source) break;
    element = std::move(*source);
  }
  return element;
}

AxisSet axes_in(const Element& element) {
  AxisSet axes = 0;
  for (const AffineIndex& each : element.index) axes |= axes_of(each.steps);
  return axes;
}

/// The trace stopped at a reshape that joins pages. With an axis for them, it can go on.
std::optional<PagedLeaf> as_paged(const Graph& graph, Element leaf, Shape extents,
                                  size_t value_axis) {
  constexpr size_t kKeys = Attention::kKeyAxis;
  std::vector<AxisSplit> splits;
  source_of(graph, leaf, extents, splits);
  const auto split = std::ranges::find(splits, kKeys, &AxisSplit::axis);
  if (split == splits.end() || split->inner > kMaxPageKeys ||
      !std::has_single_bit(static_cast<uint64_t>(split->inner))) {
    return std::nullopt;
  }
  const int64_t size = split->inner;
  const size_t pages = extents.size();
  extents.push_back(std::exchange(extents[kKeys], size) / size);
  for (AffineIndex& each : leaf.index) each.steps.push_back(each.steps[kKeys] * size);
  const Element rows = behind_views(graph, leaf, extents);
  const ir::Node& gather = graph.nodes()[rows.value.id];
  if (!is<ir::Gather>(gather)) return std::nullopt;

  const auto within = rows.index.begin() + graph.type(gather.operands[1]).rank();
  Element table = behind_views(graph, {gather.operands[1], {rows.index.begin(), within}}, extents);
  Element pool{gather.operands[0], {{0, Shape(extents.size())}}};
  pool.index.insert(pool.index.end(), within, rows.index.end());
  const AxisSet of_a_page = axes_in(pool) | only(kKeys) | Attention::kDepthAxes | only(value_axis);
  if ((axes_in(table) & of_a_page) != 0 || !contains(axes_in(table), pages)) return std::nullopt;
  for (AffineIndex& each : table.index) each.steps[kKeys] = each.steps[pages];
  for (Element* element : {&table, &pool}) {
    for (AffineIndex& each : element->index) each.steps.pop_back();
  }
  return PagedLeaf{size, std::move(table), std::move(pool)};
}

}  // namespace

std::optional<Paging> read_pages_in_place(const Graph& graph, const Attention& attention,
                                          Trace& trace) {
  const Expression& terms = trace.expression;
  std::set<int> scored;  // masks and biases, whose tiles have no side to spare for pages
  for (int term = 0; term <= attention.score; ++term) {
    if (terms[term].kind != Term::Kind::map) continue;
    scored.insert(terms[term].arguments.begin(), terms[term].arguments.end());
  }
  std::optional<Paging> paging;
  for (int term = 0; term < terms.size(); ++term) {
    if (terms[term].kind != Term::Kind::load || scored.contains(term)) continue;
    const int leaf = terms[term].access.buffer;
    const std::optional<PagedLeaf> found =
        as_paged(graph, trace.leaves[leaf], trace.extents, attention.value_axis);
    if (!found) continue;
    if (!paging) {
      paging = {found->size, static_cast<int>(trace.leaves.size())};
      trace.leaves.push_back(found->table);
    }
    if (found->size != paging->size || found->table != trace.leaves[paging->table]) continue;
    paging->pools.insert(leaf);
    trace.leaves[leaf] = found->pool;
  }
  return paging;
}

}  // namespace tilery::compiler
