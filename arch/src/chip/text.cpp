#include "chip/text.hpp"

#include <algorithm>
#include <numeric>
#include <utility>

namespace tilery::arch {
namespace {

/// Edit distance, where leaving out a letter of `candidate` costs less: people shorten keys.
size_t distance(std::string_view text, std::string_view candidate) {
  std::vector<size_t> row(candidate.size() + 1);
  std::iota(row.begin(), row.end(), 0);
  for (const char letter : text) {
    size_t diagonal = std::exchange(row[0], row[0] + 3);
    for (size_t j = 1; j < row.size(); ++j) {
      const size_t replace = diagonal + (letter == candidate[j - 1] ? 0 : 3);
      diagonal = std::exchange(row[j], std::min({replace, row[j] + 3, row[j - 1] + 1}));
    }
  }
  return row.back();
}

}  // namespace

std::string lower_case(std::string_view text) {
  std::string lower(text);
  for (char& letter : lower) {
    if (letter >= 'A' && letter <= 'Z') letter += 'a' - 'A';
  }
  return lower;
}

std::string_view trim(std::string_view text) {
  for (size_t before = 0; before != text.size();) {
    before = text.size();
    for (const std::string_view space : {" ", "\t", "\u00a0", "\u202f"}) {
      if (text.starts_with(space)) text.remove_prefix(space.size());
      if (text.ends_with(space)) text.remove_suffix(space.size());
    }
  }
  return text;
}

std::string join(const std::vector<std::string>& parts) {
  std::string text;
  for (const std::string& part : parts) text += (text.empty() ? "" : ", ") + part;
  return text;
}

std::string nearest(std::string_view text, const std::vector<std::string>& candidates) {
  const std::string lower = lower_case(text.substr(0, 200));
  return *std::ranges::min_element(
      candidates, {}, [&](const std::string& candidate) { return distance(lower, candidate); });
}

}  // namespace tilery::arch
