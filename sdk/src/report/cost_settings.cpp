#include "report/cost_settings.hpp"

#include <fmt/core.h>

#include <charconv>
#include <cmath>

#include "report/price.hpp"
#include "tilery/arch/chip.hpp"
#include "tilery/arch/error.hpp"

namespace tilery {
namespace {

using State = CostSettings::State;

constexpr std::string_view kPrefix = "cost.";
constexpr const char* kFile = "cost.assumptions";
constexpr const char* kEnabled = "cost.enabled";
constexpr std::pair<const char*, std::optional<double> State::*> kNumbers[] = {
    {"cost.samples", &State::samples},
    {"cost.baseline_seconds", &State::baseline_seconds},
    {"cost.baseline_usd_per_hour", &State::baseline_usd_per_hour}};

double positive_number(const std::string& key, const std::string& text) {
  double value = 0;
  const char* last = text.data() + text.size();
  const auto [end, error] = std::from_chars(text.data(), last, value);
  if (error != std::errc() || end != last || !std::isfinite(value) || value <= 0) {
    throw Error(fmt::format("{} takes a number above 0, with no unit, not '{}'", key, text));
  }
  return value;
}

void set_key(State& state, const std::string& key, const std::string& value) {
  if (!key.starts_with(kPrefix)) {
    throw Error(fmt::format("'{}' is no cost option: they begin with '{}'", key, kPrefix));
  }
  if (key == kEnabled) {
    if (value != "true" && value != "false") {
      throw Error(fmt::format("{} is true or false, not '{}'", key, value));
    }
    state.enabled = value == "true";
    return;
  }
  for (const auto& [name, member] : kNumbers) {
    if (key != name) continue;
    state.*member = positive_number(key, value);
    return;
  }
  state.assumptions.set(key.substr(kPrefix.size()), value);
}

void set_keys(State& state, const CostSettings::Text& text) {
  if (const auto file = text.find(kFile); file != text.end()) {
    state.assumptions.merge_file(file->second);
  }
  for (const auto& [key, value] : text) {
    if (key != kFile) set_key(state, key, value);
  }
  state.assumptions.check();
  if (state.baseline_seconds.has_value() != state.baseline_usd_per_hour.has_value()) {
    throw Error("a baseline needs both cost.baseline_seconds and cost.baseline_usd_per_hour");
  }
}

}  // namespace

CostSettings::Text State::options() const {
  Text text;
  if (!enabled) text[kEnabled] = "false";
  for (const auto& [name, member] : kNumbers) {
    if (const std::optional<double>& value = this->*member) text[name] = fmt::format("{}", *value);
  }
  return text;
}

CostSettings::CostSettings(State state) : state_(std::make_shared<State>(std::move(state))) {}

const State& CostSettings::state() const {
  static const State kUsual;
  return state_ ? *state_ : kUsual;
}

CostSettings CostSettings::parse(const Text& text) {
  return text.empty() ? CostSettings() : CostSettings().replace(text);
}

CostSettings CostSettings::replace(const Text& text) const {
  State changed = state();
  changed.enabled = true;
  changed.problem.clear();
  try {
    set_keys(changed, text);
  } catch (const Error& error) {
    changed = state();
    changed.enabled = true;
    changed.problem = error.what();
  }
  return CostSettings(std::move(changed));
}

void CostSettings::check() const {
  if (!state().problem.empty()) throw Error(state().problem);
}

void CostSettings::check(const Chip& chip) const {
  check();
  if (!state().enabled) return;
  try {
    cost::estimate(chip.spec(), {}, state().assumptions);
  } catch (const Error& error) {
    throw Error(fmt::format("{}. For cycles alone, set {} to false, as --no-cost does",
                            error.what(), kEnabled));
  }
}

std::string CostSettings::to_toml() const {
  check();
  return state().assumptions.to_toml();
}

namespace report {

std::string identity(const CostSettings& settings) {
  const State& state = settings.state();
  if (&state == &CostSettings().state()) return "";
  std::string text = state.problem;
  for (const auto& [key, value] : state.options()) text += fmt::format("\n{} {}", key, value);
  for (const cost::Input& input : state.assumptions.changed()) {
    text += fmt::format("\n{} {} {} {}", input.key, input.low, input.typical, input.high);
  }
  return text;
}

CostSettings settings_of_sum(const CostSettings& a, const CostSettings& b) {
  if (&a.state() == &b.state()) return a;
  const std::string second = identity(b);
  if (second.empty()) return a;
  const std::string first = identity(a);
  if (first.empty() || first == second) return b;
  return CostSettings(
      State{.problem = "the reports added up here have different cost options; reprice the sum"});
}

}  // namespace report
}  // namespace tilery
