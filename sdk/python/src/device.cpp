#include "tilery/device.hpp"

#include <nanobind/ndarray.h>
#include <nanobind/stl/pair.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/string_view.h>
#include <nanobind/stl/tuple.h>
#include <nanobind/stl/vector.h>

#include "bindings.hpp"
#include "interruptible.hpp"
#include "tilery/trace.hpp"

namespace tilery::python {
namespace {

template <class Byte>
using ByteArray = nb::ndarray<Byte, nb::ndim<1>, nb::c_contig, nb::device::cpu>;
using Bytes = ByteArray<const uint8_t>;

std::span<const std::byte> span_of(const Bytes& bytes) {
  return std::as_bytes(std::span(bytes.data(), bytes.size()));
}

Device open(const Chip& chip, std::string_view target, bool timing_only, nb::handle observer,
            const CompilerSettings& settings, int64_t num_chips) {
  return interruptible(observer, [&](const Progress& progress) {
    return Device::open(chip, parse_target(target),
                        {.timing_only = timing_only, .compiler = settings, .num_chips = num_chips},
                        progress);
  });
}

Report empty_report(const Device& device) {
  Report report;
  report.target = device.target();
  report.timing_only = device.timing_only();
  report.num_chips = device.num_chips();
  if (device.target() != Target::cpu) report.chip = device.chip().to_json();
  return report;
}

Buffer allocate(const Device& device, std::string_view dtype, const Shape& shape,
                nb::handle observer) {
  return interruptible(observer, [&](const Progress& progress) {
    return device.allocate({parse_dtype(dtype), shape}, progress);
  });
}

Buffer upload(const Device& device, std::string_view dtype, const Shape& shape, const Bytes& data,
              nb::handle observer) {
  return interruptible(observer, [&](const Progress& progress) {
    return device.upload({parse_dtype(dtype), shape}, span_of(data), progress);
  });
}

void download(const Buffer& buffer, const ByteArray<uint8_t>& data, nb::handle observer) {
  interruptible(observer, [&](const Progress& progress) {
    buffer.download(std::as_writable_bytes(std::span(data.data(), data.size())), progress);
  });
}

Program compile_graph(const Device& device, const Graph& graph, nb::handle observer) {
  return interruptible(observer,
                       [&](const Progress& progress) { return device.compile(graph, progress); });
}

std::pair<std::vector<Buffer>, Report> run(const Device& device, const Program& program,
                                           const std::vector<Buffer>& arguments,
                                           nb::handle observer) {
  return interruptible(observer, [&](const Progress& progress) {
    const Launch launch = device.launch(program, arguments);
    std::vector<Buffer> outputs = launch.wait(progress).outputs;
    return std::pair(std::move(outputs), launch.report());
  });
}

auto list_inputs(const Executable& executable) {
  std::vector<std::tuple<std::string, int64_t, bool, bool, int64_t>> list;
  list.reserve(executable.inputs.size());
  for (const Executable::Tensor& input : executable.inputs) {
    list.emplace_back(input.name, input.bytes_on_chip(executable.num_chips), input.is_weight,
                      input.is_updated, input.block_size);
  }
  return list;
}

}  // namespace

void bind_device(nb::module_& module) {
  using WithoutGil = nb::call_guard<nb::gil_scoped_release>;

  nb::class_<Executable>(module, "Executable")
      .def("dram_bytes", &Executable::dram_bytes)
      .def_ro("workspace_bytes", &Executable::workspace_bytes)
      .def_ro("prepared_bytes", &Executable::prepared_bytes)
      .def_prop_ro("input_needs",
                   [](const Executable& executable) {
                     nb::list needs;
                     for (const Executable::Tensor& input : executable.inputs) {
                       needs.append(nb::make_tuple(input.name.c_str(), input.needed_bytes,
                                                   input.type.bytes()));
                     }
                     return needs;
                   })
      .def_prop_ro("inputs", &list_inputs);
  nb::class_<Program>(module, "Program")
      .def("executable", &Program::executable, nb::rv_policy::copy)
      .def("mappings", &Program::mappings);
  nb::class_<Buffer>(module, "Buffer").def("download", &download);
  nb::class_<Device>(module, "Device")
      .def_static("open", &open, nb::arg(), nb::arg(), nb::arg(), nb::arg(),
                  nb::arg() = CompilerSettings(), nb::arg() = 1)
      .def("empty_report", &empty_report)
      .def("allocate", &allocate)
      .def("upload", &upload)
      .def("compile", &compile_graph)
      .def("check_mappings_used", &Device::check_mappings_used)
      .def("load", &Device::load, WithoutGil())
      .def("run", &run);
  nb::class_<Trace>(module, "Trace")
      .def("__init__",
           [](Trace* self, const nb::bytes& path, int64_t max_slices) {
             new (self) Trace(std::string(path.c_str(), path.size()), max_slices);
           })
      .def("close", &Trace::close, WithoutGil())
      .def("save", &Trace::save, WithoutGil())
      .attr("DEFAULT_SLICES") = Trace::kDefaultSlices;
}

}  // namespace tilery::python
