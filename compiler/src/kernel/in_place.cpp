#include "kernel/in_place.hpp"

#include <algorithm>
#include <span>

#include "kernel/bracket.hpp"

namespace tilery::compiler {
namespace {

using Home = Buffer::Home;

bool reads(const Kernel& kernel, int buffer) {
  return std::ranges::any_of(kernel.expression.terms(),
                             [&](const Term& term) { return term.reads(buffer); });
}

bool is_written(std::span<const Kernel> kernels, int buffer) {
  return std::ranges::any_of(kernels,
                             [&](const Kernel& kernel) { return kernel.output.buffer == buffer; });
}

bool is_used(std::span<const Kernel> kernels, int buffer) {
  return is_written(kernels, buffer) ||
         std::ranges::any_of(kernels, [&](const Kernel& kernel) { return reads(kernel, buffer); });
}

/// Whether `term` is the element at the very position that the kernel writes. A tile of it is then
/// loaded before that tile is stored, and by the same core.
bool is_in_step(const Kernel& kernel, const Term& term) {
  return !kernel.collective && !kernel.custom && !kernel.ragged && !kernel.bracket &&
         term.kind == Term::Kind::load && term.access.guards.empty() &&
         term.access.address == kernel.output.address;
}

/// Whether each element of one buffer goes to the same position in another of the same kind.
bool copies_whole(const Kernel& kernel, const std::vector<Buffer>& buffers) {
  const Term& root = kernel.root();
  if (!is_in_step(kernel, root)) return false;
  const Buffer& from = buffers[root.access.buffer];
  const Buffer& to = buffers[kernel.output.buffer];
  const int64_t bytes = chip_bytes({root.dtype, kernel.extents});
  return from.bytes == bytes && to.bytes == bytes && from.is_static == to.is_static;
}

/// Whether the source of kernel number `copy` can live in its destination from the start.
bool can_share(std::span<const Kernel> kernels, size_t copy) {
  const int from = kernels[copy].root().access.buffer;
  const int to = kernels[copy].output.buffer;
  const std::span<const Kernel> later = kernels.subspan(copy + 1);
  if (is_used(later, from) && (is_written(later, from) || is_written(later, to))) return false;

  size_t first = 0;
  while (kernels[first].output.buffer != from) ++first;
  const auto sees_no_change = [&](const Term& term) {
    return !term.reads(to) || is_in_step(kernels[first], term);
  };
  return !is_used(kernels.subspan(first + 1, copy - first - 1), to) &&
         std::ranges::all_of(kernels[first].expression.terms(), sees_no_change);
}

}  // namespace

void work_in_place(Schedule& schedule, std::set<int> versions, std::set<int> on_chip) {
  if (versions.empty()) return;
  std::vector<Kernel>& kernels = schedule.kernels;
  const std::vector<Buffer>& buffers = schedule.buffers;
  std::ranges::stable_partition(kernels, &Kernel::is_setup);  // now "later" is later in time

  const auto try_sharing = [&](size_t copy, Home destination) {
    if (!copies_whole(kernels[copy], buffers)) return;
    const int from = kernels[copy].root().access.buffer;
    const int to = kernels[copy].output.buffer;
    if (from == to || buffers[from].home != Home::workspace || buffers[to].home != destination ||
        !(versions.contains(from) || versions.contains(to)) || !can_share(kernels, copy)) {
      return;
    }
    if (on_chip.contains(from)) {
      if (destination == Home::argument) return;
      on_chip.insert(to);
    }
    versions.insert(to);
    for (Kernel& kernel : kernels) {
      if (kernel.output.buffer == from) kernel.output.buffer = to;
      kernel.expression.rename_buffer(from, to);
    }
  };
  for (size_t i = 0; i < kernels.size(); ++i) try_sharing(i, Home::workspace);
  // Backwards, so that a value that is both goes to its updated input rather than to an output.
  for (size_t i = kernels.size(); i-- > 0;) try_sharing(i, Home::argument);
  std::erase_if(kernels, [&](const Kernel& kernel) {
    return is_in_step(kernel, kernel.root()) && kernel.root().access.buffer == kernel.output.buffer;
  });
}

void update_early(Schedule& schedule, const std::set<int>& updated) {
  std::vector<Kernel>& kernels = schedule.kernels;
  auto copy = kernels.end();
  while (copy != kernels.begin() && updated.contains((copy - 1)->output.buffer) &&
         (copy - 1)->is_nest() && (copy - 1)->root().kind == Term::Kind::load) {
    --copy;
  }
  for (; copy != kernels.end(); ++copy) {
    const auto may_follow = [&](const Kernel& kernel) {
      return !kernel.is_setup && !is_used({&kernel, 1}, copy->output.buffer) &&
             !reads(*copy, kernel.output.buffer);
    };
    auto place = copy;
    while (place != kernels.begin() && may_follow(*(place - 1))) --place;
    while (place->bracket && place->bracket->side != Bracket::Side::opens) ++place;
    std::rotate(place, copy, copy + 1);
  }
}

}  // namespace tilery::compiler
