#include "schedule/attention/plan.hpp"

#include "schedule/attention/plan_builder.hpp"
#include "schedule/attention/plan_held.hpp"
#include "schedule/attention/programs.hpp"

namespace tilery::compiler {
namespace {

namespace programs = softmax_programs;
using arch::Operand;
using arch::Reduction;
using arch::reg;
using arch::Type;
using Register = AttentionRegister;
using Semaphore = AttentionSemaphore;

/// Tiles lie transposed, with the rows along the lanes: the keys stream past the queries, and then
/// the values past the weights. A maximum or a sum over the keys then never crosses lanes.
class StreamingPlanner : PlanBuilder {
 public:
  StreamingPlanner(const AttentionProblem& problem, const AttentionTiling& tiling,
                   const arch::ChipSpec& chip)
      : PlanBuilder(problem, tiling, chip),
        pitch_(key_pitch(problem, tiling, chip)),
        keys_(reg(Register::keys), tiling.keys) {
    plan_.granule = key_granule(problem, tiling, chip);
    sides_ = row_axes(Attention::kKeyAxis);
    points_ = each_row(keys_);
  }

  AttentionPlan finish() {
    place_doubled_tiles();
    add_product();
    const Strides scores = {1, plan_.tiling.queries, pitch_};
    scores_ = add_scores(scores, keys_.most * pitch_);
    add_softmax();
    add_mixing();
    add_finish();
    return std::move(plan_);
  }

 private:
  /// `count` lines, each with an element for each row.
  LocalTile lines(int64_t count, arch::ElementType type = Type::fp32) {
    return lines_at(take(count * rows_, type), type);
  }
  [[nodiscard]] LocalTile lines_at(Operand address, arch::ElementType type = Type::fp32) const {
    return {address, type, {1, plan_.tiling.queries, rows_}};
  }
  /// Likewise, with a line for each of `count` keys.
  LocalTile key_lines(int64_t count, arch::ElementType type) {
    return {take(count * pitch_, type), type, {1, plan_.tiling.queries, pitch_}};
  }
  [[nodiscard]] Lengths each_row(Length count = 1) const {
    return {plan_.tiling.queries, plan_.tiling.group, count};
  }
  static LocalTile repeated(LocalTile line) {
    line.strides[2] = 0;
    return line;
  }

  [[nodiscard]] TileAxes row_axes(size_t last) const {
    return {{{attention_.query_axis}, {attention_.group_axis}, {last}}};
  }

  /// Over `count` lines.
  [[nodiscard]] VectorOperation map(Length count, const LocalTile& out,
                                    const std::vector<LocalTile>& inputs,
                                    programs::Program program) const {
    return vector_operation(chip_, each_row(count), out, inputs, std::move(program));
  }

  /// These have two copies, `ping_pong_bytes` apart.
  void place_doubled_tiles() {
    const int64_t keys = plan_.tiling.keys;
    const arch::ElementType key_type = type_of(terms_[attention_.product].arguments[0]);
    const arch::ElementType value_type = type_of(attention_.values);
    key_tile_ = {take(keys * problem_.depth(), key_type), key_type, {1, problem_.depth(), 0}};
    value_tile_ = {take(keys * problem_.width(), value_type), value_type, {1, keys, 0}};
    weights_ = key_lines(keys, value_type);
    step_total_ = lines(1);
    rescale_ = lines(1);
    end_doubled_tiles();
  }

