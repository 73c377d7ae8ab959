// Every key of a chip file: its unit, its limits and its place in `ChipSpec`.
#pragma once

#include <span>
#include <string>
#include <string_view>
#include <variant>
#include <vector>

#include "tilery/arch/chip_spec.hpp"
#include "tilery/arch/units.hpp"

namespace tilery::arch {

struct Key {
  using Member = std::variant<int64_t*, double*, std::string*, std::vector<ElementType>*>;

  std::string_view name;
  Member (*member)(ChipSpec&);
  Unit unit;
  double least;
  double most;
  bool in_stamp;  ///< a program can tell its value
  std::string_view meaning;
  std::vector<std::string> words;  ///< the values a text key may take; any, if empty
  /// If not empty, the value in a chip file or a stored report that leaves the key out.
  std::string_view fallback{};

  /// Throws `Error` if `text` is not a value of this key.
  void set(ChipSpec& chip, std::string_view text) const;
  /// Text that `set` accepts.
  [[nodiscard]] std::string get(const ChipSpec& chip) const;
  [[nodiscard]] bool is_set_by_dram_kind() const;
  /// For reading only.
  [[nodiscard]] Member in(const ChipSpec& chip) const {
    return member(const_cast<ChipSpec&>(chip));
  }
};

std::span<const Key> chip_keys();
/// Throws `Error`, naming the nearest key, if there is none such.
const Key& find_key(std::string_view name);

}  // namespace tilery::arch
