// From assembly to words. The language is what `disassemble` prints, with names, arithmetic and
// counted loops added; docs/kernels.md describes it.
#pragma once

#include <cstddef>
#include <functional>
#include <map>
#include <string>
#include <string_view>
#include <vector>

#include "tilery/arch/encoding.hpp"

namespace tilery::arch {

inline constexpr size_t kMaxAssemblyBytes = size_t{64} << 20;
/// Of parentheses, calls and signs within one expression.
inline constexpr int kExpressionDepth = 64;

/// Names that the text may use as if `let` had given them: numbers, or registers.
using Symbols = std::map<std::string, Operand, std::less<>>;

struct Assembly {
  std::vector<Word> words;
  std::vector<int> lines;  ///< for each word, where its statement begins, from 1
};

/// Adds nothing, not even a `halt`: `assemble(disassemble(code)).words` is `code`, whatever that
/// holds. Throws `Error`, naming the line and the cause.
Assembly assemble(std::string_view text, const Symbols& symbols = {});

}  // namespace tilery::arch
