#include <algorithm>
#include <limits>

#include "schedule/nest/planner.hpp"
#include "tilery/arch/latency.hpp"

namespace tilery::compiler {

using arch::Operand;

bool Planner::add_matmul(int streamed, int stationary, int out) {
  const Tile& a = plan_.tiles[streamed];
  const Tile& b = plan_.tiles[stationary];
  const Tile& c = plan_.tiles[out];
  enum { kA, kB, kOut };
  const auto runs_of = [&](AxisSet axes) {
    return runs(axes, {&a.strides, &b.strides, &c.strides});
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

  arch::MatmulFields<Operand> matmul{.type = a.type,
                                     .a = address_of(streamed),
                                     .b = address_of(stationary),
                                     .out = address_of(out),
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
  plan_.steps.push_back({.engine = arch::Engine::matrix,
                         .fields = matmul,
                         .axes = first_axes(problem_.rank()),
                         .reads = {streamed, stationary},
                         .writes = out});
  return true;
}

bool Planner::add_vector(const Stage& stage, int out) {
  Step step{.engine = arch::Engine::vector, .program = &stage.program, .writes = out};
  // Results that stay on this engine have one copy, so whatever makes them keeps in step with the
  // innermost loop that could need them.
  step.axes = first_axes(problem_.rank()) & (stage.is_inner ? ~AxisSet{0} : ~kernel_.reduced);
  if (stage.is_early) {
    step.axes = problem_.axes[kernel_.expression[problem_.contraction].arguments[1]];
    step.is_early = true;
  }
  arch::VectorFields<Operand> vector{.reduce = stage.reduction,
                                     .out = address_of(out),
                                     .out_type = plan_.tiles[out].type,
                                     .inputs = std::ssize(stage.inputs)};
  std::vector<const std::vector<int64_t>*> strides;
  for (size_t i = 0; i < stage.inputs.size(); ++i) {
    const Term& term = kernel_.expression[stage.inputs[i]];
    if (term.kind == Term::Kind::index) {
      strides.push_back(&term.access.address.steps);
      vector.in[i] = position(term.access.address.steps, 1) + term.access.address.offset;
      vector.in_type[i] = arch::Type::index;
    } else {
      const int tile = step.reads.emplace_back(tile_of_[stage.inputs[i]]);
      strides.push_back(&plan_.tiles[tile].strides);
      vector.in[i] = address_of(tile);
      vector.in_type[i] = plan_.tiles[tile].type;
    }
  }
  strides.push_back(&plan_.tiles[out].strides);

  // Columns take the innermost run and rows the next that is kept; reduced runs come before the
  // rest.
  const bool reduces = stage.reduction != arch::Reduction::none;
  const auto is_summed = [&](const Run& run) { return reduces && problem_.is_reduced(run.axis); };
  const std::vector<Run> all = runs(stage.axes, strides);
  const int64_t depth = all.empty() ? 0 : std::count_if(all.begin() + 1, all.end(), is_summed);
  int64_t next_summed = 2;
  int64_t next_kept = 1;
  for (size_t i = 0; i < all.size(); ++i) {
    const int64_t d = i == 0 ? 0 : is_summed(all[i]) ? next_summed++ : next_kept++;
    if (next_kept == 2) next_kept += depth;
    if (d >= arch::kDims) return false;
    vector.size[d] = length(all[i]);
    vector.out_stride[d] = all[i].strides.back();
    for (size_t input = 0; input < stage.inputs.size(); ++input) {
      vector.in_stride[arch::kDims * input + d] = all[i].strides[input];
    }
  }
  if (reduces) {
    vector.depth = depth;
    vector.across = !all.empty() && is_summed(all[0]) ? 1 : 0;
    vector.accumulate = continues_reduction();
  }
  choose_fold(vector, stage);
  step.fields = vector;
  plan_.steps.push_back(std::move(step));
  return true;
}

void Planner::choose_fold(arch::VectorFields<Operand>& vector, const Stage& stage) const {
  arch::Vector trial = plan_.first(vector, plan_.sizes);
  double points = 1;
  for (const int64_t size : trial.size) points *= static_cast<double>(size);
  if (points > 0x1p40) return;
  int64_t fastest = std::numeric_limits<int64_t>::max();
  for (; (chip_.core.vector.lanes >> trial.fold) > 0; ++trial.fold) {
    const int64_t cycles = arch::vector_cycles(chip_, trial, stage.program);
    if (cycles < fastest) vector.fold = trial.fold;
    fastest = std::min(fastest, cycles);
    if ((int64_t{1} << trial.fold) >= trial.size[1]) break;
  }
}

}  // namespace tilery::compiler
