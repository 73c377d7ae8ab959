#pragma once

#include <map>
#include <memory>
#include <string>
#include <vector>

#include "tilery/arch/chip_spec.hpp"

namespace tilery {

/// An immutable, validated chip description. Cheap to copy and safe to share between threads.
/// Whatever is wrong with a description throws `Error`, naming the key and where it was set.
class Chip {
 public:
  /// Dotted keys and their values as typed after `--set`: "core.count" to "2", "clock" to "1 GHz".
  using Settings = std::map<std::string, std::string>;

  /// A preset's name, or the path of a chip file.
  static Chip load(const std::string& name_or_path);
  /// The text of a chip file. A relative `base` is looked for in the working directory.
  static Chip parse(const std::string& toml);
  static std::vector<std::string> presets();

  /// A copy with some keys changed.
  [[nodiscard]] Chip replace(const Settings& settings) const;

  [[nodiscard]] const std::string& name() const;
  /// A chip file with every key and no `base`, which loads to an equal chip.
  [[nodiscard]] std::string to_toml() const;
  /// Every key, nested, in SI units, plus `peak_flops` by type and `dram_bandwidth`.
  [[nodiscard]] std::string to_json() const;

  /// Internal: the keys a program can see. An executable runs on any chip with an equal stamp.
  [[nodiscard]] Settings stamp() const;
  /// Internal: the numbers, for Tilery's own layers.
  [[nodiscard]] const arch::ChipSpec& spec() const;

 private:
  struct State;
  explicit Chip(std::shared_ptr<const State> state);
  std::shared_ptr<const State> state_;
};

}  // namespace tilery
