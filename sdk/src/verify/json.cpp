#include <fmt/format.h>

#include <array>

#include "report/json.hpp"
#include "tilery/tilery.hpp"
#include "verify/figures.hpp"

namespace tilery {
namespace verify {
namespace {

using report::Json;

template <class T>
Json or_null(const std::optional<T>& value) {
  return value ? Json(*value) : Json();
}

Json or_null(const std::string& text) { return text.empty() ? Json() : Json(text); }

void add_cycles(Json& json, std::span<const Comparison::Kernel> kernels) {
  const Cycles cycles(kernels);
  json["sim_cycles"] = or_null(cycles.sim);
  json["rtl_cycles"] = or_null(cycles.rtl);
  json["difference"] = or_null(cycles.difference());
}

Json write_kernels(const std::vector<Comparison::Kernel>& kernels) {
  Json list = Json::array();
  for (const Comparison::Kernel& kernel : kernels) {
    Json json = {{"name", kernel.name},
                 {"source", kernel.source},
                 {"launch", kernel.launch},
                 {"flops", kernel.flops}};
    add_cycles(json, {&kernel, 1});
    json["sim_counters"] = kernel.sim ? report::write_counters(*kernel.sim) : Json();
    json["rtl_counters"] = kernel.rtl ? report::write_counters(*kernel.rtl) : Json();
    list.push_back(std::move(json));
  }
  return list;
}

Json write_instruction(const Mismatch::Instruction& instruction) {
  return {{"kernel", instruction.kernel},    {"source", instruction.source},
          {"core", instruction.site.core},   {"engine", engine_name(instruction.site)},
          {"word", instruction.site.word},   {"execution", instruction.execution},
          {"sim", or_null(instruction.sim)}, {"rtl", or_null(instruction.rtl)}};
}

Json write_bytes(const Mismatch::Bytes& bytes) {
  const auto hex = [](const auto& some) { return fmt::format("{:02x}", fmt::join(some, "")); };
  return {{"memory", bytes.memory},    {"block", or_null(bytes.block)},
          {"address", bytes.address},  {"sim", hex(bytes.sim)},
          {"rtl", hex(bytes.rtl)},     {"differing", bytes.differing},
          {"compared", bytes.compared}};
}

Json write_mismatch(const Mismatch& mismatch) {
  constexpr std::array kKinds = {"bytes", "instruction", "fault", "memory"};
  return {{"kind", kKinds.at(static_cast<size_t>(mismatch.kind))},
          {"launch", mismatch.launch},
          {"instruction", mismatch.instruction ? write_instruction(*mismatch.instruction) : Json()},
          {"bytes", mismatch.bytes ? write_bytes(*mismatch.bytes) : Json()},
          {"sim_fault", or_null(mismatch.sim_fault)},
          {"rtl_fault", or_null(mismatch.rtl_fault)}};
}

}  // namespace
}  // namespace verify

std::string Comparison::to_json() const {
  using verify::Json;
  Json json = {{"format_version", kFormatVersion},
               {"tilery_version", version()},
               {"chip", chip},
               {"identical", identical()},
               {"mismatch", mismatch ? verify::write_mismatch(*mismatch) : Json()},
               {"notes", notes},
               {"launches", launches},
               {"instructions", instructions},
               {"outputs", Json::array()}};
  for (const Output& output : outputs) {
    json["outputs"].push_back({{"name", output.name},
                               {"launch", output.launch},
                               {"bytes", output.bytes},
                               {"differing", output.differing}});
  }
  verify::add_cycles(json, kernels);
  json["rtl_seconds"] = rtl_seconds;
  json["rtl_cycles_per_second"] = verify::rtl_cycles_per_second(*this);
  json["setup_kernels"] = verify::write_kernels(setup_kernels);
  json["kernels"] = verify::write_kernels(kernels);
  return report::dump(json, 2);
}

}  // namespace tilery
