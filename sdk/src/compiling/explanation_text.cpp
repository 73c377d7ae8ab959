// An explanation for people, and as JSON.
#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <cmath>
#include <sstream>

#include "compiling/explanation.hpp"
#include "report/format.hpp"
#include "report/json.hpp"
#include "tilery/tilery.hpp"

namespace tilery::compiling {
namespace {

using arch::Counter;
using compiler::CandidateText;
using report::grouped;
using report::Json;
using report::si;

struct Level {
  const char* name;
  double predicted;
  int64_t simulated;
};

/// On one chip.
std::array<Level, 4> levels_of(const Explanation& it) {
  arch::Counters counters = it.kernel.counters;
  for (int64_t& count : counters.values) count /= it.num_chips;
  return {{{"dram", it.account.dram_bytes, it.kernel.dram_bytes() / it.num_chips},
           {"shared_sram", it.account.shared_sram_bytes, counters[Counter::shared_sram_bytes]},
           {"scratchpad", it.account.scratchpad_bytes, counters[Counter::scratchpad_bytes]},
           {"accumulators", it.account.accumulator_bytes, counters[Counter::accumulator_bytes]}}};
}

/// Work that no mapping avoids, and how fast the chip can do it.
struct Roof {
  const char* name;
  const char* unit;
  int64_t amount;
  double per_second;
  double cycles = 0;
};

struct Roofline {
  explicit Roofline(const Explanation& it) {
    const arch::ChipSpec& chip = it.chip.spec();
    const auto add = [&](Roof roof) {
      if (roof.amount == 0 || roof.per_second == 0) return;
      roof.cycles = static_cast<double>(roof.amount) / roof.per_second * chip.clock;
      if (roof.cycles > highest.cycles) highest = roof;
      roofs.push_back(roof);
    };
    const auto sram_width =
        static_cast<double>(chip.shared_sram.banks * chip.shared_sram.bank_width);
    add({"matrix", "FLOP", it.kernel.flops, it.account.peak_flops});
    add({"dram", "B", it.account.min_dram_bytes, chip.dram_bandwidth()});
    add({"shared_sram", "B", it.account.min_shared_sram_bytes, sram_width * chip.clock});
    reached = highest.cycles / static_cast<double>(std::max<int64_t>(it.kernel.cycles(), 1));
  }

