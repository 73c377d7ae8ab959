#pragma once

#include <map>
#include <string>

namespace tilery {

/// What a user may ask of the compiler. docs/tuning.md is the manual.
struct CompilerSettings {
  /// Dotted keys and their values as typed after `--set`: "compiler.effort" to "high".
  using Text = std::map<std::string, std::string>;

  /// How each kernel's mapping is chosen.
  enum class Effort {
    normal,      ///< by predicted cycles
    high,        ///< by simulating those predicted to be best
    exhaustive,  ///< by simulating all; a kernel that has too many is an error
  };

  Effort effort = Effort::normal;
  /// The path of a file of mappings to pin; empty for none.
  std::string mappings{};
  /// Whether executables are looked for, and kept, on disk.
  bool cache = true;
  /// Whether the set-up program may keep a second copy of weights, rearranged to load faster.
  bool pack_weights = true;

  /// Keys that are left out have their defaults. Throws `Error` for an unknown key or value.
  static CompilerSettings parse(const Text& text);
  /// Every key.
  [[nodiscard]] Text to_text() const;
};

}  // namespace tilery
