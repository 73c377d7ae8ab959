#pragma once

#include <cstdint>
#include <string>
#include <string_view>

namespace tilery::ir {

/// Takes the tokens of one line of the text form from left to right, skipping blanks. A method that
/// does not find its token throws `Error`, saying what it expected and what it found.
class LineReader {
 public:
  explicit LineReader(std::string_view line) : rest_(line) {}

  /// Whether only blanks and a comment are left.
  bool at_end();
  bool at_digit();
  /// Takes `mark` if it comes next.
  bool accept(char mark);
  /// Takes `keyword` if it is the whole of the next word.
  bool accept(std::string_view keyword);
  void expect(char mark);
  void expect(std::string_view keyword);

  /// Letters, digits and underscores. `what` names it in the error.
  std::string_view word(std::string_view what);
  int64_t integer();
  /// A decimal number, `inf`, `-inf` or `nan`.
  double number();
  /// The inverse of `quote`.
  std::string quoted();

  [[noreturn]] void fail_expecting(std::string_view what);

 private:
  void skip_blanks();
  std::string_view peek_word();
  template <typename Number>
  Number read(std::string_view what);
  char escape();

  std::string_view rest_;
};

}  // namespace tilery::ir
