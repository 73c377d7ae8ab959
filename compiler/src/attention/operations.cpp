#include "attention/operations.hpp"

#include <algorithm>
#include <limits>

#include "tilery/arch/latency.hpp"

namespace tilery::compiler {
namespace {

using arch::Operand;

/// One dimension of an instruction.
struct Dimension {
  Length length = 1;
  std::array<int64_t, arch::kVectorInputs + 1> strides{};  // of the result, then of each input
};

/// The first `count` sides without those of one element, merged where every tile allows it.
std::vector<Dimension> dimensions_of(const Lengths& lengths, const std::vector<LocalTile>& tiles,
                                     size_t count) {
  std::vector<Dimension> dimensions;
  for (size_t side = 0; side < count; ++side) {
    if (lengths[side].most == 1) continue;
    Dimension next{lengths[side]};
    bool merges = !dimensions.empty() && next.length.value.reg == 0 &&
                  dimensions.back().length.value.reg == 0;
    for (size_t i = 0; i < tiles.size(); ++i) {
      next.strides[i] = tiles[i].strides[side];
      merges =
          merges && next.strides[i] == dimensions.back().strides[i] * dimensions.back().length.most;
    }
    if (merges) {
      dimensions.back().length = dimensions.back().length.most * next.length.most;
    } else {
      dimensions.push_back(next);
    }
  }
  return dimensions;
}

}  // namespace

VectorOperation vector_operation(const arch::ChipSpec& chip, const Lengths& lengths,
                                 const LocalTile& out, const std::vector<LocalTile>& inputs,
                                 std::vector<arch::LaneStep> program,
                                 arch::Reduction::Code reduction) {
  const bool reduces = reduction != arch::Reduction::none;
  std::vector<LocalTile> tiles = {out};
  tiles.insert(tiles.end(), inputs.begin(), inputs.end());
  std::vector<Dimension> dimensions = dimensions_of(lengths, tiles, reduces ? 2 : 3);
  dimensions.resize(3);
  arch::VectorFields<Operand> fields{.reduce = reduction,
                                     .depth = reduces ? 1 : 0,
                                     .out = out.address,
                                     .out_type = out.type,
                                     .inputs = std::ssize(inputs)};
  if (reduces) dimensions[2].length = lengths[2];
  for (size_t i = 0; i < inputs.size(); ++i) {
    fields.in[i] = inputs[i].address;
    fields.in_type[i] = inputs[i].type;
    if (reduces) dimensions[2].strides[i + 1] = inputs[i].strides[2];
  }

  VectorOperation best{.program = std::move(program)};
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
    fields.fold = 0;
    arch::Vector trial = with_registers(fields, [](int64_t /*number*/) { return 0; });
    for (size_t d = 0; d < dimensions.size(); ++d) trial.size[d] = dimensions[d].length.most;
    for (; (chip.core.vector.lanes >> trial.fold) > 0; ++trial.fold) {
      const int64_t cycles = arch::vector_cycles(chip, trial, best.program);
      if (cycles < fewest) {
        fewest = cycles;
        best.fields = fields;
        best.fields.fold = trial.fold;
      }
      if ((int64_t{1} << trial.fold) >= trial.size[1]) break;
    }
  }
  return best;
}

arch::CopyFields<Operand> copy_operation(const Lengths& lengths, const LocalTile& local,
                                         Operand global, const Strides& global_strides,
                                         Operand end) {
  std::vector<size_t> sides;
  for (size_t side = 0; side < lengths.size(); ++side) {
    if (lengths[side].most > 1) sides.push_back(side);
  }
  std::ranges::stable_sort(sides, {}, [&](size_t side) {
    return std::pair(global_strides[side] != 1, local.strides[side]);
  });
  arch::CopyFields<Operand> copy{.type = local.type, .global = global, .local = local.address};
  for (size_t d = 0; d < sides.size(); ++d) {
    copy.size[d] = lengths[sides[d]].value;
    copy.global_stride[d] = global_strides[sides[d]];
    copy.local_stride[d] = local.strides[sides[d]];
    if (sides[d] == 0) copy.end[d] = end;
  }
  return copy;
}

}  // namespace tilery::compiler
