#include "runtime/runtime.hpp"

#include "arrays.hpp"
#include "interruptible.hpp"
#include "runtime/role_tracker.hpp"
#include "tilery/threads.hpp"

namespace tilery::python {
namespace {

using runtime::CachedGraph;
using runtime::Resident;
using runtime::RoleTracker;
using runtime::Runtime;
using runtime::Update;

using MaybeResident = std::optional<std::shared_ptr<Resident>>;
using Operand = std::tuple<MaybeResident, std::optional<Source>, std::optional<Update*>>;

void collect_garbage() {
  const nb::gil_scoped_acquire acquire;
  nb::module_::import_("gc").attr("collect")();
}

void open(Runtime* self, const Chip& chip, std::string_view target, bool timing_only,
          const CompilerSettings& compiler, int64_t num_chips, const std::string& parallel,
          double routing_skew, bool shortcuts, const CostSettings& cost, nb::handle observer) {
  const Device device = interruptible(observer, [&](const Progress& progress) {
    return Device::open(chip, parse_target(target),
                        {.timing_only = timing_only,
                         .compiler = compiler,
                         .num_chips = num_chips,
                         .routing_skew = routing_skew,
                         .parallel = parallel,
                         .shortcuts = shortcuts},
                        progress);
  });
  new (self) Runtime(device, cost, collect_garbage);
}

Report launch(Runtime& self, CachedGraph& graph, const std::vector<Operand>& operands,
              const std::vector<Destination>& outputs, nb::handle observer,
              const std::vector<MaybeResident>& kept) {
  Runtime::Results results;
  results.reserve(kept.size());
  for (const MaybeResident& result : kept) results.push_back(result.value_or(nullptr));
  Runtime::Arguments arguments;
  for (const auto& [resident, data, updated] : operands) {
    Runtime::Argument& argument = arguments.emplace_back();
    if (resident) argument.resident = *resident;
    if (data) argument.data = span_of(*data);
    if (updated) argument.updated = *updated;
  }
  return interruptible(observer, [&](const Progress& progress) {
    return self.launch(graph, arguments, spans_of(outputs), progress, results);
  });
}

Executable compile(Runtime& self, CachedGraph& graph, nb::handle observer, std::optional<Plan> plan,
                   std::vector<std::optional<Placement>> placements) {
  const Arrangement arrangement{plan, std::move(placements)};
  return interruptible(observer, [&](const Progress& progress) {
    return self.executable(graph, progress, arrangement);
  });
}

auto begin_call(RoleTracker& self, const std::vector<std::tuple<MaybeResident, bool, bool>>& given,
                nb::handle read) {
  std::vector<RoleTracker::Tensor> tensors;
  tensors.reserve(given.size());
  for (const auto& [resident, is_parameter, is_same_object] : given) {
    tensors.push_back({resident.value_or(nullptr), is_parameter, is_same_object});
  }
  auto [roles, has_new] = self.begin(
      tensors, [&](size_t i) { return runtime::copy_of(span_of(nb::cast<Source>(read(i)))); });
  return std::pair(std::move(roles), has_new);
}

}  // namespace

void bind_runtime(nb::module_& module) {
  module.attr("MAX_ROUTING_SKEW") = DeviceOptions::kMaxRoutingSkew;
  module.def("set_host_threads", &set_host_threads);
  module.def("can_watch_writes", &runtime::WriteWatch::is_supported);
  const nb::class_<Resident> resident(module, "Resident");
  nb::class_<Update>(module, "Update")
      .def(nb::init<>())
      .def("apply", [](const Update& self, const Destination& old) { self.apply(span_of(old)); })
      .def("copy_to",
           [](const Update& self, const Destination& data) { self.copy_to(span_of(data)); });
  nb::class_<CachedGraph>(module, "CachedGraph")
      .def_prop_ro("was_on_disk", [](const CachedGraph& graph) {
        return graph.current() != nullptr && graph.current()->was_on_disk;
      });
  nb::class_<Runtime>(module, "Runtime", nb::is_weak_referenceable())
      .def("__init__", &open)
      .def("empty_report", &Runtime::empty_report, nb::rv_policy::copy)
      .def("add_resident", &Runtime::add_resident, nb::arg("is_immutable") = false,
           nb::arg("is_watched") = false)
      .def("add_graph", &Runtime::add_graph, nb::arg(),
           nb::arg("labels") = std::vector<std::string>(), nb::arg("executable") = nb::none())
      .def("executable", &compile, nb::arg(), nb::arg(), nb::arg("plan") = nb::none(),
           nb::arg("placements") = nb::tuple())
      .def("unload", &Runtime::unload)
      .def("launch", &launch, nb::arg(), nb::arg(), nb::arg(), nb::arg(),
           nb::arg("results") = nb::tuple())
      .def("check_mappings_used", [](const Runtime& self) { self.device().check_mappings_used(); })
      .def("mappings", &Runtime::mappings)
      .def("explain",
           [](Runtime& self, const std::string& kernel, nb::handle observer) {
             return interruptible(observer, [&](const Progress& progress) {
               return self.explain(kernel, progress);
             });
           })
      .def_prop_ro("uploaded_bytes", &Runtime::uploaded_bytes)
      .def_prop_ro("returned_bytes", &Runtime::returned_bytes)
      .def_prop_ro("compared_bytes", &Runtime::compared_bytes);
  nb::enum_<RoleTracker::Role>(module, "Role")
      .value("DECLARED", RoleTracker::Role::declared)
      .value("INPUT", RoleTracker::Role::input)
      .value("VARIABLE", RoleTracker::Role::variable);
  nb::class_<RoleTracker>(module, "RoleTracker")
      .def(nb::init<const std::vector<bool>&>())
      .def("begin", &begin_call)
      .def("end", &RoleTracker::end);
}

}  // namespace tilery::python
