#include "schedule/attention/emit.hpp"

#include <algorithm>
#include <bit>

#include "tilery/arch/numbers.hpp"
#include "tilery/compiler/executable.hpp"

namespace tilery::compiler {
namespace {

using arch::Engine;
using arch::Operand;
using arch::reg;
using Op = arch::ScalarOp;
using Register = AttentionRegister;
using Semaphore = AttentionSemaphore;

/// The instructions come in an order that would also work with no overlap at all, so that queues of
/// any depth cannot deadlock.
class CoreWriter {
 public:
  CoreWriter(const AttentionProblem& problem, const AttentionPlan& plan, int64_t core,
             int64_t cores, const std::vector<Buffer>& buffers, ProgramBuilder& code)
      : problem_(problem),
        plan_(plan),
        tiling_(plan.tiling),
        core_(core),
        cores_(cores),
        buffers_(buffers),
        code_(code),
        next_register_(Register::first_cursor + std::ssize(plan.cursors)) {}

  SequencerNeeds write() {
    for (const Cursor& cursor : plan_.cursors) bases_.push_back(address_of(cursor.buffer));
    const int64_t doubled = Semaphore::keys_free | Semaphore::values_free |
                            (plan_.masks.empty() ? 0 : Semaphore::mask_free);
    const int64_t single = Semaphore::product_free | Semaphore::mixed_free | Semaphore::output_free;
    code_.sync({.signal = doubled, .engine = Engine::load, .give = 2});
    code_.sync({.signal = single, .engine = Engine::load});
    for (const Operand zero :
         {reg(Register::ping_pong), reg(Register::query_ping_pong), has_back_}) {
      set(zero, 0);
    }
    const std::vector<Operand> shifts = read_shifts();
    const int64_t loop_words = write_items(shifts);
    write_mixing();
    write_update();
    if (tiling_.parts > 1) write_merge(shifts);
    code_.sync({.wait = doubled, .engine = Engine::store, .take = 2});
    code_.sync({.wait = single, .engine = Engine::store});
    return {next_register_, loop_words};
  }

 private:
  Operand take() { return reg(std::min<int64_t>(next_register_++, arch::kScalarRegisters - 1)); }
  void set(Operand to, Operand value) { code_.set(static_cast<int>(to.reg), value); }
  /// `to = op(a, b) + c`, which it returns.
  Operand put(Operand to, Op::Code op, Operand a, Operand b, Operand c = 0) {
    code_.scalar({op, to.reg, a, b, c});
    return to;
  }
  /// Rounds down, for a dividend from 0 to 2^30.
  Operand divide(Operand to, Operand dividend, int64_t divisor) {
    const auto unsigned_divisor = static_cast<uint64_t>(divisor);
    const auto bits = static_cast<int64_t>(std::bit_width(unsigned_divisor - 1));
    if (std::has_single_bit(unsigned_divisor)) return put(to, Op::shift_right, dividend, bits);
    put(to, Op::mul, dividend, arch::ceil_div(int64_t{1} << (30 + bits), divisor));
    return put(to, Op::shift_right, to, 30 + bits);
  }
  void write(const std::vector<VectorOperation>& operations) {
    for (const VectorOperation& each : operations) code_.vector(each.fields, each.program);
  }

  Operand address_of(int buffer) {
    if (buffer < 0) return 0;
    const Buffer& held = buffers_[buffer];
    switch (held.home) {
      case Buffer::Home::workspace: return reg(Executable::kWorkspaceRegister) + held.place;
      case Buffer::Home::prepared: return reg(Executable::kPreparedRegister) + held.place;
      case Buffer::Home::shared_sram: return arch::kSharedSramBase + held.place;
      case Buffer::Home::argument: break;
    }
    const Operand address = take();
    code_.read({.dst = address.reg, .address = reg(Executable::kTableRegister) + 8 * held.place});
    return address;
  }
  Operand address_of_term(int term) {
    return address_of(problem_.kernel.expression[term].access.buffer);
  }

  /// What each bound adds to its key.
  std::vector<Operand> read_shifts() {
    std::vector<Operand> shifts;
    int64_t wait = Semaphore::may_read;
    for (const KeyBound& bound : problem_.attention.bounds) {
      const Operand shift = shifts.emplace_back(bound.shift < 0 ? 0 : take());
      if (bound.shift < 0) continue;
      const Operand address = address_of_term(bound.shift);
      if (wait != 0) code_.sync({.signal = wait, .engine = Engine::load});
      code_.read(
          {.wait = std::exchange(wait, 0), .dst = shift.reg, .address = address, .bytes = 4});
      const Operand below_span = shift - (KeyBound::kTag + 2 * bound.span);
      put(spare_, Op::less, below_span, 1);
      put(other_, Op::less, KeyBound::kTag - 1, shift);
      put(spare_, Op::bit_and, spare_, other_);
      put(shift, Op::mul, spare_, below_span, bound.span);
      if (!bound.is_upper) put(shift, Op::sub, 0, shift);
    }
    return shifts;
  }

