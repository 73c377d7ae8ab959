// One core's code while it is put together. Loops have only lengths, so it can lie anywhere.
#pragma once

#include <vector>

#include "tilery/compiler/program_builder.hpp"

namespace tilery::compiler {

struct Listing {
  struct Start {
    int64_t kernel;
    int64_t word;
  };

  std::vector<arch::Word> words;
  std::vector<Start> starts;

  [[nodiscard]] int64_t size() const { return std::ssize(words); }
  /// Of the loops in it.
  [[nodiscard]] int64_t nesting() const;

  /// Takes what `code` has, and leaves it empty.
  void add(ProgramBuilder& code);
  void add(const Listing& other);
  /// As `ProgramBuilder::loop`.
  void add_loop(arch::Operand count, const Listing& body, const std::vector<arch::Operand>& steps);
};

}  // namespace tilery::compiler
