// Launches wait in a queue, and run on the first thread that needs one of them finished.
#include <fmt/core.h>

#include <algorithm>
#include <utility>

#include "runtime/state.hpp"
#include "runtime/stopwatch.hpp"

namespace tilery {
namespace detail {
namespace {

/// A model's type is taken to be that of its largest real tensor.
void note_missing_type(const ProgramState& program, Report& report) {
  const Executable::Tensor* largest = nullptr;
  for (const Executable::Tensor& input : program.inputs) {
    const bool is_larger = largest == nullptr || input.type.bytes() > largest->type.bytes();
    if (is_float(input.type.dtype) && !is_fp8(input.type.dtype) && is_larger) largest = &input;
  }
  int64_t lead_of_lanes = 0;
  for (const Report::Kernel& kernel : report.kernels) {
    lead_of_lanes += kernel.matrix_type.empty() ? kernel.flops : -kernel.flops;
  }
  if (largest == nullptr || lead_of_lanes <= 0) return;
  const std::string type(to_string(largest->type.dtype));
  const auto code = arch::find_element_type(type);
  if (!code || program.device->chip.spec().has_matrix_type(*code)) return;
  report.notes.push_back(fmt::format(
      "This chip's arrays lack {}, so products ran on the vector engine, which is far slower.",
      type));
}

void add_notes(Report& report) {
  if (report.timing_only) report.notes.emplace_back("Timing only: no values were computed.");
  if (report.counters[arch::Counter::drawn_indices] > 0) {
    report.notes.emplace_back(
        "Addresses that depend on values that were not given were drawn from a fixed seed, so a "
        "run may take a different time.");
  }
}

void count_samples(const ProgramState& program, Report& report) {
  runtime::NamedShapes inputs;
  for (const Executable::Tensor& input : program.inputs) {
    if (!input.is_weight && !input.is_updated) inputs.emplace_back(input.name, input.type.shape);
  }
  runtime::count_samples(report, inputs);
}

LaunchState::Outcome run(const LaunchState::Request& request, const Progress& progress) {
  ProgramState& program = *request.program;
  DeviceState& device = *program.device;
  LaunchState::Outcome outcome;
  runtime::Runnable::Arguments arguments{.inputs = {}, .outputs = {}, .stays = request.stays};
  std::vector<BufferState*> updated;
  for (size_t i = 0; i < request.arguments.size(); ++i) {
    BufferState& argument = *request.arguments[i];
    if (argument.version == 0) {
      throw Error(
          fmt::format("argument {} ('{}') has no values: a write to it was cancelled, or a launch "
                      "that updates it failed",
                      i, program.inputs[i].name));
    }
    arguments.inputs.push_back(
        {argument.storage.get(), argument.version, argument.is_from_host, argument.has_stayed});
    if (program.inputs[i].is_updated) updated.push_back(&argument);
  }
  const int64_t tensor_bytes = program.tensors.tensor_bytes(arguments.inputs, progress);
  for (BufferState* buffer : updated) buffer->version = 0;
  for (const Executable::Tensor& tensor : program.outputs) {
    const auto& output =
        outcome.outputs.emplace_back(BufferState::allocate(program.device, tensor.type));
    output->version = ++device.last_version;
    output->has_stayed = request.stays[arguments.outputs.size()];
    arguments.outputs.push_back(output->storage.get());
  }

  const runtime::Stopwatch watch;
  Report& report = outcome.report = program.runnable->run(arguments, progress);
  report.simulate_seconds = watch.seconds();
  for (const auto& argument : request.arguments) argument->is_from_host = false;
  for (BufferState* buffer : updated) buffer->version = ++device.last_version;
  report.target = device.target;
  report.chip = device.empty_report.chip;
  report.timing_only = device.timing_only;
  report.num_chips = device.num_chips;
  report.workload = program.workload;
  report.launches = 1;
  report.tensor_bytes += tensor_bytes;
  report.held_bytes = program.tensors.held_bytes();
  if (const auto seconds = std::exchange(program.compile_seconds, std::nullopt)) {
    report.compile_seconds = *seconds;
    if (device.compiler) ++(program.was_on_disk ? report.cache_hits : report.cache_misses);
  }
  if (!program.note.empty()) report.notes.push_back(program.note);
  count_samples(program, report);
  add_notes(report);
  note_missing_type(program, report);
  return outcome;
}

// The first outcome stands: a launch may be cancelled while another thread is running it.
void settle(LaunchState& launch, LaunchState::Outcome outcome) {
  const std::lock_guard lock(launch.device->launches);
  if (launch.done) return;
  launch.outcome = std::move(outcome);
  launch.request = {};
  launch.done = true;
}

}  // namespace

std::unique_lock<std::timed_mutex> wait_for(std::timed_mutex& mutex, const Progress& progress) {
  while (!mutex.try_lock_for(std::chrono::milliseconds(20))) {
    if (progress && !progress("wait", 0, 0)) throw Cancelled();
  }
  return {mutex, std::adopt_lock};
}

Turn::Turn(DeviceState& device, const Progress& progress) : device_(device) {
  if (device.worker == std::this_thread::get_id()) {
    throw Error("a progress callback cannot use the device whose work it is watching");
  }
  lock_ = wait_for(device.work, progress);
  device.worker = std::this_thread::get_id();
}

Turn::~Turn() { device_.worker = std::thread::id(); }

bool Turn::run_next_launch(const Progress& progress) {
  std::shared_ptr<LaunchState> launch;
  LaunchState::Request request;
  {
    const std::lock_guard lock(device_.launches);
    for (;; device_.queue.pop_front()) {
      if (device_.queue.empty()) return false;
      launch = device_.queue.front().lock();
      if (launch && !launch->done) break;
    }
    request = launch->request;
  }
  bool interrupted = false;
  const Progress watched = [&](std::string_view phase, int64_t done, int64_t total) {
    interrupted = true;  // stays so if the callback throws
    interrupted = progress && !progress(phase, done, total);
    return !interrupted;
  };
  try {
    settle(*launch, run(request, watched));
  } catch (...) {
    if (interrupted) throw;
    settle(*launch, {.failure = std::current_exception()});
  }
  return true;
}

}  // namespace detail

Launch::Launch(std::shared_ptr<detail::LaunchState> state) : state_(std::move(state)) {}

Launch::Result Launch::wait(const Progress& progress) const {
  try {
    while (!state_->done) {
      detail::Turn turn(*state_->device, progress);
      if (!state_->done) turn.run_next_launch(progress);
    }
  } catch (...) {
    detail::settle(*state_, {.failure = std::make_exception_ptr(Cancelled())});
    throw;
  }
  if (state_->outcome.failure) std::rethrow_exception(state_->outcome.failure);
  Result result;
  for (const auto& output : state_->outcome.outputs) result.outputs.push_back(Buffer(output));
  return result;
}

Report Launch::report() const {
  wait();
  return state_->outcome.report;
}

}  // namespace tilery
