#include "verify/trace.hpp"

#include <algorithm>

#include "tilery/arch/cache.hpp"
#include "verify/byte_difference.hpp"

namespace tilery::verify {
namespace {

using simulator::Completion;

uint64_t mix_bytes(uint64_t state, std::span<const std::byte> bytes) {
  return arch::hash({reinterpret_cast<const char*>(bytes.data()), bytes.size()}, state);
}

uint64_t placed_digest(const Completion& completion) {
  return mix(digest(completion, true), completion.site().pack());
}

std::pair<int, int> engine_of(const arch::Site& site) { return {site.core, site.unit}; }

}  // namespace

uint64_t mix(uint64_t state, uint64_t value) {
  return mix_bytes(state, std::as_bytes(std::span(&value, 1)));
}

uint64_t digest(const Completion& completion, bool with_bytes) {
  const arch::Instruction instruction = completion.instruction();
  uint64_t state = mix(0, static_cast<uint64_t>(instruction.opcode));
  for (const auto& [slot, operand] : instruction.settings) {
    state = mix(mix(state, slot), operand.constant);
  }
  for (const arch::LaneStep& step : instruction.program) {
    state = mix(mix(mix(state, static_cast<uint64_t>(step.op)), step.dst), step.immediate);
    for (const uint8_t source : step.source) state = mix(state, source);
  }
  if (!with_bytes) return state;
  completion.read([&](int64_t address, std::span<const std::byte> bytes) {
    state = mix_bytes(mix(state, address), bytes);
  });
  return state;
}

Trace::Snapshot::Snapshot(const Completion& completion)
    : site(completion.site()), instruction(completion.instruction()) {
  completion.read([&](int64_t address, std::span<const std::byte> piece) {
    if (runs.empty() || runs.back().first + runs.back().second != address) {
      runs.emplace_back(address, 0);
    }
    runs.back().second += std::ssize(piece);
    bytes.insert(bytes.end(), piece.begin(), piece.end());
  });
}

void Trace::record(const Completion& completion) {
  streams_[engine_of(completion.site())].digests.push_back(placed_digest(completion));
  ++recorded_;
}

void Trace::check(const Completion& completion) {
  ++checked_;
  if (rtl_) return;
  Stream& stream = streams_[engine_of(completion.site())];
  const bool is_extra = stream.checked == stream.digests.size();
  if (is_extra && allows_more_) return;
  if (is_extra || stream.digests[stream.checked] != placed_digest(completion)) {
    rtl_.emplace(completion);
  } else {
    ++stream.checked;
    ++agreed_;
  }
}

bool Trace::is_unfinished() const { return agreed_ < recorded_; }

void Trace::recall(const Completion& completion, int64_t running) {
  const EngineId engine = engine_of(completion.site());
  if (sim_ || (rtl_ && engine != engine_of(rtl_->site))) return;
  Stream& stream = streams_[engine];
  if (stream.recalled++ == stream.checked) {
    sim_.emplace(completion);
    running_ = running;
  } else {
    ++executions_[completion.site().pack()];
  }
}

void Trace::describe(const Part& part, Mismatch& mismatch) const {
  const auto& either = sim_ ? sim_ : rtl_;
  if (!either) return;
  const arch::Site site = either->site;
  const auto earlier = executions_.find(site.pack());
  Mismatch::Instruction named{.site = part.in_whole(site),
                              .execution = 1 + (earlier == executions_.end() ? 0 : earlier->second),
                              .sim = sim_ ? arch::disassemble(sim_->instruction) : "",
                              .rtl = rtl_ ? arch::disassemble(rtl_->instruction) : ""};
  if (const Executable::Kernel* kernel = part.code.kernel_at(site.core, site.word, running_)) {
    named.kernel = kernel->name;
    named.source = kernel->source;
  }
  mismatch.instruction = std::move(named);
  if (!rtl_) return;

  const bool is_same = sim_ && sim_->site == rtl_->site && sim_->runs == rtl_->runs &&
                       sim_->instruction == rtl_->instruction;
  mismatch.kind = is_same ? Mismatch::Kind::bytes : Mismatch::Kind::instruction;
  if (!is_same) return;
  Mismatch::Bytes bytes;
  for (const auto& [address, length] : sim_->runs) {
    add_difference(bytes, site.unit == arch::Engine::store, address,
                   std::span(sim_->bytes).subspan(bytes.compared, length),
                   std::span(rtl_->bytes).subspan(bytes.compared, length));
  }
  mismatch.bytes = std::move(bytes);
}

}  // namespace tilery::verify
