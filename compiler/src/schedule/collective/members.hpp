// A collective's group as a core's scalars see it: which member its chip is, and how it names the
// others.
#pragma once

#include "tile_ir/scalars.hpp"

namespace tilery::compiler {

/// `x * factor + addend`, as a scalar that its loop steps, if it can be.
tile::Operand scaled(tile::Scalars& scalars, tile::Operand x, tile::Operand factor,
                     tile::Operand addend = 0);

/// A group, or a row or a column of it. Each of its numbers may differ from core to core.
class Members {
 public:
  using Operand = tile::Operand;

  Members(tile::Scalars& scalars, const ir::Collective& groups);
  /// These on the cores where `swaps` is 0, and the others where it is 1.
  [[nodiscard]] Members or_else(const Members& others, Operand swaps) const;

  // `steps` is from 0 to below `count`, and goes round from the last member to the first.
  /// The member so many after this one.
  [[nodiscard]] Operand after(Operand steps) const;
  /// Its chip, as an instruction names it. The steps may be 0 only if `may_be_own`.
  [[nodiscard]] Operand code_after(Operand steps, bool may_be_own = false) const;

  Operand count;
  Operand own;
  int64_t most;  ///< the greatest count on any core

 private:
  [[nodiscard]] Operand wraps(Operand steps) const;

  tile::Scalars* scalars_;
  Operand stride_;
  int64_t working_chips_;
  bool spans_all_;  ///< so going round the group is going round the working chips
};

}  // namespace tilery::compiler
