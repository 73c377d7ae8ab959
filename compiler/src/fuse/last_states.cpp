#include "fuse/last_states.hpp"

#include <algorithm>
#include <bit>
#include <utility>

#include "kernel/buffer_users.hpp"

namespace tilery::compiler {
namespace {

/// Whether the kernel reads nothing of the buffer before element `first`.
bool reads_only_from(const Kernel& kernel, int buffer, int64_t first) {
  return kernel.is_nest() && std::ranges::none_of(kernel.loads(), [&](const Term* load) {
           return load->access.buffer == buffer &&
                  (load->is_indexed() || reach(load->access.address, kernel.extents).first < first);
         });
}

/// Whether kernel `copy` only copies to an argument, and could as well run after kernel `other`.
bool can_follow(const Schedule& schedule, size_t copy, size_t other) {
  const Kernel& kernel = schedule.kernels[copy];
  const int target = kernel.output.buffer;
  for (size_t each = copy + 1; each <= other; ++each) {
    const Kernel& passed = schedule.kernels[each];
    if (passed.bracket || std::ranges::count(passed.buffers(), target) > 0) return false;
  }
  return kernel.root().kind == Term::Kind::load &&
         schedule.buffers[target].home == Buffer::Home::argument;
}

void split_off_last_state(Schedule& schedule, size_t number, const arch::ChipSpec& chip) {
  std::vector<Kernel>& kernels = schedule.kernels;
  Kernel& scan = kernels[number];
  const int all = scan.output.buffer;
  const Buffer buffer = schedule.buffers[all];
  const size_t axis = std::countr_zero(scan.scanned());
  Access last = scan.output;
  const int64_t width = std::exchange(last.address.steps[axis], 0);
  const int64_t first = width * (scan.extents[axis] - 1);
  const int64_t bytes = chip_bytes({scan.root().dtype, {width}});
  Users users = find_users(schedule)[all];
  std::vector<size_t>& readers = users.readers;
  if (buffer.home != Buffer::Home::workspace || users.writers.size() != 1 ||
      bytes * scan.extents[axis] != buffer.bytes) {
    return;
  }
  const auto others = std::ranges::stable_partition(
      readers, [&](size_t each) { return reads_only_from(kernels[each], all, first); });
  const bool may_chain = readers.size() == 2 && others.size() == 1 && !scan.is_setup &&
                         buffer.bytes > large_bytes(chip) && kernels[readers[1]].reduced != 0 &&
                         can_follow(schedule, readers[0], readers[1]);
  if (!others.empty() && !may_chain) return;

  last.buffer = static_cast<int>(schedule.buffers.size());
  schedule.buffers.push_back({bytes, buffer.is_static});
  for (const size_t reader : std::span(readers.begin(), others.begin())) {
    Expression& expression = kernels[reader].expression;
    expression = with_terms(expression, [&](int /*number*/, Term& term) {
      if (!term.reads(all)) return;
      term.access.buffer = last.buffer;
      term.access.address.offset -= first;
    });
  }
  if (!may_chain) {
    scan.reduced = scan.scanned();
    scan.output = last;
    return;
  }
  scan.last_state = last;
  const auto at = [&](size_t each) { return kernels.begin() + static_cast<std::ptrdiff_t>(each); };
  if (readers[0] < readers[1]) std::rotate(at(readers[0]), at(readers[0] + 1), at(readers[1] + 1));
}

}  // namespace

void split_off_last_states(Schedule& schedule, const arch::ChipSpec& chip) {
  for (size_t number = 0; number < schedule.kernels.size(); ++number) {
    if (schedule.kernels[number].scanned() != 0) split_off_last_state(schedule, number, chip);
  }
}

}  // namespace tilery::compiler
