// An operand can be rewritten as a row of the very tiles that its kernel loads, so that each tile
// is one sequential read. The set-up program does that to weights.
#pragma once

#include <map>
#include <vector>

#include "mapping/search.hpp"
#include "mapping/tile_plan.hpp"

namespace tilery::compiler {

/// A kernel ready for the code generator. Its plan points into its problem, so it is not copied.
struct MappedKernel {
  MappedKernel(Problem unmapped, Mapping chosen, const arch::ChipSpec& chip);
  MappedKernel(MappedKernel&&) = default;
  MappedKernel& operator=(MappedKernel&&) = default;

  /// Says where a packed tile comes from.
  void set_packed_buffer(int tile, int buffer);
  /// The bytes of all of that operand's tiles.
  [[nodiscard]] int64_t packed_bytes(int tile) const;

  Problem problem;
  Mapping mapping;
  TilePlan plan;
};

/// The kernel that writes all of `user`'s tiles number `tile` to `buffer`.
MappedKernel packing_kernel(const MappedKernel& user, int tile, int buffer,
                            const std::vector<Buffer>& buffers, const arch::ChipSpec& chip);

class WeightPacker {
 public:
  WeightPacker(std::vector<Buffer>& buffers, const arch::ChipSpec& chip)
      : buffers_(buffers), chip_(chip) {}

  /// Gives a buffer to each packed tile that has none, and returns the set-up kernels that fill the
  /// new ones. A weight that several kernels tile alike is packed once.
  std::vector<MappedKernel> pack(MappedKernel& kernel);

 private:
  std::vector<Buffer>& buffers_;
  const arch::ChipSpec& chip_;
  std::map<std::vector<Shape>, int> known_;
};

}  // namespace tilery::compiler
