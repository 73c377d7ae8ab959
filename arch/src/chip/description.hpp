#pragma once

#include <map>
#include <string>
#include <vector>

#include "tilery/arch/chip_spec.hpp"

namespace tilery::arch {

struct Setting {
  std::string key;
  std::string value;
  std::string origin;  ///< such as "my.toml:3"; empty if it came from no file
};

/// A chip being put together from files and overrides, each laid over those before it.
class Description {
 public:
  /// With the keys that have a fallback.
  Description();

  /// Throws `Error`, naming the origin, for an unknown key or a bad value.
  void apply(const std::vector<Setting>& layer);
  /// Throws `Error` if a key is missing or the values do not make a possible chip together.
  void validate() const;

  [[nodiscard]] const ChipSpec& spec() const { return spec_; }

 private:
  void apply(const Setting& setting);
  /// "key = value (origin)", for messages.
  [[nodiscard]] std::string quote(const std::string& key) const;

  ChipSpec spec_;
  std::map<std::string, std::string> origins_;  ///< of every key that has a value
};

}  // namespace tilery::arch
