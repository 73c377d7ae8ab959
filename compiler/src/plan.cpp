#include "tilery/compiler/plan.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <charconv>
#include <regex>
#include <set>

#include "tilery/arch/address.hpp"
#include "tilery/arch/error.hpp"
#include "tilery/arch/text.hpp"

namespace tilery {
namespace {

constexpr size_t kLongestPlan = 256;

/// Sets one key, and returns its name.
std::string_view set_plan_key(Plan& plan, std::string_view name, const std::string& number) {
  const auto* key = std::ranges::find(kPlanKeys, name, &PlanKey::name);
  if (key == kPlanKeys.end()) {
    std::vector<std::string> names;
    names.reserve(kPlanKeys.size());
    for (const PlanKey& each : kPlanKeys) names.emplace_back(each.name);
    throw Error(fmt::format("'{}' is not one of {}", name, arch::join(names)));
  }
  const int64_t least = name == "idle" ? 0 : 1;
  const int64_t most = arch::kMaxChips;
  int64_t& value = plan.*key->member;
  const char* const end = number.data() + number.size();
  const auto [stop, error] = std::from_chars(number.data(), end, value);
  if (error != std::errc() || stop != end || value < least || value > most) {
    throw Error(
        fmt::format("{} is a whole number from {} to {}, not '{}'", name, least, most, number));
  }
  return key->name;
}

/// Returns the keys that the text names.
std::set<std::string_view> read_plan(std::string_view typed, Plan& plan) {
  if (typed.size() > kLongestPlan) throw Error("it is too long for a plan");
  static const std::regex kPair(R"([\s,;]*(\w+)\s*[=:]\s*([^\s,;]*)[\s,;]*)");
  std::set<std::string_view> named;
  std::string rest = arch::lower_case(arch::trim(typed));
  for (std::smatch pair; !rest.empty() || named.empty(); rest = pair.suffix()) {
    if (!std::regex_search(rest, pair, kPair, std::regex_constants::match_continuous)) {
      throw Error(fmt::format("expected KEY=N, as in tp=4,dp=2, but found '{}'", rest));
    }
    if (!named.insert(set_plan_key(plan, pair.str(1), pair.str(2))).second) {
      throw Error(fmt::format("{} is set twice", pair.str(1)));
    }
  }
  return named;
}

void check_plan(const Plan& plan, int64_t num_chips) {
  if (plan.working_chips() + plan.idle != num_chips) {
    const int64_t spare = num_chips - plan.working_chips();
    throw Error(
        fmt::format("tp x dp x pp x cp is {} x {} x {} x {} = {}{}, but num_chips is {}{}", plan.tp,
                    plan.dp, plan.pp, plan.cp, plan.working_chips(),
                    plan.idle > 0 ? fmt::format(", with {} idle", plan.idle) : "", num_chips,
                    spare > 0 ? fmt::format("; idle={} would leave the rest unused", spare) : ""));
  }
  if (const int64_t stage = plan.working_chips() / plan.pp; stage % plan.ep != 0) {
    throw Error(fmt::format("ep={} does not divide tp x dp x cp, which is {}", plan.ep, stage));
  }
  if (plan.kv_copies > 0 && plan.tp % plan.kv_copies != 0) {
    throw Error(fmt::format("kv_copies={} does not divide tp={}", plan.kv_copies, plan.tp));
  }
  if (plan.microbatches > 1 && plan.pp == 1) throw Error("microbatches need a pp of 2 or more");
}

}  // namespace

Plan Plan::parse(std::string_view text, int64_t num_chips) {
  try {
    Plan plan;
    const std::set<std::string_view> named = read_plan(text, plan);
    // Chips that only `ep` asks for divide the batch between the layers of experts.
    const int64_t working = num_chips - plan.idle;
    const bool fills = plan.ep * plan.pp == working || plan.ep * plan.working_chips() == working;
    if (!named.contains("dp") && fills && working % plan.working_chips() == 0) {
      plan.dp = working / plan.working_chips();
    }
    check_plan(plan, num_chips);
    return plan;
  } catch (const Error& error) {
    throw Error(fmt::format("parallel '{}': {}", text.substr(0, kLongestPlan), error.what()));
  }
}

std::string Plan::to_text() const {
  std::string text;
  for (const auto& [name, member] : kPlanKeys) {
    const int64_t value = this->*member;
    if (value > (name == "idle" ? 0 : 1)) text += fmt::format(",{}={}", name, value);
  }
  return (working_chips() == 1 ? "tp=1" + text : text.substr(1));
}

}  // namespace tilery