  /// Returns the loop's words.
  int64_t write_items(const std::vector<Operand>& shifts) {
    const int64_t items = count_items(problem_, tiling_);
    const int64_t takers = cores_ / tiling_.parts;
    const int64_t taker = core_ / tiling_.parts;
    const int64_t rounds = items / takers;
    const Operand item = take();
    const Operand stride = take();
    set(item, taker);
    set(stride, zigzag_item(taker, takers, 1) - taker);
    const int64_t start = code_.words();
    code_.loop(rounds + (zigzag_item(taker, takers, rounds) < items ? 1 : 0), {}, [&] {
      const std::vector<std::pair<ItemAxis, Operand>> place = write_place(item);
      write_key_range(shifts);
      write_cursors(place);
      write_steps();
      if (tiling_.parts == 1) write_check(shifts);
      put(item, Op::add, item, stride);
      put(stride, Op::sub, 2 * takers, stride);
    });
    return code_.words() - start;
  }

  /// The item's tile number along each axis, but for the queries, where it is the first query.
  std::vector<std::pair<ItemAxis, Operand>> write_place(Operand item) {
    const std::vector<ItemAxis> axes = item_axes(problem_, tiling_);
    std::vector<std::pair<ItemAxis, Operand>> place;
    rows_ = tiling_.queries;
    Operand rest = item;
    for (ItemAxis each : axes) {
      Operand number = rest;
      if (place.size() + 1 < axes.size()) {
        rest = divide(place.size() % 2 == 0 ? spare_ : other_, rest, each.count);
        number = put(take(), Op::mul, rest, -each.count, number);
      }
      if (each.axis == problem_.attention.query_axis) {
        const Operand end = put(take(), Op::mul, number, -each.size, problem_.queries());
        number = first_query_ = put(take(), Op::max, end - each.size, 0);
        if (problem_.queries() % each.size != 0) rows_ = put(end, Op::sub, end, number);
        each.size = 1;
      } else if (place.size() + 1 == axes.size() && rest != item) {
        number = put(take(), Op::add, rest, 0);
      }
      place.emplace_back(each, number);
    }
    return place;
  }

  /// As `key_range` does, then this core's part of that. Leaves `begin_` and `left_`.
  void write_key_range(const std::vector<Operand>& shifts) {
    const int64_t granule = plan_.granule;
    const std::vector<KeyBound>& bounds = problem_.attention.bounds;
    if (bounds.empty() && tiling_.parts == 1) {
      set(left_, problem_.keys());
      return;
    }
    const Operand first = take();
    Operand begin = 0;
    Operand end = problem_.keys();
    for (size_t i = 0; i < bounds.size(); ++i) {
      put(spare_, Op::mul, first_query_, bounds[i].slope,
          shifts[i] + tile_offset(bounds[i], tiling_));
      if (bounds[i].is_upper) {
        end = put(left_, Op::min, end, spare_);
      } else {
        begin = put(first, Op::max, begin, spare_);
      }
    }
    const int64_t least = granule * tiling_.parts;
    end = put(left_, Op::max, end, least, granule - 1);
    if (granule > 1) put(left_, Op::bit_and, left_, -granule);
    if (begin.reg != 0) {
      put(first, Op::min, first, end - least);
      if (granule > 1) put(first, Op::bit_and, first, -granule);
      put(left_, Op::sub, left_, first);
    }
    if (tiling_.parts > 1) {
      // Parts differ by a granule at most, and the first ones have the more.
      const int64_t part = core_ % tiling_.parts;
      divide(left_, left_, granule);
      const Operand each = divide(spare_, left_, tiling_.parts);
      const Operand extra = put(other_, Op::mul, each, -tiling_.parts, left_);
      put(left_, Op::less, part, extra, each);
      put(left_, Op::mul, left_, granule);
      put(other_, Op::min, extra, part);
      put(other_, Op::mul, each, part, other_);
      begin = put(first, Op::mul, other_, granule, begin);
    }
    begin_ = begin;
  }

  static Operand cursor(size_t number) {
    return reg(Register::first_cursor + static_cast<int64_t>(number));
  }

  void write_cursors(std::vector<std::pair<ItemAxis, Operand>> place) {
    if (begin_.reg != 0) place.emplace_back(ItemAxis{Attention::kKeyAxis}, begin_);
    for (size_t i = 0; i < plan_.cursors.size(); ++i) {
      const AffineIndex& index = plan_.cursors[i].place;
      Operand sum = bases_[i] + index.offset;
      for (const auto& [along, number] : place) {
        const int64_t step = index.steps[along.axis] * along.size;
        if (step != 0) sum = put(cursor(i), Op::mul, number, step, sum);
      }
      if (sum != cursor(i)) set(cursor(i), sum);
    }
  }