  std::vector<Roof> roofs;
  Roof highest{"none", "", 0, 0};
  double reached = 0;
};

Json candidate_json(const CandidateText& candidate) {
  return {{"form", candidate.variant},
          {"maps", candidate.maps},
          {"predicted_cycles", std::llround(candidate.predicted)},
          {"simulated_cycles", candidate.simulated ? Json(*candidate.simulated) : Json()}};
}

/// Its choices are spelt as in a mappings file, so that they can be pasted there.
std::string candidate_text(const std::string& rank, const CandidateText& candidate) {
  std::string lead =
      fmt::format("  {:<7}{:>12}{:>12}   ", rank, grouped(std::llround(candidate.predicted)),
                  candidate.simulated ? grouped(*candidate.simulated) : "-");
  std::string text;
  const auto add = [&](std::string_view word, const std::string& rest) {
    text += fmt::format("{}{} {}\n", lead, word, rest);
    lead.assign(lead.size(), ' ');
  };
  if (!candidate.variant.empty()) add("form", candidate.variant);
  for (const std::string& map : candidate.maps) add("map", map);
  return text;
}

std::string traffic_text(const Explanation& it) {
  std::string text = fmt::format("\n{:<16}{:>10}{:>12}\n", "Traffic", "predicted", "simulated");
  for (const Level& level : levels_of(it)) {
    text += fmt::format("  {:<14}{:>10}{:>12}\n", level.name, si(level.predicted, "B"),
                        si(static_cast<double>(level.simulated), "B"));
  }
  return text;
}

std::string roofline_text(const Explanation& it) {
  const Roofline roofline(it);
  std::string text = fmt::format("\n{:<16}{:>10}\n", "Roofline", "cycles");
  for (const Roof& roof : roofline.roofs) {
    text += fmt::format(
        "  {:<14}{:>10}   {} at {}/s\n", roof.name, grouped(std::llround(roof.cycles)),
        si(static_cast<double>(roof.amount), roof.unit), si(roof.per_second, roof.unit));
  }
  return text + fmt::format("  {:<14}{:>10}   {:.1f}% of the roofline, which {} sets\n",
                            "this kernel", grouped(it.kernel.cycles()), 100 * roofline.reached,
                            roofline.highest.name);
}

}  // namespace

std::string Explanation::to_json() const {
  Json json = {{"format_version", kFormatVersion},
               {"tilery_version", version()},
               {"chip", chip.name()},
               {"num_chips", num_chips},
               {"options", settings.to_text()},
               {"name", kernel.name},
               {"launch", launch},
               {"source", kernel.source},
               {"cycles", kernel.cycles()},
               {"flops", kernel.flops},
               {"cores", kernel.cores},
               {"bound", bound},
               {"loop_nest", account.loop_nest}};
  for (const Level& level : levels_of(*this)) {
    json["traffic"][level.name] = {{"predicted", std::llround(level.predicted)},
                                   {"simulated", level.simulated}};
  }
  const Roofline roofline(*this);
  json["roofline"] = {{"cycles", roofline.highest.cycles},
                      {"set_by", roofline.highest.name},
                      {"reached", roofline.reached},
                      {"roofs", Json::object()}};
  for (const Roof& roof : roofline.roofs) {
    json["roofline"]["roofs"][roof.name] = {
        {"amount", roof.amount}, {"per_second", roof.per_second}, {"cycles", roof.cycles}};
  }
  json["chosen"] = candidate_json(account.chosen);
  json["runners_up"] = Json::array();
  for (const CandidateText& other : account.runners_up) {
    json["runners_up"].push_back(candidate_json(other));
  }
  return report::dump(json, 2);
}

std::string Explanation::to_text() const {
  std::string text = report::wrapped(
      "", fmt::format("{}{}{} takes {} cycles ({}) on {} of '{}', bound by {}.", kernel.name,
                      launches > 1 ? fmt::format(" of launch {} of {}", launch, launches) : "",
                      kernel.source.empty() ? "" : fmt::format(", from '{}',", kernel.source),
                      grouped(kernel.cycles()),
                      si(static_cast<double>(kernel.cycles()) / chip.spec().clock, "s"),
                      report::counted(kernel.cores, "core", "cores"), chip.name(), bound));
  if (kernel.runs != 1) {
    text += fmt::format("It is in a loop, and ran {}. The figures are the mean of those.\n",
                        report::counted(kernel.runs, "time", "times"));
  }
  if (is_first)
    text += "As the first kernel, it includes the launch's overhead, which is not predicted.\n";
  if (num_chips > 1)
    text += fmt::format("Cores and bytes are those of one chip of {}.\n", num_chips);
  text += "\nLoop nest\n";
  std::istringstream lines(account.loop_nest);
  for (std::string line; std::getline(lines, line);) text += fmt::format("  {}\n", line);
  text += traffic_text(*this) + roofline_text(*this);

  text += fmt::format("\n{:<12}{:>9}{:>12}\n", "Mappings", "predicted", "simulated");
  text += candidate_text("chosen", account.chosen);
  for (size_t i = 0; i < account.runners_up.size(); ++i) {
    text += candidate_text(std::to_string(i + 2), account.runners_up[i]);
  }
  return text + (account.chosen.simulated
                     ? "  Each was simulated as a launch of its own, with a launch's overhead.\n"
                     : "  --set compiler.effort=high simulates these, and picks the fastest.\n");
}

}  // namespace tilery::compiling
