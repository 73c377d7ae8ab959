#include "report/plans.hpp"

#include <fmt/core.h>

#include <algorithm>

#include "report/format.hpp"
#include "report/text.hpp"
#include "tilery/arch/address.hpp"
#include "tilery/arch/error.hpp"

namespace tilery::report {
namespace {

constexpr size_t kListedPlans = 6;
constexpr size_t kPlanWidth = 60;

Json write_plan(const Plan& plan) {
  Json json = {{"plan", plan.to_text()}};
  for (const auto& [key, count] : kPlanKeys) json[key] = plan.*count;
  return json;
}

Plan read_one_plan(const Json& json, int64_t num_chips) {
  Plan plan;
  for (const auto& [key, count] : kPlanKeys) {
    plan.*count = read_count(json, std::string(key).c_str());
  }
  if (std::max({plan.tp, plan.dp, plan.pp, plan.cp}) > arch::kMaxChips ||
      plan.working_chips() == 0 || plan.working_chips() + plan.idle != num_chips) {
    throw Error(fmt::format("the report has a plan that is not for {} chips", num_chips));
  }
  return plan;
}

double plan_seconds(const Report& report, int64_t cycles) {
  return report.chip ? static_cast<double>(cycles) / report.chip->clock : 0;
}

std::string runners_up(const Report& report, const Report::Planning& planning) {
  if (planning.weighed.size() < 2) return "";
  const auto row = [](std::string_view plan, std::string_view predicted, std::string_view simulated,
                      std::string_view remark) {
    return fmt::format("  {:>10}  {:>10}  {}{}\n", predicted, simulated,
                       shortened(plan, kPlanWidth), remark);
  };
  const auto time = [&](int64_t cycles) {
    return cycles > 0 ? si(plan_seconds(report, cycles), "s") : "-";
  };
  std::string text = row("one launch under the plan", "predicted", "simulated", "");
  int64_t unlisted = 0;
  for (size_t i = 0; i < planning.weighed.size(); ++i) {
    const auto& [plan, predicted, simulated] = planning.weighed[i];
    const bool is_chosen = plan == planning.plan;
    if (i >= kListedPlans && !is_chosen) {
      ++unlisted;
      continue;
    }
    text += row(plan.to_text(), time(predicted), time(simulated), is_chosen ? "  (chosen)" : "");
  }
  if (unlisted > 0) text += row(fmt::format("and {} more", unlisted), "", "", "");
  return text;
}

}  // namespace

Json write_plans(const Report& report) {
  Json plans = Json::array();
  for (const auto& [chosen, weighed] : report.plans) {
    Json& planning = plans.emplace_back(write_plan(chosen));
    planning["weighed"] = Json::array();
    for (const auto& [plan, predicted, simulated] : weighed) {
      Json& json = planning["weighed"].emplace_back(write_plan(plan));
      json["predicted_cycles"] = predicted;
      json["predicted_seconds"] = plan_seconds(report, predicted);
      json["simulated_cycles"] = simulated > 0 ? Json(simulated) : Json();
      json["simulated_seconds"] = simulated > 0 ? Json(plan_seconds(report, simulated)) : Json();
    }
  }
  return plans;
}

void read_plans(const Json& json, Report& report) {
  if (!json.is_array()) throw Error("a report's plans are not a list");
  for (const Json& stored : json) {
    Report::Planning planning{read_one_plan(stored, report.num_chips)};
    for (const Json& each : stored.at("weighed")) {
      const bool was_simulated = !each.at("simulated_cycles").is_null();
      planning.weighed.push_back({read_one_plan(each, report.num_chips),
                                  read_count(each, "predicted_cycles"),
                                  was_simulated ? read_count(each, "simulated_cycles") : 0});
    }
    report.plans.push_back(std::move(planning));
  }
}

void merge_plans(std::vector<Report::Planning>& sum, const std::vector<Report::Planning>& more) {
  for (const Report::Planning& planning : more) {
    const auto same = std::ranges::find(sum, planning.plan, &Report::Planning::plan);
    if (same == sum.end()) {
      sum.push_back(planning);
    } else if (planning.weighed.size() > same->weighed.size()) {
      same->weighed = planning.weighed;
    }
  }
}

std::string plan_text(const Report& report) {
  std::string text;
  for (const Report::Planning& planning : report.plans) {
    text += fmt::format("\nPlan: {}\n", planning.plan.to_text());
    if (const int64_t idle = planning.plan.idle; idle > 0) {
      text +=
          fmt::format("  {} of the {} chips {} idle, and priced all the same, with idle power.\n",
                      idle, report.num_chips, idle == 1 ? "is" : "are");
    }
    text += runners_up(report, planning);
  }
  return text;
}

}  // namespace tilery::report
