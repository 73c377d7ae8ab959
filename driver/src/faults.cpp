#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <bit>
#include <string_view>

#include "registers.hpp"
#include "tilery/arch/isa.hpp"

namespace tilery::driver {
namespace {

using arch::FaultCode;
using arch::Register;
using arch::Site;

struct FaultInfo {
  uint64_t code;
  std::string_view name;
  std::string_view meaning;
  std::string_view value;
};

constexpr std::array kFaults = {
#define X(name, code, meaning, value) FaultInfo{code, #name, meaning, value},
    TILERY_FAULTS(X)
#undef X
};

std::string describe_cause(uint64_t code, uint64_t value) {
  const auto* info = std::ranges::find(kFaults, code, &FaultInfo::code);
  if (info == kFaults.end()) return fmt::format("the chip faulted with the unknown code {}", code);
  std::string text = fmt::format("the chip faulted ({}): {}", info->name, info->meaning);
  if (info->value.empty()) return text;
  const bool is_bits = info->value.ends_with("address") || info->value.ends_with("word");
  return is_bits ? fmt::format("{}; {} is {:#x}", text, info->value, value)
                 : fmt::format("{}; {} is {}", text, info->value, static_cast<int64_t>(value));
}

std::string describe_site(arch::Bus& bus, const Site& site) {
  constexpr std::array<std::string_view, Site::kUnits> kUnits = {
#define X(name, code, meaning) #name " engine",
      TILERY_ENGINES(X)
#undef X
          "sequencer"};
  const std::string_view unit = site.unit < Site::kUnits ? kUnits[site.unit] : "unknown unit";
  const uint64_t cores = read(bus, Register::core_count);
  const std::string core =
      read(bus, Register::chip_count) > 1
          ? fmt::format("chip {}, core {}", site.core / cores, site.core % cores)
          : fmt::format("core {}", site.core);
  return fmt::format("{}, {}, word {}", core, unit, site.word);
}

std::string describe_semaphores(uint64_t mask) {
  std::string text = std::has_single_bit(mask) ? "semaphore" : "semaphores";
  for (const char* separator = " "; mask != 0; mask &= mask - 1, separator = ", ") {
    text += fmt::format("{}{}", separator, std::countr_zero(mask));
  }
  return text;
}

void add_waiting_units(arch::Bus& bus, std::string& message, std::vector<Site>& sites) {
  const auto cores =
      static_cast<int>(read(bus, Register::core_count) * read(bus, Register::chip_count));
  for (int core = 0; core < cores; ++core) {
    for (int unit = 0; unit < Site::kUnits; ++unit) {
      const uint32_t offset = arch::wait_register(core, unit);
      const uint64_t site = bus.read_register(offset);
      if (site == Site::kNone) continue;
      sites.push_back(Site::unpack(site));
      message += fmt::format("\n  {} waits for {}", describe_site(bus, sites.back()),
                             describe_semaphores(bus.read_register(offset + 8)));
    }
  }
}

}  // namespace

Fault read_fault(arch::Bus& bus) {
  const uint64_t number = read(bus, Register::fault_code);
  const auto code = static_cast<FaultCode>(number);
  const uint64_t value = read(bus, Register::fault_value);
  std::string message = describe_cause(number, value);
  std::vector<Site> sites;
  const auto add_site = [&](Register which, std::string_view lead) {
    const uint64_t site = read(bus, which);
    if (site == Site::kNone) return;
    sites.push_back(Site::unpack(site));
    message += fmt::format("\n  {} {}", lead, describe_site(bus, sites.back()));
  };
  if (code == FaultCode::deadlock) add_waiting_units(bus, message, sites);
  if (sites.empty()) add_site(Register::fault_site, "at");
  if (code == FaultCode::race) add_site(Register::fault_other_site, "and earlier at");
  return {message, code, std::move(sites), value};
}

}  // namespace tilery::driver
