#include "choice/mapper.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <optional>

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

std::optional<FixedMapping> fixed_mapping(const Kernel& kernel) {
  if (kernel.collective) return FixedMapping{"ring"};
  if (kernel.custom) return FixedMapping{"custom"};
  return std::nullopt;
}

}  // namespace

std::string to_text(const KernelMapping& mapping) {
  if (const auto* nest = std::get_if<Mapping>(&mapping)) return to_text(*nest);
  if (const auto* attention = std::get_if<AttentionTiling>(&mapping)) return to_text(*attention);
  return std::string(std::get<FixedMapping>(mapping).name);
}

std::vector<Mapped> Mapper::best(const Kernel& kernel, size_t count) {
  std::vector<Mapped> found;
  if (const auto fixed = fixed_mapping(kernel)) {
    found.push_back(build(kernel, *fixed));
  } else if (kernel.attention) {
    const auto [entry, is_new] = known_attention_.try_emplace(signature(kernel));
    if (is_new) entry->second = search_attention(kernel, buffers_, chip_, kAttentionTilings);
    for (const AttentionTiling& tiling : entry->second) {
      if (found.size() < count) found.push_back(build(kernel, tiling));
    }
  } else {
    const Problem problem(kernel, buffers_, pack_weights_);
    const auto [entry, is_new] = known_.try_emplace(signature_of(problem));
    if (is_new) entry->second = search(problem, chip_);
    for (const Mapping& mapping : entry->second) {
      if (found.size() == count) break;
      found.push_back({mapping, std::make_unique<MappedKernel>(problem, mapping, chip_)});
    }
  }
  return found;
}

std::vector<KernelMapping> Mapper::every(const Kernel& kernel, size_t limit) const {
  if (const auto fixed = fixed_mapping(kernel)) return {*fixed};
  if (kernel.attention) {
    const auto tilings = search_attention(kernel, buffers_, chip_, std::max(limit, limit + 1));
    return {tilings.begin(), tilings.end()};
  }
  const auto mappings = every_mapping({kernel, buffers_, pack_weights_}, chip_, limit);
  return {mappings.begin(), mappings.end()};
}

Mapped Mapper::build(const Kernel& kernel, const KernelMapping& mapping) const {
  if (const auto* nest = std::get_if<Mapping>(&mapping)) {
    const Problem problem(kernel, buffers_, pack_weights_);
    return {mapping, std::make_unique<MappedKernel>(problem, *nest, chip_)};
  }
  if (const auto* tiling = std::get_if<AttentionTiling>(&mapping)) {
    return {mapping, attention_phase(kernel, *tiling, buffers_, chip_)};
  }
  return {mapping, (kernel.custom ? custom_phase : ring_phase)(kernel, buffers_, chip_)};
}

KernelMapping Mapper::parse(const Kernel& kernel, std::string_view text) const {
  if (const auto fixed = fixed_mapping(kernel)) {
    if (text == fixed->name) return *fixed;
    throw Error(fmt::format("{} has one mapping, which is '{}'",
                            kernel.custom ? "custom code" : "a collective", fixed->name));
  }
  if (kernel.attention) return parse_attention_tiling(text);
  return parse_mapping(text, {kernel, buffers_, pack_weights_}, chip_);
}

std::vector<int64_t> Mapper::signature(const Kernel& kernel) const {
  if (kernel.collective) return with_nest({kernel.collective->kind}, kernel);
  if (kernel.custom) return {};
  if (kernel.attention) return with_nest(attention_signature(kernel, buffers_), kernel);
  return signature_of(Problem(kernel, buffers_, pack_weights_));
}

}  // namespace tilery::compiler
