// The parts of tilery._native. tilery/_native.pyi gives their signatures and must follow them.
#pragma once

#include <nanobind/nanobind.h>
#include <nanobind/stl/map.h>
#include <nanobind/stl/optional.h>
#include <nanobind/stl/pair.h>
#include <nanobind/stl/shared_ptr.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/string_view.h>
#include <nanobind/stl/tuple.h>
#include <nanobind/stl/variant.h>
#include <nanobind/stl/vector.h>

namespace tilery::python {

namespace nb = nanobind;

void bind_chip(nb::module_& module);
void bind_graph(nb::module_& module);
void bind_report(nb::module_& module);
void bind_compiling(nb::module_& module);
void bind_runtime(nb::module_& module);
void bind_comparison(nb::module_& module);
void bind_serving(nb::module_& module);

}  // namespace tilery::python
