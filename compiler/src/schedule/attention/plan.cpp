#include "schedule/attention/plan.hpp"

#include "price/price.hpp"
#include "schedule/attention/programs.hpp"
#include "tilery/arch/numbers.hpp"

namespace tilery::compiler {

namespace programs = softmax_programs;
using arch::Engine;
using arch::Type;
using tile::Operand;

namespace {

Length rounded_up(const Length& length, int64_t power_of_two, tile::Scalars& scalars) {
  const Operand value =
      scalars.compute(arch::ScalarOp::bit_and, length.value + (power_of_two - 1), -power_of_two);
  return {value, arch::round_up(length.most, power_of_two)};
}

}  // namespace

AttentionPlanner::AttentionPlanner(const AttentionProblem& problem, const AttentionTiling& tiling,
                                   const arch::ChipSpec& chip, bool widens_ahead)
    : problem_(problem),
      attention_(problem.attention),
      terms_(problem.kernel.expression),
      tiling_(tiling),
      chip_(chip),
      holds_(tiling.holds_keys()),
      is_one_step_(tiling.keys == problem.keys() && tiling.parts == 1),
      lead_(widens_ahead && is_narrow(Attention::kDepthAxis) ? 1 : 0),
      rows_(tiling.rows()),
      places_(std::max<int64_t>(tiling.abreast, 1)),
      pitch_(key_pitch(problem, tiling, chip)),
      granule_(key_granule(problem, tiling, chip)),
      fold_(key_fold(problem, tiling, chip)),
      loops_(problem, tiling, granule_, chip, program),
      lines_(program.scalars.divide(loops_.keys, places_), tiling.keys / places_),
      padded_(fold_ <= granule_ ? lines_ : rounded_up(lines_, fold_, program.scalars)),
      points_(each_row(lines_, places_)),
      sides_(row_axes({Attention::kKeyAxis, places_}, Attention::kKeyAxis)) {
  constexpr size_t kUsualOps = 24;
  program.ops.reserve(kUsualOps);
  program.tiles.reserve(kUsualOps);
  const LocalTile product = add_product();
  std::optional<LocalTile> values;
  if (is_narrow(Attention::kKeyAxis) && !tiling.keeps_values) values = add_values();
  const LocalTile weights = add_softmax(add_scores(product));
  lag_ = lead_ + 1;
  add_update(tiling.keeps_values ? add_kept_mixing(weights)
                                 : add_mixing(weights, values ? *values : add_values()));
  lag_ = tiling.parts == 1 ? lead_ : 0;
  scope_ = loops_.each_item;
  if (tiling.parts > 1) add_merge();
  add_finish();
}

LocalTile AttentionPlanner::take(std::string_view name, const Lengths& lengths, int64_t slots,
                                 arch::ElementType type) {
  auto [tile, bytes] = dense_tile(lengths, type);
  tile.address = program.add_tile(name, bytes, slots);
  return tile;
}

tile::Op& AttentionPlanner::add(tile::Op&& op) {
  op.loops = scope_;
  op.lag = lag_;
  return program.add(std::move(op));
}

void AttentionPlanner::add_map(const Lengths& lengths, const LocalTile& out,
                               const std::vector<LocalTile>& inputs,
                               std::vector<arch::LaneStep> lane_program, Reduction::Code reduction,
                               bool across) {
  add(vector_operation(chip_, lengths, out, inputs, std::move(lane_program), reduction, across));
}

tile::Copy& AttentionPlanner::add_load(int term, const TileAxes& axes, const Lengths& lengths,
                                       const LocalTile& tile) {
  const Access& access = terms_[term].access;
  return std::get<tile::Copy>(
      add({.fields = joined(copy_operation(lengths, tile, address_of(access, tile.type),
                                           strides_of(access, axes))),
           .in_dram = problem_.in_dram[term]})
          .fields);
}

Operand AttentionPlanner::address_of(const Access& access, arch::ElementType type) {
  return loops_.position(access.address, arch::element_bytes(type),
                         program.scalars.buffer(access.buffer));
}

Strides AttentionPlanner::strides_of(const Access& access, const TileAxes& axes) {
  Strides strides;
  for (size_t side = 0; side < axes.size(); ++side) {
    strides[side] = access.address.steps[axes[side].axis] * axes[side].scale;
  }
  return strides;
}

Lengths AttentionPlanner::lengths_of(int term) const {
  Lengths lengths = points_;
  for (size_t side = 0; side < lengths.size(); ++side) {
    if (!contains(problem_.axes[term], sides_[side].axis)) lengths[side] = 1;
  }
  return lengths;
}

// They share one tile, so that any number of them takes one pair of semaphores.
void AttentionPlanner::add_masks() {
  Operand masks;
  for (const Stage& stage : problem_.stages) {
    for (const int term : stage.inputs) {
      if (terms_[term].kind != Term::Kind::load || tiles_.contains(term)) continue;
      if (masks.reg == 0) masks = program.add_tile("masks", 0, 2);
      const auto [tile, bytes] = dense_tile(lengths_of(term), type_of(term));
      int64_t& used = program.tiles.back().bytes;
      LocalTile& placed = tiles_[term] = tile;
      placed.address = masks + std::exchange(used, used + arch::round_up(bytes, 4));
      add_load(term, sides_, lengths_of(term), placed);
    }
  }
}

LocalTile AttentionPlanner::add_scores(const LocalTile& product) {
  tiles_[attention_.product] = product;
  for (const Stage& stage : problem_.stages) {
    std::vector<LocalTile> inputs;
    for (const int term : stage.inputs) {
      const Access& index = terms_[term].access;
      if (!tiles_.contains(term)) {
        tiles_[term] = {loops_.position(index.address, 1, 0), Type::index,
                        strides_of(index, sides_)};
      }
      inputs.push_back(tiles_[term]);
    }
    const bool is_last = stage.term < 0;
    const LocalTile& out = tiles_[stage.term] =
        is_last ? take_scores()
                : take("temporary", lengths_of(stage.term), 1,
                       is_float(terms_[stage.term].dtype) ? Type::fp32 : Type::int32);
    add_map(is_last ? points_ : lengths_of(stage.term), out, inputs, stage.program);
  }
  return tiles_[-1];
}

LocalTile AttentionPlanner::add_softmax(const LocalTile& scores) {
  largest_ = take("maxima", each_row());
  const LocalTile step_largest = take("step's maxima", each_row());
  reduce_keys(Reduction::fmax, step_largest, scores);
  const std::vector<LocalTile> inputs = {largest_, step_largest, {loops_.is_first, Type::index}};
  if (!is_one_step_)
    add_map(each_row(), rescale_ = take("rescaling", each_row(), 2), inputs, programs::rescaling());
  add_map(each_row(), largest_, inputs, programs::raise_maximum());
  const LocalTile weights = take_rows("weights", padded_.most, pitch_, problem_.mixing_type(), 2);
  add_map(each_row(padded_, places_), weights, {scores, largest_}, programs::decay());
  reduce_keys(Reduction::fadd, total_ = take("step's totals", each_row(), 2), weights);
  return weights;
}

void AttentionPlanner::add_update(const LocalTile& mixed) {
  sums_ = mixed;
  if (is_one_step_) return;
  // One tile, with the totals after the sums, so that a part's can be sent as one.
  const int64_t width = problem_.width();
  LocalTile sums = sums_tile(Type::fp32).first;
  LocalTile total = total_;
  const int64_t bytes = 4 * rows_ * tiling_.heads;
  sums.address = program.add_tile("sums and totals", (width + 1) * bytes);
  total.address = sums.address + width * bytes;
  const LocalTile is_first{loops_.is_first, Type::index};
  add_map(each_row(), total, {total, rescale_, total_, is_first}, programs::add_step());
  add_sums_map(sums, {sums, rescale_, mixed, is_first}, programs::add_step());
  total_ = total;
  sums_ = sums;
}

// The first of an item's cores collects their states. Each one's sums count for as much as its
// maximum does.
void AttentionPlanner::add_merge() {
  const int64_t parts = tiling_.parts;
  const int64_t width = problem_.width();
  const int64_t state = (width + 2) * rows_;
  const auto flat = [&](Engine::Code engine, Operand global, Operand local, int64_t elements) {
    return tile::Op{.engine = engine,
                    .fields = tile::Copy{.global = global,
                                         .local = local,
                                         .size = {elements},
                                         .global_stride = {1},
                                         .local_stride = {1}},
                    .in_dram = problem_.in_dram[attention_.partials]};
  };
  tile::Scalars& scalars = program.scalars;
  const Operand slot = scalars.mul(scalars.by_core(program.cores, std::identity()), 4 * state,
                                   scalars.buffer(terms_[attention_.partials].access.buffer));
  // Each core has one item, so this comes after the loops.
  scope_ = 0;
  add(flat(Engine::store, slot + 4 * (state - rows_), largest_.address, rows_));
  add(flat(Engine::store, slot, sums_.address, state - rows_)).sends = {
      scalars.by_core(program.cores, [&](int64_t core) { return core - core % parts; })};

  scope_ = only(program.add_loop(
      {.count = scalars.less(loops_.part, 1), .expected = {{1, 1 / real(parts)}}}));
  const LocalTile states{
      program.add_tile("parts' states", 4 * state * parts), Type::fp32, {1, rows_, state}};
  add(flat(Engine::load, slot, states.address, state * parts)).receives = parts;
  const LocalTile maxima{
      states.address + 4 * (state - rows_), Type::fp32, {1, tiling_.queries, state}};
  const LocalTile shares = take("parts' shares", each_row(parts));
  add_map(each_row(parts), largest_ = take("maxima", each_row()), {maxima}, {}, Reduction::fmax);
  add_map(each_row(parts), shares, {maxima, largest_}, programs::decay());
  sums_.address = program.add_tile("sums and totals", 4 * (state - rows_));
  total_.address = sums_.address + 4 * width * rows_;
  add_map({rows_, width + 1, parts}, {sums_.address, Type::fp32, {1, rows_}},
          {states, {shares.address, Type::fp32, {1, 0, rows_}}}, programs::product(),
          Reduction::fadd);
}

// The maximum leaves the sink out. If its weight then overflows, the result is 0, as it should be.
LocalTile AttentionPlanner::add_sink() {
  const TileAxes sides = row_axes({});
  const Lengths lengths = lengths_of(attention_.sink);
  const LocalTile sinks = take("sinks", lengths, 2, type_of(attention_.sink));
  add_load(attention_.sink, sides, lengths, sinks);
  const LocalTile weights = take("sinks' weights", each_row(), 2);
  add_map(each_row(), weights, {sinks, largest_}, programs::decay());
  return weights;
}

void AttentionPlanner::add_finish() {
  if (attention_.score_limit != 0 && skips_keys(problem_, tiling_, granule_)) {
    add_map(each_row(), take("check", each_row(), 1, Type::int32),
            {largest_, {loops_.skipped, Type::index}}, programs::check_score(attention_));
  }
  std::vector<LocalTile> totals = {total_};
  if (attention_.sink >= 0) totals.push_back(add_sink());
  if (tiling_.parts == 1) ++lag_;
  const LocalTile inverse = take("reciprocals", each_row());
  auto [result, bytes] = sums_tile(chip_type(attention_.casts.back()));
  result.address = program.add_tile("result", bytes);
  add_map(each_row(), inverse, totals, problem_.invert_total);
  add_sums_map(result, {sums_, inverse}, problem_.scale_sums);
  add_store(result);
}

}  // namespace tilery::compiler
