#pragma once

#include <map>
#include <memory>
#include <string>

namespace tilery {

class Chip;

/// How a report is priced: the assumptions, and what to compare with. docs/cost.md is the manual.
/// Immutable and cheap to copy.
class CostSettings {
 public:
  /// Dotted keys and their values as typed after `--set`: "cost.margin" to "0.4",
  /// "cost.assumptions" to the path of a file.
  using Text = std::map<std::string, std::string>;

  /// The built-in assumptions.
  CostSettings() = default;
  /// A bad key, value or file does not throw here, so that it never stops a run: the report has no
  /// price, and a note that says why.
  static CostSettings parse(const Text& text);
  /// As `parse`, starting from these assumptions. An opt-out or a mistake is not carried over.
  [[nodiscard]] CostSettings replace(const Text& text) const;

  /// Throws `Error` for a bad key, value or file.
  void check() const;
  /// Also throws if `chip` cannot be priced, unless "cost.enabled" is false.
  void check(const Chip& chip) const;
  /// An assumptions file with every key. Throws as `check` does.
  [[nodiscard]] std::string to_toml() const;

  /// Internal.
  struct State;
  explicit CostSettings(State state);
  [[nodiscard]] const State& state() const;

 private:
  std::shared_ptr<const State> state_;
};

/// The main figures of a report's price, over all its chips; `Report::to_json` has the rest.
struct Cost {
  struct Figure {
    double typical = 0;
    double low = 0;
    double high = 0;
  };

  Figure energy_joules;
  Figure area_mm2;  ///< of one die
  Figure average_watts;
  Figure build_usd;
  Figure ownership_usd_per_hour;
  Figure samples_per_usd;
};

}  // namespace tilery
