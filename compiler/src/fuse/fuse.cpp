#include "fuse/fuse.hpp"

#include <algorithm>
#include <array>
#include <map>
#include <stdexcept>

#include "custom/code.hpp"
#include "fuse/attention/lower.hpp"
#include "fuse/factored.hpp"
#include "fuse/held_values.hpp"
#include "fuse/narrow_values.hpp"
#include "fuse/operands.hpp"
#include "fuse/recurrences.hpp"
#include "fuse/spread.hpp"
#include "graph/loops.hpp"
#include "graph/queries.hpp"
#include "graph/row_indices.hpp"
#include "kernel/schedule_writer.hpp"
#include "kernel/uses.hpp"
#include "tilery/arch/invariant.hpp"

namespace tilery::compiler {
namespace {

constexpr int64_t kManyRepeats = 256;

using Kind = Term::Kind;

/// A shared value may reach one user in a register and another through memory. Both must see the
/// same bits, or a maximum would not equal the element that it came from.
void round_to_type(Fragment& value) {
  const Term& root = value.root();
  if (root.is_unrounded() && root.dtype != DType::fp32) {
    value.expression.add(Term::map(MapOp::cast, root.dtype, {value.expression.root()}));
  }
}

/// Whether a load's tiles will have an element for each of its points.
bool is_spelt_out(const Fragment& load) {
  const Access& access = load.root().access;
  return access.guards.empty() && repeats_of(load) == 1 && !slides(access, load.shape);
}

/// Walks the graph once, holding each value as a fragment until something makes it store it.
class Fuser {
 public:
  Fuser(const Graph& graph, const arch::ChipSpec& chip, const std::set<int>& forced,
        const std::set<int>& eager, std::span<const AffineIndex> layouts)
      : graph_(graph),
        chip_(chip),
        forced_(forced),
        eager_(eager),
        attention_(find_attention(graph, chip, forced)),
        recurrences_(find_recurrences(graph, chip, forced)),
        uses_(find_uses(graph, forced, operands_of(attention_), operands_of(recurrences_))),
        composer_(chip),
        factorer_(graph, composer_),
        writer_(graph, layouts),
        values_(graph, composer_, writer_) {}

  Schedule run() {
    std::multimap<int, size_t> outputs;
    for (size_t i = 0; i < graph_.outputs().size(); ++i) {
      outputs.emplace(graph_.outputs()[i].value.id, i);
    }
    std::multimap<int, size_t> updates;
    for (const auto& [input, value] : graph_.updates()) updates.emplace(value.id, input);
    for (size_t i = 0; i < graph_.inputs().size(); ++i) {
      values_[graph_.inputs()[i].id] = writer_.input(i);
    }
    for (id_ = 0; id_ < std::ssize(graph_.nodes()); ++id_) {
      if (!uses_[id_].is_live) continue;
      Fragment& value = values_[id_] = lower();
      if (!value.is_load()) value.nodes.push_back(id_);
      if (is<ir::Contract>(node()) && !attention_.contains(id_)) store_if_repeated();
      if (uses_[id_].users.size() > 1) round_to_type(value);
      for (auto [update, end] = updates.equal_range(id_); update != end; ++update) {
        Fragment stored = writer_.update(value, update->second, id_);
        if (!value.is_load()) value = std::move(stored);
      }
      for (auto [output, end] = outputs.equal_range(id_); output != end; ++output) {
        Fragment stored = writer_.output(value, output->second, id_);
        if (!value.is_load()) value = std::move(stored);
      }
      if (is<ir::Reduce>(node()) && eager_.contains(id_)) values_.in_memory({id_});
      if (uses_[id_].is_kept && !is_repeatable() && !waits_for_product({id_})) keep();
      values_.settle(id_);
    }
    Schedule schedule = writer_.finish();
    for (Kernel& kernel : schedule.kernels) {
      for (const int id : kernel.nodes) {
        if (spared_flops_.contains(id)) kernel.flops -= spared_flops_.at(id);
      }
    }
    return schedule;
  }

  /// The reshapes and reductions whose store was put off, only for a later node to make one.
  [[nodiscard]] const std::set<int>& put_off_in_vain() const { return values_.put_off_in_vain(); }

