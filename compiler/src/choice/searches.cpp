#include "choice/searches.hpp"

#include <algorithm>
#include <unordered_map>

#include "graph/key.hpp"
#include "kernel/attention.hpp"
#include "tilery/compiler/digest.hpp"

namespace tilery::compiler {
namespace {

// They take about 150 bytes each.
constexpr size_t kMaxKeptTilings = 100'000;
// A key takes the room of about so many.
constexpr size_t kTilingsPerKey = 20;
// A search is forgotten once so many compilations have not used it. A plan search makes about 32.
constexpr int64_t kKeptCompilations = 48;

/// All of a nest or of attention but where it came from and where its buffers lie. Each struct is
/// taken apart, so that a new member cannot be forgotten.
class KernelKey : public Key {
 public:
  void add_kernel(const Kernel& kernel) {
    const auto& [extents, reduced, expression, output, last_state, is_setup, nodes, source, flops,
                 max_macs, spare_sram, workspace_end, attention, collective, inbox,
                 announced_before, lookup, ragged, custom, producer, stores_produced, bracket] =
        kernel;
    add(extents, reduced, expression.size(), expression.root(), is_setup, stores_produced,
        last_state.has_value(), attention != nullptr, lookup.has_value(), ragged.has_value(),
        producer != nullptr);
    for (const Term& term : expression.terms()) add_term(term);
    add_access(output);
    if (last_state) add_access(*last_state);
    if (attention) add_attention(*attention);
    if (lookup) {
      const auto& [operand, indices, axis, inner_rows, limit, stride] = *lookup;
      add(operand, indices, axis.value_or(SIZE_MAX), inner_rows, limit, stride);
    }
    if (ragged) {
      const auto& [segments, table, row_axis, group_axis] = *ragged;
      const auto& [rows, groups, block, choices, all_groups, parts] = segments;
      add(table, row_axis, group_axis, rows, groups, block, choices, all_groups, parts);
    }
    if (producer) add_kernel(*producer);
  }

 private:
  void add_term(const Term& term) {
    const auto& [kind, dtype, arguments, access, map_op, reduce_op, index_stride, index_limit,
                 index_run, adds, ends_product, sums_codes] = term;
    add(kind, dtype, arguments, map_op, reduce_op, index_stride, index_limit, index_run, adds,
        ends_product, sums_codes);
    add_access(access);
  }

  void add_access(const Access& access) {
    const auto& [buffer, address, guards, fill] = access;
    add(numbers_.try_emplace(buffer, numbers_.size()).first->second, address.offset, address.steps,
        fill, guards.size());
    for (const auto& [steps, begin, end] : guards) add(steps, begin, end);
  }

  void add_attention(const Attention& attention) {
    const auto& [value_axis, query_axis, group_axis, product, score, second_product, values,
                 widened, sink, partials, turning, turn_elements, page_table, page_size, bounds,
                 diagonal, skip_block, score_limit, mask_is_added, empty_rows_are_zero, casts] =
        attention;
    add(value_axis, query_axis, group_axis, product, score, second_product, values, widened, sink,
        partials, turning, turn_elements, page_table, page_size, diagonal, skip_block, score_limit,
        mask_is_added, empty_rows_are_zero, casts, bounds.size());
    for (const auto& [is_upper, slope, offset, shift] : bounds) add(is_upper, slope, offset, shift);
  }

  std::map<int, size_t> numbers_ = {{-1, 0}};  // of the buffers, in the order of their first use
};

struct KeptSearch {
  std::shared_ptr<Searched> searched;
  int64_t last_use = 0;

  [[nodiscard]] size_t tilings() const { return searched->findings().tilings() + kTilingsPerKey; }
};

struct Kept {
  std::mutex mutex;
  std::unordered_map<std::string, KeptSearch> searches;
  size_t tilings = 0;
  int64_t compilations = 0;
};

Kept& kept_searches() {
  // Never destroyed, since another thread may still be compiling as the process exits.
  static Kept& kept = *new Kept;
  return kept;
}

}  // namespace

const std::vector<Mapping>& Searched::leaders(const Builder& builder, const arch::ChipSpec& chip,
                                              size_t count, double slowdown) {
  const std::pair key(count, slowdown);
  std::unique_lock lock(mutex_);
  if (const auto known = leaders_.find(key); known != leaders_.end()) return known->second;
  lock.unlock();
  std::vector<Mapping> found = findings_.leaders(builder, chip, count, slowdown);
  lock.lock();
  return leaders_.try_emplace(key, std::move(found)).first->second;
}

// No search of one kernel reads these keys. Any that is added to chips counts until it is listed.
Searches::Searches(const Chip& chip)
    : chip_(chip.spec()),
      chip_key_(keys_except(chip, {"name", "launch_latency", "process", "host_link", "links",
                                   "dram.capacity", "shared_sram.reserved"})) {
  Kept& kept = kept_searches();
  const std::lock_guard lock(kept.mutex);
  const int64_t oldest = ++kept.compilations - kKeptCompilations;
  std::erase_if(kept.searches, [&](const auto& entry) { return entry.second.last_use < oldest; });
  kept.tilings = 0;
  for (const auto& [key, search] : kept.searches) kept.tilings += search.tilings();
}

std::shared_ptr<Searched> Searches::of(const Kernel& kernel, const Builder& builder) const {
  // These have nothing to choose.
  if (kernel.custom || kernel.bracket || kernel.collective)
    return std::make_shared<Searched>(builder, chip_);
  KernelKey key;
  key.add(chip_key_, builder.signature());
  key.add_kernel(kernel);

  // Nobody waits for another's search: at worst two make it.
  Kept& kept = kept_searches();
  std::unique_lock lock(kept.mutex);
  if (const auto known = kept.searches.find(key.bytes()); known != kept.searches.end()) {
    known->second.last_use = kept.compilations;
    return known->second.searched;
  }
  lock.unlock();
  auto searched = std::make_shared<Searched>(builder, chip_);
  lock.lock();
  if (kept.tilings > kMaxKeptTilings) {
    kept.searches.clear();
    kept.tilings = 0;
  }
  const KeptSearch search{searched, kept.compilations};
  kept.tilings += search.tilings();
  kept.searches.try_emplace(key.bytes(), search);
  return searched;
}

}  // namespace tilery::compiler
