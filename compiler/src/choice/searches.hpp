// The searches that this process has made, so that it makes none twice. The plans that it tries,
// the contexts of a decoder and the chips of a sweep have many kernels in common.
#pragma once

#include <map>
#include <memory>
#include <mutex>

#include "schedule/search.hpp"
#include "tilery/arch/chip.hpp"

namespace tilery::compiler {

/// One kernel's search on one chip. Safe to use from several threads.
class Searched {
 public:
  Searched(const Builder& builder, const arch::ChipSpec& chip) : findings_(builder, chip) {}

  [[nodiscard]] const Findings& findings() const { return findings_; }
  /// As in `Findings`, but found once. They last as long as this does.
  const std::vector<Mapping>& leaders(const Builder& builder, const arch::ChipSpec& chip,
                                      size_t count, double slowdown);

 private:
  const Findings findings_;
  std::mutex mutex_;
  std::map<std::pair<size_t, double>, std::vector<Mapping>> leaders_;
};

/// Safe to use from several threads. It refers to the chip.
class Searches {
 public:
  explicit Searches(const Chip& chip);

  /// `builder` is that of `kernel`. A search is reused only if nothing that it can see differs, so
  /// no executable depends on what was compiled before it.
  [[nodiscard]] std::shared_ptr<Searched> of(const Kernel& kernel, const Builder& builder) const;

 private:
  const arch::ChipSpec& chip_;
  std::string chip_key_;
};

}  // namespace tilery::compiler
