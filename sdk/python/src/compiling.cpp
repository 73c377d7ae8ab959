// The compiler's settings, cache and results.
#include "compiling/cache.hpp"
#include "compiling/dry_run.hpp"
#include "compiling/explanation.hpp"
#include "interruptible.hpp"
#include "runtime/layer_loops.hpp"
#include "tilery/arch/files.hpp"

namespace tilery::python {
namespace {

using compiling::Cache;
using compiling::Explanation;
using Tensor = Executable::Tensor;

// A smaller step is quick in full detail, and one refresh of DRAM is a per cent of its time.
constexpr int64_t kLongStepBytes = 1 << 26;

/// It leaves out the set-up program, which takes the host's time and changes none of the main
/// program's cycles. For a step that `decodes`, the caller has sized each cache to its context, so
/// attention is meant to visit every key. Any other finds its cache empty. A kernel that layers
/// share is listed once. Its weights stay on the chip only if they fit `spare_sram_bytes`.
Report time_main_program(const Chip& chip, Executable executable, double routing_skew,
                         bool shortcuts, bool decodes, int64_t spare_sram_bytes,
                         nb::handle observer, const std::string& trace_name,
                         const compiling::Given& given, double routing_quantile) {
  executable.setup = {};
  executable.spare_sram_bytes = std::min(executable.spare_sram_bytes, spare_sram_bytes);
  Report report = interruptible(observer, [&](const Progress& progress) {
    return compiling::dry_run(chip, executable,
                              {.trace_name = trace_name,
                               .routing_skew = routing_skew,
                               .shortcuts = shortcuts,
                               .long_launch_bytes = kLongStepBytes,
                               .routing_quantile = routing_quantile},
                              progress,
                              decodes ? compiling::State::unknown : compiling::State::fresh, given);
  });
  if (decodes) std::erase(report.notes, Report::kTimedAllKeys);
  runtime::merge_iterations(executable.main, report);
  return report;
}

void bind_plans(nb::module_& module) {
  nb::class_<Plan>(module, "Plan")
      .def(nb::init<const Plan&>())
      .def_static("parse", &Plan::parse)
      .def_ro("tp", &Plan::tp)
      .def_ro("dp", &Plan::dp)
      .def_ro("ep", &Plan::ep)
      .def_ro("cp", &Plan::cp)
      .def_ro("pp", &Plan::pp)
      .def_rw("microbatches", &Plan::microbatches)
      .def("to_text", &Plan::to_text);
  nb::class_<PlanCost>(module, "PlanCost").def_ro("plan", &PlanCost::plan, nb::rv_policy::copy);
  nb::class_<Split>(module, "Split")
      .def(nb::init<int64_t, int64_t, int64_t, int64_t>())
      .def_ro("ways", &Split::ways)
      .def_ro("stride", &Split::stride)
      .def_ro("units", &Split::units)
      .def_ro("block", &Split::block)
      .def("held", &Split::held);
  nb::class_<Placement>(module, "Placement")
      .def(nb::init<int64_t, int64_t, std::vector<Split>>())
      .def_ro("first_chip", &Placement::first_chip)
      .def_ro("chips", &Placement::chips)
      .def_ro("splits", &Placement::splits, nb::rv_policy::copy)
      .def("has_chip", &Placement::has_chip);
}

}  // namespace

void bind_compiling(nb::module_& module) {
  bind_plans(module);
  nb::class_<CompilerSettings>(module, "CompilerSettings")
      .def_static("parse", &CompilerSettings::parse)
      .def("to_text", &CompilerSettings::to_text);
  nb::class_<Explanation>(module, "Explanation")
      .def("to_json", &Explanation::to_json)
      .def("to_text", &Explanation::to_text);
  nb::class_<Cache>(module, "Cache")
      .def_static("open", &Cache::open)
      .def("find", &Cache::find_bytes)
      .def("keep", &Cache::keep_bytes);
  nb::class_<Tensor>(module, "Tensor")
      .def_ro("name", &Tensor::name)
      .def_ro("is_weight", &Tensor::is_weight)
      .def_ro("is_updated", &Tensor::is_updated)
      .def_prop_ro("shape", [](const Tensor& tensor) { return tensor.type.shape; })
      .def_ro("placement", &Tensor::placement, nb::rv_policy::copy)
      .def_ro("stands_for", &Tensor::stands_for)
      .def("bytes_on_chip", &Tensor::bytes_on_chip);
  nb::class_<Executable>(module, "Executable")
      .def("dram_bytes", &Executable::dram_bytes)
      .def_ro("plan", &Executable::plan, nb::rv_policy::copy)
      .def_rw("weighed", &Executable::weighed, nb::rv_policy::copy)
      .def_ro("workspace_bytes", &Executable::workspace_bytes)
      .def_ro("spare_sram_bytes", &Executable::spare_sram_bytes)
      .def_ro("prepared_bytes", &Executable::prepared_bytes)
      .def_ro("inputs", &Executable::inputs, nb::rv_policy::copy);
  module.def("input_shapes", [](const Graph& graph) {
    std::vector<std::pair<std::string, Shape>> shapes;
    shapes.reserve(graph.inputs().size());
    for (const Value input : graph.inputs()) {
      shapes.emplace_back(std::get<ir::Input>(graph.nodes()[input.id].primitive).name,
                          graph.type(input).shape);
    }
    return shapes;
  });
  module.def("time_main_program", &time_main_program);
  module.def("write_file", &arch::write_file);
}

}  // namespace tilery::python
