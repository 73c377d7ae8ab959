// Area, energy and dollars, from a chip and its counters. Internal; docs/cost.md is the manual.
#pragma once

#include <array>
#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "tilery/arch/chip_spec.hpp"
#include "tilery/arch/registers.hpp"

namespace tilery::cost {

/// One line of the assumptions file.
struct Input {
  std::string key;
  std::string unit;
  double low = 0;
  double typical = 0;
  double high = 0;
  std::string source;
};

/// Every input of the model. Whatever is wrong throws `Error`, naming the key.
class Assumptions {
 public:
  static constexpr int kFormatVersion = 1;
  /// Every whole file and every report has it, except the first release's.
  static constexpr const char* kLaterKey = "peak.overlap";

  static const Assumptions& built_in();

  /// These three may leave a low above a high on the way to a sound whole: `check` afterwards.
  void merge_file(const std::string& path);
  /// `key` may end in .low, .typical or .high; otherwise `value` is all three.
  void set(const std::string& key, std::string_view value);
  /// Takes the three numbers and the source.
  void set(const Input& input);
  /// Zeroes the terms that the model has gained since the first release, and counts all units as
  /// busy at the peak, so that a file or a report of that release gives its prices.
  void leave_out_later_terms(const std::string& source);
  void check() const;

  /// Null for an unknown key.
  [[nodiscard]] const Input* find(const std::string& key) const;
  /// Those whose numbers are not the built-in ones.
  [[nodiscard]] std::vector<Input> changed() const;
  /// Such as "7nm".
  [[nodiscard]] std::vector<std::string> nodes() const;
  /// A file with every key.
  [[nodiscard]] std::string to_toml() const;

 private:
  Input& known(const std::string& key, std::string_view where);
  std::map<std::string, Input> inputs_;
};

/// What one or more chips did. Counts are summed over the chips.
struct Run {
  struct Baseline {
    double seconds = 0;
    double usd_per_hour = 0;
  };

  int64_t chips = 1;
  double seconds = 1;  ///< end to end
  double samples = 1;
  double output_tokens = 0;  ///< if it generated text
  arch::Counters counters;
  std::array<double, arch::kElementTypeCount> macs{};  ///< `matrix_macs`, by type
  double transfer_bytes = 0;

  /// The work that any machine would have to do, for the GPUs' roofline.
  double float_flops = 0;
  double int8_ops = 0;
  double tensor_bytes = 0;
  double held_bytes = 0;
  double launches = 1;
  std::optional<Baseline> baseline;  ///< takes the roofline's place
};

/// One step of the derivation.
struct Line {
  std::string section;
  std::string name;
  std::string unit;
  std::string formula;     ///< in names; empty for a fact of the chip or the run
  std::string arithmetic;  ///< the same in numbers
  double low = 0;
  double typical = 0;
  double high = 0;
};

/// What the run's dollars are multiplied by when one input alone goes to an end of its range.
struct Mover {
  std::string key;
  double at_low = 1;
  double at_high = 1;
};

/// A reason to doubt that the chip could be built.
struct Caution {
  std::string limit;
  double times = 0;  ///< the chip's figure over the limit
  std::string sentence;
};

struct Estimate {
  std::vector<Line> lines;
  std::vector<Input> inputs;  ///< those that were read, by key
  std::vector<Mover> movers;  ///< the ten strongest, in order
  std::vector<Caution> cautions;

  /// Null if there is none.
  [[nodiscard]] const Line* find(std::string_view name) const;
};

/// Throws `Error`, naming the limit, for a chip that could not be made.
Estimate estimate(const arch::ChipSpec& chip, const Run& run, const Assumptions& assumptions);

}  // namespace tilery::cost
