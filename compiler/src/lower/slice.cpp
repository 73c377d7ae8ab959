#include "lower/slice.hpp"

#include <algorithm>

namespace tilery::compiler {

using tile::Operand;

Slice::Slice(const tile::Op& load, int64_t number)
    : op(load),
      start(std::min(number * load.multicast.slice_length, load.multicast.length)),
      length(std::min(load.multicast.slice_length, load.multicast.length - start)),
      offset(start * load.multicast.stride *
             arch::element_bytes(std::get<tile::Copy>(load.fields).type.constant)) {}

tile::Copy Slice::load(Core& core, Operand number) const {
  tile::Copy copy = tile::map_fields<Operand>(std::get<tile::Copy>(op.fields),
                                              core.in_iteration(loops(), number));
  const size_t d = op.multicast.dimension;
  // A ragged tile's slices are cut short by their bounds, unless those are the padding's already.
  if (copy.end[d] == tile::Copy{}.end[d]) {
    if (copy.size[d] != Operand(op.multicast.length)) copy.end[d] = copy.size[d] - start;
  } else {
    copy.begin[d] = copy.begin[d] - start;
    copy.end[d] = copy.end[d] - start;
  }
  copy.size[d] = length;
  copy.global = copy.global +
                start * copy.global_stride[d].constant * arch::element_bytes(copy.type.constant);
  return copy;
}

tile::Copy Slice::store() const {
  return {.type = std::get<tile::Copy>(op.fields).type,
          .size = {length * op.multicast.stride},
          .global_stride = {1},
          .local_stride = {1}};
}

}  // namespace tilery::compiler
