#include "attention/plan.hpp"

#include <algorithm>
#include <map>

#include "attention/programs.hpp"
#include "tilery/arch/numbers.hpp"

namespace tilery::compiler {
namespace {

namespace programs = softmax_programs;
using arch::Operand;
using arch::Reduction;
using arch::reg;
using arch::Type;
using Register = AttentionRegister;
using Semaphore = AttentionSemaphore;
using Axes = std::array<size_t, 3>;

class Planner {
 public:
  Planner(const AttentionProblem& problem, const AttentionTiling& tiling,
          const arch::ChipSpec& chip)
      : problem_(problem),
        attention_(problem.attention),
        terms_(problem.kernel.expression),
        chip_(chip),
        rows_(tiling.rows()),
        pitch_(key_pitch(problem, tiling, chip)),
        keys_(reg(Register::keys), tiling.keys),
        is_one_step_(tiling.keys == problem.keys() && tiling.parts == 1),
        plan_{.tiling = tiling, .granule = key_granule(problem, tiling, chip)} {}

  AttentionPlan finish() {
    cursor(terms_[attention_.values]);
    cursor(Term::load(problem_.kernel.output, attention_.casts.back()));
    place_doubled_tiles();
    add_product();
    add_scores();
    add_softmax();
    add_mixing();
    add_finish();
    return std::move(plan_);
  }

 private:
  int64_t take(int64_t elements, arch::ElementType type) {
    const int64_t bytes = arch::round_up(elements * arch::element_bytes(type), 4);
    return std::exchange(plan_.scratchpad_end, plan_.scratchpad_end + bytes);
  }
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
  static LocalTile swung(LocalTile tile, Register::Number swing) {
    tile.address.reg = swing;
    return tile;
  }
  static LocalTile flag(Register::Number number) { return {reg(number), Type::index}; }

  [[nodiscard]] Axes row_axes(size_t last) const {
    return {attention_.query_axis, attention_.group_axis, last};
  }
  static Strides strides_of(const Access& access, const Axes& axes) {
    const std::vector<int64_t>& steps = access.address.steps;
    return {steps[axes[0]], steps[axes[1]], steps[axes[2]]};
  }

  /// Of a tile of a term of the score, which is 1 along an axis that the term is the same on.
  [[nodiscard]] Lengths lengths_of(int term) const {
    Lengths lengths = each_row(keys_);
    for (size_t side = 0; side < lengths.size(); ++side) {
      if (!contains(problem_.axes[term], row_axes(Attention::kKeyAxis)[side])) lengths[side] = 1;
    }
    return lengths;
  }
  LocalTile tile_for(int term, arch::ElementType type) {
    LocalTile tile{.type = type};
    int64_t elements = 1;
    const Lengths lengths = lengths_of(term);
    for (size_t side = 0; side < lengths.size(); elements *= lengths[side++].most) {
      tile.strides[side] = lengths[side].most > 1 ? elements : 0;
    }
    tile.address = take(elements, type);
    return tile;
  }

  Operand cursor(const Term& term) {
    Cursor added{term.access.buffer, term.access.address};
    const int64_t bytes = term.reads_memory() ? arch::element_bytes(chip_type(term.dtype)) : 1;
    added.place.offset *= bytes;
    for (int64_t& each : added.place.steps) each *= bytes;
    plan_.cursors.push_back(std::move(added));
    return reg(Register::first_cursor + std::ssize(plan_.cursors) - 1);
  }
  Transfer load(int term, const Axes& axes, const Lengths& lengths, const LocalTile& tile,
                Operand global) const {
    return {copy_operation(lengths, tile, global, strides_of(terms_[term].access, axes)),
            problem_.in_dram[term]};
  }
  [[nodiscard]] arch::ElementType type_of(int term) const { return chip_type(terms_[term].dtype); }

  /// Over `count` lines.
  [[nodiscard]] VectorOperation map(Length count, const LocalTile& out,
                                    const std::vector<LocalTile>& inputs,
                                    programs::Program program) const {
    return vector_operation(chip_, each_row(count), out, inputs, std::move(program));
  }

  /// These have two copies, `swing_bytes` apart.
  void place_doubled_tiles() {
    const int64_t keys = plan_.tiling.keys;
    const arch::ElementType key_type = type_of(terms_[attention_.product].arguments[0]);
    const arch::ElementType value_type = type_of(attention_.values);
    key_tile_ = {take(keys * problem_.depth(), key_type), key_type, {1, problem_.depth(), 0}};
    value_tile_ = {take(keys * problem_.width(), value_type), value_type, {1, keys, 0}};
    weights_ = key_lines(keys, value_type);
    step_total_ = lines(1);
    rescale_ = lines(1);
    for (const Stage& stage : problem_.stages) {
      for (const int term : stage.inputs) {
        if (terms_[term].kind != Term::Kind::load || tiles_.contains(term)) continue;
        const LocalTile& tile = tiles_[term] =
            swung(tile_for(term, type_of(term)), Register::swing);
        plan_.masks.push_back(load(term, row_axes(Attention::kKeyAxis), lengths_of(term), tile,
                                   cursor(terms_[term])));
      }
    }
    plan_.swing_bytes = plan_.scratchpad_end;
    plan_.scratchpad_end *= 2;
  }

