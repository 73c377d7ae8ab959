// An executable's loops over equal layers, and timing them by their first iterations.
#pragma once

#include <vector>

#include "tilery/compiler/executable.hpp"
#include "tilery/report.hpp"

namespace tilery::runtime {

struct LayerLoop {
  /// Where it lies in one core's code.
  struct Words {
    int64_t loop = 0;
    int64_t body = 0;
    int64_t end = 0;
    int64_t past = 0;
  };

  size_t first = 0;   ///< of the kernels that the code lists
  size_t length = 0;  ///< the kernels of an iteration
  size_t iterations = 0;

  /// In the order that they run.
  static std::vector<LayerLoop> all_of(const Executable::Code& code);
  /// Throws `Error` if the code has no such loop.
  [[nodiscard]] Words words(const Executable::Code& code, size_t core) const;
};

/// Besides its tensors, a product moves about a byte of tiles for so many flops.
inline constexpr int64_t kFlopsPerMovedByte = 128;

/// The iterations of such a loop run the same code on tensors of the same sizes. So a launch
/// without values can stop after a few, and count the others as repeating those.
class LayerSample {
 public:
  /// So many of its chips are simulated. Layers that are `unsteady` differ by a few per cent.
  LayerSample(const Executable& executable, const arch::ChipSpec& chip, int64_t simulated_chips,
              bool unsteady);

  /// The main program, with fewer iterations.
  [[nodiscard]] const std::vector<std::vector<arch::Word>>& cores() const { return cores_; }
  /// Makes a report of that code's kernels one of the whole program's, with a note that says so.
  void complete(Report& report) const;

 private:
  struct Cut {
    LayerLoop loop;
    size_t kept = 0;  ///< iterations
  };

  std::vector<Cut> cuts_;
  std::vector<std::vector<arch::Word>> cores_;
};

/// Of a report that has just the code's kernels: lists each kernel of such a loop once, under its
/// first iteration's name, with a launch for each iteration.
void merge_iterations(const Executable::Code& code, Report& report);

}  // namespace tilery::runtime