  /// Whether it is better to store what follows from the node than to compute it in two kernels.
  [[nodiscard]] bool is_costly(int id) const {
    const ir::Node& own = graph_.nodes()[id];
    if (!is<ir::Reduce>(own)) return is_product(own);
    if (product_ends_.contains(id) || multiply_adds(graph_, own) > 0) return true;
    const int64_t read = chip_bytes(graph_.type(own.operands[0]));
    return outlasts_a_kernel(read, chip_) &&
           chip_bytes(graph_.type({fork_after(id)})) * kSpread <= read;
  }

  /// The first node, from `id` on, that has several users.
  [[nodiscard]] int fork_after(int id) const {
    while (uses_[id].users.size() == 1 && !uses_[id].is_kept) id = uses_[id].users[0];
    return id;
  }

 private:
  [[nodiscard]] const ir::Node& node() const { return graph_.nodes()[id_]; }
  [[nodiscard]] Fragment& operand(size_t position) { return values_[node().operands[position].id]; }

  [[nodiscard]] bool is_large(const Fragment& value) const {
    return chip_bytes(value.type()) / repeats_of(value) > large_bytes(chip_);
  }

  /// Codes, and weights of 16 bits, are widened a tile at a time, so that they cross the memories
  /// as they are.
  [[nodiscard]] bool is_read_narrow(const Fragment& value) const {
    const std::optional<int> source = value.narrow_source();
    return source && (is_code(value.expression[*source].dtype) || writer_.is_static(value));
  }

  /// Whether this node is better computed by each of its users than stored.
  [[nodiscard]] bool is_repeatable() const {
    if (forced_.contains(id_) || is_product(node())) return false;
    const Fragment& value = values_[id_];
    if (value.is_trivial()) return true;
    if (value.narrow_source() && (uses_[id_].is_static || value.expression.count(Kind::load) == 1))
      return true;
    if (uses_[id_].is_static) return false;
    return is_large(value) && is_quicker_made_than_read(value, chip_);
  }

  /// Whether the value is maps whose only user is a contraction that may do without storing it.
  [[nodiscard]] bool waits_for_product(Value value) const {
    const Use& use = uses_[value.id];
    const Fragment& fragment = values_[value.id];
    if (use.users.size() != 1 || use.is_static || forced_.contains(value.id) ||
        attention_.contains(use.users[0]) || fragment.is_load() || !fragment.hidden.empty() ||
        is_read_narrow(fragment)) {
      return false;
    }
    const ir::Node& user = graph_.nodes()[use.users[0]];
    return uses_once(graph_, user, value) ||
           (is<ir::Contract>(user) && is_large(fragment) && as_scaled_broadcast(fragment));
  }

  /// A product whose operands are both broadcast along an axis is computed once. An epilogue that
  /// changed along that axis would repeat it.
  void store_if_repeated() {
    if (values_[id_].hidden.empty()) return;
    const int64_t repeats = repeats_of(values_[id_]);
    if (repeats == 1) return;
    spared_flops_[id_] = 2 * multiply_adds(graph_, node()) / repeats * (repeats - 1);
    values_.in_memory({id_});
  }

  /// Stores this node for its users. The lanes widen as they read, so it may be stored narrow.
  void keep() {
    const auto is_on_lanes = [&](int user) {
      return is<ir::Map, ir::Reduce>(graph_.nodes()[user]);
    };
    const Fragment& value = values_[id_];
    if (!forced_.contains(id_) && !values_.is_factored({id_}) && value.root().is_map(MapOp::cast) &&
        std::ranges::all_of(uses_[id_].users, is_on_lanes)) {
      give_way({id_});
      return;
    }
    const bool sums_codes = forced_.contains(id_) && multiply_adds(graph_, node()) > 0 &&
                            GroupSums::are_of_codes(value);
    const Fragment& stored = values_.in_memory({id_});
    if (sums_codes) group_sums_.add(stored);
  }

