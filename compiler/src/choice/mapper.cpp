#include "choice/mapper.hpp"

#include <algorithm>
#include <set>
#include <tuple>

#include "lower/core_writer.hpp"
#include "schedule/search.hpp"

namespace tilery::compiler {
namespace {

/// `key`, followed by the kernel's loop nest.
std::vector<int64_t> with_nest(std::vector<int64_t> key, const Kernel& kernel) {
  const auto add = [&](const auto& numbers) {
    key.push_back(std::ssize(numbers));
    key.insert(key.end(), numbers.begin(), numbers.end());
  };
  add(kernel.extents);
  add(kernel.output.address.steps);
  add(kernel.last_state ? kernel.last_state->address.steps : Shape{});
  add(kernel.kind());
  key.insert(key.end(), {static_cast<int64_t>(kernel.reduced), kernel.stores_produced});
  for (const Term& term : kernel.expression.terms()) {
    // Sharing a buffer, or an offset of 0, saves a register or a word.
    const auto first = std::ranges::find(kernel.expression.terms(), term.access.buffer,
                                         [](const Term& each) { return each.access.buffer; });
    add(Shape{static_cast<int64_t>(term.kind), static_cast<int64_t>(term.dtype),
              first - kernel.expression.terms().begin(), term.access.address.offset == 0,
              std::bit_cast<int64_t>(term.access.fill), static_cast<int64_t>(term.map_op),
              static_cast<int64_t>(term.reduce_op), term.sums_codes, term.index_stride,
              term.index_run, std::ssize(term.access.guards)});
    add(term.arguments);
    add(term.access.address.steps);
    for (const Guard& guard : term.access.guards) {
      add(guard.steps);
      add(Shape{guard.begin, guard.end});
    }
  }
  return kernel.producer ? with_nest(std::move(key), *kernel.producer) : key;
}

}  // namespace

std::optional<Mapped> Mapper::best(const Kernel& kernel) {
  const auto builder = builder_of(kernel);
  Shape key = with_nest(builder->signature(), kernel);
  auto entry = known_.find(key);
  if (entry == known_.end())
    entry =
        known_.try_emplace(std::move(key), builder, searches_.of(kernel, *builder), chip_).first;
  const std::optional<Mapping>& found = entry->second.best();
  if (!found) return std::nullopt;
  return Mapped{builder, *found, builder->build(*found), &entry->second};
}

SpareThreads Mapper::search_ahead(const std::vector<const Kernel*>& kernels) const {
  if (SpareThreads::count() == 0) return {};
  std::vector<SpareThreads::Task> tasks;
  std::set<Shape> seen;
  for (const Kernel* kernel : kernels) {
    if (kernel->custom || kernel->bracket || kernel->collective) continue;
    const auto builder = builder_of(*kernel);
    const Shape key = with_nest(builder->signature(), *kernel);
    if (known_.contains(key) || !seen.insert(key).second) continue;
    tasks.emplace_back([this, kernel, builder] { std::ignore = searches_.of(*kernel, *builder); });
  }
  std::ranges::reverse(tasks);
  return SpareThreads(std::move(tasks));
}

std::vector<Mapping> Mapper::shortlist(const Kernel& kernel, size_t count) {
  const std::optional<Mapped> first = best(kernel);
  if (!first) return {};
  std::vector<Mapping> found = {first->mapping};
  for (const Mapping& mapping : first->alternatives->leaders().subspan(1)) {
    if (found.size() < count && fits_sequencer(first->builder->build(mapping), chip_))
      found.push_back(mapping);
  }
  return found;
}

std::vector<Mapping> Mapper::every(const Kernel& kernel, size_t limit) const {
  const auto builder = builder_of(kernel);
  std::vector<Mapping> found = every_mapping(*builder, chip_, limit);
  if (found.size() > limit) return found;
  std::erase_if(found,
                [&](const Mapping& each) { return !fits_sequencer(builder->build(each), chip_); });
  return found;
}

Mapped Mapper::build(const Kernel& kernel, const Mapping& mapping) const {
  const auto builder = builder_of(kernel);
  return {builder, mapping, builder->build(mapping)};
}

Mapped Mapper::parse(const Kernel& kernel, std::string_view text) const {
  const auto builder = builder_of(kernel);
  const Mapping mapping = builder->parse(text);
  Mapped mapped{builder, mapping, builder->build(mapping)};
  if (!fits_sequencer(mapped.phase, chip_)) require_none(Obstacle::code);
  return mapped;
}

Shape Mapper::signature(const Kernel& kernel) const {
  return with_nest(builder_of(kernel)->signature(), kernel);
}

}  // namespace tilery::compiler