  void write_steps() {
    std::vector<Operand> steps = {left_ - tiling_.keys};
    Operand count = 1;
    if (tiling_.keys < problem_.keys()) {
      count = divide(spare_, left_ + (tiling_.keys - 1), tiling_.keys);
      for (size_t i = 0; i < plan_.cursors.size(); ++i) {
        const int64_t step = plan_.cursors[i].place.steps[Attention::kKeyAxis] * tiling_.keys;
        if (step != 0) steps.push_back(cursor(i) + step);
      }
    }
    const Operand query_ping_pong = reg(Register::query_ping_pong);
    put(query_ping_pong, Op::sub, plan_.query_ping_pong_bytes, query_ping_pong);
    set(reg(Register::is_first), 1);
    code_.loop(count, steps, [&] { write_step(); });
  }

  void write_step() {
    const Operand keys = put(reg(Register::keys), Op::min, left_, tiling_.keys);
    if (plan_.key_unit > 1) divide(keys, keys, plan_.key_unit);
    if (plan_.key_length > 0) put(reg(Register::key_elements), Op::mul, keys, plan_.key_length);
    code_.load(plan_.queries.fields);
    code_.load(plan_.keys.fields);
    for (const Transfer& mask : plan_.masks) code_.load(mask.fields);
    code_.matmul(plan_.product);
    code_.loop(has_back_, {}, [&] { write_mixing(); });
    if (plan_.granule > plan_.key_unit) divide(reg(Register::granules), keys, plan_.granule);
    write(plan_.scores);
    write(plan_.softmax);
    code_.loop(has_back_, {}, [&] { write_update(); });

    set(has_back_, 1);
    put(is_last_before_, Op::less, left_, tiling_.keys + 1);
    set(reg(Register::keys_before), keys);
    set(reg(Register::is_first_before), reg(Register::is_first));
    set(reg(Register::ping_pong_before), reg(Register::ping_pong));
    set(reg(Register::values_before), cursor(AttentionPlan::kValueCursor));
    set(reg(Register::output_before), cursor(AttentionPlan::kOutputCursor));
    set(reg(Register::rows_before), rows_);
    set(reg(Register::is_first), 0);
    put(reg(Register::ping_pong), Op::sub, plan_.ping_pong_bytes, reg(Register::ping_pong));
  }

  void write_mixing() {
    code_.load(plan_.values.fields);
    code_.matmul(plan_.mixing);
  }

  void write_update() {
    write(plan_.update);
    if (tiling_.parts == 1) code_.loop(is_last_before_, {}, [&] { write_finish(); });
  }

  void write_check(const std::vector<Operand>& shifts) {
    for (VectorOperation check : plan_.check) {
      check.fields.in[1] = shifts.front();
      code_.vector(check.fields, check.program);
    }
  }

  void write_finish() {
    write(plan_.finish);
    code_.store(plan_.output.fields);
  }

  /// The first of an item's cores collects the others' states.
  void write_merge(const std::vector<Operand>& shifts) {
    const int64_t part = core_ % tiling_.parts;
    const int64_t bytes = 4 * plan_.state_elements;
    const Operand slot = address_of_term(problem_.attention.partials) + core_ * bytes;
    arch::CopyFields<Operand> copy{.global_stride = {1}, .local_stride = {1}};
    if (part > 0) {
      code_.sync({.signal = Semaphore::output_full, .engine = Engine::vector});
      copy.wait = Semaphore::output_full;
      copy.global = slot;
      copy.local = plan_.state;
      copy.size[0] = plan_.state_elements;
      code_.store(copy);
      code_.sync({.signal = Semaphore::part_stored,
                  .engine = Engine::store,
                  .scope = arch::Scope::one,
                  .core = core_ - part});
      return;
    }
    code_.sync({.wait = Semaphore::part_stored, .engine = Engine::load, .take = tiling_.parts - 1});
    copy.signal = Semaphore::parts_loaded;
    copy.global = slot + bytes;
    copy.local = plan_.state + bytes;
    copy.size[0] = plan_.state_elements * (tiling_.parts - 1);
    code_.load(copy);
    write(plan_.merge);
    write_check(shifts);
    write_finish();
  }

  const AttentionProblem& problem_;
  const AttentionPlan& plan_;
  const AttentionTiling& tiling_;
  const int64_t core_;
  const int64_t cores_;
  const std::vector<Buffer>& buffers_;
  ProgramBuilder& code_;
  int64_t next_register_;
  const Operand spare_ = take();
  const Operand other_ = take();
  const Operand left_ = take();      // of the item's keys
  const Operand has_back_ = take();  // 0 in the core's first step
  const Operand is_last_before_ = take();
  Operand first_query_;
  Operand rows_;                // how many of the item's queries are stored
  Operand begin_;               // the item's first key
  std::vector<Operand> bases_;  // of each cursor
};

}  // namespace

int64_t working_cores(const AttentionProblem& problem, const AttentionTiling& tiling,
                      const arch::ChipSpec& chip) {
  return std::min(count_items(problem, tiling) * tiling.parts, chip.core.count);
}

SequencerNeeds write_attention(const AttentionProblem& problem, const AttentionPlan& plan,
                               int64_t core, int64_t cores, const std::vector<Buffer>& buffers,
                               ProgramBuilder& code) {
  return CoreWriter(problem, plan, core, cores, buffers, code).write();
}

}  // namespace tilery::compiler
