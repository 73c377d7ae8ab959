#include "rtl/ordered_code.hpp"

#include <utility>

namespace tilery::testing {
namespace {

using arch::kEngines;
using arch::Opcode;

constexpr int kWaitSlot = 0;
constexpr int kSignalSlot = 1;
constexpr int kReadSemaphore = kEngines * kEngines;
constexpr int kFirstMeeting = kReadSemaphore + 1;

}  // namespace

int64_t OrderedCode::semaphore(int number) const {
  return int64_t{1} << (number + rotation_) % arch::kSemaphores;
}

int64_t OrderedCode::between(int giver, int taker) const {
  return giver == taker ? 0 : semaphore(giver * kEngines + taker);
}

void OrderedCode::queue(int engine, Opcode opcode, std::vector<arch::Operand> slots,
                        const Accesses& accesses, std::vector<arch::LaneStep> steps) {
  for (int other = 0; other < kEngines; ++other) {
    size_t needed = 0;
    for (const int64_t region : accesses.reads) {
      needed = std::max(needed, last_write_[region][other]);
    }
    for (const int64_t region : accesses.writes) {
      needed = std::max({needed, last_write_[region][other], last_read_[region][other]});
    }
    if (needed <= waited_[engine][other]) continue;
    waited_[engine][other] = needed;
    pending_[needed - 1].slots[kSignalSlot].constant |= between(other, engine);
    slots[kWaitSlot].constant |= between(other, engine);
  }
  pending_.push_back({opcode, std::move(slots), std::move(steps)});
  for (const int64_t region : accesses.reads) last_read_[region][engine] = pending_.size();
  for (const int64_t region : accesses.writes) last_write_[region][engine] = pending_.size();
}

void OrderedCode::read(arch::ReadFields<arch::Operand> fields) {
  fields.wait = semaphore(kReadSemaphore);
  sync({.signal = fields.wait, .engine = Engine::store});
  add(Opcode::read, fields);
}

void OrderedCode::loop(arch::Operand count, const arch::EndFields<arch::Operand>& end,
                       const std::function<void()>& body) {
  barrier();
  const int64_t start = std::ssize(code_);
  body();
  barrier();
  Code tail;
  arch::encode(arch::make_instruction(Opcode::end, end), tail);
  const int64_t length = std::ssize(code_) - start + std::ssize(tail);
  Code head;
  arch::encode(arch::make_instruction(Opcode::loop, arch::LoopFields<arch::Operand>{count, length}),
               head);
  code_.insert(code_.begin() + start, head.begin(), head.end());
  code_.insert(code_.end(), tail.begin(), tail.end());
}

void OrderedCode::meet(int number, int64_t give, int engine, bool broadcast) {
  const int64_t mask = semaphore(kFirstMeeting + number);
  barrier();
  for (int core = 0; core < (broadcast ? 1 : chip_.core.count); ++core) {
    sync({.signal = mask,
          .engine = engine,
          .give = give,
          .scope = broadcast ? Scope::all : Scope::one,
          .core = core});
  }
  sync({.wait = mask, .engine = engine, .take = give * chip_.core.count});
  barrier();
}

void OrderedCode::barrier() {
  std::array<int64_t, kEngines> gives{};
  std::array<int64_t, kEngines> takes{};
  for (int giver = 0; giver < kEngines; ++giver) {
    for (int taker = 0; taker < kEngines; ++taker) {
      gives[giver] |= between(giver, taker);
      takes[taker] |= between(giver, taker);
    }
  }
  for (int e = 0; e < kEngines; ++e) sync({.signal = gives[e], .engine = e});
  for (int e = 0; e < kEngines; ++e) sync({.wait = takes[e], .engine = e});
  flush();
}

void OrderedCode::flush() {
  for (Pending& next : std::exchange(pending_, {})) {
    arch::Instruction instruction =
        arch::make_instruction(next.opcode, std::span<const arch::Operand>(next.slots));
    instruction.program = std::move(next.steps);
    arch::encode(instruction, code_);
  }
  last_read_.clear();
  last_write_.clear();
  waited_ = {};
}

Code OrderedCode::finish() {
  pending_.push_back({Opcode::halt});
  flush();
  return std::exchange(code_, {});
}

}  // namespace tilery::testing
