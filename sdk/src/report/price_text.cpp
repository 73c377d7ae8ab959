// A price for people, and its derivation.
#include <fmt/core.h>

#include <algorithm>

#include "report/cost_settings.hpp"
#include "report/format.hpp"
#include "report/json.hpp"
#include "report/price.hpp"
#include "tilery/arch/error.hpp"

namespace tilery {
namespace report {
namespace {

constexpr std::string_view kIncomplete =
    "INCOMPLETE: work on the host or unseen is left out, so the true cost is higher.";

std::string watts(double value) { return si(value, "W"); }
std::string joules(double value) { return si(value, "J"); }
std::string square_millimetres(double value) { return rounded(value) + " mm2"; }

std::string row(std::string_view label, const std::string& words) {
  return wrapped(fmt::format("  {:<14}", label), words);
}

std::string largest_parts(const Json& parts) {
  constexpr size_t kListed = 3;
  std::vector<std::pair<double, std::string>> ranked;
  double total = 0;
  for (const auto& [name, value] : parts.items()) {
    total += ranked.emplace_back(value.get<double>(), name).first;
  }
  std::ranges::sort(ranked, std::greater());
  std::string text;
  for (size_t i = 0; i < std::min(ranked.size(), kListed) && total > 0; ++i) {
    text += fmt::format("{}{} {:.0f}%", i > 0 ? ", " : "", ranked[i].second,
                        100 * ranked[i].first / total);
  }
  return text;
}

std::string figures(const Json& price, const std::string& samples_from) {
  const Json& cost = price.at("cost");
  std::string text;
  const auto add = [&](const char* label, const char* key, std::string (*spell)(double),
                       const std::string& remark = "") {
    const Json& range = cost.at("range").at(key);
    const std::string lead = fmt::format(
        "  {:<14}{:>11}   {:<24}  ", label,
        spell((cost.contains(key) ? cost : price).at(key).get<double>()),
        spell(range.at("low").get<double>()) + " to " + spell(range.at("high").get<double>()));
    text += wrapped(lead, remark.empty() ? largest_parts(cost.at("breakdown").at(key)) : remark);
  };
  const double samples = cost.at("samples");
  add("die", "area_mm2", square_millimetres);
  add("energy", "energy_joules", joules);
  add("power", "average_watts", watts,
      fmt::format("{} idle, {} at its peak", watts(cost.at("idle_watts").get<double>()),
                  watts(cost.at("peak_watts").get<double>())));
  add("to build", "build_usd", dollars);
  add("to buy", "price_usd", dollars, "with design, masks and margin");
  add("own, an hour", "ownership_usd_per_hour", dollars);
  add("a busy hour", "usd_per_busy_hour", dollars,
      fmt::format("if busy {:.3g}% of the time",
                  100 * cost.at("assumptions").at("utilisation").at(1).get<double>()));
  add("samples per $", "samples_per_usd", rounded,
      fmt::format("{}the run is {:.10g} sample{}", cost.at("complete") ? "" : "INCOMPLETE; ",
                  samples, samples == 1 ? "" : "s"));
  if (cost.at("options").contains("cost.samples"))
    return text + row("samples", "set by cost.samples");
  if (samples_from.empty()) return text;
  return text + row("samples", samples_from + "; cost.samples overrides the count");
}

std::string baselines(const Json& cost, const Report& report) {
  std::string text;
  std::string kind;
  for (const Json& baseline : cost.at("baselines")) {
    const auto figure = [&](const char* key) { return baseline.at(key).get<double>(); };
    kind = baseline.at("kind");
    const bool is_bound = kind == "roofline bound";
    const char* least = is_bound ? "at least " : "";
    const std::string name = baseline.at("name");
    text +=
        row(name, fmt::format("{}{} at {} an hour: {}{} samples per $; break-even {}{}", least,
                              si(figure("seconds"), "s"), dollars(figure("rental_usd_per_hour")),
                              is_bound ? "at most " : "", rounded(figure("samples_per_usd")), least,
                              dollars(figure("break_even_usd_per_hour"))));
    if (baseline.at("fits")) continue;
    text += row("", fmt::format("The model's {} do not fit one {}. Several would share that time, "
                                "and cost no less.",
                                si(static_cast<double>(report.held_bytes), "B"), name));
  }
  if (text.empty()) return text;
  const char* basis = "a roofline BOUND from published peaks and rents; real GPUs are slower";
  if (kind == "measured") basis = "your measured time and rent";
  if (kind == "roofline estimate") {
    basis = "a roofline estimate from published peaks and rents";
    text += wrapped("  ",
                    "This is no bound: it counts spare work of static shapes, as in a mixture of "
                    "experts, which a GPU can leave out.");
  }
  const std::string owned =
      report.num_chips == 1 ? "the chip" : fmt::format("all {} chips", report.num_chips);
  return fmt::format("\nRenting instead ({}){}\n", basis,
                     cost.at("complete") ? "" : ": INCOMPLETE") +
         text +
         wrapped("  ",
                 fmt::format("A busy hour here is the cheaper if it costs under the "
                             "break-even. Owning {} costs {} a busy hour, but a rent also has the "
                             "cloud's profit in it.",
                             owned, dollars(cost.at("usd_per_busy_hour").get<double>())));
}

std::string derivation(const cost::Estimate& estimate) {
  std::string text;
  std::string section;
  for (const cost::Line& line : estimate.lines) {
    if (line.section != section) text += fmt::format("\n{}\n", section = line.section);
    if (line.formula.empty()) {
      text += wrapped("  ", fmt::format("{} = {:.12g} {}", line.name, line.typical, line.unit));
      continue;
    }
    const std::string range =
        line.low < line.high ? fmt::format("({:.3g} to {:.3g})", line.low, line.high) : "";
    text += wrapped(fmt::format("  {} = ", line.name), line.formula) +
            wrapped("      = ", fmt::format("{} = {:.6g} {} {}", line.arithmetic, line.typical,
                                            line.unit, range));
  }
  return text;
}

std::string inputs(const cost::Estimate& estimate) {
  std::string text =
      "\nAssumptions (`tilery assumptions` says what each is, and lists the sources)\n";
  for (const auto& [key, unit, low, typical, high, source] : estimate.inputs) {
    const std::string range = low < high ? fmt::format(" ({:g} to {:g})", low, high) : "";
    text += wrapped(fmt::format("  {:<31}", key),
                    fmt::format("{:g} {}{}: {}", typical, unit, range, source));
  }
  return text;
}

std::string movers(const cost::Estimate& estimate, const cost::Assumptions& assumptions) {
  std::string text =
      "\nWhat moves the price most: run_usd, with one input at its low or its high\n";
  for (const auto& [key, at_low, at_high] : estimate.movers) {
    const cost::Input& input = *assumptions.find(key);
    text += fmt::format("  {:<31}{:>+6.1f}% at {:<12g}{:>+6.1f}% at {:g} {}\n", key,
                        100 * (at_low - 1), input.low, 100 * (at_high - 1), input.high, input.unit);
  }
  return text + wrapped("  ",
                        "Every range above is formed from such moves: those that raise a figure "
                        "are added as the root of the sum of their squared logarithms, and so are "
                        "those that lower it. That takes the inputs to be independent. It is not "
                        "the worst case, and has no allowance for the simulator's error.");
}

cost::Estimate explainable(const Report& report) {
  try {
    return estimate_cost(report);
  } catch (const Error& error) {
    throw Error(fmt::format("there is no price to explain: {}", error.what()));
  }
}

}  // namespace

std::string cost_text(const Report& report) {
  const Json price = price_of(report);
  const Json& cost = price.at("cost");
  if (cost.is_null()) {
    const std::string note = price.at("note");
    return note.empty() ? "" : "\nCost\n" + wrapped("  ", note);
  }
  std::string text = fmt::format(
      "\nCost of owning {} (the simulated run, priced by assumptions: typical, and range)\n",
      report.num_chips == 1 ? "the chip" : counted(report.num_chips, "chip", "chips"));
  if (!cost.at("complete")) text += wrapped("  ", kIncomplete);
  text += figures(price, report.samples_from);
  std::string changed;
  for (const Json& key : cost.at("changed")) {
    changed += (changed.empty() ? "" : ", ") + key.get<std::string>();
  }
  if (!changed.empty()) text += row("changed", changed);
  for (const Json& note : cost.at("notes")) text += row("note", note.get<std::string>());
  return text + baselines(cost, report);
}

std::string explained_json(const Report& report) {
  const cost::Estimate estimate = explainable(report);
  Json json = parse_object(report.to_json(), "the report");
  Json& derivation = json["derivation"];
  for (const auto& [section, name, unit, formula, arithmetic, low, typical, high] :
       estimate.lines) {
    derivation["lines"][name] = {{"formula", formula}, {"arithmetic", arithmetic}, {"unit", unit},
                                 {"low", low},         {"typical", typical},       {"high", high}};
  }
  for (const auto& [key, unit, low, typical, high, source] : estimate.inputs) {
    derivation["inputs"][key] = {
        {"unit", unit}, {"low", low}, {"typical", typical}, {"high", high}, {"source", source}};
  }
  return dump(json, 2);
}

}  // namespace report

std::string Report::explain_cost() const {
  const cost::Estimate estimate = report::explainable(*this);
  std::string text = "How the price is worked out\n";
  if (!complete()) text += report::wrapped("  ", report::kIncomplete);
  const std::optional<Cost> shown = cost();
  if (shown && shown->samples_per_usd.typical != estimate.find("samples_per_usd")->typical) {
    text += "  The report was stored with other figures. These are by this release's formulas.\n";
  }
  return text + report::derivation(estimate) + report::inputs(estimate) +
         report::movers(estimate, cost_settings.state().assumptions);
}

}  // namespace tilery
