#include <nanobind/stl/map.h>
#include <nanobind/stl/optional.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/string_view.h>
#include <nanobind/stl/tuple.h>
#include <nanobind/stl/vector.h>

#include "bindings.hpp"
#include "compiling/cache.hpp"
#include "compiling/explanation.hpp"
#include "interruptible.hpp"
#include "tilery/arch/files.hpp"

namespace tilery::python {
namespace {

using compiling::Cache;
using compiling::Explanation;
using Launches = std::vector<std::tuple<const Graph*, std::string, Report>>;

Explanation explain(const std::string& kernel, const Launches& launches, const Device& device,
                    nb::handle observer) {
  std::vector<compiling::Launched> launched;
  launched.reserve(launches.size());
  for (const auto& [graph, mappings, report] : launches) {
    launched.push_back({graph, mappings, report});
  }
  return interruptible(observer, [&](const Progress& progress) {
    return Explanation::of(kernel, launched, device, progress);
  });
}

}  // namespace

void bind_compiling(nb::module_& module) {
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
  module.def("explain", &explain);
  module.def("join_mappings", &compiler::MappingsFile::join);
  module.def("write_file", &arch::write_file);
}

}  // namespace tilery::python
