#include "partition/lookahead.hpp"

#include <algorithm>
#include <set>

#include "graph/queries.hpp"
#include "price/price.hpp"

namespace tilery::compiler {
namespace {

constexpr int64_t kMaxStretches = 16;
// Nodes that a shard spec is followed through.
constexpr int kLookahead = 400;
// A part's share is best whole passes of an array, and then whole bursts of DRAM.
constexpr int64_t kPassColumns = 128;
constexpr int64_t kBurstColumns = 32;
// A product whose result is this much larger than its operand is better fed whole than summed.
constexpr int64_t kMaxWidening = 8;

double unevenness(ShardSpec spec, int64_t ways) {
  if (spec.is_even(ways)) return 1;
  const int64_t held = spec.held(ways) * spec.block;
  return imbalance(spec, ways) * (spec.block % kBurstColumns != 0 ? 1.06
                                  : held % kPassColumns != 0      ? 1.02
                                                                  : 1.001);
}

}  // namespace

double imbalance(ShardSpec spec, int64_t ways) {
  return real(spec.held(ways) * ways) / real(spec.units);
}

std::vector<ShardSpec> ways_to_divide(int64_t axis, int64_t length, int64_t ways) {
  std::vector<ShardSpec> found;
  for (int64_t stretches = 1; stretches <= kMaxStretches; ++stretches) {
    if (length % stretches != 0) continue;
    const int64_t round = length / stretches;
    std::vector<ShardSpec> uneven;
    for (int64_t small = 1; small * small <= round; ++small) {
      for (const int64_t units : {small, round / small}) {
        if (round % small == 0 && units > 1 && units % ways != 0) {
          uneven.push_back({axis, round / units, units});
        }
      }
    }
    std::ranges::sort(uneven, {}, &ShardSpec::units);
    uneven.erase(std::unique(uneven.begin(), uneven.end()), uneven.end());
    if (round % ways == 0) {
      found.push_back({axis, round / ways, ways});
      // A coarser one leads further only if the even one cuts a unit.
      std::erase_if(uneven, [&](ShardSpec each) { return round / ways % each.block == 0; });
    }
    found.insert(found.end(), uneven.begin(), uneven.end());
  }
  std::ranges::stable_sort(found, {}, [&](ShardSpec each) { return unevenness(each, ways); });
  return found;
}

Lookahead::Leads Lookahead::follow(Value start, ShardSpec first) const {
  std::vector<std::pair<Value, ShardSpec>> open = {{start, first}};
  std::set<int> seen;
  bool is_reduced = false;
  bool is_summed = false;  // by a product with weights
  bool is_attended = false;
  Leads leads = Leads::all_along;
  while (!open.empty() && std::ssize(seen) < kLookahead) {
    const auto [value, spec] = open.back();
    open.pop_back();
    for (const int id : roles_.use(value).users) {
      const Value user{id};
      const ir::Node& made = node(user);
      if (!seen.insert(id).second || is<ir::Loop>(made)) continue;
      const auto* reduce = std::get_if<ir::Reduce>(&made.primitive);
      if (reduce != nullptr && std::ranges::count(reduce->axes, spec.axis) > 0) {
        is_reduced = true;
        continue;
      }
      const size_t position = std::ranges::find(made.operands, value) - made.operands.begin();
      if (!is_product(made) || position > 1) {
        if (is<ir::ScaledContract>(made)) continue;  // its scales go as their values do
        const std::optional<ShardSpec> next = parts_.rules().result_spec(user, position, spec);
        if (!next) return Leads::nowhere;
        open.emplace_back(user, *next);
        continue;
      }
      const char letter = roles_.factor(user, position).letters[spec.axis];
      const Factor other = roles_.factor(user, 1 - position);
      const bool has_weights = roles_.weights_side(user) == 1 - position;
      const ShardSpec needed = spec.at(other.letters, letter);
      if (roles_.stays_whole(user, letter)) return Leads::nowhere;
      if (needed.is_sharded() && parts_.price(other.value, needed) > 0) return Leads::nowhere;
      if (spec.at(equation_of(made)->result, letter).is_whole()) {
        const int64_t given = std::min(node(value).type.elements(), node(start).type.elements());
        if (!has_weights || made.type.elements() > kMaxWidening * given) return Leads::nowhere;
        is_summed = true;
      } else if (needed.is_whole()) {
        // Queries are the first operand of both of attention's products.
        if (has_weights || position == 1) return Leads::nowhere;
        leads = Leads::past_keys;
      }
      is_attended |= !has_weights;
    }
  }
  // A norm's collective and then a product's are one more than a gather.
  return is_reduced && is_summed && !is_attended ? Leads::nowhere : leads;
}

bool Lookahead::can_have_operands(Value product, ShardSpec spec, double price) const {
  const std::optional<std::vector<ShardSpec>> specs = parts_.rules().operand_specs(product, spec);
  for (size_t side = 0; specs && side < 2; ++side) {
    const ShardSpec needed = (*specs)[side];
    if (needed.is_sharded() && parts_.price(node(product).operands[side], needed) > price) {
      return false;
    }
  }
  return specs.has_value();
}

std::optional<ShardSpec> Lookahead::choose(Value product, const std::vector<ShardSpec>& candidates,
                                           bool divides_keys) const {
  std::optional<ShardSpec> second_best;
  for (const ShardSpec spec : candidates) {
    if (!can_have_operands(product, spec, 0)) continue;
    const Leads leads = follow(product, spec);
    if (leads == Leads::all_along || (leads == Leads::past_keys && !divides_keys)) return spec;
    if (leads == Leads::past_keys && !second_best) second_best = spec;
  }
  return second_best;
}

}  // namespace tilery::compiler
