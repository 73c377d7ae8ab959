#include "tilery/comparison.hpp"

#include "arrays.hpp"
#include "interruptible.hpp"

namespace tilery::python {
namespace {

Comparison compare(const Chip& chip, const Executable& executable,
                   const std::vector<Source>& inputs, const std::string& kernel,
                   const std::string& waves, nb::handle observer) {
  return interruptible(observer, [&](const Progress& progress) {
    return compare_targets(chip, executable, spans_of(inputs),
                           {.kernel = kernel, .waves = waves, .progress = progress});
  });
}

}  // namespace

void bind_comparison(nb::module_& module) {
  nb::class_<Comparison>(module, "Comparison")
      .def(nb::init<>())
      .def_rw("launches", &Comparison::launches)
      .def_rw("notes", &Comparison::notes)
      .def("identical", &Comparison::identical)
      .def("append", [](Comparison& self, const Comparison& later) { self += later; })
      .def("to_json", &Comparison::to_json)
      .def("to_text", &Comparison::to_text);
  module.def("kernel_names", &kernel_names);
  module.def("check_comparable", [](const Chip& chip, const std::string& waves) {
    check_comparable(chip, {.waves = waves});
  });
  module.def("compare_targets", &compare);
}

}  // namespace tilery::python
