#include "schedule/attention/plan_builder.hpp"

#include <utility>

#include "schedule/attention/programs.hpp"
#include "tilery/arch/numbers.hpp"

namespace tilery::compiler {

PlanBuilder::PlanBuilder(const AttentionProblem& problem, const AttentionTiling& tiling,
                         const arch::ChipSpec& chip)
    : problem_(problem),
      attention_(problem.attention),
      terms_(problem.kernel.expression),
      chip_(chip),
      rows_(tiling.rows()),
      is_one_step_(tiling.keys == problem.keys() && tiling.parts == 1),
      plan_{.tiling = tiling} {
  cursor(terms_[attention_.values]);
  cursor(Term::load(problem_.kernel.output, attention_.casts.back()));
}

int64_t PlanBuilder::take(int64_t elements, arch::ElementType type) {
  const int64_t bytes = arch::round_up(elements * arch::element_bytes(type), 4);
  return std::exchange(plan_.scratchpad_end, plan_.scratchpad_end + bytes);
}

LocalTile PlanBuilder::take_tile(const Lengths& lengths, arch::ElementType type) {
  LocalTile tile{.type = type};
  int64_t elements = 1;
  for (size_t side = 0; side < lengths.size(); elements *= lengths[side++].most) {
    tile.strides[side] = lengths[side].most > 1 ? elements : 0;
  }
  tile.address = take(elements, type);
  return tile;
}

void PlanBuilder::end_doubled_tiles() {
  for (const Stage& stage : problem_.stages) {
    for (const int term : stage.inputs) {
      if (terms_[term].kind != Term::Kind::load || tiles_.contains(term)) continue;
      const LocalTile& tile = tiles_[term] =
          ping_ponged(take_tile(lengths_of(term), type_of(term)), AttentionRegister::ping_pong);
      plan_.masks.push_back(load(term, sides_, lengths_of(term), tile, cursor(terms_[term])));
    }
  }
  plan_.ping_pong_bytes = plan_.scratchpad_end;
  plan_.scratchpad_end *= 2;
}

LocalTile PlanBuilder::ping_ponged(LocalTile tile, AttentionRegister::Number ping_pong) {
  tile.address.reg = ping_pong;
  return tile;
}

LocalTile PlanBuilder::flag(AttentionRegister::Number number) {
  return {arch::reg(number), arch::Type::index};
}

arch::Operand PlanBuilder::cursor(const Term& term) {
  Cursor added{term.access.buffer, term.access.address};
  const int64_t bytes = term.reads_memory() ? arch::element_bytes(chip_type(term.dtype)) : 1;
  added.place.offset *= bytes;
  for (int64_t& each : added.place.steps) each *= bytes;
  plan_.cursors.push_back(std::move(added));
  return arch::reg(AttentionRegister::first_cursor + std::ssize(plan_.cursors) - 1);
}

Strides PlanBuilder::strides_of(const Access& access, const TileAxes& axes) {
  Strides strides;
  for (size_t side = 0; side < axes.size(); ++side) {
    strides[side] = access.address.steps[axes[side].axis] * axes[side].scale;
  }
  return strides;
}

Transfer PlanBuilder::load(int term, const TileAxes& axes, const Lengths& lengths,
                           const LocalTile& tile, arch::Operand global) const {
  return {copy_operation(lengths, tile, global, strides_of(terms_[term].access, axes)),
          problem_.in_dram[term]};
}

Lengths PlanBuilder::lengths_of(int term) const {
  Lengths lengths = points_;
  for (size_t side = 0; side < lengths.size(); ++side) {
    if (!contains(problem_.axes[term], sides_[side].axis)) lengths[side] = 1;
  }
  return lengths;
}

LocalTile PlanBuilder::add_scores(const Strides& strides, int64_t elements) {
  using arch::Type;
  using Semaphore = AttentionSemaphore;
  tiles_[attention_.product] = {arch::kAccumulatorBase, Type::fp32, strides};
  std::vector<size_t> product_readers;
  for (const Stage& stage : problem_.stages) {
    std::vector<LocalTile> inputs;
    for (const int term : stage.inputs) {
      if (!tiles_.contains(term)) {
        tiles_[term] = {cursor(terms_[term]), Type::index, strides_of(terms_[term].access, sides_)};
      }
      inputs.push_back(tiles_[term]);
      if (term == attention_.product) product_readers.push_back(plan_.scores.size());
    }
    const bool is_last = stage.term < 0;
    const bool is_real = !is_last && is_float(terms_[stage.term].dtype);
    const arch::ElementType score_type = type_of(attention_.score);
    const LocalTile& out = tiles_[stage.term] =
        is_last ? LocalTile{take(elements, score_type), score_type, strides}
                : take_tile(lengths_of(stage.term), is_real ? Type::fp32 : Type::int32);
    plan_.scores.push_back(vector_operation(chip_, is_last ? points_ : lengths_of(stage.term), out,
                                            inputs, stage.program));
  }
  // A score whose mask is a constant may not read the product at all.
  if (product_readers.empty()) product_readers.push_back(0);
  plan_.scores[product_readers.front()].fields.wait = Semaphore::product_full;
  plan_.scores[product_readers.back()].fields.signal = Semaphore::product_free;
  if (!plan_.masks.empty()) {
    plan_.masks.front().fields.wait = Semaphore::mask_free;
    plan_.masks.back().fields.signal = Semaphore::mask_full;
    plan_.scores.front().fields.wait.constant |= Semaphore::mask_full;
    plan_.scores.back().fields.signal.constant |= Semaphore::mask_free;
  }
  return tiles_[-1];
}

void PlanBuilder::add_check(const Lengths& rows, const LocalTile& largest) {
  if (attention_.score_limit == 0 || !skips_keys(problem_, plan_.tiling, plan_.granule)) return;
  plan_.check = {vector_operation(chip_, rows, take_tile(rows, arch::Type::int32),
                                  {largest, {0, arch::Type::index}},
                                  softmax_programs::check_score(attention_))};
}

}  // namespace tilery::compiler
