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

}  // namespace

void split_off_last_states(Schedule& schedule, const arch::ChipSpec& chip) {
  std::vector<Kernel>& kernels = schedule.kernels;
  for (size_t number = 0; number < kernels.size(); ++number) {
    const AxisSet steps = kernels[number].scanned();
    if (steps == 0) continue;
    Kernel last = kernels[number];
    const int all = last.output.buffer;
    const Buffer buffer = schedule.buffers[all];
    const size_t axis = std::countr_zero(steps);
    const int64_t width = std::exchange(last.output.address.steps[axis], 0);
    const int64_t first = width * (last.extents[axis] - 1);
    const int64_t bytes = chip_bytes({last.root().dtype, {width}});
    const Users users = find_users(schedule)[all];
    if (buffer.home != Buffer::Home::workspace || users.writers.size() != 1 ||
        bytes * last.extents[axis] != buffer.bytes) {
      continue;
    }
    std::vector<size_t> readers = users.readers;
    const auto others = std::ranges::stable_partition(
        readers, [&](size_t each) { return reads_only_from(kernels[each], all, first); });
    const bool may_chain = others.size() == 1 && kernels[others.front()].reduced != 0 &&
                           buffer.bytes > large_bytes(chip);
    if (others.size() == readers.size() || !(others.empty() || may_chain)) continue;

    last.reduced = steps;
    last.output.buffer = static_cast<int>(schedule.buffers.size());
    schedule.buffers.push_back({bytes, buffer.is_static});
    for (const size_t reader : std::span(readers.begin(), others.begin())) {
      Expression& expression = kernels[reader].expression;
      expression = with_terms(expression, [&](int /*number*/, Term& term) {
        if (!term.reads(all)) return;
        term.access.buffer = last.output.buffer;
        term.access.address.offset -= first;
      });
    }
    if (others.empty()) {
      kernels[number] = std::move(last);
    } else {
      kernels.insert(kernels.begin() + static_cast<std::ptrdiff_t>(number++), std::move(last));
    }
  }
}

}  // namespace tilery::compiler
