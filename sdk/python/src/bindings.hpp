// The parts of tilery._native. tilery/_native.pyi gives their signatures and must follow them.
#pragma once

#include <nanobind/nanobind.h>

namespace tilery::python {

namespace nb = nanobind;

void bind_chip(nb::module_& module);
void bind_graph(nb::module_& module);
void bind_report(nb::module_& module);
void bind_host(nb::module_& module);
void bind_compiling(nb::module_& module);
void bind_device(nb::module_& module);
void bind_comparison(nb::module_& module);
void bind_timing(nb::module_& module);

}  // namespace tilery::python
