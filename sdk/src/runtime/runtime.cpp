#include "runtime/runtime.hpp"

#include <fmt/core.h>

#include <algorithm>

#include "runtime/state.hpp"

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

/// The plan is that of the largest tensor.
Arrangement arrangement_of(const Runtime::Arguments& arguments) {
  Arrangement found{.placements = std::vector<std::optional<Placement>>(arguments.size())};
  int64_t most = -1;
  for (size_t i = 0; i < arguments.size(); ++i) {
    const Resident* resident = arguments[i].resident.get();
    if (resident == nullptr || !resident->buffer || !resident->plan) continue;
    found.placements[i] = resident->buffer->placement();
    if (const int64_t bytes = resident->buffer->type().bytes(); bytes > most) {
      most = bytes;
      found.plan = resident->plan;
    }
  }
  if (!found.plan) return {};
  found.plan->microbatches = 0;  // they move no tensor, and suit one batch alone
  return found;
}

/// Whether each output is to stay on the device.
std::vector<bool> staying_outputs(const CachedGraph& graph, const Runtime::Results& results) {
  std::vector<bool> stays(results.size());
  for (size_t i = 0; i < results.size(); ++i) {
    std::atomic<int64_t>& earned = *graph.verdicts.at(i);
    stays[i] = results[i] && earned > 0;
    if (stays[i]) --earned;
  }
  return stays;
}

}  // namespace

Runtime::Runtime(const Device& device, const CostSettings& cost,
                 std::function<void()> collect_garbage)
    : device_(device),
      empty_report_(device.empty_report().priced(cost)),
      collect_garbage_(std::move(collect_garbage)),
      programs_(std::make_shared<ProgramCache>(device)) {}

std::shared_ptr<Resident> Runtime::add_resident(bool is_immutable, bool is_watched) const {
  auto resident = owning_programs<Resident>(programs_);
  resident->is_immutable = is_immutable;
  resident->is_watched = is_watched;
  return resident;
}

std::shared_ptr<CachedGraph> Runtime::add_graph(Graph graph, std::vector<std::string> labels,
                                                std::optional<Executable> executable) const {
  auto cached = owning_programs<CachedGraph>(programs_);
  cached->graph = std::move(graph);
  cached->labels = std::move(labels);
  cached->verdicts.resize(cached->graph.outputs().size());
  std::ranges::generate(cached->verdicts, [] { return std::make_shared<std::atomic<int64_t>>(); });
  if (executable) {
    cached->compiled.push_back(
        {.asked = {}, .executable = *executable, .program = device_.load(*executable)});
    cached->is_precompiled = true;
  }
  return cached;
}

const Executable& Runtime::executable(CachedGraph& graph, const Progress& progress,
                                      const Arrangement& arrangement) {
  const auto lock = detail::wait_for(mutex_, progress);
  programs_->compile(graph, arrangement, progress);
  if (graph.compiled.empty()) throw Error("the target 'cpu' has no executables");
  return graph.current()->executable;
}

Report Runtime::launch(CachedGraph& graph, const Arguments& arguments, const Outputs& outputs,
                       const Progress& progress, const Results& results) {
  if (arguments.size() != graph.graph.inputs().size()) {
    throw Error(fmt::format("the graph takes {} arguments, weights included, but was given {}",
                            graph.graph.inputs().size(), arguments.size()));
  }
  auto lock = detail::wait_for(mutex_, progress);
  const Request request{graph, arguments, outputs, results, progress};
  Report report;
  try {
    report = attempt(request);
  } catch (const OutOfMemory&) {
    make_room();
    lock.unlock();  // a finaliser may launch
    if (collect_garbage_) collect_garbage_();
    lock = detail::wait_for(mutex_, progress);
    report = attempt(request);
  }
  if (device_.timing_only())
    launches_.push_back({graph.shared_from_this(), graph.current(), report});
  return report;
}

void Runtime::compile(const Request& request) {
  Arrangement arrangement = arrangement_of(request.arguments);
  if (arrangement.plan && !device_.pinned_plan()) {
    try {
      return programs_->compile(request.graph, arrangement, request.progress);
    } catch (const Cancelled&) {
      throw;
    } catch (const Error&) {  // NOLINT(bugprone-empty-catch): another plan may suit this graph
    }
  }
  arrangement.plan.reset();
  programs_->compile(request.graph, arrangement, request.progress);
}

// Only its memory shows every write to a tensor: PyTorch's version counters miss NumPy's.
void Runtime::evict_stale(const Arguments& arguments) {
  std::vector<std::pair<Resident*, HostCopy>> compared;  // for each pair
  std::vector<std::pair<HostBytes, HostBytes>> pairs;
  for (const auto& [resident, data, updated] : arguments) {
    if (!resident || resident->is_immutable) continue;
    const HostCopy contents = resident->contents;
    if (contents && data && contents->size() == data->size()) {
      const HostBytes given = *data;
      for (const auto& [offset, bytes] : resident->doubtful_parts(given)) {
        pairs.emplace_back(HostBytes(*contents).subspan(offset, bytes),
                           given.subspan(offset, bytes));
        compared.emplace_back(resident.get(), contents);
        compared_bytes_ += static_cast<int64_t>(bytes);
      }
    } else if (contents || data) {
      resident->evict();
      if (contents && data) ++resident->usage->version;
    }
  }
  const std::vector<bool> equal = equal_bytes(pairs);
  for (size_t i = 0; i < equal.size(); ++i) {
    Resident& resident = *compared[i].first;
    if (equal[i] || !resident.contents.load()) continue;
    resident.evict();
    ++resident.usage->version;
  }
}

