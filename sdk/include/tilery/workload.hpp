#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <variant>
#include <vector>

namespace tilery {

/// Internal. What a report is of; docs/report.md has the keys of its JSON, which leaves out what is
/// not set. A launch sets `inputs` and the compiler's `options`. Front ends add what they know.
struct Workload {
  struct Input {
    std::string name;
    std::string dtype;  ///< it may be one that the chip lacks
    std::vector<int64_t> shape;
    bool operator==(const Input&) const = default;
  };
  using Option = std::variant<std::monostate, bool, std::string>;

  std::optional<std::string> model{};
  std::optional<std::vector<Input>> inputs{};  ///< without the weights
  std::optional<std::map<std::string, Option>> options{};
  std::optional<std::vector<std::string>> mappings{};  ///< the lines of the file that pinned them
  std::optional<std::string> phase{};                  ///< of generating text
  std::optional<int64_t> input_tokens{};
  std::optional<int64_t> output_tokens{};
  std::optional<int64_t> batch{};
  /// The JSON of each other key, such as the workload spec that `tilery rerun` reads.
  std::map<std::string, std::string> extras{};

  [[nodiscard]] std::string to_json() const;
  /// Throws `Error`, naming the key, for a value of the wrong type.
  static Workload from_json(std::string_view text);
  bool operator==(const Workload&) const = default;
};

}  // namespace tilery
