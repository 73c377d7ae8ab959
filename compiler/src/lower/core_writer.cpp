#include "lower/core_writer.hpp"

#include <algorithm>
#include <bit>
#include <set>

#include "kernel/collective.hpp"
#include "tilery/arch/error.hpp"
#include "tilery/arch/invariant.hpp"

namespace tilery::compiler {
namespace {

using arch::Engine;
using arch::Opcode;
using tile::Operand;

// Room for skipping prefetched tiles, and for the cores that are not tried: an operand takes a word
// only if it is not 0.
constexpr CodeSize kSpare = {.registers = 2, .loop_words = 16, .nesting = 1};

}  // namespace

CoreWriter::CoreWriter(const Phase& phase, int64_t worker, std::span<const Buffer> buffers,
                       const arch::ChipSpec& chip)
    : phase_(phase), core_(phase.program, worker, buffers), layout_(core_, phase.placement, chip) {
  // What other cores signal comes first, so that it has the same number on each.
  int64_t rings = arch::kSharedSramBase + phase.kernel.spare_sram.place;
  for (const tile::Op& op : phase.program.ops) {
    if ((op.loops & core_.empty) == 0) ops_.push_back(&op);
    if (op.sends && arrived_ == 0) arrived_ = core_.take_semaphores();
    if (op.engine == Engine::matrix && first_matmul_ == nullptr) first_matmul_ = &op;
    const tile::Multicast& multicast = op.multicast;
    if (multicast.is_direct()) multicasts_.try_emplace(&op, core_, op, layout_.tiles[op.writes]);
    if (!multicast.has_ring()) continue;
    rings_.try_emplace(&op, core_, op, layout_.slices.at(op.writes), rings, chip);
    rings += multicast.slot_bytes * multicast.slots * (phase.program.cores / multicast.sharers);
  }
  protocol_.emplace(core_, layout_, ops_);
}

void CoreWriter::write_prefetch(ProgramBuilder& code, int64_t begin, int64_t end) {
  Steps steps;
  add_prefetch(true, steps, begin, end);
  if (!steps.list.empty()) core_.encode(steps, code);
}

// A product that scatters for it must hear the others' announcements too.
bool CoreWriter::announces(const tile::Op& op) const {
  return op.message && op.message->kind == tile::Message::ready &&
         (!op.message->waits || is_scattered_already(phase_.kernel));
}

void CoreWriter::write_announcement(ProgramBuilder& code) {
  std::erase_if(ops_, [&](const tile::Op* op) { return !announces(*op); });
  add_body(ops_, 0);
  if (!ops_.empty()) core_.encode(steps_, code);
}

CodeSize CoreWriter::write(ProgramBuilder& code, const Meanwhile& meanwhile) {
  const Steps first_values = meanwhile ? core_.first_values() : Steps();
  present(protocol_).begin(steps_);
  // These need not wait for any read.
  core_.encode(std::exchange(steps_, {}), code);
  std::vector<const tile::Op*> ops = ops_;
  std::erase_if(ops, [&](const tile::Op* op) { return announces(*op); });
  // Lanes that multiply weights first prepare their vector, while the rest of those arrive.
  if (phase_.placement.op >= 0 && !phase_.program.uses(Engine::matrix)) {
    std::erase_if(ops, [&](const tile::Op* op) {
      const bool goes_first = op->engine == Engine::load && op->loops == 0 && !op->is_packed &&
                              std::get<tile::Copy>(op->fields).indexed == tile::Operand(0);
      if (goes_first) add_op(*op, steps_);
      return goes_first;
    });
  }
  add_prefetch(false, steps_);
  start_multicasts();
  pipeline(ops);
  Ops rest = ops;
  for (size_t i = 0; meanwhile && i < rest.size();) {
    const int64_t idle = rest[i++]->idle_after;
    if (idle == 0) continue;
    add_body(rest.first(i), 0);
    rest = rest.subspan(std::exchange(i, 0));
    core_.encode(std::exchange(steps_, first_values), code);
    meanwhile(idle);
  }
  add_body(rest, 0);
  present(protocol_).end(steps_);
  return core_.encode(steps_, code);
}

void CoreWriter::add_prefetch(bool is_early, Steps& steps, int64_t begin, int64_t end) {
  const TilePlacement& placement = phase_.placement;
  if (placement.op < 0) return;
  const tile::Op& op = phase_.program.ops[placement.op];
  const auto& whole = std::get<tile::Copy>(op.fields);
  const Slots& slots =
      op.multicast.has_ring() ? layout_.slices.at(op.writes) : layout_.tiles[op.writes];
  Handshake each = is_early ? Handshake{} : present(protocol_).of(op);
  int64_t start = 0;
  int64_t offset = 0;
  int64_t elements = phase_.program.scalars.first(whole.size[0]);
  if (op.multicast.is_direct()) {
    const MulticastWriter& multicast = multicasts_.at(&op);
    if (multicast.slice.length == 0) return;
    start = multicast.slice.start;
    offset = multicast.slice.offset;
    elements = multicast.slice.length;
    if (!is_early) each.signal = multicast.fetched;
  } else if (op.multicast.has_ring()) {
    const RingWriter& ring = rings_.at(&op);
    start = ring.slice().start;
    elements = ring.slice().length;
    if (!is_early) each = {0, ring.fetched};
  }

  const int64_t bytes = arch::element_bytes(whole.type.constant);
  for (int64_t fill = 0; fill < slots.prefetched; ++fill) {
    const auto within_fill = [&](int64_t byte) {
      return std::clamp<int64_t>(std::min(byte, placement.early_bytes) / bytes - fill * elements, 0,
                                 elements);
    };
    const int64_t skipped = within_fill(is_early ? begin : end);
    const int64_t count = (is_early ? within_fill(end) : elements) - skipped;
    if (count == 0) {
      if (!is_early) steps.sync({each.wait, each.signal, Engine::load});
      continue;
    }
    const Operand global = core_.in_iteration(op.loops & ~op.kept, fill)(whole.global);
    steps.add(Opcode::load, tile::Copy{.wait = each.wait,
                                       .signal = each.signal,
                                       .type = whole.type,
                                       .global = global + (start + skipped) * bytes,
                                       .local = slots.at(fill) + offset + skipped * bytes,
                                       .size = {count},
                                       .global_stride = {1},
                                       .local_stride = {1}});
  }
}

void CoreWriter::start_multicasts() {
  int64_t lead = 0;
  for (const tile::Op* op : ops_) {
    if (op->multicast.sharers > 0) lead = std::max(lead, op->multicast.lead);
  }
  for (const auto& [op, multicast] : multicasts_) multicast.begin(steps_);
  if (lead == 0) return;
  const size_t axis = phase_.program.axes.size();
  core_.scalars.bound(axis, lead);
  const Operand number = lead > 1 ? core_.scalars.along(axis) : 0;
  steps_.within({lead, static_cast<int>(axis)}, [&] {
    for (auto& [op, ring] : rings_) ring.fetch(number, steps_);
    for (const MulticastWriter::Stage stage : MulticastWriter::kStages) {
      for (auto& each : multicasts_) {
        const tile::Op& op = *each.first;
        steps_.within({core_.scalars.less(number, op.multicast.lead)},
                      [&] { each.second.add(stage, number, present(protocol_).of(op), steps_); });
      }
    }
  });
}

// Operands of one loop go through each stage together, so that they wait for the network once. What
// goes together, and in what order, depends on no core's own counts, or sharers could deadlock.
void CoreWriter::add_multicasts(AxisSet open, bool after_matmul) {
  std::map<int, std::vector<const tile::Op*>> by_depth;
  for (const auto& [op, multicast] : multicasts_) {
    // The arrays get their work first, since a multicast can fill the store engine's queue.
    const bool follows_matmul = op->multicast.lead > 0 && op->loops == first_matmul_->loops;
    if (loops_of(*op) == open && follows_matmul == after_matmul)
      by_depth[std::popcount(op->loops)].push_back(op);
  }
  for (const auto& [depth, together] : by_depth) {
    for (const MulticastWriter::Stage stage : MulticastWriter::kStages) {
      for (const tile::Op* op : together) {
        MulticastWriter& multicast = multicasts_.at(op);
        const Operand number = core_.iteration(multicast.slice.loops()) + op->multicast.lead;
        steps_.within({core_.in_first(op->kept, 1)},
                      [&] { multicast.add(stage, number, present(protocol_).of(*op), steps_); });
      }
    }
  }
}

void CoreWriter::add_body(Ops ops, AxisSet open) {
  for (auto& each : rings_) {
    const tile::Op& op = *each.first;
    RingWriter& ring = each.second;
    if (loops_of(op) != open) continue;
    steps_.within({core_.in_first(op.kept, 1)}, [&] {
      ring.fetch(core_.iteration(ring.slice().loops()) + op.multicast.lead, steps_);
    });
  }
  add_multicasts(open, false);
  // The arrays get their next work before the sequencer can stall on the lanes' queue.
  if (open == pipelined_ && std::ranges::count(ops, Engine::matrix, &tile::Op::engine) == 0)
    add_lagging(&Lagging::products);
  while (!ops.empty()) {
    const AxisSet inner = loops_of(*ops.front()) & ~open;
    if (inner == 0) {
      add_op(*ops.front(), steps_);
      if (ops.front() == first_matmul_) add_multicasts(open, true);
      if (open == pipelined_ && ops.front()->engine == Engine::matrix)
        add_lagging(&Lagging::products);
      ops = ops.subspan(1);
      continue;
    }
    const size_t axis = *std::ranges::find_if(phase_.program.nesting,
                                              [&](size_t each) { return contains(inner, each); });
    const auto end =
        std::ranges::find_if(ops, [&](const tile::Op* op) { return !contains(op->loops, axis); });
    steps_.within({core_.counts[axis], static_cast<int>(axis)},
                  [&] { add_body({ops.begin(), end}, open | only(axis)); });
    if (open == 0 && contains(pipelined_, axis)) {
      for (int least = 1; least <= tile::Op::kMaxLag; ++least) {
        add_lagging(&Lagging::products, least);
        add_lagging(&Lagging::rest, least);
        pass_on_scalars(least + 1);
      }
    }
    ops = {end, ops.end()};
  }
  if (open == pipelined_) {
    add_lagging(&Lagging::rest);
    pass_on_scalars();
  }
  layout_.rotate(open, steps_);
}

void CoreWriter::add_lagging(Steps Lagging::* part, int least) {
  for (int lag = least; lag <= tile::Op::kMaxLag; ++lag) steps_.append(lagging_[lag - 1].*part);
}

void CoreWriter::pass_on_scalars(int least) {
  for (int lag = tile::Op::kMaxLag; lag >= least; --lag) {
    for (const auto& [scalar, variable] : lagging_[lag - 1].delays) {
      core_.set(steps_, variable, scalar == 0 ? 1 : arch::reg(scalar));
    }
  }
}

void CoreWriter::add_op(const tile::Op& op, Steps& steps) {
  if (const auto& message = op.message) {
    const int64_t mask = int64_t{1} << message->kind;
    return steps.sync({.wait = message->waits ? mask : 0,
                       .signal = message->waits ? 0 : mask,
                       .engine = op.engine,
                       .chip = core_.bind(message->chip)});
  }
  const Handshake handshake = present(protocol_).of(op);
  const auto bound = [&](const auto& fields) {
    auto own = tile::map_fields<Operand>(fields, [this](Operand x) { return core_.bind(x); });
    own.wait = handshake.wait;
    own.signal = handshake.signal;
    return own;
  };
  if (const auto* matmul = std::get_if<tile::Matmul>(&op.fields)) {
    return steps.add(Opcode::matmul, bound(*matmul));
  }
  if (const auto* vector = std::get_if<tile::Vector>(&op.fields)) {
    return steps.add(Opcode::vector, bound(*vector), op.program);
  }
  tile::Copy copy = bound(std::get<tile::Copy>(op.fields));
  if (op.engine == Engine::load) return add_load(op, copy, steps);
  steps.add(Opcode::store, copy);
  if (!op.sends) return;
  steps.sync({.signal = arrived_,
              .engine = Engine::store,
              .scope = arch::Scope::one,
              .core = core_.bind(op.sends->core)});
}

void CoreWriter::add_load(const tile::Op& op, tile::Copy copy, Steps& steps) {
  if (op.receives > 1) steps.sync({.wait = arrived_, .engine = Engine::load, .take = op.receives});
  if (op.receives == 1) copy.wait = copy.wait + arrived_;
  if (op.writes < 0) return steps.add(Opcode::load, copy);
  if (op.multicast.is_direct()) return;
  if (const auto ring = rings_.find(&op); ring != rings_.end()) {
    const Operand signal = copy.signal;
    copy = ring->second.gather(copy.wait);
    copy.signal = signal;
  }
  const int64_t prefetched = layout_.tiles[op.writes].prefetched;
  const Operand is_due =
      prefetched > 0 ? core_.scalars.less(prefetched - 1, core_.iteration(op.loops & ~op.kept)) : 1;
  steps.within({core_.in_first(phase_.program.tiles[op.writes].kept, 1)},
               [&] { steps.within({is_due}, [&] { steps.add(Opcode::load, copy); }); });
}

void CoreWriter::pipeline(std::vector<const tile::Op*>& ops) {
  // Outside every loop there is no iteration to lag behind.
  const auto lagging = std::ranges::stable_partition(
      ops, [&](const tile::Op* op) { return op->lag == 0 || loops_of(*op) == 0; });
  for (const tile::Op* op : lagging) pipelined_ |= loops_of(*op);
  for (auto op = lagging.begin(); op != lagging.end(); ++op) {
    // One that follows an inner loop is run from that loop, after its last iteration.
    const AxisSet after = pipelined_ & ~(*op)->loops;
    const int lag = (*op)->lag;
    const Operand guard = delay(after == 0 ? 0 : core_.in_last(after, 1).reg, lag);
    Steps own;
    add_op(**op, own);
    for (Step& step : own.list) {
      for (Scope& scope : step.scopes) scope.count = delayed(scope.count, lag);
      for (auto& setting : step.instruction.settings)
        setting.operand = delayed(setting.operand, lag);
    }
    const bool precedes_product = std::any_of(op, lagging.end(), [&](const tile::Op* each) {
      return each->lag == lag && each->engine == Engine::matrix;
    });
    Steps& steps = precedes_product ? lagging_[lag - 1].products : lagging_[lag - 1].rest;
    steps.within({guard}, [&] { steps.append(own); });
  }
  ops.erase(lagging.begin(), lagging.end());
}

Operand CoreWriter::delay(int64_t scalar, int lag) {
  if (lag > 1) scalar = delay(scalar, lag - 1).reg;
  const auto [entry, is_new] = lagging_[lag - 1].delays.try_emplace(scalar);
  if (is_new) entry->second = core_.variable(0);
  return entry->second;
}

bool fits_sequencer(const Phase& phase, const arch::ChipSpec& chip) {
  if (phase.kernel.custom || phase.kernel.bracket) return true;
  try {
    // The last core has a nest's longest loops and all its ragged edges.
    return std::ranges::all_of(std::set{int64_t{0}, phase.program.cores - 1}, [&](int64_t worker) {
      ProgramBuilder code;
      const CodeSize size = CoreWriter(phase, worker, {}, chip).write(code);
      return size.registers + kSpare.registers <= arch::kScalarRegisters &&
             (size.loop_words + kSpare.loop_words) * arch::kWordBytes <=
                 chip.core.instruction_buffer &&
             size.nesting + kSpare.nesting <= arch::kLoopDepth;
    });
  } catch (const Error&) {
    return false;
  }
}

}  // namespace tilery::compiler
