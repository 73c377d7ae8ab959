// Turns sparse attention into attention over a gathered copy of the keys that it selects.
#pragma once

#include <map>

#include "fuse/attention/selection.hpp"
#include "kernel/schedule_writer.hpp"

namespace tilery::compiler {

/// Writes the kernels that gather, and gives the terms that read what they stored. In those, the
/// key axis runs over the selection's indices.
class KeyGatherer {
 public:
  /// `extents` are the trace's, and `indices` is a load of the selection's.
  KeyGatherer(const Selection& selection, const Shape& extents, const Fragment& indices,
              ScheduleWriter& writer, int node);

  /// In place of the mask: whether the index names a key, and no later one names the same.
  [[nodiscard]] Term mask() const { return by_index(is_kept_); }
  /// Adds what stands for a term, whose arguments are already in `to`.
  int add(Expression& to, Term term);

 private:
  /// A load, over the trace's axes, of a buffer with an element for each index.
  [[nodiscard]] Term by_index(Term dense) const;
  /// Adds the key that each index names, or the last if it names none.
  int add_key(Expression& to, DType dtype) const;
  Term gathered(const Term& load);
  /// Stores the rows at `stride` times each index from the first element of `row`, a load.
  Fragment gather(Fragment row, const Fragment& indices, int64_t stride, int64_t limit);

  const Selection& selection_;
  int64_t keys_;
  Shape extents_;
  ScheduleWriter& writer_;
  int node_;
  Term indices_;  // a dense load, as is the next
  Term is_kept_;
  std::map<Shape, Term> copies_;  // by all that tells one gather from another
};

}  // namespace tilery::compiler
