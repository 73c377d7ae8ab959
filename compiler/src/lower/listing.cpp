#include "lower/listing.hpp"

#include <algorithm>

namespace tilery::compiler {

int64_t Listing::nesting() const {
  int64_t depth = 0;
  int64_t deepest = 0;
  for (int64_t at = 0; at < size(); at += arch::instruction_words(words[at])) {
    const auto opcode = static_cast<arch::Opcode>(words[at] & 0xff);
    if (opcode == arch::Opcode::loop) deepest = std::max(deepest, ++depth);
    if (opcode == arch::Opcode::end) --depth;
  }
  return deepest;
}

void Listing::add(ProgramBuilder& code) {
  const int64_t count = code.words();
  const std::vector<arch::Word> halting = code.finish();
  words.insert(words.end(), halting.begin(), halting.begin() + count);
}

void Listing::add(const Listing& other) {
  for (const auto& [kernel, word] : other.starts) starts.push_back({kernel, size() + word});
  words.insert(words.end(), other.words.begin(), other.words.end());
}

void Listing::add_loop(arch::Operand count, const Listing& body,
                       const std::vector<arch::Operand>& steps) {
  arch::EndFields<arch::Operand> fields;
  std::ranges::copy(steps, fields.step.begin());
  const arch::Instruction end = arch::make_instruction(arch::Opcode::end, fields);
  const arch::LoopFields<arch::Operand> loop{count, body.size() + end.words()};
  arch::encode(arch::make_instruction(arch::Opcode::loop, loop), words);
  add(body);
  arch::encode(end, words);
}

}  // namespace tilery::compiler