  void add_product() {
    const int key = terms_[attention_.product].arguments[0];
    const int query = terms_[attention_.product].arguments[1];
    const int64_t depth = problem_.depth();
    const LocalTile queries = ping_ponged(lines(depth, type_of(query)), Register::query_ping_pong);
    plan_.query_ping_pong_bytes = take(depth * rows_, queries.type) - queries.address.constant;
    const LocalTile keys = ping_ponged(key_tile_, Register::ping_pong);

    // The queries are loaded only in an item's first step. Their other copy is free whenever the
    // keys' is.
    plan_.queries = load(query, row_axes(Attention::kDepthAxis), each_row(depth), queries,
                         cursor(terms_[query]));
    plan_.queries.fields.size.back() = reg(Register::is_first);
    plan_.queries.fields.wait = Semaphore::keys_free;
    const TileAxes key_axes = {{{Attention::kDepthAxis}, {Attention::kKeyAxis}}};
    plan_.keys = load(key, key_axes, {depth, keys_, 1}, keys, cursor(terms_[key]));
    // Keys that lie one after another are one run, which takes fewer requests.
    const Strides strides = strides_of(terms_[key].access, key_axes);
    if (strides[0] == 1 && strides[1] == depth) {
      plan_.key_length = depth;
      const Length run(reg(Register::key_elements), keys_.most * depth);
      plan_.keys.fields = copy_operation({run, 1, 1}, keys, plan_.keys.fields.global, strides);
    }
    plan_.keys.fields.signal = Semaphore::keys_full;
    plan_.product = {.wait = Semaphore::keys_full | Semaphore::product_free,
                     .signal = Semaphore::keys_free | Semaphore::product_full,
                     .type = keys.type,
                     .a = keys.address,
                     .b = queries.address,
                     .out = arch::kAccumulatorBase,
                     .n = rows_,
                     .m = {keys_.value},
                     .k = {depth},
                     .a_m_stride = {depth},
                     .b_k_stride = {rows_},
                     .out_m_stride = {pitch_}};
  }

  void reduce_keys(Reduction::Code reduction, const LocalTile& out, LocalTile in) {
    Length count = keys_;
    if (const int64_t granule = plan_.granule; granule > 1) {
      const LocalTile folded = key_lines(granule, Type::fp32);
      const Length granules(reg(Register::granules), keys_.most / granule);
      const Strides strides = {1, pitch_, granule * pitch_};
      plan_.softmax.push_back(vector_operation(chip_, {rows_, granule, granules},
                                               {folded.address, Type::fp32, strides},
                                               {{in.address, in.type, strides}}, {}, reduction));
      in = folded;
      count = granule;
    }
    plan_.softmax.push_back(vector_operation(chip_, each_row(count), out, {in}, {}, reduction));
  }

  void add_softmax() {
    // The state is a line for each column of the result, then the total, then the maximum.
    const int64_t width = problem_.width();
    plan_.state_elements = (is_one_step_ ? 1 : width + 2) * rows_;
    plan_.state = take(plan_.state_elements * plan_.tiling.parts, Type::fp32);
    largest_ = lines_at(plan_.state + 4 * (plan_.state_elements - rows_));
    const LocalTile step_largest = lines(1);
    reduce_keys(Reduction::fmax, step_largest, scores_);

    const std::vector<LocalTile> inputs = {largest_, step_largest, flag(Register::is_first)};
    if (!is_one_step_) {
      plan_.softmax.push_back(
          map(1, ping_ponged(rescale_, Register::ping_pong), inputs, programs::rescaling()));
    }
    plan_.softmax.push_back(map(1, largest_, inputs, programs::raise_maximum()));
    const LocalTile weights = ping_ponged(weights_, Register::ping_pong);
    plan_.softmax.push_back(map(keys_, weights, {scores_, repeated(largest_)}, programs::decay()));
    plan_.softmax.back().fields.signal = Semaphore::weights_full;
    reduce_keys(Reduction::fadd, ping_ponged(step_total_, Register::ping_pong), weights);
  }

