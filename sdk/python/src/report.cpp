#include "tilery/report.hpp"

#include <nanobind/stl/string.h>
#include <nanobind/stl/vector.h>

#include "bindings.hpp"

namespace tilery::python {

void bind_report(nb::module_& module) {
  nb::class_<Report>(module, "Report")
      .def(nb::init<>())
      .def_static("from_json", [](const std::string& text) { return Report::from_json(text); })
      .def_rw("workload", &Report::workload)
      .def_rw("host_ops", &Report::host_ops)
      .def_rw("unseen_work", &Report::unseen_work)
      .def_rw("notes", &Report::notes)
      .def("complete", &Report::complete)
      .def("cycles", &Report::cycles)
      .def("seconds", &Report::seconds)
      .def("set_check", [](Report& report, const std::string& name, double error,
                           double tolerance) { report.check = {name, error, tolerance}; })
      .def("__add__", [](const Report& first, const Report& second) { return first + second; })
      .def("to_json", &Report::to_json)
      .def("to_text", &Report::to_text);
}

}  // namespace tilery::python
