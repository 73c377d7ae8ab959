// Sizing an executable and timing it, for front ends that do the one without the other.
#include <nanobind/stl/pair.h>
#include <nanobind/stl/string.h>

#include "bindings.hpp"
#include "interruptible.hpp"
#include "tilery/device.hpp"

namespace tilery::python {
namespace {

/// The executable, and whether it came from the cache.
std::pair<Executable, bool> build(const Device& device, const Graph& graph, nb::handle observer) {
  return interruptible(observer, [&](const Progress& progress) {
    bool was_cached = true;  // only the compiler itself tells of progress
    const Program program =
        device.compile(graph, [&](std::string_view phase, int64_t done, int64_t total) {
          was_cached = false;
          return progress(phase, done, total);
        });
    return std::pair(program.executable(), was_cached);
  });
}

/// One timing-only launch on a new device. It leaves out the set-up program and the search for
/// races, which take the host's time and change none of the main program's cycles. The caller
/// has sized each cache to its context, so attention is meant to visit every key.
Report time_main_program(const Chip& chip, Executable executable, nb::handle observer,
                         const std::string& trace_name) {
  executable.setup = {};
  return interruptible(observer, [&](const Progress& progress) {
    const Device device = Device::open(chip, Target::sim,
                                       {.timing_only = true,
                                        .detect_races = false,
                                        .num_chips = executable.num_chips,
                                        .trace_name = trace_name});
    const Program program = device.load(executable);
    std::vector<Buffer> arguments;
    for (const Executable::Tensor& input : program.inputs()) {
      arguments.push_back(device.allocate(input.type));
    }
    const Launch launch = device.launch(program, arguments);
    launch.wait(progress);
    Report report = launch.report();
    std::erase(report.notes, Report::kTimedAllKeys);
    return report;
  });
}

}  // namespace

void bind_timing(nb::module_& module) {
  module.def("build", &build);
  module.def("time_main_program", &time_main_program, nb::arg(), nb::arg(), nb::arg(),
             nb::arg("trace_name") = DeviceOptions().trace_name);
}

}  // namespace tilery::python