Report Runtime::attempt(const Request& request) {
  const auto& [graph, arguments, outputs, results, progress] = request;
  evict_stale(arguments);
  compile(request);  // before anything takes room: the compiler knows best what does not fit
  std::string cause;
  try {
    return run(request);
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
  evict_stale(blank);
  Report report = run({graph, blank, outputs, results, progress});
  report.notes.push_back(
      fmt::format("The inputs' values were set aside, as a run would fail on them: {}.",
                  cause.substr(0, cause.find('\n'))));
  return report;
}

Report Runtime::run(const Request& request) {
  const auto& [graph, arguments, outputs, results, progress] = request;
  // Residents take their room first, so that what lasts for one launch leaves no holes among them.
  make_resident(graph, arguments, progress);
  const Resident* owner = largest_weight(graph.graph, arguments);
  const Program program = programs_->program(graph, owner, progress);
  std::vector<Buffer> buffers;
  for (const auto& [resident, data, updated] : arguments) {
    buffers.push_back(resident && resident->buffer ? *resident->buffer
                                                   : send(graph, buffers.size(), data, progress));
  }
  for (const auto& [resident, data, updated] : arguments) {
    if (resident && updated != nullptr) ++resident->usage->version;
    if (resident && resident->handover) resident->handover->take(resident->usage->version == 0);
  }
  try {
    const std::vector<bool> stays = staying_outputs(graph, results);
    const Launch launch = device_.launch(program, buffers, stays);
    const std::vector<Buffer> made = launch.wait(progress).outputs;
    programs_->confirm(graph, owner);
    for (size_t i = 0; i < outputs.size(); ++i) made.at(i).download(outputs[i], progress);
    for (size_t i = 0; i < arguments.size(); ++i) {
      const auto& [resident, data, updated] = arguments[i];
      if (updated == nullptr || !resident) continue;
      *updated = resident->fetch_update(buffers[i], progress);
      for (const auto& part : updated->changed) returned_bytes_ += static_cast<int64_t>(part.bytes);
    }
    keep_results(request, made, stays);
    Report report = launch.report();
    if (!report.plans.empty()) {
      for (const Argument& argument : arguments) {
        if (argument.resident) argument.resident->plan = report.plans.front().plan;
      }
      for (const auto& result : results) {
        if (result) result->plan = report.plans.front().plan;
      }
    }
    if (report.chip && std::ranges::count(stays, true) > 0) {
      report.notes.emplace_back(
          "Outputs that later launches take as inputs stay on the chip, and are in no transfer.");
    }
    return report;
  } catch (...) {
    // The host still has the old values, and the device may have any.
    for (const Graph::Update& update : graph.graph.updates()) {
      if (const auto& resident = arguments[update.input].resident) resident->evict();
    }
    throw;
  }
}

void Runtime::keep_results(const Request& request, const std::vector<Buffer>& buffers,
                           const std::vector<bool>& stays) {
  for (size_t i = 0; i < request.results.size(); ++i) {
    const std::shared_ptr<Resident>& result = request.results[i];
    if (!result) continue;
    result->handover = std::make_unique<Handover>(request.graph.verdicts[i]);
    if (!result->is_immutable && i < request.outputs.size())
      result->contents = copy_of(request.outputs[i]);
    if (!stays[i]) continue;
    result->buffer = buffers[i];
    state_.insert(result);
  }
}

void Runtime::make_resident(const CachedGraph& graph, const Arguments& arguments,
                            const Progress& progress) {
  std::erase_if(state_, [](const std::weak_ptr<Resident>& resident) { return resident.expired(); });
  for (size_t i = 0; i < arguments.size(); ++i) {
    const auto& [resident, data, updated] = arguments[i];
    // A result that did not stay is sent like any other input.
    if (!resident || resident->handover) continue;
    resident->is_weight |= declared_input(graph.graph, i).is_weight;
    if (resident->buffer) continue;
    if (data) resident->doubtful_parts(*data);  // forgets the writes that the copy will hold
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
    const auto resident = state.lock();
    if (!resident || resident->is_weight) continue;
    resident->evict();
    if (resident->handover) ++resident->usage->version;  // it needs the host after all
  }
  programs_->unload(nullptr);
}

std::string Runtime::mappings() {
  const std::lock_guard lock(mutex_);
  std::set<const CachedGraph*> seen;
  std::vector<std::string> texts;
  for (const auto& [graph, compiled, report] : launches_) {
    if (seen.insert(graph.get()).second) texts.push_back(compiled->mappings);
  }
  return compiler::MappingsFile::join(texts);
}

compiling::Explanation Runtime::explain(const std::string& kernel, const Progress& progress) {
  const auto lock = detail::wait_for(mutex_, progress);
  std::vector<compiling::Launched> launched;
  launched.reserve(launches_.size());
  for (const auto& [graph, compiled, report] : launches_) {
    launched.push_back({&graph->graph, compiled->mappings, report, compiled->asked.placements});
  }
  return compiling::Explanation::of(kernel, launched, device_, progress);
}

}  // namespace tilery::runtime
