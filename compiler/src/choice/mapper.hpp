// From a kernel to the ways of running it.
#pragma once

#include <map>
#include <string_view>
#include <variant>

#include "schedule/attention/tiling.hpp"
#include "schedule/nest/mapping.hpp"
#include "schedule/phase.hpp"
#include "tilery/arch/chip_spec.hpp"

namespace tilery::compiler {

/// A collective and hand-written code leave nothing to choose.
struct FixedMapping {
  std::string_view name;  ///< in a mappings file
  bool operator==(const FixedMapping&) const = default;
};

/// Every choice for one kernel.
using KernelMapping = std::variant<FixedMapping, Mapping, AttentionTiling>;

/// The `map` line of a mappings file, which `Mapper::parse` reads back.
std::string to_text(const KernelMapping& mapping);

struct Mapped {
  KernelMapping mapping;
  std::unique_ptr<Phase> phase;
};

class Mapper {
 public:
  /// With `pack_weights`, the set-up program may keep a second copy of weights; see packing.hpp.
  Mapper(const std::vector<Buffer>& buffers, const arch::ChipSpec& chip, bool pack_weights)
      : buffers_(buffers), chip_(chip), pack_weights_(pack_weights) {}

  /// Up to `count` alternatives, the fastest first; none if no tile fits a core. Kernels with the
  /// same signature are searched once.
  std::vector<Mapped> best(const Kernel& kernel, size_t count);
  /// The whole space that `best` searches. It stops once it has more than `limit`.
  [[nodiscard]] std::vector<KernelMapping> every(const Kernel& kernel, size_t limit) const;
  /// For a mapping that was found for this kernel's signature, or parsed for it. With `parse`, it
  /// throws `Error`, saying why, if the text is malformed or does not suit the kernel or the chip.
  [[nodiscard]] Mapped build(const Kernel& kernel, const KernelMapping& mapping) const;
  [[nodiscard]] KernelMapping parse(const Kernel& kernel, std::string_view text) const;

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
