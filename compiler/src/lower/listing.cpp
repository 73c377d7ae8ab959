#include "lower/listing.hpp"

#include <algorithm>

namespace tilery::compiler {
namespace {

/// Calls `visit(end, depth)` after each instruction, with how many loops are then open.
void for_each_instruction(const std::vector<arch::Word>& words, const auto& visit) {
  int64_t depth = 0;
  for (int64_t at = 0; at < std::ssize(words);) {
    const auto opcode = static_cast<arch::Opcode>(words[at] & 0xff);
    if (opcode == arch::Opcode::loop) ++depth;
    if (opcode == arch::Opcode::end) --depth;
    at += arch::instruction_words(words[at]);
    visit(at, depth);
  }
}

}  // namespace

int64_t Listing::nesting() const {
  int64_t deepest = 0;
  for_each_instruction(words,
                       [&](int64_t /*end*/, int64_t depth) { deepest = std::max(deepest, depth); });
  return deepest;
}

int64_t Listing::longest_piece() const {
  int64_t longest = 0;
  int64_t begin = 0;
  for_each_instruction(words, [&](int64_t end, int64_t depth) {
    if (depth == 0) longest = std::max(longest, end - std::exchange(begin, end));
  });
  return longest;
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

void Listing::add_guarded(arch::Operand guard, const Listing& body, int64_t room) {
  auto start = body.starts.begin();
  const auto add_stretch = [&](int64_t begin, int64_t end) {
    Listing stretch{.words = {body.words.begin() + begin, body.words.begin() + end}};
    for (; start != body.starts.end() && start->word <= end; ++start) {
      stretch.starts.push_back({start->kernel, start->word - begin});
    }
    add_loop(guard, stretch, {});
  };
  int64_t begin = 0;
  int64_t last = 0;
  for_each_instruction(body.words, [&](int64_t end, int64_t depth) {
    if (depth > 0) return;
    if (end - begin > room) add_stretch(std::exchange(begin, last), last);
    last = end;
  });
  add_stretch(begin, last);
}

}  // namespace tilery::compiler