  /// Stores a map's operand. One that ends by widening or dequantising is stored while it is
  /// narrow.
  void give_way(Value value) {
    Fragment& wide = values_[value.id];
    const std::optional<int> last = last_narrow_term(wide.expression);
    if (!last) {
      values_.in_memory(value);
      return;
    }
    const Fragment stored = writer_.store(
        {wide.shape, wide.hidden, part_of(wide.expression, *last), wide.nodes}, value.id);
    wide = resumed_from(stored, *last, wide);
  }

  /// A load of `fragment` with no padding.
  Fragment unpadded(const Fragment& fragment) {
    const bool is_plain = fragment.is_load() && fragment.root().access.guards.empty();
    return is_plain ? fragment : writer_.store(fragment, id_);
  }

  Fragment lower() {
    if (node().type.elements() == 0 && !is<ir::Loop>(node()))
      return Fragment::constant(0, node().type);
    if (attention_.contains(id_)) return lower(attention_.at(id_));
    if (recurrences_.contains(id_)) return lower(recurrences_.at(id_));
    if (!is<ir::View, ir::Reshape, ir::Map, ir::Contract>(node())) values_.merge_operands(id_);
    return std::visit([&](const auto& primitive) { return lower(primitive); }, node().primitive);
  }

  [[nodiscard]] bool is_empty(size_t position) const {
    return graph_.type(node().operands[position]).elements() == 0;
  }

  Fragment lower(const AttentionMatch& match) {
    std::vector<Fragment> leaves;
    leaves.reserve(match.trace.leaves.size());
    for (const Element& leaf : match.trace.leaves) {
      values_.merge(leaf.value, id_);
      leaves.push_back(unpadded(values_.in_memory(leaf.value)));
    }
    return lower_attention(match, leaves, node().type, chip_, writer_);
  }

  Fragment lower(const Recurrence& recurrence) {
    const auto [factors, addends] = recurrence;
    for (const Value each : {factors, addends}) {
      values_.merge(each, id_);
      if (!values_[each.id].hidden.empty()) values_.in_memory(each);
    }
    std::optional<Fragment> states = composer_.scan(values_[factors.id], values_[addends.id]);
    if (!states) states = composer_.scan(values_.in_memory(factors), values_.in_memory(addends));
    present(states).nodes.push_back(id_);
    return present(
        composer_.reshape(writer_.store_row_major(present(states), id_), node().type.shape));
  }

  Fragment lower(const ir::Input& /*input*/) { return values_[id_]; }
  Fragment lower(const ir::Constant& constant) {
    return Fragment::constant(constant.value, node().type);
  }
  Fragment lower(const ir::Iota& iota) { return Fragment::iota(iota.axis, node().type); }
  static Fragment lower(const ir::Scan& /*scan*/) {
    throw std::logic_error("scans must be expanded before fusion");
  }
  static Fragment lower(const ir::Sort& /*sort*/) {
    throw std::logic_error("sorts must be expanded before fusion");
  }

  Fragment lower(ir::View view) {
    const Shape& shape = node().type.shape;
    if (is_empty(0)) return Fragment::constant(view.fill, node().type);
    if (values_.has_factored_operand(id_)) {
      if (auto result = factorer_.view(node(), operand(0))) return *result;
      values_.merge_operands(id_);
    }
    if (auto result = composer_.view(operand(0), shape, view)) return *result;
    Fragment source = unpadded(values_.in_memory(node().operands[0]));
    // Padding that is not a box, as along a diagonal, is stored one axis at a time.
    for (size_t axis = 0;; ++axis) {
      if (auto result = composer_.view(source, shape, view)) return *result;
      source = stored_with_padding(source, axis, view);
    }
  }

  /// Pads `source` along `axis` as far as `view` reaches, and moves the view to match.
  Fragment stored_with_padding(const Fragment& source, size_t axis, ir::View& view) {
    const auto [least, greatest] = reach(view.index[axis], node().type.shape);
    if (least >= 0 && greatest < source.shape[axis]) return source;
    const size_t rank = source.shape.size();
    ir::View pad{std::vector<AffineIndex>(rank, {0, std::vector<int64_t>(rank)}), view.fill};
    for (size_t d = 0; d < rank; ++d) pad.index[d].steps[d] = 1;
    pad.index[axis].offset = least;
    view.index[axis].offset -= least;
    Shape shape = source.shape;
    shape[axis] = greatest - least + 1;
    return writer_.store(present(composer_.view(source, shape, pad)), id_);
  }

