#include "command_line.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <boost/program_options/parsers.hpp>
#include <boost/program_options/positional_options.hpp>
#include <filesystem>
#include <iostream>
#include <vector>

#include "tilery/tilery.hpp"

namespace tilery::tools {
namespace {

// A flag that takes many words also takes an operand that follows them.
std::string explain_missing(const std::string& operand, const options::parsed_options& parsed) {
  for (const options::option& flag : parsed.options) {
    if (flag.value.size() < 2) continue;
    return fmt::format("{0} is missing: --{1} took every word up to '{2}', so put {0} before it",
                       operand, flag.string_key, flag.value.back());
  }
  return operand + " is missing";
}

/// Any one may be a base of the chip that was given.
bool is_chip_file(const std::string& path) {
  std::error_code error;
  if (!std::filesystem::is_regular_file(path, error)) return false;
  try {
    Chip::load(std::filesystem::absolute(path, error).string());
    return true;
  } catch (const Error&) {
    return false;
  }
}

}  // namespace

int run_tool(std::string_view name, int (*body)(std::span<char* const>), int argc, char** argv) {
  try {
    const int status = body({argv + 1, argv + argc});
    if (!std::cout.flush()) throw Error("cannot write to standard output");
    return status;
  } catch (const std::bad_alloc&) {
    std::cerr << name << ": error: out of host memory\n";
  } catch (const std::exception& error) {
    std::cerr << name << ": error: " << error.what() << '\n';
  }
  return kBadInput;
}

void print_version() { std::cout << "tilery " << version() << '\n'; }

std::optional<options::variables_map> parse(Command command, std::span<char* const> arguments) {
  command.flags.add_options()("help,h", "print this help")("version", "print Tilery's version");
  options::options_description all;
  all.add(command.flags);
  options::positional_options_description positional;
  if (!command.operand.empty()) {
    all.add_options()(command.operand.c_str(), options::value<std::string>());
    positional.add(command.operand.c_str(), 1);
  }
  namespace style = options::command_line_style;
  options::variables_map given;
  try {
    const options::parsed_options parsed =
        options::command_line_parser(std::vector<std::string>(arguments.begin(), arguments.end()))
            .options(all)
            .positional(positional)
            .style(style::unix_style & ~style::allow_guessing)
            .run();
    options::store(parsed, given);
    if (given.contains("help")) {
      std::cout << command.help << "\n\n" << command.flags;
      return std::nullopt;
    }
    if (given.contains("version")) {
      print_version();
      return std::nullopt;
    }
    if (!command.operand.empty() && !given.contains(command.operand)) {
      throw options::error(explain_missing(command.operand, parsed));
    }
    options::notify(given);
  } catch (const options::error& error) {
    throw Error(fmt::format("{}; see '{} --help'", error.what(), command.name));
  }
  return given;
}

std::vector<std::string> words_of(const options::variable_value& value) {
  if (value.empty()) return {};
  if (const auto* word = boost::any_cast<std::string>(&value.value())) return {*word};
  return value.as<std::vector<std::string>>();
}

void check_output_is_no_input(const options::variables_map& given,
                              std::initializer_list<std::string> inputs, const std::string& flag) {
  if (!given.contains(flag)) return;
  const auto& output = given[flag].as<std::string>();
  for (const std::string& input : inputs) {
    for (const std::string& path : words_of(given[input])) {
      if (input == "chip" && std::ranges::count(Chip::presets(), path) > 0) continue;
      std::error_code absent;
      if (!std::filesystem::equivalent(path, output, absent)) continue;
      throw Error(fmt::format("--{} '{}' would overwrite the input '{}'", flag, output, path));
    }
  }
  if (is_chip_file(output)) {
    throw Error(fmt::format("--{} '{}' would overwrite a chip file", flag, output));
  }
}

void add_chip_flags(Command& command, const char* set_help) {
  auto add = command.flags.add_options();
  add("chip", text("NAME|FILE")->default_value("edge"), "a preset or a chip file");
  add("set", options::value<std::vector<std::string>>()->value_name("KEY=VALUE"), set_help);
}

Chip chosen_chip(const options::variables_map& given, CompilerSettings* compiler,
                 CostSettings::Text* cost) {
  Chip chip = Chip::load(given["chip"].as<std::string>());
  if (!given.contains("set")) return chip;
  Chip::Settings settings;
  CompilerSettings::Text compiler_keys;
  for (const std::string& setting : given["set"].as<std::vector<std::string>>()) {
    const size_t equals = setting.find('=');
    if (equals == 0 || equals == std::string::npos) {
      throw Error(fmt::format("--set takes KEY=VALUE, such as core.count=2, not '{}'", setting));
    }
    const std::string key = setting.substr(0, equals);
    const std::string value = setting.substr(equals + 1);
    if (!key.starts_with("cost.")) {
      (key.starts_with("compiler.") ? compiler_keys : settings)[key] = value;
    } else if (cost != nullptr) {
      (*cost)[key] = value;
    } else {
      throw Error(fmt::format("this command prices nothing; give {} to tilery-sim run", key));
    }
  }
  if (compiler != nullptr) {
    *compiler = CompilerSettings::parse(compiler_keys);
  } else if (!compiler_keys.empty()) {
    throw Error(fmt::format("this command compiles nothing; give {} to tilery-cc",
                            compiler_keys.begin()->first));
  }
  return chip.replace(settings);
}

}  // namespace tilery::tools
