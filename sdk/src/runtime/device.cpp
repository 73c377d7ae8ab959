#include <fmt/core.h>

#include <algorithm>
#include <utility>

#include "compiling/chip_compiler.hpp"
#include "runtime/state.hpp"
#include "runtime/stopwatch.hpp"

namespace tilery {
namespace {

std::optional<Plan> plan_of(const DeviceOptions& options) {
  if (options.num_chips < 1 || options.num_chips > arch::kMaxChips) {
    throw Error(
        fmt::format("num_chips is from 1 to {}, not {}", arch::kMaxChips, options.num_chips));
  }
  if (options.parallel.empty()) return std::nullopt;
  return Plan::parse(options.parallel, options.num_chips);
}

std::unique_ptr<runtime::Backend> open_backend(const Chip& chip, Target target,
                                               const DeviceOptions& options,
                                               const Progress& progress) {
  if (!options.waves.empty() && target != Target::rtl)
    throw Error("only the target 'rtl' has waves");
  if (!(options.routing_skew >= 0 && options.routing_skew <= DeviceOptions::kMaxRoutingSkew)) {
    throw Error(fmt::format("routing_skew is from 0 to {}, not {}", DeviceOptions::kMaxRoutingSkew,
                            options.routing_skew));
  }
  if (target != Target::cpu) return runtime::open_chip(chip, target, options, progress);
  if (options.timing_only) throw Error("the target 'cpu' has no cycles to time; use 'sim'");
  return runtime::open_cpu(options);
}

std::shared_ptr<detail::ProgramState> make_program(std::shared_ptr<detail::DeviceState> device,
                                                   std::unique_ptr<runtime::Runnable> runnable,
                                                   const Executable& interface) {
  std::vector<Workload::Input> inputs;
  for (const Executable::Tensor& x : interface.inputs) {
    if (!x.is_weight)
      inputs.push_back({x.name, std::string(to_string(x.type.dtype)), x.type.shape});
  }
  return std::make_shared<detail::ProgramState>(
      detail::ProgramState{.device = std::move(device),
                           .runnable = std::move(runnable),
                           .inputs = interface.inputs,
                           .outputs = interface.outputs,
                           .tensors = runtime::TensorCounter(interface),
                           .workload = {.inputs = std::move(inputs)}});
}

void check_arguments(const detail::ProgramState& program, const detail::Buffers& arguments) {
  if (arguments.size() != program.inputs.size()) {
    throw Error(fmt::format("the program takes {} arguments, weights included, but was given {}",
                            program.inputs.size(), arguments.size()));
  }
  for (size_t i = 0; i < arguments.size(); ++i) {
    const Executable::Tensor& input = program.inputs[i];
    if (arguments[i]->device != program.device) {
      throw Error(fmt::format("argument {} ('{}') is a buffer of another device", i, input.name));
    }
    const TensorType& type = arguments[i]->type;
    const bool is_reshaped = arguments[i]->has_stayed && type.dtype == input.type.dtype &&
                             type.elements() == input.type.elements();
    if (type != input.type && !is_reshaped) {
      throw Error(fmt::format("argument {} ('{}') must be {}, but is {}", i, input.name,
                              to_string(input.type), to_string(type)));
    }
    if (input.is_updated && std::ranges::count(arguments, arguments[i]) > 1) {
      throw Error(
          fmt::format("argument {} ('{}') is updated, so its buffer cannot be another argument too",
                      i, input.name));
    }
  }
}

}  // namespace

detail::DeviceState::DeviceState(Chip description, Target kind, const DeviceOptions& options,
                                 const Progress& progress)
    : chip(std::move(description)),
      target(kind),
      timing_only(options.timing_only),
      num_chips(kind == Target::cpu ? 1 : options.num_chips),
      pinned_plan(plan_of(options)),
      settings(options.compiler),
      compiler(target == Target::cpu
                   ? nullptr
                   : std::make_shared<compiling::ChipCompiler>(chip, settings, num_chips)),
      backend(open_backend(chip, target, options, progress)),
      empty_report{
          .target = target,
          .chip = target == Target::cpu ? nullptr : std::make_shared<arch::ChipSpec>(chip.spec()),
          .timing_only = timing_only,
          .num_chips = num_chips} {}

Program::Program(std::shared_ptr<detail::ProgramState> state) : state_(std::move(state)) {}

const std::vector<Executable::Tensor>& Program::inputs() const { return state_->inputs; }
const std::vector<Executable::Tensor>& Program::outputs() const { return state_->outputs; }

const Executable& Program::executable() const {
  if (const Executable* executable = state_->runnable->executable()) return *executable;
  throw Error(
      fmt::format("a program for '{}' has no executable", to_string(state_->device->target)));
}

const std::string& Program::mappings() const {
  if (!state_->mappings.empty()) return state_->mappings;
  throw Error("only a program that was compiled for a chip has mappings");
}

bool Program::was_on_disk() const { return state_->was_on_disk; }

Device::Device(std::shared_ptr<detail::DeviceState> state) : state_(std::move(state)) {}

Device Device::open(const Chip& chip, Target target, const DeviceOptions& options,
                    const Progress& progress) {
  return Device(std::make_shared<detail::DeviceState>(chip, target, options, progress));
}

const Chip& Device::chip() const { return state_->chip; }
Target Device::target() const { return state_->target; }
bool Device::timing_only() const { return state_->timing_only; }
int64_t Device::num_chips() const { return state_->num_chips; }
const std::optional<Plan>& Device::pinned_plan() const { return state_->pinned_plan; }
const CompilerSettings& Device::compiler_settings() const { return state_->settings; }
const Report& Device::empty_report() const { return state_->empty_report; }

Program Device::compile(const Graph& graph, const Progress& progress) const {
  return compile_arranged(graph, {}, progress);
}

namespace {

std::string why_not_as_pinned(const Plan& pinned, const Plan& plan) {
  if (plan.pp != pinned.pp) {
    return fmt::format(
        "pp={} needs so many equal runs of layers, each handing one float tensor to the next. A "
        "graph that has none ran as {}.",
        pinned.pp, plan.to_text());
  }
  if (pinned.microbatches <= plan.microbatches) return "";
  return fmt::format("A batch does not divide into {} independent microbatches, and ran as one.",
                     pinned.microbatches);
}

}  // namespace

Program Device::compile_arranged(const Graph& graph, const Arrangement& arrangement,
                                 const Progress& progress) const {
  const runtime::Stopwatch watch;
  if (state_->compiler) {
    Arrangement wanted = arrangement;
    if (!wanted.plan) wanted.plan = state_->pinned_plan;
    auto [compilation, was_cached, note] = state_->compiler->compile(graph, wanted, progress);
    if (const std::optional<Plan>& pinned = state_->pinned_plan) {
      note += why_not_as_pinned(*pinned, compilation.executable.plan);
    }
    Program loaded = load(std::move(compilation.executable));
    detail::ProgramState& program = *loaded.state_;
    CompilerSettings::Text options = state_->settings.to_text();
    if (const std::optional<Plan>& pinned = state_->pinned_plan)
      options["parallel"] = pinned->to_text();
    program.workload.options.emplace(options.begin(), options.end());
    program.mappings = std::move(compilation.mappings);
    program.note = std::move(note);
    program.was_on_disk = was_cached;
    program.compile_seconds = watch.seconds();
    return loaded;
  }
  auto program = make_program(state_, state_->backend->compile(graph, progress),
                              Executable::interface_of(graph));
  program->compile_seconds = watch.seconds();
  return Program(std::move(program));
}

void Device::check_mappings_used() const {
  if (state_->compiler) state_->compiler->check_mappings_used();
}

Program Device::load(Executable executable, int64_t earlier_loads) const {
  auto runnable = state_->backend->load(std::move(executable), earlier_loads);
  const Executable& loaded = *runnable->executable();
  return Program(make_program(state_, std::move(runnable), loaded));
}

Launch Device::launch(const Program& program, const std::vector<Buffer>& arguments) const {
  return launch(program, arguments, {});
}

Launch Device::launch(const Program& program, const std::vector<Buffer>& arguments,
                      std::vector<bool> stays) const {
  if (program.state_->device != state_) throw Error("the program belongs to another device");
  auto launch = std::make_shared<detail::LaunchState>();
  launch->device = state_;
  launch->request.program = program.state_;
  stays.resize(program.outputs().size());
  launch->request.stays = std::move(stays);
  for (const Buffer& argument : arguments) launch->request.arguments.push_back(argument.state_);
  check_arguments(*program.state_, launch->request.arguments);

  const std::lock_guard lock(state_->launches);
  while (!state_->queue.empty() && state_->queue.back().expired()) state_->queue.pop_back();
  state_->queue.push_back(launch);
  bool updates = false;
  for (size_t i = 0; i < arguments.size(); ++i) {
    if (program.inputs()[i].is_updated) updates = arguments[i].state_->is_state = true;
  }
  if (!updates) return Launch(std::move(launch));
  const auto finish = [handle = Launch(launch)](detail::LaunchState* /*state*/) {
    try {
      handle.wait();
    } catch (...) {  // NOLINT(bugprone-empty-catch): the updated buffers report the failure
    }
  };
  return Launch({launch.get(), finish});
}

}  // namespace tilery