  /// A copy is put off if it would be large, would write out a broadcast, or would part a product
  /// from its epilogue because its weights have scales in blocks.
  Fragment lower(const ir::Reshape& /*reshape*/) {
    const Shape& shape = node().type.shape;
    const Fragment& source = operand(0);
    if (auto result = composer_.reshape(source, shape)) return *result;
    const Term* product = source.expression.contraction();
    if (!uses_[id_].is_static && !eager_.contains(id_) &&
        (values_.has_factored_operand(id_) || is_large(source) || repeats_of(source) > 1 ||
         (product != nullptr && product->widens()) || source.expression.ends_product())) {
      if (auto result = factorer_.aligned(std::array{&source}, shape)) {
        values_.put_off_copy(id_);
        return result->front();
      }
    }
    values_.merge_operands(id_);
    return values_.reshaped(operand(0), shape, id_);
  }

  std::optional<Fragment> mapped(MapOp op) {
    std::vector<const Fragment*> operands;
    for (const Value each : node().operands) operands.push_back(&values_[each.id]);
    std::optional<std::vector<Fragment>> aligned;
    if (values_.has_factored_operand(id_)) aligned = factorer_.aligned(operands, node().type.shape);
    if (!aligned) values_.merge_operands(id_);
    for (size_t i = 0; aligned && i < operands.size(); ++i) operands[i] = &(*aligned)[i];
    return composer_.map(op, node().type.dtype, operands);
  }

  Fragment lower(const ir::Map& map) {
    while (true) {
      if (auto result = mapped(map.op)) {
        for (size_t i = 0; i < node().operands.size(); ++i) {
          if (is_private_product(node().operands[i]) && result->expression.fuse_product(i)) break;
        }
        return *result;
      }
      // A contraction gains most from keeping its epilogue, so the others give way first.
      give_way(std::ranges::max(node().operands, {}, [&](Value each) {
        const Fragment& fragment = values_[each.id];
        return std::tuple(!fragment.is_load(), fragment.expression.has(Kind::reduce),
                          fragment.expression.has(Kind::contract) && is_only_sum(each) ? 0 : 1,
                          !fragment.hidden.empty(), fragment.expression.size());
      }));
    }
  }

  /// Whether `value` is a product, or a view of one, that nothing else sees rounded.
  [[nodiscard]] bool is_private_product(Value value) const {
    if (uses_[value.id].users.size() != 1) return false;
    const ir::Node& made = graph_.nodes()[value.id];
    if (const auto* map = std::get_if<ir::Map>(&made.primitive)) return map->op == MapOp::mul;
    return made.operands.size() == 1 && is_private_product(made.operands[0]);
  }

  /// Whether no other operand of this node holds a reduction or a contraction.
  [[nodiscard]] bool is_only_sum(Value value) const {
    return std::ranges::all_of(node().operands, [&](Value other) {
      return other == value || values_[other.id].hidden.empty();
    });
  }

  Fragment lower(const ir::Reduce& reduce) {
    if (is_empty(0)) return Fragment::constant(0, node().type);
    if (auto result = composer_.reduce(operand(0), reduce)) {
      if (group_sums_.mark_end(operand(0), *result)) product_ends_.insert(id_);
      return *result;
    }
    if (is_large(operand(0)) && only_spreads_totals(operand(0)))
      values_.regret_reductions(operand(0));
    return present(composer_.reduce(values_.in_memory(node().operands[0]), reduce));
  }

  /// Stores as much of the first two operands as `contract` needs.
  Fragment product(size_t stationary, const auto& contract) {
    const Value kept = node().operands[stationary];
    values_.in_memory(node().operands[1 - stationary]);
    if (is_read_narrow(values_[kept.id])) {
      if (auto result = contract()) return *result;
    }
    values_.in_memory(kept);
    return present(contract());
  }

  FactoredProduct factored(const ir::Contract& equation) {
    if (values_.has_factored_operand(id_)) {
      if (auto result = factorer_.product(node(), operand(0), operand(1))) return *result;
      values_.merge_operands(id_);
    }
    return {equation, operand(0), operand(1), node().type};
  }

