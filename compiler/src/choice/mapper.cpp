#include "choice/mapper.hpp"

#include <algorithm>

#include "schedule/attention/search.hpp"
#include "schedule/custom_phase.hpp"
#include "schedule/nest/mapped_kernel.hpp"
#include "schedule/nest/mapping_text.hpp"
#include "schedule/nest/search.hpp"
#include "schedule/ring_phase.hpp"
#include "tilery/arch/error.hpp"

namespace tilery::compiler {
namespace {

constexpr size_t kAttentionTilings = 8;  // that are kept from a search

/// `key`, followed by the kernel's loop nest.
std::vector<int64_t> with_nest(std::vector<int64_t> key, const Kernel& kernel) {
  const auto add = [&](const auto& numbers) {
    key.push_back(std::ssize(numbers));
    key.insert(key.end(), numbers.begin(), numbers.end());
  };
  add(kernel.extents);
  add(kernel.output.address.steps);
  key.push_back(static_cast<int64_t>(kernel.reduced));
  for (const Term& term : kernel.expression.terms()) {
    // Sharing a buffer, or an offset of 0, saves a register or a word.
    const auto first = std::ranges::find(kernel.expression.terms(), term.access.buffer,
                                         [](const Term& each) { return each.access.buffer; });
    add(Shape{static_cast<int64_t>(term.kind), static_cast<int64_t>(term.dtype),
              first - kernel.expression.terms().begin(), term.access.address.offset == 0,
              std::bit_cast<int64_t>(term.access.fill), static_cast<int64_t>(term.map_op),
              static_cast<int64_t>(term.reduce_op), term.index_stride,
              std::ssize(term.access.guards)});
    add(term.arguments);
    add(term.access.address.steps);
    for (const Guard& guard : term.access.guards) {
      add(guard.steps);
      add(Shape{guard.begin, guard.end});
    }
  }
  return key;
}

std::vector<int64_t> signature_of(const Problem& problem) {
  std::vector<int64_t> key = {problem.output_in_dram, problem.sram_room,
                              problem.kernel.lookup ? problem.kernel.lookup->stride : 0,
                              std::ssize(problem.packed)};
  key.insert(key.end(), problem.packed.begin(), problem.packed.end());
  key.insert(key.end(), problem.in_dram.begin(), problem.in_dram.end());
  return with_nest(std::move(key), problem.kernel);
}

}  // namespace

Phases Mapper::best(const Kernel& kernel, size_t count) {
  if (kernel.collective || kernel.custom) {
    Phases phases;
    phases.push_back(pinned(kernel, kernel.custom ? kCustomChoices : kRingChoices));
    return phases;
  }
  if (kernel.attention) {
    const auto [entry, is_new] = known_attention_.try_emplace(signature(kernel));
    if (is_new) entry->second = search_attention(kernel, buffers_, chip_, kAttentionTilings);
    Phases phases;
    for (const AttentionTiling& tiling : entry->second) {
      if (phases.size() < count) phases.push_back(attention_phase(kernel, tiling, buffers_, chip_));
    }
    return phases;
  }
  const Problem problem(kernel, buffers_, pack_weights_);
  const auto [entry, is_new] = known_.try_emplace(signature_of(problem));
  if (is_new) entry->second = search(problem, chip_);
  Phases phases;
  for (const Mapping& mapping : entry->second) {
    if (phases.size() == count) break;
    phases.push_back(std::make_unique<MappedKernel>(problem, mapping, chip_));
  }
  return phases;
}

std::unique_ptr<Phase> Mapper::pinned(const Kernel& kernel, std::string_view choices) const {
  if (kernel.collective) {
    if (choices != kRingChoices) throw Error("a collective has one mapping, which is 'ring'");
    return ring_phase(kernel, buffers_, chip_);
  }
  if (kernel.custom) {
    if (choices != kCustomChoices) throw Error("custom code has one mapping, which is 'custom'");
    return custom_phase(kernel, buffers_, chip_);
  }
  if (kernel.attention)
    return attention_phase(kernel, parse_attention_tiling(choices), buffers_, chip_);
  const Problem problem(kernel, buffers_, pack_weights_);
  return std::make_unique<MappedKernel>(problem, parse_mapping(choices, problem, chip_), chip_);
}

std::vector<std::string> Mapper::every_choice(const Kernel& kernel, size_t limit) const {
  if (kernel.collective) return {std::string(kRingChoices)};
  if (kernel.custom) return {std::string(kCustomChoices)};
  std::vector<std::string> choices;
  if (kernel.attention) {
    for (const AttentionTiling& tiling :
         search_attention(kernel, buffers_, chip_, std::max(limit, limit + 1))) {
      choices.push_back(to_text(tiling));
    }
    return choices;
  }
  for (const Mapping& mapping : every_mapping({kernel, buffers_, pack_weights_}, chip_, limit)) {
    choices.push_back(to_text(mapping));
  }
  return choices;
}

std::vector<int64_t> Mapper::signature(const Kernel& kernel) const {
  if (kernel.collective) return with_nest({kernel.collective->kind}, kernel);
  if (kernel.custom) return {};
  if (kernel.attention) return with_nest(attention_signature(kernel, buffers_), kernel);
  return signature_of(Problem(kernel, buffers_, pack_weights_));
}

}  // namespace tilery::compiler
