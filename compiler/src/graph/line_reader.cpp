#include "graph/line_reader.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <charconv>

#include "graph/spelling.hpp"
#include "tilery/arch/error.hpp"
#include "tilery/arch/text.hpp"

namespace tilery::ir {

bool LineReader::at_end() {
  skip_blanks();
  return rest_.empty() || rest_.front() == '#';
}

bool LineReader::at_digit() { return !at_end() && arch::is_digit(rest_.front()); }

bool LineReader::accept(char mark) {
  skip_blanks();
  if (!rest_.starts_with(mark)) return false;
  rest_.remove_prefix(1);
  return true;
}

bool LineReader::accept(std::string_view keyword) {
  skip_blanks();
  if (!rest_.starts_with(keyword) || peek_word() != keyword) return false;
  rest_.remove_prefix(keyword.size());
  return true;
}

void LineReader::expect(char mark) {
  if (!accept(mark)) fail_expecting(fmt::format("'{}'", mark));
}

void LineReader::expect(std::string_view keyword) {
  if (!accept(keyword)) fail_expecting(fmt::format("'{}'", keyword));
}

std::string_view LineReader::word(std::string_view what) {
  constexpr size_t kLongest = 200;  // words are repeated in errors
  const std::string_view found = peek_word();
  if (found.empty() || found.size() > kLongest) fail_expecting(what);
  rest_.remove_prefix(found.size());
  return found;
}

template <typename Number>
Number LineReader::read(std::string_view what) {
  skip_blanks();
  Number value = 0;
  const auto [end, error] = std::from_chars(rest_.data(), rest_.data() + rest_.size(), value);
  if (error == std::errc::result_out_of_range) fail_expecting("a number that fits 64 bits");
  if (error != std::errc()) fail_expecting(what);
  rest_.remove_prefix(end - rest_.data());
  return value;
}

int64_t LineReader::integer() { return read<int64_t>("a whole number"); }

double LineReader::number() { return read<double>("a number"); }

std::string LineReader::quoted() {
  if (!accept('"')) fail_expecting("text in double quotes");
  std::string text;
  while (!rest_.empty()) {
    const char letter = rest_.front();
    rest_.remove_prefix(1);
    if (letter == '"') return text;
    text += letter == '\\' ? escape() : letter;
  }
  fail_expecting("a closing quote");
}

char LineReader::escape() {
  if (rest_.starts_with('"') || rest_.starts_with('\\')) {
    const char letter = rest_.front();
    rest_.remove_prefix(1);
    return letter;
  }
  uint8_t byte = 0;
  if (rest_.size() < 3 || rest_.front() != 'x' ||
      std::from_chars(rest_.data() + 1, rest_.data() + 3, byte, 16).ptr != rest_.data() + 3) {
    fail_expecting("a quote, a backslash, or x and two hexadecimal digits after the backslash");
  }
  rest_.remove_prefix(3);
  return static_cast<char>(byte);
}

void LineReader::fail_expecting(std::string_view what) {
  constexpr size_t kShown = 24;
  skip_blanks();
  const std::string found = rest_.empty() ? "the end of the line" : quote(rest_.substr(0, kShown));
  throw Error(
      fmt::format("expected {}, but found {}{}", what, found, rest_.size() > kShown ? "..." : ""));
}

void LineReader::skip_blanks() {
  while (rest_.starts_with(' ') || rest_.starts_with('\t') || rest_.starts_with('\r'))
    rest_.remove_prefix(1);
}

std::string_view LineReader::peek_word() {
  skip_blanks();
  return arch::leading_word(rest_);
}

}  // namespace tilery::ir
