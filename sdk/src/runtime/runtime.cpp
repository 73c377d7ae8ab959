#include "runtime/runtime.hpp"

#include <fmt/core.h>

#include <algorithm>

#include "runtime/state.hpp"
#include "tilery/arch/invariant.hpp"

namespace tilery::runtime {
namespace {

const ir::Node& input_node(const Graph& graph, size_t input) {
  return graph.nodes()[graph.inputs()[input].id];
}

const ir::Input& declared_input(const Graph& graph, size_t input) {
  return std::get<ir::Input>(input_node(graph, input).primitive);
}

/// A new graph or resident, whose programs go when it does.
template <class T>
std::shared_ptr<T> owning_programs(const std::weak_ptr<ProgramCache>& programs) {
  return {new T, [programs](const T* object) {
            if (const auto cache = programs.lock()) cache->forget(object);
            delete object;
          }};
}

const Resident* largest_weight(const Graph& graph, const Runtime::Arguments& arguments) {
  const Resident* largest = nullptr;
  int64_t most = -1;
  for (size_t i = 0; i < arguments.size(); ++i) {
    const int64_t elements = input_node(graph, i).type.elements();
    if (!declared_input(graph, i).is_weight || elements <= most) continue;
    largest = arguments[i].resident.get();
    most = elements;
  }
  return largest;
}

/// Only its bytes show every write to a tensor: PyTorch's version counters miss NumPy's.
void evict_stale(const Runtime::Arguments& arguments) {
  std::vector<std::pair<Resident*, HostCopy>> compared;
  std::vector<std::pair<HostBytes, HostBytes>> pairs;
  for (const auto& [resident, data, updated] : arguments) {
    if (!resident || resident->is_immutable) continue;
    if (HostCopy contents = resident->contents; contents && data) {
      pairs.emplace_back(*contents, *data);
      compared.emplace_back(resident.get(), std::move(contents));
    } else if (contents || data) {
      resident->evict();
    }
  }
  const std::vector<bool> equal = equal_bytes(pairs);
  for (size_t i = 0; i < equal.size(); ++i) {
    if (equal[i]) continue;
    compared[i].first->evict();
    ++compared[i].first->usage->version;
  }
}

}  // namespace

Runtime::Runtime(const Device& device, const CostSettings& cost,
                 std::function<void()> collect_garbage)
    : device_(device),
      empty_report_(device.empty_report().priced(cost)),
      collect_garbage_(std::move(collect_garbage)),
      programs_(std::make_shared<ProgramCache>(device)) {}

std::shared_ptr<Resident> Runtime::add_resident(bool is_immutable) const {
  auto resident = owning_programs<Resident>(programs_);
  resident->is_immutable = is_immutable;
  return resident;
}

std::shared_ptr<CachedGraph> Runtime::add_graph(Graph graph, std::vector<std::string> labels,
                                                std::optional<Executable> executable) const {
  auto cached = owning_programs<CachedGraph>(programs_);
  cached->graph = std::move(graph);
  cached->labels = std::move(labels);
  if (executable) cached->compiled = device_.load(*executable);
  cached->executable = std::move(executable);
  return cached;
}

const Executable& Runtime::executable(CachedGraph& graph, const Progress& progress) {
  const auto lock = detail::wait_for(mutex_, progress);
  programs_->compile(graph, progress);
  if (!graph.executable) throw Error("the target 'cpu' has no executables");
  return *graph.executable;
}

Report Runtime::launch(CachedGraph& graph, const Arguments& arguments, const Outputs& outputs,
                       const Progress& progress) {
  if (arguments.size() != graph.graph.inputs().size()) {
    throw Error(fmt::format("the graph takes {} arguments, weights included, but was given {}",
                            graph.graph.inputs().size(), arguments.size()));
  }
  auto lock = detail::wait_for(mutex_, progress);
  Report report;
  try {
    report = attempt(graph, arguments, outputs, progress);
  } catch (const OutOfMemory&) {
    make_room();
    lock.unlock();  // a finaliser may launch
    if (collect_garbage_) collect_garbage_();
    lock = detail::wait_for(mutex_, progress);
    report = attempt(graph, arguments, outputs, progress);
  }
  if (device_.timing_only()) launches_.emplace_back(graph.shared_from_this(), report);
  return report;
}

Report Runtime::attempt(CachedGraph& graph, const Arguments& arguments, const Outputs& outputs,
                        const Progress& progress) {
  programs_->compile(graph, progress);  // first: the compiler knows best what does not fit
  std::string cause;
  try {
    return run(graph, arguments, outputs, progress);
  } catch (const OutOfMemory&) {
    throw;
  } catch (const Cancelled&) {
    throw;
  } catch (const Error& error) {
    const auto has_data = [](const Argument& argument) { return argument.data.has_value(); };
    if (!device_.timing_only() || std::ranges::none_of(arguments, has_data)) throw;
    cause = error.what();
  }
  // Sample inputs are often made for their shapes alone.
  Arguments blank = arguments;
  for (Argument& argument : blank) argument.data.reset();
  Report report = run(graph, blank, outputs, progress);
  report.notes.push_back(
      fmt::format("The inputs' values were set aside, as a run would fail on them: {}.",
                  cause.substr(0, cause.find('\n'))));
  return report;
}

Report Runtime::run(CachedGraph& graph, const Arguments& arguments, const Outputs& outputs,
                    const Progress& progress) {
  // Residents take their room first, so that what lasts for one launch leaves no holes among them.
  make_resident(graph, arguments, progress);
  const Resident* owner = largest_weight(graph.graph, arguments);
  const Program program = programs_->program(graph, owner, progress);
  std::vector<Buffer> buffers;
  for (const auto& [resident, data, updated] : arguments) {
    buffers.push_back(resident ? present(resident->buffer)
                               : send(graph, buffers.size(), data, progress));
  }
  for (const auto& [resident, data, updated] : arguments) {
    if (resident && updated) ++resident->usage->version;
  }
  try {
    const Launch launch = device_.launch(program, buffers);
    const std::vector<Buffer> results = launch.wait(progress).outputs;
    programs_->confirm(graph, owner);
    for (size_t i = 0; i < outputs.size(); ++i) results.at(i).download(outputs[i], progress);
    for (size_t i = 0; i < arguments.size(); ++i) {
      const auto& [resident, data, updated] = arguments[i];
      if (updated) buffers[i].download(*updated, progress);
      if (updated && resident) resident->contents = copy_of(*updated);
    }
    return launch.report();
  } catch (...) {
    // The host still has the old values, and the device may have any.
    for (const Graph::Update& update : graph.graph.updates()) {
      if (const auto& resident = arguments[update.input].resident) resident->evict();
    }
    throw;
  }
}

void Runtime::make_resident(const CachedGraph& graph, const Arguments& arguments,
                            const Progress& progress) {
  evict_stale(arguments);
  std::erase_if(state_, [](const std::weak_ptr<Resident>& resident) { return resident.expired(); });
  for (size_t i = 0; i < arguments.size(); ++i) {
    const auto& [resident, data, updated] = arguments[i];
    if (!resident) continue;
    resident->is_weight |= declared_input(graph.graph, i).is_weight;
    if (resident->buffer) continue;
    // The copy is what is sent, so that no other thread's write can come between the two.
    const HostCopy copy = data && !resident->is_immutable ? copy_of(*data) : nullptr;
    resident->buffer = send(graph, i, copy ? HostBytes(*copy) : data, progress);
    resident->contents = copy;
    if (!resident->is_weight) state_.insert(resident);
  }
}

Buffer Runtime::send(const CachedGraph& graph, size_t input, std::optional<HostBytes> data,
                     const Progress& progress) {
  const TensorType& type = input_node(graph.graph, input).type;
  if (!data) return device_.allocate(type, progress);
  const auto naming_the_input = [&](const Error& error) -> std::string {
    if (device_.timing_only() || input >= graph.labels.size()) return error.what();
    return fmt::format("cannot send {} to the chip: {}", graph.labels[input], error.what());
  };
  try {
    Buffer buffer = device_.upload(type, *data, progress);
    uploaded_bytes_ += type.bytes();
    return buffer;
  } catch (const OutOfMemory& error) {
    throw OutOfMemory(naming_the_input(error), error.needed(), error.available());
  } catch (const Cancelled&) {
    throw;
  } catch (const Error& error) {
    throw Error(naming_the_input(error));
  }
}

void Runtime::make_room() {
  for (const std::weak_ptr<Resident>& state : std::exchange(state_, {})) {
    if (const auto resident = state.lock(); resident && !resident->is_weight) resident->evict();
  }
  programs_->unload(nullptr);
}

std::string Runtime::mappings() {
  const std::lock_guard lock(mutex_);
  std::set<const CachedGraph*> seen;
  std::vector<std::string> texts;
  for (const auto& [graph, report] : launches_) {
    if (seen.insert(graph.get()).second) texts.push_back(graph->mappings);
  }
  return compiler::MappingsFile::join(texts);
}

compiling::Explanation Runtime::explain(const std::string& kernel, const Progress& progress) {
  const auto lock = detail::wait_for(mutex_, progress);
  std::vector<compiling::Launched> launched;
  launched.reserve(launches_.size());
  for (const auto& [graph, report] : launches_) {
    launched.push_back({&graph->graph, graph->mappings, report});
  }
  return compiling::Explanation::of(kernel, launched, device_, progress);
}

}  // namespace tilery::runtime
