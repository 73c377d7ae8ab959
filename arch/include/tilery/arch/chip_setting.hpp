// Internal: the keys of a chip file and their values, apart from any `Chip`.
#pragma once

#include <map>
#include <optional>
#include <string>
#include <string_view>

#include "tilery/arch/chip_spec.hpp"

namespace tilery::arch {

struct ChipSetting {
  std::string key;
  std::string value;      ///< as `Chip::to_toml` spells it, so equal values have equal text
  bool in_stamp = false;  ///< a program can tell the value
  std::optional<double> quantity;  ///< in the base unit, if the key has a unit

  /// Throws `Error` for an unknown key, or a value that is outside the key's range or unit. Whether
  /// it makes a possible chip together with the other keys is left to `Chip`.
  static ChipSetting parse(std::string_view key, std::string_view value);
};

/// The unit in which `Chip::to_json` gives each key that has one, such as "B/s".
std::map<std::string, std::string> chip_key_units();

/// As `Chip::to_json`.
std::string write_chip_json(const ChipSpec& chip);
/// What that gave, as in a stored report. That must open even if today's rules would
/// refuse the chip, so this throws `Error` only for a key that is missing or absurd.
ChipSpec read_chip_json(const std::string& json);

}  // namespace tilery::arch
