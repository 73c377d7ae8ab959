#include "runtime/program_cache.hpp"

#include <algorithm>
#include <utility>

namespace tilery::runtime {
namespace {

/// If the compiler could not take the inputs as they lie, asking again would not help.
bool suits(const CompiledGraph& compiled, const Arrangement& arrangement) {
  const auto takes = [](const std::optional<Placement>& lying, const Executable::Tensor& input) {
    return !lying || *lying == input.placement;
  };
  return arrangement.placements.empty() || compiled.asked.placements == arrangement.placements ||
         std::ranges::equal(arrangement.placements, compiled.executable.inputs, takes);
}

}  // namespace

void ProgramCache::compile(CachedGraph& graph, const Arrangement& arrangement,
                           const Progress& progress) const {
  if (graph.is_precompiled || device_.target() == Target::cpu) return;
  std::list<CompiledGraph>& all = graph.compiled;
  const auto found = std::ranges::find_if(
      all, [&](const CompiledGraph& each) { return suits(each, arrangement); });
  if (found != all.end()) return all.splice(all.begin(), all, found);
  const Program program = device_.compile_arranged(graph.graph, arrangement, progress);
  all.push_front(
      {arrangement, program.executable(), program.mappings(), program.was_on_disk(), program});
}

Program ProgramCache::program(CachedGraph& graph, const Resident* owner, const Progress& progress) {
  std::unique_lock lock(mutex_);
  Entry& entry =
      entries_[{&graph, owner, graph.current()}];  // held by the caller, so not forgotten
  if (entry.program) return *entry.program;
  lock.unlock();

  std::optional<Program> program =
      graph.compiled.empty() ? device_.compile(graph.graph, progress)
                             : std::exchange(graph.compiled.front().program, std::nullopt);
  if (!program) program = device_.load(graph.current()->executable, entry.loads);
  lock.lock();
  entry.has_run = false;
  return entry.program.emplace(*program);
}

void ProgramCache::confirm(const CachedGraph& graph, const Resident* owner) {
  const std::lock_guard lock(mutex_);
  Entry& entry = entries_.at({&graph, owner, graph.current()});
  if (!std::exchange(entry.has_run, true)) ++entry.loads;
}

void ProgramCache::unload(const CachedGraph* graph) {
  const std::lock_guard lock(mutex_);
  for (auto& [key, entry] : entries_) {
    if (graph == nullptr || std::get<0>(key) == graph) entry.program.reset();
  }
}

void ProgramCache::forget(const void* graph_or_owner) {
  const std::lock_guard lock(mutex_);
  std::erase_if(entries_, [&](const auto& entry) {
    return std::get<0>(entry.first) == graph_or_owner || std::get<1>(entry.first) == graph_or_owner;
  });
}

}  // namespace tilery::runtime
