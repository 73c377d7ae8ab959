// From a kernel to the ways of running it.
#pragma once

#include <map>
#include <span>

#include "choice/searches.hpp"
#include "graph/spare_threads.hpp"

namespace tilery::compiler {

/// The mappings that a search ranked, for all the kernels of one signature.
class Alternatives {
 public:
  /// `builder` is that of the kernel that was searched.
  Alternatives(std::shared_ptr<const Builder> builder, std::shared_ptr<Searched> searched,
               const arch::ChipSpec& chip)
      : builder_(std::move(builder)), searched_(std::move(searched)), chip_(chip) {}

  [[nodiscard]] const std::optional<Mapping>& best() const { return searched_->findings().best(); }
  /// As in `Findings`. The fewer and the closer they are, the quicker they are found.
  [[nodiscard]] std::span<const Mapping> leaders(size_t count = kMaxLeaders,
                                                 double slowdown = kNever) const {
    return searched_->leaders(*builder_, chip_, count, slowdown);
  }

 private:
  static constexpr size_t kMaxLeaders = 64;

  std::shared_ptr<const Builder> builder_;
  std::shared_ptr<Searched> searched_;
  const arch::ChipSpec& chip_;
};

/// A kernel with a mapping.
struct Mapped {
  std::shared_ptr<const Builder> builder;
  Mapping mapping;
  Phase phase;
  /// That it may still change to, to suit its neighbours; or null. They are the mapper's.
  const Alternatives* alternatives = nullptr;
};

class Mapper {
 public:
  /// With `pack_weights`, the set-up program may keep a second copy of weights; see packing.hpp.
  Mapper(const std::vector<Buffer>& buffers, const Chip& chip, bool pack_weights)
      : buffers_(buffers), chip_(chip.spec()), pack_weights_(pack_weights), searches_(chip) {}

  [[nodiscard]] bool packs_weights() const { return pack_weights_; }
  /// Nothing if no tile fits a core. Kernels with the same signature are searched once.
  std::optional<Mapped> best(const Kernel& kernel);
  /// While the result lasts, any spare threads search those of `kernels` that `best` has not,
  /// from the last to the first. The buffers must not change meanwhile.
  [[nodiscard]] SpareThreads search_ahead(const std::vector<const Kernel*>& kernels) const;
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
  Searches searches_;
  std::map<Shape, Alternatives> known_;
};

}  // namespace tilery::compiler
