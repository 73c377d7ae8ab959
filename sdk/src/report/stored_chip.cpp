// A report's chip, as the cost model takes it. A chip file's parser will not do: a stored report
// must open even if today's rules would refuse its chip.
#include <fmt/core.h>

#include <algorithm>

#include "report/chip_facts.hpp"
#include "report/json.hpp"
#include "tilery/arch/error.hpp"

namespace tilery::report {
namespace {

/// A value or a table of the chip.
struct StoredKey {
  const Json& value;
  std::string path;

  StoredKey operator[](const char* key) const { return {value.at(key), path + "/" + key}; }

  [[nodiscard]] double real() const { return value.get<double>(); }
  [[nodiscard]] std::string text() const { return value.get<std::string>(); }
  [[nodiscard]] int64_t count() const { return up_to(int64_t{1} << 20); }
  [[nodiscard]] int64_t large() const { return up_to(int64_t{1} << 60); }
  [[nodiscard]] int64_t up_to(int64_t most) const {
    if (!value.is_number_unsigned() || value > most) {
      throw Error(fmt::format("the report's chip has {} for {}", dump(value), path));
    }
    return value.get<int64_t>();
  }
  /// The costliest first.
  [[nodiscard]] std::vector<arch::ElementType> types() const {
    using arch::Type;
    std::vector<arch::ElementType> found;
    for (const Type::Code type : {Type::fp32, Type::fp16, Type::bf16, Type::int8}) {
      if (std::ranges::count(value, Json(arch::element_type_name(type))) > 0) found.push_back(type);
    }
    return found;
  }
};

// Every member is listed, in order. One that is left out stops GCC's build.
#pragma GCC diagnostic push
#pragma GCC diagnostic error "-Wmissing-field-initializers"

arch::ChipSpec::Core stored_core(const StoredKey& core) {
  const StoredKey matrix = core["matrix"];
  const StoredKey pad = core["scratchpad"];
  return {core["count"].count(),
          core["queue_depth"].count(),
          core["instruction_buffer"].large(),
          core["requests_in_flight"].count(),
          {matrix["count"].count(), matrix["rows"].count(), matrix["columns"].count(),
           matrix["types"].types()},
          {core["vector"]["lanes"].count()},
          {core["accumulators"]["size"].large()},
          {pad["size"].large(), pad["banks"].count(), pad["bank_width"].count()}};
}

arch::ChipSpec::Dram stored_dram(const StoredKey& dram) {
  return {dram["kind"].text(),
          dram["channels"].count(),
          dram["capacity"].large(),
          dram["channel_bandwidth"].real(),
          dram["burst_size"].large(),
          dram["banks"].large(),
          dram["row_size"].large(),
          dram["read_latency"].real(),
          dram["activate_time"].real(),
          dram["precharge_time"].real(),
          dram["row_active_time"].real(),
          dram["turnaround_time"].real(),
          dram["refresh"].text(),
          dram["refresh_interval"].real(),
          dram["refresh_time"].real()};
}

arch::ChipSpec stored_chip(const StoredKey& chip) {
  const StoredKey sram = chip["shared_sram"];
  const StoredKey network = chip["network"];
  const StoredKey links = chip["links"];
  return {
      chip["name"].text(),
      chip["clock"].real(),
      chip["launch_latency"].real(),
      {chip["process"]["node"].real()},
      stored_core(chip["core"]),
      {sram["size"].large(), sram["banks"].count(), sram["bank_width"].count(),
       sram["latency"].large()},
      {network["port_width"].count(), network["latency"].large(), network["request_size"].count()},
      stored_dram(chip["dram"]),
      {chip["host_link"]["bandwidth"].real(), chip["host_link"]["latency"].real()},
      {links["count"].count(), links["bandwidth"].real(), links["latency"].real()}};
}

#pragma GCC diagnostic pop

}  // namespace

arch::ChipSpec read_chip_spec(const std::string& json) {
  try {
    return stored_chip({parse_object(json, "a report's chip"), ""});
  } catch (const Json::exception& error) {
    throw Error(fmt::format("the report's chip is not a whole description: {}", error.what()));
  }
}

}  // namespace tilery::report
