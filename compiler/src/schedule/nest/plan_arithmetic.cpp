#include <algorithm>
#include <bit>

#include "graph/key.hpp"
#include "schedule/nest/planner.hpp"

namespace tilery::compiler {

bool Planner::add_matmul(const View& a, const View& b, std::span<const View> scales,
                         const View& c) {
  enum { kA, kB, kOut };
  const auto runs_of = [&](AxisSet axes) {
    return runs(axes, std::array{&a.strides, &b.strides, &c.strides});
  };
  const std::vector<Run> batch = runs_of(c.axes & a.axes & b.axes);
  const std::vector<Run> rows = runs_of(c.axes & ~b.axes);
  const std::vector<Run> columns = runs_of(c.axes & ~a.axes);
  const std::vector<Run> depth = runs_of(kernel_.reduced);
  // A pass reads consecutive elements of a row, so any other depth is walked one term at a time.
  const size_t first_depth = !depth.empty() && depth[0].strides[kA] != 1 ? 1 : 0;
  if (batch.size() > 1 || columns.size() > 1 || rows.size() > arch::kMatmulDims ||
      first_depth + depth.size() > arch::kMatmulDims) {
    return false;
  }

  tile::Matmul matmul{.type = Product(kernel_).type,
                      .a = a.address,
                      .b = b.address,
                      .out = c.address,
                      .accumulate = continues_reduction()};
  for (const Run& run : columns) {
    if (run.strides[kB] != 1 || run.strides[kOut] != 1) return false;
    matmul.n = length(run);
  }
  for (size_t d = 0; d < rows.size(); ++d) {
    matmul.m[d] = length(rows[d]);
    matmul.a_m_stride[d] = rows[d].strides[kA];
    matmul.out_m_stride[d] = rows[d].strides[kOut];
  }
  for (size_t d = 0; d < depth.size(); ++d) {
    matmul.k[first_depth + d] = length(depth[d]);
    matmul.a_k_stride[first_depth + d] = depth[d].strides[kA];
    matmul.b_k_stride[first_depth + d] = depth[d].strides[kB];
  }
  for (const Run& run : batch) {
    matmul.batch = length(run);
    matmul.a_batch_stride = run.strides[kA];
    matmul.b_batch_stride = run.strides[kB];
    matmul.out_batch_stride = run.strides[kOut];
  }
  if (!scales.empty()) {
    // The instruction takes the scales' strides to be the operand's, over a block's elements.
    const int64_t block = arch::block_elements(matmul.type.constant);
    for (size_t axis = 0; axis < problem_.depth_axis(); ++axis) {
      const int64_t of_b = problem_.is_reduced(axis) ? block : 1;
      if (sizes_[axis] > 1 && (scales[kA].strides[axis] * block != a.strides[axis] ||
                               scales[kB].strides[axis] * of_b != b.strides[axis])) {
        return false;
      }
    }
    matmul.a_scales = scales[kA].address;
    matmul.b_scales = scales[kB].address;
  }
  matmul.n = scalars_.mul(matmul.n, plan_.block.has_group);
  add({.engine = arch::Engine::matrix, .fields = matmul, .axes = problem_.walked}, false);
  return true;
}

bool Planner::add_vector(const Stage& stage, const View& out) {
  // Results that stay on this engine have one slot, so whatever makes them keeps in step with the
  // innermost loop that could need them.
  // What is made of the vector that meets the codes need not be made again for each tile of them.
  // What follows from a reduction, as in a layer norm, must stay behind it.
  const bool is_hoisted = problem_.sums_codes && stage.is_inner &&
                          stage.reduction == arch::Reduction::none &&
                          !part_of(kernel_.expression, stage.term).has(Term::Kind::reduce);
  const AxisSet axes = is_hoisted ? stage.axes
                       : stage.is_early
                           ? problem_.axes[kernel_.expression[problem_.contraction].arguments[2]]
                           : problem_.walked & (stage.is_inner ? ~AxisSet{0} : ~kernel_.reduced);
  const std::optional<tile::Vector> vector = vector_of(stage, out);
  if (!vector) return false;
  add({.engine = arch::Engine::vector, .fields = *vector, .program = stage.program, .axes = axes},
      stage.is_early || is_hoisted);
  return true;
}

// A tile's first step reads what the last step of the tile before left.
bool Planner::add_scan(const Stage& stage, const View& out) {
  const size_t axis = std::countr_zero(problem_.scanned);
  const int64_t steps = sizes_[axis];
  const auto add_if = [&](Operand condition, const Stage& which, tile::Vector vector) {
    vector.size[0] = scalars_.mul(vector.size[0], condition);
    add({.engine = arch::Engine::vector,
         .fields = vector,
         .program = which.program,
         .axes = problem_.walked},
        false);
  };
  const auto stride_of = [&](const View& view) {
    return view.strides[axis] * arch::element_bytes(view.type);
  };
  const std::optional<tile::Vector> start = vector_of(*stage.start, out);
  const std::optional<tile::Vector> first = vector_of(stage, out);
  if (!start || !first) return false;
  const Operand done = position(problem_.axis_sides[axis].steps, 1);
  add_if(scalars_.less(done, 1), *stage.start, *start);

  const int64_t in_last_tile = (kernel_.extents[axis] - 1) % steps + 1;
  for (int64_t step = 0; step < steps; ++step) {
    tile::Vector vector = *first;
    vector.out = vector.out + step * stride_of(out);
    for (size_t i = 0; i < stage.inputs.size(); ++i) {
      const int input = stage.inputs[i];
      const Term& term = kernel_.expression[input];
      const int64_t stride = term.kind == Term::Kind::index ? term.access.address.steps[axis]
                                                            : stride_of(views_.at(input));
      vector.in[i] =
          vector.in[i] + (input == stage.term ? (step + steps - 1) % steps : step) * stride;
    }
    add_if(step == 0             ? scalars_.less(0, done)
           : step < in_last_tile ? 1
                                 : scalars_.less(in_last_tile, size_along(axis)),
           stage, vector);
  }
  return true;
}

std::optional<tile::Vector> Planner::vector_of(const Stage& stage, const View& out) {
  tile::Vector vector{.reduce = stage.reduction,
                      .out = out.address,
                      .out_type = out.type,
                      .inputs = std::ssize(stage.inputs)};
  std::array<const Shape*, arch::kVectorInputs + 1> strides{};
  for (size_t i = 0; i < stage.inputs.size(); ++i) {
    const Term& term = kernel_.expression[stage.inputs[i]];
    if (term.kind == Term::Kind::index) {
      strides[i] = &term.access.address.steps;
      vector.in[i] = position(term.access.address.steps, 1) + term.access.address.offset;
      vector.in_type[i] = arch::Type::index;
    } else {
      const View& view = views_.at(stage.inputs[i]);
      strides[i] = &view.strides;
      vector.in[i] = view.address;
      vector.in_type[i] = view.type;
    }
  }
  strides[stage.inputs.size()] = &out.strides;

  // Columns take the innermost run and rows the next that is kept; reduced runs come before the
  // rest.
  const bool reduces = stage.reduction != arch::Reduction::none;
  const auto is_summed = [&](const Run& run) { return reduces && problem_.is_reduced(run.axis); };
  const std::vector<Run> all = runs(stage.axes, std::span(strides).first(stage.inputs.size() + 1));
  const int64_t depth = all.empty() ? 0 : std::count_if(all.begin() + 1, all.end(), is_summed);
  int64_t next_summed = 2;
  int64_t next_kept = 1;
  for (size_t i = 0; i < all.size(); ++i) {
    const int64_t d = i == 0 ? 0 : is_summed(all[i]) ? next_summed++ : next_kept++;
    if (next_kept == 2) next_kept += depth;
    if (d >= arch::kDims) return std::nullopt;
    vector.size[d] = length(all[i]);
    vector.out_stride[d] = all[i].strides[stage.inputs.size()];
    for (size_t input = 0; input < stage.inputs.size(); ++input) {
      vector.in_stride[arch::kDims * input + d] = all[i].strides[input];
    }
  }
  if (reduces) {
    vector.depth = depth;
    vector.across = !all.empty() && is_summed(all[0]) ? 1 : 0;
    vector.accumulate = continues_reduction();
  }
  arch::Vector first = plan_.program.first(vector);
  if (first.size[1] <= 1) return vector;
  Key key;
  key.add(first);
  for (const arch::LaneStep& step : stage.program) key.add(step.op, step.dst, step.source);
  const auto [known, is_new] = problem_.folds.try_emplace(key.bytes());
  if (is_new) {
    choose_fold(first, stage.program, chip_);
    known->second = first.fold;
  }
  vector.fold = known->second;
  return vector;
}

}  // namespace tilery::compiler
