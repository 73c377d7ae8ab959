#include "report/workload.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include "report/json.hpp"
#include "tilery/arch/error.hpp"
#include "tilery/compiler_settings.hpp"

namespace nlohmann {

template <>
struct adl_serializer<tilery::Workload::Input> {
  static void to_json(ordered_json& json, const tilery::Workload::Input& input) {
    json = {{"name", input.name}, {"dtype", input.dtype}, {"shape", input.shape}};
  }
  static void from_json(const ordered_json& json, tilery::Workload::Input& input) {
    input = {json.at("name"), json.at("dtype"), json.at("shape").get<std::vector<int64_t>>()};
  }
};

template <>
struct adl_serializer<tilery::Workload::Option> {
  static void to_json(ordered_json& json, const tilery::Workload::Option& option) {
    if (const auto* flag = std::get_if<bool>(&option)) json = *flag;
    if (const auto* text = std::get_if<std::string>(&option)) json = *text;
  }
  static void from_json(const ordered_json& json, tilery::Workload::Option& option) {
    if (json.is_boolean()) {
      option = json.get<bool>();
    } else if (!json.is_null()) {
      option = json.get<std::string>();
    }
  }
};

}  // namespace nlohmann

namespace tilery {
namespace report {
namespace {

void for_each_key(auto& workload, const auto& visit) {
  visit("model", workload.model);
  visit("inputs", workload.inputs);
  visit("options", workload.options);
  visit("mappings", workload.mappings);
  visit("phase", workload.phase);
  visit("input_tokens", workload.input_tokens);
  visit("output_tokens", workload.output_tokens);
  visit("batch", workload.batch);
}

Json write_workload(const Workload& workload) {
  Json json = Json::object();
  for_each_key(workload, [&](const char* key, const auto& value) {
    if (value) json[key] = *value;
  });
  for (const auto& [key, text] : workload.extras) json[key] = Json::parse(text);
  return json;
}

}  // namespace

std::vector<std::string> spell_inputs(const Workload& workload) {
  std::vector<std::string> texts;
  for (const auto& [name, dtype, shape] :
       workload.inputs.value_or(std::vector<Workload::Input>())) {
    texts.push_back(fmt::format("{} {}[{}]", name, dtype, fmt::join(shape, ", ")));
  }
  return texts;
}

std::vector<std::string> spell_details(const Workload& workload) {
  std::vector<std::string> texts;
  const auto add = [&](const std::string& key, const Json& value) {
    if (value.is_null() || value.is_structured()) return;
    texts.push_back(key + " " + (value.is_string() ? value.get<std::string>() : dump(value)));
  };
  const Json json = write_workload(workload);
  const Json options = json.value("options", Json::object());
  for (const auto& [name, usual] : CompilerSettings().to_text()) {
    if (options.contains(name) && options[name] != usual) add(name, options[name]);
  }
  for (const auto& [key, value] : json.items()) {
    if (key != "model") add(key, value);
  }
  return texts;
}

}  // namespace report

std::string Workload::to_json() const { return report::dump(report::write_workload(*this)); }

Workload Workload::from_json(std::string_view text) {
  report::Json json = report::parse_object(text, "a report's workload");
  Workload workload;
  report::for_each_key(workload, [&](const char* key, auto& value) {
    try {
      if (!json[key].is_null()) json[key].get_to(value.emplace());
      json.erase(key);
    } catch (const report::Json::exception&) {
      throw Error(fmt::format("its workload.{} is damaged", key));
    }
  });
  for (const auto& [key, value] : json.items()) workload.extras[key] = report::dump(value);
  return workload;
}

}  // namespace tilery
