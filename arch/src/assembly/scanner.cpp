#include "assembly/scanner.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <charconv>

#include "tilery/arch/error.hpp"
#include "tilery/arch/text.hpp"

namespace tilery::arch {
namespace {

constexpr size_t kLongestName = 64;

std::string_view past_blanks(std::string_view text) {
  text.remove_prefix(std::min(text.find_first_not_of(" \t\r"), text.size()));
  if (text.starts_with('#')) text.remove_prefix(std::min(text.find('\n'), text.size()));
  return text;
}

}  // namespace

std::string_view Scanner::rest() {
  for (rest_ = past_blanks(rest_); rest_.starts_with('\\'); ++line_) {
    const std::string_view after = past_blanks(rest_.substr(1));
    if (!after.starts_with('\n')) break;
    rest_ = past_blanks(after.substr(1));
  }
  return rest_;
}

bool Scanner::at_separator() {
  return rest().empty() || rest_.front() == '\n' || rest_.front() == ';';
}

bool Scanner::next_statement() {
  while (at_separator()) {
    if (rest_.empty()) return false;
    if (take(1) == "\n") ++line_;
  }
  return true;
}

bool Scanner::at_digit() { return !rest().empty() && is_digit(rest_.front()); }

bool Scanner::accept(std::string_view mark) {
  if (!rest().starts_with(mark)) return false;
  take(mark.size());
  return true;
}

void Scanner::expect(std::string_view mark) {
  if (!accept(mark)) fail_expecting(fmt::format("'{}'", mark));
}

std::string_view Scanner::peek_name() { return at_digit() ? "" : leading_word(rest_); }

std::string_view Scanner::name(std::string_view what) {
  const size_t length = peek_name().size();
  if (length == 0) fail_expecting(what);
  if (length > kLongestName) {
    fail_expecting(fmt::format("a name of at most {} characters", kLongestName));
  }
  return take(length);
}

std::string_view Scanner::number() {
  if (!at_digit()) fail_expecting("a number");
  const bool is_hexadecimal = rest_.starts_with("0x");
  size_t length = 1;
  for (; length < rest_.size(); ++length) {
    const char letter = rest_[length];
    const bool follows_e = !is_hexadecimal && (rest_[length - 1] | 0x20) == 'e';
    const bool is_sign = follows_e && (letter == '-' || letter == '+');
    if (!is_word_letter(letter) && letter != '.' && !is_sign) break;
  }
  return take(length);
}

std::string_view Scanner::quoted() {
  if (!accept("\"")) fail_expecting("text in double quotes");
  const std::string_view text = take(std::min(rest_.find_first_of("\"\n"), rest_.size()));
  if (!accept("\"")) fail_expecting("a closing quote");
  return text;
}

void Scanner::fail_expecting(std::string_view what) {
  std::string_view found = rest();
  found = found.substr(0, found.find_first_of("\r\n"));
  throw Error(fmt::format("expected {}, but found {}", what,
                          found.empty() ? "the end of the line" : "'" + excerpt(found) + "'"));
}

std::string_view Scanner::take(size_t count) {
  const std::string_view taken = rest_.substr(0, count);
  rest_.remove_prefix(count);
  return taken;
}

std::optional<int> numbered(std::string_view name, char letter, int count) {
  if (name.size() < 2 || name[0] != letter || !std::ranges::all_of(name.substr(1), is_digit)) {
    return std::nullopt;
  }
  int number = count;
  std::from_chars(name.data() + 1, name.data() + name.size(), number);
  if (number >= count) {
    throw Error(
        fmt::format("there is no {0}, only {1}0 to {1}{2}", excerpt(name), letter, count - 1));
  }
  return number;
}

std::string excerpt(std::string_view text, size_t longest) {
  std::string shown;
  for (const unsigned char byte : text.substr(0, longest)) {
    shown += byte >= ' ' && byte <= '~' ? std::string(1, static_cast<char>(byte))
                                        : fmt::format("\\x{:02x}", byte);
  }
  return text.size() > longest ? shown + "..." : shown;
}

}  // namespace tilery::arch
