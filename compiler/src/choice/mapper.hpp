// From a kernel to the ways of running it.
#pragma once

#include <map>
#include <string_view>

#include "schedule/attention/tiling.hpp"
#include "schedule/nest/mapping.hpp"
#include "schedule/phase.hpp"
#include "tilery/arch/chip_spec.hpp"

namespace tilery::compiler {

class Mapper {
 public:
  /// With `pack_weights`, the set-up program may keep a second copy of weights; see packing.hpp.
  Mapper(const std::vector<Buffer>& buffers, const arch::ChipSpec& chip, bool pack_weights)
      : buffers_(buffers), chip_(chip), pack_weights_(pack_weights) {}

  /// Up to `count` alternatives, the fastest first; none if no tile fits a core. Kernels with the
  /// same signature are searched once.
  Phases best(const Kernel& kernel, size_t count);
  /// Throws `Error`, saying why, if `choices` is malformed or does not suit the kernel or the chip.
  [[nodiscard]] std::unique_ptr<Phase> pinned(const Kernel& kernel, std::string_view choices) const;
  /// The choices of every mapping in the space that `best` searches. It stops once it has more
  /// than `limit`.
  [[nodiscard]] std::vector<std::string> every_choice(const Kernel& kernel, size_t limit) const;

  /// All that the search can see of a kernel. It is the same for those that differ only in which
  /// buffers they use.
  [[nodiscard]] std::vector<int64_t> signature(const Kernel& kernel) const;

 private:
  const std::vector<Buffer>& buffers_;
  const arch::ChipSpec& chip_;
  bool pack_weights_;
  std::map<std::vector<int64_t>, std::vector<Mapping>> known_;
  std::map<std::vector<int64_t>, std::vector<AttentionTiling>> known_attention_;
};

}  // namespace tilery::compiler
