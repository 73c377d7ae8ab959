#include "bindings.hpp"
#include "compiling/source_hash.hpp"
#include "tilery/arch/address.hpp"
#include "tilery/arch/chip_setting.hpp"
#include "tilery/arch/link_topology.hpp"
#include "tilery/tilery.hpp"

namespace tilery::python {

void bind_chip(nb::module_& module) {
  nb::class_<Chip>(module, "Chip")
      .def_static("load", &Chip::load)
      .def_static("parse", &Chip::parse)
      .def_static("presets", &Chip::presets)
      .def("replace", &Chip::replace)
      .def_prop_ro("name", &Chip::name)
      .def_prop_ro("cores", [](const Chip& chip) { return chip.spec().core.count; })
      .def_prop_ro("links", [](const Chip& chip) { return chip.spec().links.count; })
      .def("check_wiring",
           [](const Chip& chip, int64_t count) { arch::check_wiring(chip.spec(), count); })
      .def_prop_ro("has_dram", [](const Chip& chip) { return chip.spec().has_dram(); })
      .def_prop_ro("memory_name", [](const Chip& chip) { return chip.spec().memory_name(); })
      .def_prop_ro("memory_capacity",
                   [](const Chip& chip) { return chip.spec().memory_capacity(); })
      .def("to_toml", &Chip::to_toml)
      .def("to_json", &Chip::to_json);
  module.def("chip_key_units", &arch::chip_key_units);
  nb::class_<arch::ChipSetting>(module, "ChipSetting")
      .def_static("parse", &arch::ChipSetting::parse)
      .def_ro("key", &arch::ChipSetting::key)
      .def_ro("value", &arch::ChipSetting::value)
      .def_ro("in_stamp", &arch::ChipSetting::in_stamp)
      .def_ro("quantity", &arch::ChipSetting::quantity);
  module.attr("MAX_CHIPS") = arch::kMaxChips;
}

}  // namespace tilery::python

NB_MODULE(_native, module) {  // NOLINT(performance-unnecessary-value-param)
  using namespace tilery;
  using namespace tilery::python;

  // Dynamo's caches hold compiled programs until after the interpreter has shut down.
  nb::set_leak_warnings(false);
  const nb::exception<Error> error(module, "Error", PyExc_RuntimeError);
  error.attr("__module__") = "tilery";
  error.attr("__doc__") = "Every failure Tilery reports. The message names the cause.";
  const nb::exception<OutOfMemory> out_of_memory(module, "OutOfMemory", error);
  const nb::exception<LoopTooLarge> loop_too_large(module, "LoopTooLarge", error);

  module.attr("version") = std::string(version());
  module.attr("source_hash") = std::string(compiling::source_hash());
  bind_chip(module);
  bind_graph(module);
  bind_report(module);
  bind_compiling(module);
  bind_runtime(module);
  bind_comparison(module);
  bind_serving(module);
}
