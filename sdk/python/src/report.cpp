#include "tilery/report.hpp"

#include <algorithm>

#include "bindings.hpp"
#include "report/format.hpp"
#include "report/price.hpp"
#include "report/text.hpp"
#include "report/weighted_sum.hpp"
#include "runtime/accounting.hpp"
#include "tilery/arch/chip.hpp"
#include "tilery/trace.hpp"

namespace tilery::python {

namespace {

void bind_workload(nb::module_& module) {
  nb::class_<Workload::Input>(module, "Input")
      .def(nb::init<std::string, std::string, Shape>())
      .def_ro("name", &Workload::Input::name)
      .def_ro("shape", &Workload::Input::shape);
  // The lowest nanobind does not infer this from `std::optional`.
  const auto or_none = nb::for_setter(nb::arg("value").none());
  nb::class_<Workload>(module, "Workload")
      .def_static("from_json", &Workload::from_json)
      .def_rw("model", &Workload::model, or_none)
      .def_rw("inputs", &Workload::inputs, or_none, nb::rv_policy::copy)
      .def_rw("options", &Workload::options, or_none)
      .def_rw("mappings", &Workload::mappings, or_none)
      .def_rw("phase", &Workload::phase, or_none)
      .def_rw("input_tokens", &Workload::input_tokens, or_none)
      .def_rw("output_tokens", &Workload::output_tokens, or_none)
      .def_rw("batch", &Workload::batch, or_none)
      .def_rw("extras", &Workload::extras)
      .def("to_json", &Workload::to_json);
}

void bind_formats(nb::module_& module) {
  module.def("number", &report::number);
  module.def("dollars", &report::dollars);
  module.def("scale", &report::scale);
  module.def("amount", &report::amount);
  module.def("binary_size", &report::binary_size);
  module.def("exact", &report::exact);
  module.def("module_label", &report::module_label);
}

void add_notes(Report& report, const std::vector<std::string>& notes) {
  report.notes.insert(report.notes.end(), notes.begin(), notes.end());
}

void mark_incomplete(Report& report, const std::string& reason) {
  report.unseen_work = true;
  report.notes.push_back(reason);
}

}  // namespace

void bind_report(nb::module_& module) {
  bind_workload(module);
  bind_formats(module);
  nb::class_<CostSettings>(module, "CostSettings")
      .def_static("parse", &CostSettings::parse)
      .def("replace", &CostSettings::replace)
      .def("check", nb::overload_cast<>(&CostSettings::check, nb::const_))
      .def("check_chip", nb::overload_cast<const Chip&>(&CostSettings::check, nb::const_))
      .def("identity", &report::identity)
      .def("to_toml", &CostSettings::to_toml);
  module.def("weighted_sum", &report::weighted_sum);
  module.def("one_call", &runtime::one_call);
  module.attr("OUTPUT_TOKENS") = report::kOutputTokens;
  nb::class_<Report>(module, "Report")
      .def(nb::init<>())
      .def_static("from_json", [](const std::string& text) { return Report::from_json(text); })
      .def_rw("workload", &Report::workload)
      .def_rw("host_ops", &Report::host_ops)
      .def_rw("unseen_work", &Report::unseen_work)
      .def_rw("notes", &Report::notes)
      .def_rw("samples", &Report::samples)
      .def_ro("sram_weight_bytes", &Report::sram_weight_bytes)
      .def_rw("samples_from", &Report::samples_from)
      .def_ro("tensor_bytes", &Report::tensor_bytes)
      .def_rw("compile_seconds", &Report::compile_seconds)
      .def_rw("cache_hits", &Report::cache_hits)
      .def_rw("cache_misses", &Report::cache_misses)
      .def_rw("setup_runs", &Report::setup_runs)
      .def_rw("setup_cycles", &Report::setup_cycles)
      .def_ro("cost_settings", &Report::cost_settings, nb::rv_policy::copy)
      .def_ro("launches", &Report::launches)
      .def("add_notes", &add_notes)
      .def("mark_incomplete", &mark_incomplete)
      .def("count_samples", &runtime::count_samples)
      .def("describe_work", &report::describe_work)
      .def("end_to_end_seconds", &Report::end_to_end_seconds)
      .def("passed", [](const Report& report) { return !report.check || report.check->passed(); })
      .def("priced", &Report::priced)
      .def("check_priced", &report::check_priced)
      .def("plan_text", &report::plan_text)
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
