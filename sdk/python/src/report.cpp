#include "tilery/report.hpp"

#include "bindings.hpp"
#include "report/price.hpp"
#include "report/weighted_sum.hpp"
#include "tilery/arch/chip.hpp"
#include "tilery/trace.hpp"

namespace tilery::python {

void bind_report(nb::module_& module) {
  nb::class_<CostSettings>(module, "CostSettings")
      .def_static("parse", &CostSettings::parse)
      .def("replace", &CostSettings::replace)
      .def("check", nb::overload_cast<>(&CostSettings::check, nb::const_))
      .def("check_chip", nb::overload_cast<const Chip&>(&CostSettings::check, nb::const_))
      .def("identity", &report::identity)
      .def("to_toml", &CostSettings::to_toml);
  module.def("weighted_sum", &report::weighted_sum);
  module.def("repeat_kernels", &report::repeat_kernels);
  module.attr("OUTPUT_TOKENS") = report::kOutputTokens;
  nb::class_<Report>(module, "Report")
      .def(nb::init<>())
      .def_static("from_json", [](const std::string& text) { return Report::from_json(text); })
      .def_rw("workload", &Report::workload)
      .def_rw("host_ops", &Report::host_ops)
      .def_rw("unseen_work", &Report::unseen_work)
      .def_rw("notes", &Report::notes)
      .def_rw("samples", &Report::samples)
      .def_rw("samples_from", &Report::samples_from)
      .def_rw("tensor_bytes", &Report::tensor_bytes)
      .def_rw("held_bytes", &Report::held_bytes)
      .def_rw("compile_seconds", &Report::compile_seconds)
      .def_rw("cache_hits", &Report::cache_hits)
      .def_rw("cache_misses", &Report::cache_misses)
      .def_rw("setup_runs", &Report::setup_runs)
      .def_rw("setup_cycles", &Report::setup_cycles)
      .def_ro("cost_settings", &Report::cost_settings, nb::rv_policy::copy)
      .def("priced", &Report::priced)
      .def("check_priced", &report::check_priced)
      .def("cost_text", &report::cost_text)
      .def("explain_cost", &Report::explain_cost)
      .def("explained_json", &report::explained_json)
      .def("complete", &Report::complete)
      .def("cycles", &Report::cycles)
      .def("seconds", &Report::seconds)
      .def("set_check", [](Report& report, const std::string& name, double error,
                           double tolerance) { report.check = {name, error, tolerance}; })
      .def("__add__", [](const Report& first, const Report& second) { return first + second; })
      .def("to_json", &Report::to_json)
      .def("to_text", &Report::to_text);
  nb::class_<Trace>(module, "Trace")
      .def("__init__",
           [](Trace* self, const nb::bytes& path, int64_t max_slices) {
             new (self) Trace(std::string(path.c_str(), path.size()), max_slices);
           })
      .def("close", &Trace::close, nb::call_guard<nb::gil_scoped_release>())
      .def("save", &Trace::save, nb::call_guard<nb::gil_scoped_release>())
      .attr("DEFAULT_SLICES") = Trace::kDefaultSlices;
}

}  // namespace tilery::python
