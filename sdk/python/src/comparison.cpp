#include "tilery/comparison.hpp"

#include <nanobind/ndarray.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/vector.h>

#include "bindings.hpp"
#include "interruptible.hpp"

namespace tilery::python {
namespace {

using Bytes = nb::ndarray<const uint8_t, nb::ndim<1>, nb::c_contig, nb::device::cpu>;

Comparison compare(const Chip& chip, const Executable& executable, const std::vector<Bytes>& inputs,
                   const std::string& kernel, const std::string& waves, nb::handle observer) {
  std::vector<std::span<const std::byte>> spans;
  spans.reserve(inputs.size());
  for (const Bytes& input : inputs) {
    spans.push_back(std::as_bytes(std::span(input.data(), input.size())));
  }
  return interruptible(observer, [&](const Progress& progress) {
    return compare_targets(chip, executable, spans,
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
