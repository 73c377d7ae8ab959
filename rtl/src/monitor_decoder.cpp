#include "monitor_decoder.hpp"

#include <utility>

namespace tilery::rtl {

void TraceDecoder::add(int64_t offset, arch::Word word, int64_t value) {
  if (words_left_ == 0) {
    start_ = offset;
    words_left_ = arch::instruction_words(word);
    words_.clear();
    values_.clear();
  }
  --words_left_;
  words_.push_back(word);
  values_.push_back(value);
}

std::optional<TracedInstruction> TraceDecoder::instruction() const {
  std::optional<arch::Instruction> decoded = arch::decode(words_);
  if (!decoded) return {};
  const auto slots = arch::find_opcode(static_cast<int>(decoded->opcode))->slots;
  TracedInstruction traced{decoded->opcode, start_, {}, std::move(decoded->program)};
  traced.slots.reserve(slots.size());
  for (const arch::SlotInfo& slot : slots) traced.slots.push_back(slot.initial);

  auto value = values_.begin();
  for (const auto& setting : decoded->settings) {
    if (!slots[setting.slot].holds(*++value)) return {};
    traced.slots[setting.slot] = *value;
  }
  return traced;
}

}  // namespace tilery::rtl