  std::optional<Fragment> without_storing(const ir::Contract& equation) {
    const auto waits = [&](Value each) { return waits_for_product(each); };
    const auto waiting = std::ranges::find_if(node().operands, waits);
    if (waiting == node().operands.end()) return std::nullopt;
    if (uses_once(graph_, node(), *waiting)) return sum_on_lanes(factored(equation), composer_);
    std::optional<FactoredProduct> moved = with_scale_moved(factored(equation), composer_);
    if (!moved) return std::nullopt;
    for (Fragment* each : {&moved->lhs, &moved->rhs}) {
      if (!each->is_load()) *each = writer_.store(*each, id_);
    }
    return composer_.contract(moved->equation, moved->lhs, moved->rhs, moved->type, false);
  }

  Fragment lower(const ir::Contract& equation) {
    if (is_empty(0)) return Fragment::constant(0, node().type);
    if (auto result = without_storing(equation)) return *result;
    const bool keep_lhs = writer_.is_static(operand(0)) && !writer_.is_static(operand(1));
    return product(keep_lhs ? 0 : 1, [&] {
      auto [letters, lhs, rhs, type] = factored(equation);
      // The arrays hold no window, and a padded axis that was split is one.
      const auto has_window = [](const Fragment& each) {
        return each.is_load() && !each.root().access.guards.empty() &&
               slides(each.root().access, each.shape);
      };
      if (has_window(lhs) && has_window(rhs)) rhs = writer_.store(rhs, id_);
      return composer_.contract(letters, lhs, rhs, type, keep_lhs);
    });
  }

  Fragment lower(const ir::RaggedContract& ragged) {
    const int table = writer_.store_row_major(operand(2), id_).root().access.buffer;
    Fragment rows = values_.in_memory(node().operands[0]);
    // The arrays need an operand that moves with the rows.
    if (!contains(rows.root().access.axes(), 0)) rows = writer_.store_row_major(rows, id_);
    return product(
        1, [&] { return composer_.ragged(ragged.equation, rows, operand(1), table, node().type); });
  }

  Fragment lower(const ir::ScaledContract& /*product*/) {
    if (is_empty(0)) return Fragment::constant(0, node().type);
    std::vector<Fragment> operands;
    for (const Value each : node().operands) {
      const Fragment& load = values_.in_memory(each);
      // The first decides how the depth is walked, and a block must come innermost.
      const Shape& steps = load.root().access.address.steps;
      const bool is_ordered =
          !operands.empty() || load.shape[1] == 1 || steps[1] > std::abs(steps[2]);
      operands.push_back(is_ordered && is_spelt_out(load) ? load
                                                          : writer_.store_row_major(load, id_));
    }
    return Composer::scaled(operands, node().type.shape);
  }

  Fragment lower(const ir::Gather& /*gather*/) {
    const Fragment source = unpadded(values_.in_memory(node().operands[0]));
    const int64_t count = operand(1).type().elements();
    const Fragment indices = unpadded(values_.reshaped(operand(1), {count}, id_));

    Fragment rows{.shape = source.shape};
    rows.shape[0] = count;
    Term index = indices.root();
    index.access.address.steps.resize(rows.shape.size());
    Term gather = source.root();
    gather.kind = Kind::gather;
    gather.index_limit = source.shape[0];
    gather.index_stride = std::exchange(gather.access.address.steps[0], 0);
    gather.arguments = {rows.expression.add(index)};
    rows.expression.add(gather);
    return present(composer_.reshape(writer_.store(rows, id_), node().type.shape));
  }

  Fragment lower(const ir::Scatter& scatter) {
    if (is_empty(1)) return operand(0);
    Shape shape = node().type.shape;
    shape[0] = operand(1).type().elements();
    const Fragment indices = unpadded(values_.reshaped(operand(1), {shape[0]}, id_));
    Fragment rows = unpadded(values_.reshaped(operand(2), shape, id_));
    // A row that is repeated is loaded for each index, and all those requests queue at one bank.
    if (shape[0] >= kManyRepeats && rows.root().access.address.steps[0] == 0 &&
        chip_bytes(rows.type()) < shape[0] * chip_.dram.burst_size) {
      rows = writer_.store_row_major(rows, id_);
    }
    const Shape& own = graph_.type(node().operands[1]).shape;
    const bool keeps_rows = own.size() > 1 && own.back() < shape[0] &&
                            as_row_indices(graph_, node().operands[1], node().type.shape[0]);
    const int64_t run = keeps_rows ? own.back() : 0;
    return writer_.scatter(scatter.op, operand(0), indices, rows, id_, scatter.is_unique ? 1 : run);
  }