  void add_product() {
    const int key = terms_[attention_.product].arguments[0];
    const int query = terms_[attention_.product].arguments[1];
    const int64_t depth = problem_.depth();
    const LocalTile queries = swung(lines(depth, type_of(query)), Register::query_swing);
    plan_.query_swing_bytes = take(depth * rows_, queries.type) - queries.address.constant;
    const LocalTile keys = swung(key_tile_, Register::swing);

    // The queries are loaded only in an item's first step. Their other copy is free whenever the
    // keys' is.
    plan_.queries = load(query, row_axes(Attention::kDepthAxis), each_row(depth), queries,
                         cursor(terms_[query]));
    plan_.queries.fields.size.back() = reg(Register::is_first);
    plan_.queries.fields.wait = Semaphore::keys_free;
    const Axes key_axes = {Attention::kDepthAxis, Attention::kKeyAxis, Attention::kNoAxis};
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
    tiles_[attention_.product] = {
        arch::kAccumulatorBase, Type::fp32, {1, plan_.tiling.queries, pitch_}};
  }

  void add_scores() {
    std::vector<size_t> product_readers;
    for (const Stage& stage : problem_.stages) {
      std::vector<LocalTile> inputs;
      for (const int term : stage.inputs) {
        if (!tiles_.contains(term)) {
          tiles_[term] = {cursor(terms_[term]), Type::index,
                          strides_of(terms_[term].access, row_axes(Attention::kKeyAxis))};
        }
        inputs.push_back(tiles_[term]);
        if (term == attention_.product) product_readers.push_back(plan_.scores.size());
      }
      const bool is_last = stage.term < 0;
      const bool is_real = !is_last && is_float(terms_[stage.term].dtype);
      const LocalTile& out = tiles_[stage.term] =
          is_last ? key_lines(keys_.most, type_of(attention_.score))
                  : tile_for(stage.term, is_real ? Type::fp32 : Type::int32);
      plan_.scores.push_back(vector_operation(
          chip_, is_last ? each_row(keys_) : lengths_of(stage.term), out, inputs, stage.program));
    }
    // A score whose mask is a constant may not read the product at all.
    if (product_readers.empty()) product_readers.push_back(0);
    plan_.scores[product_readers.front()].fields.wait = Semaphore::product_full;
    plan_.scores[product_readers.back()].fields.signal = Semaphore::product_free;
    if (plan_.masks.empty()) return;
    plan_.masks.front().fields.wait = Semaphore::mask_free;
    plan_.masks.back().fields.signal = Semaphore::mask_full;
    plan_.scores.front().fields.wait.constant |= Semaphore::mask_full;
    plan_.scores.back().fields.signal.constant |= Semaphore::mask_free;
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
    const LocalTile scores = tiles_[-1];
    const LocalTile step_largest = lines(1);
    reduce_keys(Reduction::fmax, step_largest, scores);

    const std::vector<LocalTile> inputs = {largest_, step_largest, flag(Register::is_first)};
    if (!is_one_step_) {
      plan_.softmax.push_back(
          map(1, swung(rescale_, Register::swing), inputs, programs::rescaling()));
    }
    plan_.softmax.push_back(map(1, largest_, inputs, programs::raise_maximum()));
    const LocalTile weights = swung(weights_, Register::swing);
    plan_.softmax.push_back(map(keys_, weights, {scores, repeated(largest_)}, programs::decay()));
    plan_.softmax.back().fields.signal = Semaphore::weights_full;
    reduce_keys(Reduction::fadd, swung(step_total_, Register::swing), weights);
  }

  void add_mixing() {
    const int64_t width = problem_.width();
    const Length keys(reg(Register::keys_before), keys_.most);
    const LocalTile values = swung(value_tile_, Register::swing_before);
    plan_.values =
        load(attention_.values, {Attention::kKeyAxis, attention_.value_axis, Attention::kNoAxis},
             {keys, width, 1}, values, reg(Register::values_before));
    plan_.values.fields.wait = Semaphore::values_free;
    plan_.values.fields.signal = Semaphore::values_full;
    sums_ = lines_at(arch::kAccumulatorBase + 4 * keys_.most * pitch_);
    total_ = swung(step_total_, Register::swing_before);
    // The weights need no `free`: the vector engine has taken this product before it refills them.
    plan_.mixing = {
        .wait = Semaphore::values_full | Semaphore::weights_full | Semaphore::mixed_free,
        .signal = Semaphore::values_free | Semaphore::mixed_full,
        .type = values.type,
        .a = values.address,
        .b = swung(weights_, Register::swing_before).address,
        .out = sums_.address,
        .n = rows_,
        .m = {width},
        .k = {keys.value},
        .a_m_stride = {keys_.most},
        .b_k_stride = {pitch_},
        .out_m_stride = {rows_}};
    if (is_one_step_) return;

    const auto add_to = [&](const LocalTile& running, const LocalTile& added, int64_t count) {
      const LocalTile rescale = repeated(swung(rescale_, Register::swing_before));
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
  }

  void add_finish() {
    if (plan_.tiling.parts > 1) add_merge();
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

  const AttentionProblem& problem_;
  const Attention& attention_;
  const Expression& terms_;
  const arch::ChipSpec& chip_;
  const int64_t rows_;
  const int64_t pitch_;
  const Length keys_;
  const bool is_one_step_;  // for each item, which then needs no running sums
  AttentionPlan plan_;
  std::map<int, LocalTile> tiles_;  // of the score's terms; the score itself is -1
  LocalTile key_tile_, value_tile_, weights_, step_total_, rescale_, largest_;
  LocalTile sums_, total_;  // where they are after the instructions so far
};

}  // namespace

AttentionPlan plan_attention(const AttentionProblem& problem, const AttentionTiling& tiling,
                             const arch::ChipSpec& chip) {
  return Planner(problem, tiling, chip).finish();
}

}  // namespace tilery::compiler
