#include "runtime/program_cache.hpp"

namespace tilery::runtime {

void ProgramCache::compile(CachedGraph& graph, const Progress& progress) const {
  if (graph.executable || device_.target() == Target::cpu) return;
  const Program& program = graph.compiled.emplace(device_.compile(graph.graph, progress));
  graph.executable = program.executable();
  graph.mappings = program.mappings();
  graph.was_on_disk = program.was_on_disk();
}

Program ProgramCache::program(CachedGraph& graph, const Resident* owner, const Progress& progress) {
  std::unique_lock lock(mutex_);
  Entry& entry = entries_[{&graph, owner}];  // the caller holds both, so it is not forgotten
  if (entry.program) return *entry.program;
  lock.unlock();

  std::optional<Program> program = std::exchange(graph.compiled, std::nullopt);
  if (!program) {
    program = graph.executable ? device_.load(*graph.executable, entry.loads)
                               : device_.compile(graph.graph, progress);
  }
  lock.lock();
  entry.has_run = false;
  return entry.program.emplace(*program);
}

void ProgramCache::confirm(const CachedGraph& graph, const Resident* owner) {
  const std::lock_guard lock(mutex_);
  Entry& entry = entries_.at({&graph, owner});
  if (!std::exchange(entry.has_run, true)) ++entry.loads;
}

void ProgramCache::unload(const CachedGraph* graph) {
  const std::lock_guard lock(mutex_);
  for (auto& [key, entry] : entries_) {
    if (graph == nullptr || key.first == graph) entry.program.reset();
  }
}

void ProgramCache::forget(const void* graph_or_owner) {
  const std::lock_guard lock(mutex_);
  std::erase_if(entries_, [&](const auto& entry) {
    return entry.first.first == graph_or_owner || entry.first.second == graph_or_owner;
  });
}

}  // namespace tilery::runtime
