#include "lower/weights.hpp"

#include <algorithm>
#include <set>

#include "kernel/bracket.hpp"
#include "lower/memory_plan.hpp"

namespace tilery::compiler {
namespace {

/// The end of its intermediates, and of the rings of its multicasts.
int64_t sram_reach(const Phase& phase, const std::vector<Buffer>& buffers) {
  const auto rings = static_cast<int64_t>(tile::Footprint(phase.program).shared_sram);
  int64_t reach = rings > 0 ? phase.kernel.spare_sram.place + rings : 0;
  for (const int id : phase.kernel.buffers()) {
    const Buffer& buffer = buffers[owner(buffers, id)];
    if (!buffer.in_dram()) reach = std::max(reach, buffer.place + buffer.bytes);
  }
  return reach;
}

/// Adds the owners of what it loads. Of a packed weight, that is only the copy.
void add_loaded(const Phase& phase, const std::vector<Buffer>& buffers, std::set<int>& loaded) {
  std::multiset<int> packed;
  for (const PackedWeight& weight : phase.packed) {
    packed.insert(weight.load.access.buffer);
    loaded.insert(owner(buffers, weight.copy));
  }
  for (const Term* load : phase.kernel.loads()) {
    const int id = load->access.buffer;
    if (packed.extract(id)) continue;
    const int first = owner(buffers, id);
    loaded.insert(first);
    // In a loop over layers, it stands for an argument of each.
    for (auto alias = buffers[id].alias; alias; alias = buffers[alias->whole].alias) {
      for (int64_t row = 1; alias->is_in_table && row < alias->limit; ++row) {
        loaded.insert(static_cast<int>(first + row * alias->stride));
      }
    }
  }
}

}  // namespace

void describe_weights(const std::vector<Phases>& kernels, std::vector<Buffer>& buffers,
                      const arch::ChipSpec& chip, Executable& executable) {
  int64_t reach = 0;
  std::set<int> loaded;
  std::set<int> written;
  for (const Phases& phases : kernels) {
    for (const Phase& phase : phases) {
      reach = std::max(reach, sram_reach(phase, buffers));
      if (phase.kernel.is_setup) continue;
      if (phase.kernel.bracket) {
        // It names all that its loop shares, but reads only a count.
        if (const int term = phase.kernel.bracket->scalar(); term >= 0) {
          loaded.insert(owner(buffers, phase.kernel.expression[term].access.buffer));
        }
        continue;
      }
      add_loaded(phase, buffers, loaded);
      for (const int id : phase.kernel.written()) written.insert(owner(buffers, id));
    }
  }
  executable.spare_sram_bytes = chip.shared_sram.size - reach;

  const auto is_used = [&](int id) { return loaded.contains(id) || written.contains(id); };
  executable.read_prepared_bytes = place_prepared(buffers, is_used, 0);
  executable.prepared_bytes =
      place_prepared(buffers, std::not_fn(is_used), executable.read_prepared_bytes);
  executable.read_weights.clear();
  for (const int id : loaded) {
    if (id >= std::ssize(executable.inputs)) break;
    const Executable::Tensor& input = executable.inputs[id];
    // State that other programs change would have to be copied again and again.
    if (input.is_weight && buffers[id].is_static) executable.read_weights.push_back(id);
  }
}

}  // namespace tilery::compiler
