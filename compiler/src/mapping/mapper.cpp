#include "mapping/mapper.hpp"

#include <algorithm>

#include "mapping/mapped_kernel.hpp"
#include "mapping/mapping_text.hpp"
#include "mapping/search.hpp"

namespace tilery::compiler {
namespace {

std::vector<int64_t> signature_of(const Problem& problem) {
  std::vector<int64_t> key;
  const auto add = [&](const auto& numbers) {
    key.push_back(std::ssize(numbers));
    key.insert(key.end(), numbers.begin(), numbers.end());
  };
  const Kernel& kernel = problem.kernel;
  add(kernel.extents);
  add(kernel.output.address.steps);
  add(problem.in_dram);
  add(problem.packed);
  add(Shape{static_cast<int64_t>(kernel.reduced), problem.output_in_dram, problem.sram_room});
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

}  // namespace

Phases Mapper::best(const Kernel& kernel, size_t count) {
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
  const Problem problem(kernel, buffers_, pack_weights_);
  return std::make_unique<MappedKernel>(problem, parse_mapping(choices, problem, chip_), chip_);
}

std::vector<std::string> Mapper::every_choice(const Kernel& kernel, size_t limit) const {
  std::vector<std::string> choices;
  for (const Mapping& mapping : every_mapping({kernel, buffers_, pack_weights_}, chip_, limit)) {
    choices.push_back(to_text(mapping));
  }
  return choices;
}

std::vector<int64_t> Mapper::signature(const Kernel& kernel) const {
  return signature_of(Problem(kernel, buffers_, pack_weights_));
}

}  // namespace tilery::compiler
