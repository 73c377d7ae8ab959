#include "schedule/attention/operations.hpp"

#include <algorithm>
#include <limits>

#include "price/price.hpp"

namespace tilery::compiler {
namespace {

using arch::Operand;

/// One dimension of an instruction.
struct Dimension {
  Length length = 1;
  std::array<int64_t, arch::kVectorInputs + 1> strides{};  // of the result, then of each input
};

Dimension dimension_of(const Lengths& lengths, const LocalTile& out,
                       const std::vector<LocalTile>& inputs, size_t side) {
  Dimension dimension{lengths[side], {out.strides[side]}};
  for (size_t i = 0; i < inputs.size(); ++i) dimension.strides[i + 1] = inputs[i].strides[side];
  return dimension;
}

/// The sides that are not reduced, without those of one element, merged where every tile allows it.
std::vector<Dimension> kept_dimensions(const Lengths& lengths, const LocalTile& out,
                                       const std::vector<LocalTile>& inputs, bool reduces,
                                       bool across) {
  std::vector<Dimension> dimensions;
  dimensions.reserve(arch::kDims);
  for (size_t side = across ? 1 : 0; side < lengths.size(); ++side) {
    if (lengths[side].most == 1 || (reduces && side == 2)) continue;
    const Dimension next = dimension_of(lengths, out, inputs, side);
    bool merges = !dimensions.empty() && next.length.value.reg == 0 &&
                  dimensions.back().length.value == Operand(dimensions.back().length.most);
    for (size_t i = 0; i <= inputs.size(); ++i) {
      merges =
          merges && next.strides[i] == dimensions.back().strides[i] * dimensions.back().length.most;
    }
    if (merges) {
      // A count that is known may still be short of the tile's.
      const int64_t inner = dimensions.back().length.most;
      dimensions.back().length = {inner * next.length.value.constant, inner * next.length.most};
    } else {
      dimensions.push_back(next);
    }
  }
  return dimensions;
}

}  // namespace

std::pair<LocalTile, int64_t> dense_tile(const Lengths& lengths, arch::ElementType type) {
  LocalTile tile{.type = type};
  int64_t elements = 1;
  for (size_t side = 0; side < lengths.size(); elements *= lengths[side++].most) {
    tile.strides[side] = lengths[side].most > 1 ? elements : 0;
  }
  return {tile, elements * arch::element_bytes(type)};
}

tile::Op vector_operation(const arch::ChipSpec& chip, const Lengths& lengths, const LocalTile& out,
                          const std::vector<LocalTile>& inputs, std::vector<arch::LaneStep> program,
                          arch::Reduction::Code reduction, bool across) {
  const bool reduces = reduction != arch::Reduction::none;
  std::vector<Dimension> dimensions = kept_dimensions(lengths, out, inputs, reduces, across);
  if (across) dimensions.insert(dimensions.begin(), dimension_of(lengths, out, inputs, 0));
  dimensions.resize(std::max<size_t>(dimensions.size(), reduces ? 2 : 3));
  if (reduces) {
    dimensions.insert(dimensions.begin() + 2, dimension_of(lengths, out, inputs, 2))->strides[0] =
        0;
  }
  tile::Vector fields{.reduce = reduction,
                      .depth = reduces ? 1 : 0,
                      .across = across ? 1 : 0,
                      .out = out.address,
                      .out_type = out.type,
                      .inputs = std::ssize(inputs)};
  for (size_t i = 0; i < inputs.size(); ++i) {
    fields.in[i] = inputs[i].address;
    fields.in_type[i] = inputs[i].type;
  }

  tile::Op best{.engine = arch::Engine::vector, .program = std::move(program)};
  int64_t fewest = std::numeric_limits<int64_t>::max();
  const int orders = !reduces && dimensions[2].length.most > 1 ? 2 : 1;
  for (int order = 0; order < orders; ++order, std::swap(dimensions[1], dimensions[2])) {
    for (size_t d = 0; d < dimensions.size(); ++d) {
      fields.size[d] = dimensions[d].length.value;
      fields.out_stride[d] = dimensions[d].strides[0];
      for (size_t i = 0; i < inputs.size(); ++i) {
        fields.in_stride[arch::kDims * i + d] = dimensions[d].strides[i + 1];
      }
    }
    arch::Vector trial = tile::map_fields<int64_t>(fields, [](Operand x) { return x.constant; });
    for (size_t d = 0; d < dimensions.size(); ++d) trial.size[d] = dimensions[d].length.most;
    const int64_t cycles = choose_fold(trial, best.program, chip);
    fields.fold = trial.fold;
    if (order == 0 || cycles < fewest) best.fields = fields;
    fewest = std::min(fewest, cycles);
  }
  return best;
}

tile::Copy copy_operation(const Lengths& lengths, const LocalTile& local, Operand global,
                          const Strides& global_strides, Operand end) {
  std::vector<size_t> sides;
  for (size_t side = 0; side < lengths.size(); ++side) {
    if (lengths[side].most > 1) sides.push_back(side);
  }
  std::ranges::stable_sort(sides, {}, [&](size_t side) {
    return std::pair(global_strides[side] != 1, local.strides[side]);
  });
  tile::Copy copy{.type = local.type, .global = global, .local = local.address};
  for (size_t d = 0; d < sides.size(); ++d) {
    copy.size[d] = lengths[sides[d]].value;
    copy.global_stride[d] = global_strides[sides[d]];
    copy.local_stride[d] = local.strides[sides[d]];
    if (sides[d] == 0) copy.end[d] = end;
  }
  return copy;
}

tile::Copy joined(tile::Copy copy) {
  for (size_t inner = 0; inner < arch::kDims; ++inner) {
    for (size_t outer = inner + 1; outer < arch::kDims; ++outer) {
      const int64_t size = copy.size[inner].constant;
      if (copy.size[inner].reg != 0 || copy.size[outer].reg != 0 ||
          copy.global_stride[outer].constant != size * copy.global_stride[inner].constant ||
          copy.local_stride[outer].constant != size * copy.local_stride[inner].constant) {
        continue;
      }
      copy.size[inner] = size * std::exchange(copy.size[outer], 1).constant;
    }
  }
  return copy;
}

}  // namespace tilery::compiler