  Fragment lower(const ir::Concatenate& concatenate) {
    std::vector<const Fragment*> parts;
    for (size_t i = 0; i < node().operands.size(); ++i) {
      if (!is_empty(i)) parts.push_back(&operand(i));
    }
    if (parts.size() == 1) return *parts[0];
    return writer_.concatenate(parts, concatenate.axis, node().type, id_);
  }

  Fragment lower(const ir::Collective& /*collective*/) {
    std::vector<Fragment> operands;
    for (const Value each : node().operands) operands.push_back(values_[each.id]);
    return writer_.collective(operands, id_, chip_);
  }

  Fragment in_row_major(Value each) {
    Fragment& value = values_[each.id];
    Fragment stored = writer_.store_row_major(value, each.id);
    if (!value.is_load() && !value.is_trivial()) value = stored;
    return stored;
  }

  Fragment lower(const ir::Loop& loop) {
    std::vector<Fragment> operands;
    for (size_t i = 0; i < loop.body->inputs().size(); ++i) {
      const bool is_carried = carrying_update(*loop.body, i).has_value();
      operands.push_back(is_carried ? operand(i) : unpadded(values_.in_memory(node().operands[i])));
    }
    if (loop.is_counted) operands.push_back(in_row_major(node().operands.back()));
    results_[id_] = writer_.loop(operands, id_, chip_);
    return Fragment::constant(0, node().type);
  }
  Fragment lower(const ir::Result& result) {
    return results_.at(node().operands[0].id)[result.number];
  }

  Fragment lower(const CustomKernel& /*kernel*/) {
    std::vector<int> buffers;
    for (const Value each : node().operands) {
      buffers.push_back(in_row_major(each).root().access.buffer);
    }
    return writer_.custom(assemble_custom(graph_, node(), chip_), buffers, id_);
  }

  const Graph& graph_;
  const arch::ChipSpec& chip_;
  const std::set<int>& forced_;
  const std::set<int>& eager_;  // the nodes whose store may not be put off
  std::map<int, AttentionMatch> attention_;
  std::map<int, Recurrence> recurrences_;
  std::vector<Use> uses_;
  Composer composer_;
  Factorer factorer_;
  ScheduleWriter writer_;
  HeldValues values_;
  std::map<int, int64_t> spared_flops_;           // of each product that is not repeated as written
  std::map<int, std::vector<Fragment>> results_;  // of each loop
  GroupSums group_sums_;
  std::set<int> product_ends_;  // the reductions of those
  int id_ = 0;                  // the node being lowered
};

}  // namespace

Schedule fuse(const Graph& graph, const arch::ChipSpec& chip, std::set<int> forced,
              std::span<const AffineIndex> layouts) {
  // A value's users are expected to meet in one kernel. Where they did not and a long sum was
  // copied into two, it is stored where its users part, and the walk is made again.
  // So it is where putting off a store has only moved it to a later node.
  std::set<int> eager;
  while (true) {
    Fuser fuser(graph, chip, forced, eager, layouts);
    Schedule schedule = fuser.run();
    if (!std::ranges::includes(eager, fuser.put_off_in_vain())) {
      eager.insert(fuser.put_off_in_vain().begin(), fuser.put_off_in_vain().end());
      continue;
    }
    std::set<int> seen;
    bool again = false;
    for (const Kernel& kernel : schedule.kernels) {
      for (const int id : kernel.nodes) {
        if (!seen.insert(id).second && fuser.is_costly(id))
          again |= forced.insert(fuser.fork_after(id)).second;
      }
    }
    if (!again) return schedule;
  }
}

}  // namespace tilery::compiler
