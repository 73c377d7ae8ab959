// From a kernel to the ways of running it.
#pragma once

#include <map>
#include <span>

#include "schedule/builder.hpp"

namespace tilery::compiler {

/// A kernel with a mapping.
struct Mapped {
  std::shared_ptr<const Builder> builder;
  Mapping mapping;
  Phase phase;
  /// That it may still change to, to suit its neighbours. They are the mapper's.
  std::span<const Mapping> alternatives{};
};

class Mapper {
 public:
  /// With `pack_weights`, the set-up program may keep a second copy of weights; see packing.hpp.
  Mapper(const std::vector<Buffer>& buffers, const arch::ChipSpec& chip, bool pack_weights)
      : buffers_(buffers), chip_(chip), pack_weights_(pack_weights) {}

  [[nodiscard]] bool packs_weights() const { return pack_weights_; }
  /// Nothing if no tile fits a core. Kernels with the same signature are searched once.
  std::optional<Mapped> best(const Kernel& kernel);
  /// Up to `count` mappings that fit, the fastest first.
  std::vector<Mapping> shortlist(const Kernel& kernel, size_t count);
  /// The whole space that `best` searches. It stops once it has more than `limit`.
  [[nodiscard]] std::vector<Mapping> every(const Kernel& kernel, size_t limit) const;
  /// For a mapping that was found for this kernel's signature.
  [[nodiscard]] Mapped build(const Kernel& kernel, const Mapping& mapping) const;
  /// Throws `Error`, saying why, if the text is malformed or does not suit the kernel or the chip.
  [[nodiscard]] Mapped parse(const Kernel& kernel, std::string_view text) const;

  /// All that the search can see of a kernel. It is the same for those that differ only in which
  /// buffers they use.
  [[nodiscard]] Shape signature(const Kernel& kernel) const;

 private:
  [[nodiscard]] std::shared_ptr<const Builder> builder_of(const Kernel& kernel) const {
    return make_builder(kernel, buffers_, chip_, pack_weights_);
  }

  const std::vector<Buffer>& buffers_;
  const arch::ChipSpec& chip_;
  bool pack_weights_;
  std::map<Shape, std::vector<Mapping>> known_;
};

}  // namespace tilery::compiler
