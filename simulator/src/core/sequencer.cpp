#include "core/sequencer.hpp"

#include <algorithm>
#include <cstring>
#include <utility>

#include "check/hardware_checks.hpp"
#include "tilery/arch/scalar.hpp"

namespace tilery::simulator {
namespace {

using arch::Counter;
using arch::FaultCode;
using arch::Opcode;
using arch::ScalarOp;

/// A slot holds the values from `least` to `least + span`, modulo 2^64.
struct Range {
  uint64_t least;
  uint64_t span;
};

std::vector<Range> ranges_of(Opcode opcode) {
  std::vector<Range> ranges;
  for (const arch::SlotInfo& slot : arch::find_opcode(static_cast<int>(opcode))->slots) {
    const uint64_t span = ~uint64_t{0} >> (64 - slot.bits);
    ranges.push_back({slot.is_signed ? ~(span / 2) : 0, span});
  }
  return ranges;
}

}  // namespace

Sequencer::Sequencer(CoreParts& core, Fetcher& fetcher, const Engines& engines, Cycle start,
                     const std::array<uint64_t, 3>& arguments)
    : Unit(core, arch::Site::kSequencer), fetcher_(fetcher), engines_(engines), ready_(start) {
  std::ranges::copy(arguments, registers_.begin() + 1);
  registers_[arch::kCoreNumberRegister] = core.number_on_chip();
  due_ = start;
}

void Sequencer::advance(Cycle now) {
  due_ = kNever;
  while (!halted_) {
    if (ready_ > now) {
      due_ = ready_;
      return;
    }
    if (current_ == nullptr) {
      if (!decode(now)) return;
    } else if (execute(now)) {
      ++core_.counters[Counter::instructions];
      current_ = nullptr;
      word_ = next_word_;
      fetcher_.release(holds_loop() ? held_loop_ : word_);
    } else {
      if (current_->opcode != Opcode::halt) stall_.cover(now, kNever);
      return;
    }
  }
}

void Sequencer::add_counters(Cycle now, arch::Counters& counters) const {
  counters[Counter::sequencer_busy] += busy_.until(now);
  counters[Counter::sequencer_stall] += stall_.until(now);
  counters[Counter::fetch_stall] += fetch_stall_.until(now);
}

bool Sequencer::await_words(int64_t end, Cycle now) {
  if (end > fetcher_.code_words()) {
    const arch::Word header = word_ < fetcher_.code_words() ? fetcher_[word_] : 0;
    throw Fault{FaultCode::illegal_instruction, static_cast<int64_t>(header)};
  }
  const Cycle arrival = fetcher_.demand(end);
  if (arrival <= now) return true;
  fetch_stall_.cover(now, kNever);
  due_ = arrival;
  return false;
}

inline bool Sequencer::decode(Cycle now) {
  move_to(word_);
  if (const int32_t index = holds_loop() ? decoded_at_[word_ - held_loop_] : -1; index >= 0) {
    current_ = &decoded_[index];
    next_word_ = word_ + current_->words();
    if (next_word_ > loops_.back().end) fail_loop();
  } else if (!decode_anew(now)) {
    return false;
  }
  const bool closes_loop = !loops_.empty() && next_word_ == loops_.back().end;
  if (closes_loop != (current_->opcode == Opcode::end)) fail_loop();
  ready_ = now + next_word_ - word_;
  busy_.cover(now, ready_);
  return true;
}

bool Sequencer::decode_anew(Cycle now) {
  if (!await_words(word_ + 1, now)) return false;
  const int64_t words = arch::instruction_words(fetcher_[word_]);
  next_word_ = word_ + words;
  if (!loops_.empty() && next_word_ > loops_.back().end) fail_loop();
  if (!await_words(next_word_, now)) return false;
  fetch_stall_.close(now);

  if (holds_loop()) {
    decoded_at_[word_ - held_loop_] = static_cast<int32_t>(decoded_.size());
  } else {
    decoded_.clear();
  }
  words_.resize(words);
  for (int64_t i = 0; i < words; ++i) words_[i] = fetcher_[word_ + i];
  std::optional<arch::Instruction> instruction = arch::decode(words_);
  if (!instruction) throw Fault{FaultCode::illegal_instruction, static_cast<int64_t>(words_[0])};
  current_ = &decoded_.emplace_back(std::move(*instruction));
  return true;
}

// As `arch::resolve`, but in place, and with the defaults and ranges worked out beforehand.
template <template <class> class Fields>
void Sequencer::resolve(Fields<int64_t>& defaults) const {
  static const std::vector<Range> kRanges = ranges_of(current_->opcode);
  auto* const slots = reinterpret_cast<std::byte*>(&defaults);
  for (const auto& [slot, operand] : current_->settings) {
    const uint64_t value =
        arch::scalar_result(ScalarOp::add, registers_[operand.reg], operand.constant);
    if (value - kRanges[slot].least > kRanges[slot].span) throw Fault{FaultCode::bad_operand, slot};
    std::memcpy(slots + slot * sizeof value, &value, sizeof value);
  }
}

template <template <class> class Fields>
Fields<int64_t> Sequencer::operands() const {
  Fields<int64_t> fields;
  resolve<Fields>(fields);
  return fields;
}

template <template <class> class Fields>
bool Sequencer::dispatch(int64_t engine, Cycle now) {
  Engine& target = *engines_[engine];
  held_by_ = target.is_full() ? &target : nullptr;
  if (held_by_ != nullptr) return false;
  if (target.was_full_in(now)) {
    due_ = ready_ = now + 1;
    return false;
  }
  stall_.close(now);
  Task& task = target.vacancy();
  resolve<Fields>(task.op.emplace<Fields<int64_t>>());
  task.program = current_->program;
  task.word = word_;
  task.after = waited_for_;
  target.push(now);
  return true;
}

bool Sequencer::execute(Cycle now) {
  switch (current_->opcode) {
    case Opcode::halt: return halt();
    case Opcode::read: return read(now);
    case Opcode::sync: return dispatch<arch::SyncFields>(operands<arch::SyncFields>().engine, now);
    case Opcode::mark: return dispatch<arch::MarkFields>(arch::Engine::load, now);
    case Opcode::load: return dispatch<arch::CopyFields>(arch::Engine::load, now);
    case Opcode::store: return dispatch<arch::CopyFields>(arch::Engine::store, now);
    case Opcode::matmul: return dispatch<arch::MatmulFields>(arch::Engine::matrix, now);
    case Opcode::vector: return dispatch<arch::VectorFields>(arch::Engine::vector, now);
    case Opcode::scalar: scalar(now); break;
    case Opcode::loop: begin_loop(now); break;
    case Opcode::end: end_loop(now); break;
  }
  return true;
}

bool Sequencer::halt() {
  halted_ = std::ranges::all_of(engines_, &Engine::is_idle);
  return halted_;
}

void Sequencer::set_register(int64_t number, int64_t value) {
  if (number != 0) registers_[number] = value;
}

void Sequencer::scalar(Cycle now) {
  const arch::Scalar op = operands<arch::ScalarFields>();
  validate(op);
  set_register(op.dst, static_cast<int64_t>(arch::scalar_result(op.op, op.a, op.b) +
                                            static_cast<uint64_t>(op.c)));
  if (op.op != ScalarOp::mul) return;
  ready_ = now + 1;
  stall_.cover(now, ready_);
}

bool Sequencer::read(Cycle now) {
  const arch::Read op = operands<arch::ReadFields>();
  if (!try_take(op.wait, 1)) return false;
  races_.begin_instruction(site());
  races_.read(core_.global_accesses[core_.place_of()], validate(core_.chip, op));
  waited_for_ = races_.release();

  int64_t value = 0;
  ready_ = core_.global.read(now + 1, op.address, reinterpret_cast<std::byte*>(&value), op.bytes);
  if (op.bytes == 4 && detail() == Detail::unknown) {
    const auto& draw = core_.options.draw;
    value = draw ? draw(core_.place_of(), core_.number_on_chip(), word_, op.address) : 0;
    if (value != 0) ++core_.counters[Counter::drawn_indices];
  }
  set_register(op.dst, op.bytes == 4 ? static_cast<int32_t>(value) : value);
  stall_.close(now);
  stall_.cover(now, ready_);
  return true;
}

int64_t Sequencer::fetch_stop() const {
  if (loops_.empty()) return fetcher_.code_words();
  const Loop& loop = loops_.back();
  return !loop.fits && loop.remaining > 1 ? loop.end : loop.outer_stop;
}

void Sequencer::begin_loop(Cycle now) {
  const arch::Loop op = operands<arch::LoopFields>();
  const int64_t end = next_word_ + op.length;
  const int64_t limit = loops_.empty() ? fetcher_.code_words() : loops_.back().end - 1;
  if (op.length == 0 || end > limit || loops_.size() == arch::kLoopDepth) {
    throw Fault{FaultCode::bad_loop, op.length};
  }
  const bool fits = end - word_ <= fetcher_.capacity();
  if (op.count <= 0) {
    next_word_ = end;
    ready_ = now + 1;  // the word that was read ahead is the wrong one
    fetch_stall_.cover(now, ready_);
    if (!fits) fetcher_.restart(end, now);
    return;
  }
  if (fits && !holds_loop()) {
    held_loop_ = word_;
    decoded_at_.assign(end - word_, -1);
  }
  loops_.push_back({next_word_, end, op.count, fits, fetch_stop()});
  fetcher_.stop_at(fetch_stop());
}

void Sequencer::end_loop(Cycle now) {
  for (const auto& [slot, operand] : current_->settings) {
    const uint64_t sum =
        arch::scalar_result(ScalarOp::add, registers_[operand.reg], operand.constant);
    set_register(operand.reg, static_cast<int64_t>(sum));
  }
  Loop& loop = loops_.back();
  if (--loop.remaining == 0) return loops_.pop_back();
  next_word_ = loop.body;
  if (loop.fits) return;
  fetcher_.restart(loop.body, now);
  fetcher_.stop_at(fetch_stop());
}

void Sequencer::fail_loop() const {
  throw Fault{FaultCode::bad_loop, loops_.empty() ? 0 : loops_.back().end - loops_.back().body};
}

}  // namespace tilery::simulator
