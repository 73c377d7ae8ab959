#include "sim_run.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>
#include <filesystem>
#include <iostream>
#include <utility>

#include "command_line.hpp"
#include "compare.hpp"
#include "progress_bar.hpp"
#include "report/price.hpp"
#include "safetensors.hpp"
#include "tilery/tilery.hpp"

namespace tilery::tools {
namespace {

using safetensors::Tensors;

Command describe_command() {
  Command command{
      "tilery-sim run", "EXE",
      "Usage: tilery-sim run EXE --tensors FILE... [options]\n"
      "       tilery-sim run EXE --timing-only [options]\n\n"
      "Runs an executable and prints the report. Tensors are safetensors files, matched\n"
      "to its inputs and outputs by name. Exit status: 0 done, 1 the outputs differ from\n"
      "--expect, 2 bad input."};
  add_chip_flags(command,
                 "change a key of the chip, or an assumption as cost.KEY; may be repeated");
  auto add = command.flags.add_options();
  add("target", text("NAME")->default_value("sim"), "what runs the executable: sim or rtl");
  add("waves", text("FILE"), "with --target rtl, write the waves as FST");
  add("trace", text("FILE"), "write a timeline for ui.perfetto.dev");
  add("tensors", options::value<std::vector<std::string>>()->value_name("FILE...")->multitoken(),
      "the inputs and the weights");
  add("output,o", text("FILE"), "write the outputs and the updated inputs");
  add("expect", text("FILE"), "compare the outputs with these");
  add("tolerance", options::value<double>()->value_name("X"),
      "the largest error over the largest value that passes (3e-4; 2^-7 if a tensor is fp16, "
      "2^-4 if one is bf16)");
  add("timing-only", "count cycles without computing values");
  add("no-shortcuts", "simulate a long timing-only run in full detail");
  add("assumptions", text("FILE"), "price with these, merged over the built-in ones");
  add("baseline-seconds", text("X"), "the time that a machine you could rent takes");
  add("baseline-usd-per-hour", text("X"), "and its rent, for the break-even price");
  add("explain-cost", "print how the price is worked out");
  add("no-cost", "leave the price out, and so allow a chip that cannot be priced");
  add("json", "print the report as JSON");
  return command;
}

void check_request(const options::variables_map& given) {
  if (given.contains("timing-only") && (given.contains("output") || given.contains("expect"))) {
    throw Error("--timing-only computes no values, so it cannot go with --output or --expect");
  }
  if (!given.contains("tolerance")) return;
  if (!given.contains("expect")) throw Error("--tolerance needs --expect");
  if (const auto x = given["tolerance"].as<double>(); !std::isfinite(x) || x < 0) {
    throw Error(fmt::format("--tolerance must be 0 or more, and finite, not {}", x));
  }
}

Tensors load_inputs(const std::vector<std::string>& paths, const Program& program) {
  Tensors all;
  for (const std::string& path : paths) {
    Tensors more = safetensors::load(path);
    all.merge(more);
    if (more.empty()) continue;
    throw Error(
        fmt::format("tensor '{}' is in both '{}' and an earlier file", more.begin()->first, path));
  }
  for (const Executable::Tensor& input : program.inputs()) {
    const auto found = all.find(input.name);
    if (found == all.end()) {
      throw Error(fmt::format("no file given with --tensors holds the {} '{}', {}",
                              input.is_weight ? "weight" : "input", input.name,
                              to_string(input.type)));
    }
    if (found->second.type != input.type) {
      throw Error(fmt::format("tensor '{}' is {}, but the executable takes {}", input.name,
                              to_string(found->second.type), to_string(input.type)));
    }
  }
  return all;
}

// The outputs, then the updated inputs.
std::vector<Executable::Tensor> results_of(const Program& program) {
  std::vector<Executable::Tensor> results = program.outputs();
  std::ranges::copy_if(program.inputs(), std::back_inserter(results),
                       &Executable::Tensor::is_updated);
  return results;
}

Tensors load_expected(const std::string& path, const Program& program) {
  Tensors expected = safetensors::load(path);
  for (const Executable::Tensor& output : results_of(program)) {
    const auto found = expected.find(output.name);
    if (found == expected.end()) {
      throw Error(fmt::format("'{}' does not hold the output '{}'", path, output.name));
    }
    if (found->second.type.shape != output.type.shape) {
      throw Error(fmt::format("the output '{}' is {}, but '{}' holds {}", output.name,
                              to_string(output.type), path, to_string(found->second.type)));
    }
  }
  return expected;
}

std::vector<Buffer> place_arguments(const options::variables_map& given, const Device& device,
                                    const Program& program, ProgressBar& bar) {
  std::vector<Buffer> arguments;
  const Tensors tensors =
      device.timing_only() ? Tensors() : load_inputs(words_of(given["tensors"]), program);
  const Progress by_tensor = [&](std::string_view phase, int64_t /*done*/, int64_t /*total*/) {
    bar.show(phase, std::ssize(arguments), std::ssize(program.inputs()));
    return true;
  };
  for (const Executable::Tensor& input : program.inputs()) {
    try {
      arguments.push_back(device.timing_only()
                              ? device.allocate(input.type)
                              : device.upload(input.type, tensors.at(input.name).data, by_tensor));
    } catch (const Error& error) {
      throw Error(fmt::format("tensor '{}': {}", input.name, error.what()));
    }
  }
  return arguments;
}

Tensors download(const Program& program, const std::vector<Buffer>& buffers, ProgressBar& bar) {
  const std::vector<Executable::Tensor> results = results_of(program);
  Tensors outputs;
  for (size_t i = 0; i < buffers.size(); ++i) {
    const auto bytes = std::make_shared<std::vector<std::byte>>(buffers[i].type().bytes());
    buffers[i].download(*bytes, bar.callback());
    outputs[results[i].name] = {buffers[i].type(), *bytes, bytes};
  }
  return outputs;
}

// The default is the same as `tilery run` allows; docs/cli.md gives the reasons.
double chosen_tolerance(const options::variables_map& given, const Program& program) {
  if (given.contains("tolerance")) return given["tolerance"].as<double>();
  const auto uses = [&](DType dtype) {
    const auto is_of_type = [&](const Executable::Tensor& tensor) {
      return tensor.type.dtype == dtype;
    };
    return std::ranges::any_of(program.inputs(), is_of_type) ||
           std::ranges::any_of(program.outputs(), is_of_type);
  };
  if (uses(DType::bf16)) return 0x1p-4;
  return uses(DType::fp16) ? 0x1p-7 : 3e-4;
}

// `keys` are those of --set.
CostSettings chosen_cost(const options::variables_map& given, CostSettings::Text keys) {
  for (const auto& [flag, key] : {std::pair{"assumptions", "cost.assumptions"},
                                  {"baseline-seconds", "cost.baseline_seconds"},
                                  {"baseline-usd-per-hour", "cost.baseline_usd_per_hour"}}) {
    if (given.contains(flag)) keys[key] = given[flag].as<std::string>();
  }
  if (given.contains("no-cost")) keys["cost.enabled"] = "false";
  if (given.contains("explain-cost") && keys.contains("cost.enabled") &&
      keys["cost.enabled"] == "false") {
    throw Error("--explain-cost has nothing to explain with --no-cost");
  }
  return CostSettings::parse(keys);
}

std::string printed(const Report& report, const options::variables_map& given) {
  const bool explains = given.contains("explain-cost");
  if (given.contains("json"))
    return (explains ? report::explained_json(report) : report.to_json()) + "\n";
  return report.to_text() + (explains ? "\n" + report.explain_cost() : "");
}

Device open_device(const options::variables_map& given, const Chip& chip,
                   const Executable& executable) {
  const Target target = parse_target(given["target"].as<std::string>());
  if (target == Target::rtl) executable.check_runs_on(chip);  // before a long build, not after
  DeviceOptions chosen{.timing_only = given.contains("timing-only"),
                       .num_chips = executable.num_chips};
  chosen.shortcuts = !given.contains("no-shortcuts");
  if (given.contains("waves")) chosen.waves = given["waves"].as<std::string>();
  ProgressBar bar;
  return Device::open(chip, target, chosen, bar.callback());
}

std::optional<Trace> open_trace(const options::variables_map& given) {
  if (!given.contains("trace")) return std::nullopt;
  const auto& path = given["trace"].as<std::string>();
  const auto resolved = [](const std::string& name) {
    std::error_code ignored;
    return std::filesystem::weakly_canonical(std::filesystem::absolute(name, ignored), ignored);
  };
  for (const char* flag : {"output", "waves"}) {
    if (given.contains(flag) && resolved(given[flag].as<std::string>()) == resolved(path)) {
      throw Error(fmt::format("--trace and --{} both name '{}'", flag, path));
    }
  }
  return std::make_optional<Trace>(path);
}

Report run(const options::variables_map& given, const Device& device, Executable executable) {
  const auto file = [&](const char* flag) { return given[flag].as<std::string>(); };
  const bool saves = given.contains("output");
  const bool checks = given.contains("expect");
  ProgressBar bar;
  const Program program = device.load(std::move(executable));
  const Tensors expected = checks ? load_expected(file("expect"), program) : Tensors();
  const std::vector<Buffer> arguments = place_arguments(given, device, program, bar);
  const Launch launch = device.launch(program, arguments);
  std::vector<Buffer> results = launch.wait(bar.callback()).outputs;
  for (size_t i = 0; i < arguments.size(); ++i) {
    if (program.inputs()[i].is_updated) results.push_back(arguments[i]);
  }
  Report report = launch.report();
  report.workload.model = std::filesystem::path(file("EXE")).filename();
  if (!saves && !checks) return report;

  const Tensors outputs = download(program, results, bar);
  if (saves) safetensors::save(file("output"), outputs);
  if (checks) {
    double error = 0;
    for (const auto& [name, tensor] : outputs) {
      error = std::max(error, relative_error(tensor, expected.at(name)));
      if (has_no_finite_value(expected.at(name))) {
        report.notes.push_back(fmt::format(
            "The expected '{}' is all NaN or infinite, so matching it shows little.", name));
      }
    }
    report.check = {file("expect"), error, chosen_tolerance(given, program)};
  }
  return report;
}

}  // namespace

int run_executable(std::span<char* const> arguments) {
  const auto given = parse(describe_command(), arguments);
  if (!given) return kDone;
  check_request(*given);
  for (const char* flag : {"output", "waves", "trace"}) {
    check_output_is_no_input(*given, {"EXE", "chip", "tensors", "expect", "assumptions"}, flag);
  }
  std::optional<Trace> trace = open_trace(*given);
  Executable executable = Executable::load((*given)["EXE"].as<std::string>());
  CostSettings::Text cost_keys;
  const Chip chip = chosen_chip(*given, nullptr, &cost_keys);
  const CostSettings cost = chosen_cost(*given, cost_keys);
  cost.check(chip);
  const Device device = open_device(*given, chip, executable);
  Report report;
  try {
    report = run(*given, device, std::move(executable)).priced(cost);
  } catch (const Fault&) {
    if (trace) trace->save();  // what led up to it
    throw;
  }
  if (trace) trace->save();
  std::cout << printed(report, *given);
  return report.check && !report.check->passed() ? kCheckFailed : kDone;
}

}  // namespace tilery::tools