  void add_mixing() {
    const int64_t width = problem_.width();
    const Length keys(reg(Register::keys_before), keys_.most);
    const LocalTile values = ping_ponged(value_tile_, Register::ping_pong_before);
    plan_.values = load(attention_.values, {{{Attention::kKeyAxis}, {attention_.value_axis}}},
                        {keys, width, 1}, values, reg(Register::values_before));
    plan_.values.fields.wait = Semaphore::values_free;
    plan_.values.fields.signal = Semaphore::values_full;
    sums_ = lines_at(arch::kAccumulatorBase + 4 * keys_.most * pitch_);
    total_ = ping_ponged(step_total_, Register::ping_pong_before);
    // The weights need no `free`: the vector engine has taken this product before it refills them.
    plan_.mixing = {
        .wait = Semaphore::values_full | Semaphore::weights_full | Semaphore::mixed_free,
        .signal = Semaphore::values_free | Semaphore::mixed_full,
        .type = values.type,
        .a = values.address,
        .b = ping_ponged(weights_, Register::ping_pong_before).address,
        .out = sums_.address,
        .n = rows_,
        .m = {width},
        .k = {keys.value},
        .a_m_stride = {keys_.most},
        .b_k_stride = {pitch_},
        .out_m_stride = {rows_}};
    if (is_one_step_) return;

    const auto add_to = [&](const LocalTile& running, const LocalTile& added, int64_t count) {
      const LocalTile rescale = repeated(ping_ponged(rescale_, Register::ping_pong_before));
      plan_.update.push_back(map(count, running,
                                 {running, rescale, added, flag(Register::is_first_before)},
                                 programs::add_step()));
      return running;
    };
    total_ = add_to(lines_at(plan_.state + 4 * width * rows_), total_, 1);
    sums_ = add_to(lines_at(plan_.state), sums_, width);
    plan_.update.back().fields.wait = Semaphore::mixed_full;
    plan_.update.back().fields.signal = Semaphore::mixed_free;
  }

  /// Each part's sums count for as much as its maximum does.
  void add_merge() {
    const int64_t parts = plan_.tiling.parts;
    const int64_t width = problem_.width();
    LocalTile maxima = largest_;
    maxima.strides[2] = plan_.state_elements;
    const LocalTile largest = lines(1);
    const LocalTile shares = lines(parts);
    const LocalTile states{plan_.state, Type::fp32, {1, rows_, plan_.state_elements}};
    sums_ = lines(width + 1);
    total_ = lines_at(sums_.address + 4 * width * rows_);
    plan_.merge = {
        vector_operation(chip_, each_row(parts), largest, {maxima}, {}, Reduction::fmax),
        map(parts, shares, {maxima, repeated(largest)}, programs::decay()),
        vector_operation(chip_, {rows_, width + 1, parts}, {sums_.address, Type::fp32, {1, rows_}},
                         {states, {shares.address, Type::fp32, {1, 0, rows_}}}, programs::product(),
                         Reduction::fadd)};
    plan_.merge.front().fields.wait = Semaphore::parts_loaded;
    largest_ = largest;
  }

  void add_finish() {
    if (plan_.tiling.parts > 1) add_merge();
    add_check(each_row(), largest_);
    const LocalTile inverse = lines(1);
    const LocalTile result = lines(problem_.width(), chip_type(attention_.casts.back()));
    plan_.finish = {map(1, inverse, {total_}, programs::invert(attention_.empty_rows_are_zero)),
                    map(problem_.width(), result, {sums_, repeated(inverse)},
                        programs::product(attention_.casts))};
    plan_.finish.back().fields.wait =
        Semaphore::output_free | (is_one_step_ ? Semaphore::mixed_full : 0);
    plan_.finish.back().fields.signal =
        Semaphore::output_full | (is_one_step_ ? Semaphore::mixed_free : 0);
    plan_.output = {
        copy_operation(each_row(problem_.width()), result, reg(Register::output_before),
                       strides_of(problem_.kernel.output, row_axes(attention_.value_axis)),
                       reg(Register::rows_before)),
        problem_.output_in_dram};
    plan_.output.fields.wait = Semaphore::output_full;
    plan_.output.fields.signal = Semaphore::output_free;
  }

  const int64_t pitch_;
  const Length keys_;
  LocalTile key_tile_, value_tile_, scores_, weights_, step_total_, rescale_, largest_;
  LocalTile sums_, total_;  // where they are after the instructions so far
};

}  // namespace

AttentionPlan plan_attention(const AttentionProblem& problem, const AttentionTiling& tiling,
                             const arch::ChipSpec& chip) {
  if (tiling.holds_keys()) return plan_held_keys(problem, tiling, chip);
  return StreamingPlanner(problem, tiling, chip).finish();
}

}  // namespace tilery::compiler
