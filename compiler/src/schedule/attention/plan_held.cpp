#include "schedule/attention/plan_held.hpp"

#include "schedule/attention/plan_builder.hpp"
#include "schedule/attention/programs.hpp"

namespace tilery::compiler {
namespace {

namespace programs = softmax_programs;
using arch::Reduction;
using arch::reg;
using arch::Type;
using Register = AttentionRegister;
using Semaphore = AttentionSemaphore;

/// A tile of rows has the sides: columns, queries, places, the group, heads.
class HoldingPlanner : PlanBuilder {
 public:
  HoldingPlanner(const AttentionProblem& problem, const AttentionTiling& tiling,
                 const arch::ChipSpec& chip)
      : PlanBuilder(problem, tiling, chip),
        places_(tiling.abreast),
        heads_(tiling.heads),
        heads_abreast_(heads_abreast(problem, tiling)),
        line_(places_ * heads_abreast_ * problem.width()),
        lines_(reg(Register::keys), tiling.keys / places_) {
    plan_.granule = plan_.key_unit = places_;
    sides_ = row_axes({Attention::kKeyAxis, places_}, Attention::kKeyAxis);
    points_ = each_row(lines_, places_);
  }

  AttentionPlan finish() {
    place_doubled_tiles();
    add_product();
    add_softmax(add_scores(row_strides(lines_.most), placed_rows() * lines_.most));
    add_mixing();
    add_update();
    add_finish();
    return std::move(plan_);
  }

 private:
  [[nodiscard]] Lengths each_row(Length columns = 1, int64_t places = 1) const {
    return {columns, plan_.tiling.queries, places, plan_.tiling.group, heads_};
  }
  [[nodiscard]] TileAxes row_axes(TileAxis columns, size_t places = Attention::kNoAxis) const {
    return {{columns,
             {attention_.query_axis},
             {places},
             {attention_.group_axis},
             {problem_.head_axis()}}};
  }
  /// Of an operand or a result of the arrays, for which the rows of one place lie together.
  [[nodiscard]] Strides row_strides(int64_t columns) const {
    const int64_t place = rows_ * columns;
    return {1, columns, place, plan_.tiling.queries * columns, places_ * place};
  }
  [[nodiscard]] int64_t placed_rows() const { return heads_ * places_ * rows_; }
  LocalTile take_placed_rows(int64_t columns, arch::ElementType type) {
    return {take(placed_rows() * columns, type), type, row_strides(columns)};
  }
  /// Of the keys or the values.
  [[nodiscard]] TileAxes line_axes(size_t inner) const {
    return {
        {{inner}, {Attention::kKeyAxis}, {Attention::kKeyAxis, places_}, {problem_.head_axis()}}};
  }
  [[nodiscard]] VectorOperation map(Length columns, const LocalTile& out,
                                    const std::vector<LocalTile>& inputs,
                                    programs::Program program) const {
    return vector_operation(chip_, each_row(columns), out, inputs, std::move(program));
  }

  void place_doubled_tiles() {
    const int64_t depth = problem_.depth();
    const int64_t width = problem_.width();
    const int64_t keys = plan_.tiling.keys;
    const arch::ElementType key_type = type_of(terms_[attention_.product].arguments[0]);
    const arch::ElementType value_type = type_of(attention_.values);
    queries_ = take_placed_rows(depth, key_type);
    key_tile_ = {take(heads_ * keys * depth, key_type),
                 key_type,
                 {lines_.most, depth * lines_.most, 1, keys * depth}};
    value_tile_ = {take(heads_ * keys * width, value_type),
                   value_type,
                   {1, line_ / places_, line_, heads_abreast_ > 1 ? width : keys * width}};
    weights_ = take_placed_rows(lines_.most, value_type);
    step_total_ = take_tile(each_row());
    rescale_ = take_tile(each_row());
    end_doubled_tiles();
  }

  /// One product for each head and place. The queries are few, so each step loads them for each.
  void add_product() {
    const int key = terms_[attention_.product].arguments[0];
    const int query = terms_[attention_.product].arguments[1];
    const int64_t depth = problem_.depth();
    const LocalTile queries = ping_ponged(queries_, Register::ping_pong);
    const LocalTile keys = ping_ponged(key_tile_, Register::ping_pong);
    plan_.queries = load(query, row_axes({Attention::kDepthAxis}), each_row(depth, places_),
                         queries, cursor(terms_[query]));
    plan_.queries.fields = joined(plan_.queries.fields);
    plan_.queries.fields.wait = Semaphore::keys_free;
    plan_.keys = load(key, line_axes(Attention::kDepthAxis), {depth, places_, lines_, heads_}, keys,
                      cursor(terms_[key]));
    plan_.keys.fields = joined(plan_.keys.fields);
    plan_.keys.fields.signal = Semaphore::keys_full;
    plan_.product = {.wait = Semaphore::keys_full | Semaphore::product_free,
                     .signal = Semaphore::keys_free | Semaphore::product_full,
                     .type = keys.type,
                     .a = queries.address,
                     .b = keys.address,
                     .out = arch::kAccumulatorBase,
                     .n = lines_.value,
                     .m = {rows_},
                     .k = {depth},
                     .a_m_stride = {depth},
                     .b_k_stride = {lines_.most},
                     .out_m_stride = {lines_.most},
                     .batch = heads_ * places_,
                     .a_batch_stride = rows_ * depth,
                     .b_batch_stride = depth * lines_.most,
                     .out_batch_stride = rows_ * lines_.most};
  }

