#include <algorithm>
#include <limits>

#include "lanes/lane_program.hpp"
#include "schedule/nest/planner.hpp"
#include "tilery/arch/invariant.hpp"
#include "tilery/arch/numbers.hpp"

namespace tilery::compiler {
namespace {

using arch::Operand;
using CopyFields = arch::CopyFields<Operand>;

/// One dimension of a copy: a side, with any whole sides inside it merged in.
struct BoxDimension {
  const Side* side;
  int64_t scale;  // elements for each of the side's own
  int64_t global_stride;
  int64_t local_stride;
};

Outermost outermost(const arch::Copy& copy) {
  Outermost found;
  for (size_t d = 0; d < arch::kDims; ++d) {
    if (copy.size[d] > 1 && copy.local_stride[d] >= found.stride) {
      found = {d, copy.size[d], copy.local_stride[d]};
    }
  }
  return found;
}

}  // namespace

bool Planner::add_load(int tile_index) {
  const Tile& tile = plan_.tiles[tile_index];
  const Term& term = kernel_.expression[tile.term];
  Step step{.engine = arch::Engine::load,
            .axes = tile.axes,
            .writes = tile_index,
            .in_dram = problem_.in_dram[tile.term],
            .is_early = problem_.contraction < 0 || tile_index < 2 ||
                        is_widening_input(tile.term) ||
                        (kernel_.lookup && kernel_.lookup->indices == tile.term)};
  std::vector<std::pair<Side, int64_t>> sides;
  int64_t local_stride = 1;
  for (const Side& side : tile.sides) {
    sides.emplace_back(side, local_stride);
    local_stride = std::min(local_stride * side.length(plan_.sizes), tile.elements);
  }

  CopyFields copy{.type = tile.type};
  if (tile.is_resident) {
    copy.size[0] = 0;
  } else if (term.kind == Term::Kind::gather) {
    sides.pop_back();
    if (!fill_box(copy, tile, term.access, std::move(sides)) || !fill_indices(copy, tile, term)) {
      return false;
    }
    step.reads = {tile_of_[term.arguments[0]]};
  } else if (problem_.is_looked_up(tile.term)) {
    if (!fill_lookup(copy, tile, std::move(sides))) return false;
    step.reads = {tile_of_[present(kernel_.lookup).indices]};
  } else {
    // A packed tile's box is copied by the set-up program, so it has to be possible all the same.
    const size_t variables = plan_.variables.size();
    if (!fill_box(copy, tile, term.access, std::move(sides))) return false;
    if (tile_index < 2 && std::ranges::count(problem_.packed, tile.term) > 0) {
      plan_.variables.resize(variables);
      fill_packed(copy, tile, TilePlan::packed_buffer(tile_index));
      step.in_dram = true;
      // A ragged tile's last rows are not worth loading.
      if (!tile.sides.empty()) {
        const Side& rows = tile.sides.back();
        copy.size[0] = length(rows.steps, tile.elements / rows.length(plan_.sizes));
      }
    }
  }
  if (problem_.contraction >= 0 && tile_index < 2) {
    plan_.operands.push_back(outermost(plan_.first(copy, plan_.sizes)));
  }
  if (!tile.is_resident) copy.local = address_of(tile_index);
  step.fields = copy;
  plan_.steps.push_back(std::move(step));
  return true;
}

bool Planner::is_widening_input(int term) const {
  return std::ranges::any_of(problem_.stages, [term](const Stage& stage) {
    return stage.is_early && std::ranges::count(stage.inputs, term) > 0;
  });
}

bool Planner::add_store(int tile_index) {
  const Tile& tile = plan_.tiles[tile_index];
  CopyFields copy{.type = tile.type};
  if (tile.is_resident) {
    copy.size[0] = 0;
  } else {
    std::vector<std::pair<Side, int64_t>> sides;
    for (const size_t axis : lane_order_) {
      if (kernel_.output.address.steps[axis] == 0) continue;
      sides.push_back(
          {{Shape(problem_.rank()), kernel_.output.address.steps[axis]}, tile.strides[axis]});
      sides.back().first.steps[axis] = 1;
    }
    if (!fill_box(copy, tile, kernel_.output, std::move(sides))) return false;
  }
  std::vector<int> reads = {tile_index};
  if (const Term& root = kernel_.root(); root.kind == Term::Kind::scatter) {
    if (!fill_indices(copy, tile, root)) return false;
    copy.add = root.adds ? 1 : 0;
    reads.push_back(tile_of_[root.arguments[0]]);
  }
  if (!tile.is_resident) copy.local = address_of(tile_index);
  plan_.steps.push_back({.engine = arch::Engine::store,
                         .fields = copy,
                         .axes = tile.axes,
                         .reads = std::move(reads),
                         .in_dram = problem_.output_in_dram});
  return true;
}

bool Planner::fill_box(CopyFields& copy, const Tile& tile, const Access& access,
                       std::vector<std::pair<Side, int64_t>> sides) {
  // A side of length 1 needs a dimension only for its bounds, and must not break up the runs.
  std::ranges::stable_partition(
      sides, [&](const auto& each) { return each.first.length(plan_.sizes) > 1; });
  std::vector<BoxDimension> dimensions;
  for (const auto& [side, local_stride] : sides) {
    if (side.length(plan_.sizes) == 1 && !side.bounds) continue;
    if (!dimensions.empty()) {
      BoxDimension& inner = dimensions.back();
      const int64_t size = inner.scale * inner.side->length(plan_.sizes);
      if (!inner.side->bounds && !is_ragged(axes_of(inner.side->steps)) &&
          side.stride == inner.global_stride * size && local_stride == inner.local_stride * size) {
        inner.side = &side;
        inner.scale = size;
        continue;
      }
    }
    dimensions.push_back({&side, 1, side.stride, local_stride});
  }
  if (dimensions.size() > arch::kDims) return false;
  // Requests follow dimension 0. If that is not the scratchpad's innermost, the transposer turns
  // it.
  const auto run = std::ranges::find_if(dimensions, [&](const BoxDimension& each) {
    return each.global_stride == 1 && each.scale * each.side->length(plan_.sizes) > 1;
  });
  if (run != dimensions.end()) std::rotate(dimensions.begin(), run, run + 1);

  const int64_t bytes = arch::element_bytes(tile.type);
  copy.global =
      position(access.address.steps, bytes, access.buffer) + access.address.offset * bytes;
  for (size_t d = 0; d < dimensions.size(); ++d) {
    const auto& [side, scale, global_stride, local_stride] = dimensions[d];
    copy.size[d] = length(side->steps, scale);
    copy.global_stride[d] = global_stride;
    copy.local_stride[d] = local_stride;
    if (!side->bounds) continue;
    const Operand origin = position(side->steps, -scale);
    copy.begin[d] = origin + side->bounds->first * scale;
    copy.end[d] = origin + side->bounds->second * scale;
    copy.fill = element_bits(access.fill, kernel_.expression[tile.term].dtype);
  }
  return true;
}

bool Planner::fill_indices(CopyFields& copy, const Tile& tile, const Term& term) {
  return fill_indices(copy, {term.arguments[0], term.index_stride, term.index_limit,
                             tile.sides.back().steps, tile.strides[0]});
}

bool Planner::fill_indices(CopyFields& copy, const Indices& indices) {
  constexpr int kLast = arch::kDims - 1;
  if (copy.size[kLast] != Operand(1)) return false;
  copy.size[kLast] = length(indices.along, 1);
  copy.global_stride[kLast] = indices.global_stride;
  copy.local_stride[kLast] = indices.local_stride;
  copy.indexed = 1;
  copy.indices = address_of(tile_of_[indices.term]);
  copy.index_limit = std::min<int64_t>(indices.limit, std::numeric_limits<int32_t>::max());
  return true;
}

bool Planner::fill_lookup(CopyFields& copy, const Tile& tile,
                          std::vector<std::pair<Side, int64_t>> sides) {
  const Kernel::Lookup& lookup = present(kernel_.lookup);
  Access row = access_of(tile);
  Shape along(problem_.rank());
  if (lookup.axis) {
    row.address.steps[*lookup.axis] = 0;
    along[*lookup.axis] = 1;
    std::erase_if(sides, [&](const auto& each) { return each.first.steps[*lookup.axis] != 0; });
  }
  const Indices indices{lookup.indices, lookup.stride, lookup.limit, along,
                        lookup.axis ? tile.strides[*lookup.axis] : 0};
  return fill_box(copy, tile, row, std::move(sides)) && fill_indices(copy, indices);
}

void Planner::fill_packed(CopyFields& copy, const Tile& tile, int buffer) {
  std::vector<int64_t> steps(problem_.rank());
  int64_t bytes = tile.bytes();
  for (const Side& side : tile.sides) {
    const int axis = std::countr_zero(axes_of(side.steps));
    const int64_t count = arch::ceil_div(kernel_.extents[axis], plan_.sizes[axis]);
    if (count > 1) steps[axis] = bytes;
    bytes *= count;
  }
  copy = {.type = tile.type,
          .global = variable(Variable::Kind::position, std::move(steps), buffer),
          .size = {tile.elements},
          .global_stride = {1},
          .local_stride = {1}};
}

}  // namespace tilery::compiler