  void add_softmax(const LocalTile& scores) {
    const auto reduce = [&](Reduction::Code reduction, const LocalTile& out, const LocalTile& in) {
      plan_.softmax.push_back(vector_operation(chip_, points_, out, {in}, {}, reduction, true));
    };
    const LocalTile largest = take_tile(each_row());
    const LocalTile step_largest = take_tile(each_row());
    reduce(Reduction::fmax, step_largest, scores);
    const std::vector<LocalTile> inputs = {largest, step_largest, flag(Register::is_first)};
    if (!is_one_step_) {
      plan_.softmax.push_back(
          map(1, ping_ponged(rescale_, Register::ping_pong), inputs, programs::rescaling()));
    }
    plan_.softmax.push_back(map(1, largest, inputs, programs::raise_maximum()));
    const LocalTile weights = ping_ponged(weights_, Register::ping_pong);
    plan_.softmax.push_back(
        vector_operation(chip_, points_, weights, {scores, largest}, programs::decay()));
    plan_.softmax.back().fields.signal = Semaphore::weights_full;
    reduce(Reduction::fadd, ping_ponged(step_total_, Register::ping_pong), weights);
    add_check(each_row(), largest);
  }

  void add_mixing() {
    const int64_t width = problem_.width();
    const int64_t rows = heads_abreast_ * places_ * rows_;
    const Length lines(reg(Register::keys_before), lines_.most);
    const LocalTile values = ping_ponged(value_tile_, Register::ping_pong_before);
    plan_.values = load(attention_.values, line_axes(attention_.value_axis),
                        {width, places_, lines, heads_}, values, reg(Register::values_before));
    plan_.values.fields = joined(plan_.values.fields);
    plan_.values.fields.wait = Semaphore::values_free;
    plan_.values.fields.signal = Semaphore::values_full;

    mixed_ = {arch::kAccumulatorBase + 4 * placed_rows() * lines.most, Type::fp32,
              row_strides(line_)};
    // The weights need no `free`: the vector engine has taken this product before it refills them.
    plan_.mixing = {
        .wait = Semaphore::values_full | Semaphore::weights_full | Semaphore::mixed_free,
        .signal = Semaphore::values_free | Semaphore::mixed_full,
        .type = values.type,
        .a = ping_ponged(weights_, Register::ping_pong_before).address,
        .b = values.address,
        .out = mixed_.address,
        .n = line_,
        .m = {rows},
        .k = {lines.value},
        .a_m_stride = {lines.most},
        .b_k_stride = {line_},
        .out_m_stride = {line_},
        .batch = heads_ / heads_abreast_,
        .a_batch_stride = rows * lines.most,
        .b_batch_stride = lines.most * line_,
        .out_batch_stride = rows * line_};
  }

  void add_update() {
    const int64_t width = problem_.width();
    LocalTile own_place = mixed_;
    own_place.strides[2] += line_ / places_;
    if (heads_abreast_ > 1) own_place.strides[4] += width;
    sums_ = take_tile(each_row(width));
    total_ = ping_ponged(step_total_, Register::ping_pong_before);
    plan_.update = {
        vector_operation(chip_, each_row(width, places_), sums_, {own_place}, {}, Reduction::fadd)};
    plan_.update.back().fields.wait = Semaphore::mixed_full;
    plan_.update.back().fields.signal = Semaphore::mixed_free;
    if (is_one_step_) return;

    const auto running = [&](const LocalTile& added, int64_t columns) {
      const LocalTile sum = take_tile(each_row(columns));
      const LocalTile rescale = ping_ponged(rescale_, Register::ping_pong_before);
      plan_.update.push_back(map(columns, sum,
                                 {sum, rescale, added, flag(Register::is_first_before)},
                                 programs::add_step()));
      return sum;
    };
    total_ = running(total_, 1);
    sums_ = running(sums_, width);
  }

  void add_finish() {
    const int64_t width = problem_.width();
    const LocalTile inverse = take_tile(each_row());
    LocalTile result = take_tile(each_row(width), chip_type(attention_.casts.back()));
    plan_.finish = {map(1, inverse, {total_}, programs::invert(attention_.empty_rows_are_zero)),
                    map(width, result, {sums_, inverse}, programs::product(attention_.casts))};
    plan_.finish.back().fields.wait = Semaphore::output_free;
    plan_.finish.back().fields.signal = Semaphore::output_full;

    // A copy's bound is on its first side, which must be the queries.
    Lengths lengths = each_row(width);
    TileAxes axes = row_axes({attention_.value_axis});
    std::swap(lengths[0], lengths[1]);
    std::swap(axes[0], axes[1]);
    std::swap(result.strides[0], result.strides[1]);
    plan_.output = {
        copy_operation(lengths, result, reg(Register::output_before),
                       strides_of(problem_.kernel.output, axes), reg(Register::rows_before)),
        problem_.output_in_dram};
    plan_.output.fields.wait = Semaphore::output_full;
    plan_.output.fields.signal = Semaphore::output_free;
  }

  const int64_t places_;
  const int64_t heads_;
  const int64_t heads_abreast_;  // 1, or all of them
  const int64_t line_;           // of values, in elements
  const Length lines_;
  LocalTile queries_, key_tile_, value_tile_, weights_, step_total_, rescale_, mixed_;
  LocalTile sums_, total_;  // where they are after the instructions so far
};

}  // namespace

AttentionPlan plan_held_keys(const AttentionProblem& problem, const AttentionTiling& tiling,
                             const arch::ChipSpec& chip) {
  return HoldingPlanner(problem, tiling, chip).finish();
}

}  // namespace tilery::compiler
