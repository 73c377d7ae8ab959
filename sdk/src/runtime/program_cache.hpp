// The executables that a runtime has compiled, and the programs that it has loaded from them.
#pragma once

#include <list>
#include <map>
#include <memory>
#include <mutex>
#include <optional>
#include <string>
#include <tuple>
#include <vector>

#include "runtime/resident.hpp"

namespace tilery::runtime {

/// A graph's executable, for one arrangement of its inputs on the chips.
struct CompiledGraph {
  Arrangement asked;
  Executable executable;
  std::string mappings{};    ///< if it was compiled here
  bool was_on_disk = false;  ///< as the executable of an earlier compilation
  /// Until the first launch takes it: only this program's report counts the compilation.
  std::optional<Program> program{};
};

/// A graph that a `Runtime` knows. A front end holds it for as long as it may launch it.
struct CachedGraph : std::enable_shared_from_this<CachedGraph> {
  Graph graph;
  std::vector<std::string> labels;  ///< what errors call each input; may be empty
  /// The latest to be used first. One chip needs only one, and `cpu` has none.
  std::list<CompiledGraph> compiled;
  bool is_precompiled = false;              ///< so that its one executable has to do
  std::vector<Handover::Verdict> verdicts;  ///< for each output

  [[nodiscard]] const CompiledGraph* current() const {
    return compiled.empty() ? nullptr : &compiled.front();
  }
};

/// A loaded program holds packed copies of weights, so each graph has one for each `owner`, the
/// weight that stands for a set of them. Modules that share a graph then keep their own set-up.
///
/// `unload` and `forget` may come from any thread at any time, and the rest one at a time.
class ProgramCache {
 public:
  explicit ProgramCache(Device device) : device_(std::move(device)) {}

  /// Makes current an executable that takes the inputs as they lie, compiling one if need be.
  void compile(CachedGraph& graph, const Arrangement& arrangement, const Progress& progress) const;
  /// Loads the current one if it is not loaded. `owner` is null for a graph without weights.
  Program program(CachedGraph& graph, const Resident* owner, const Progress& progress);
  /// Says that it has run. A load counts only then: one that found no room set nothing up.
  void confirm(const CachedGraph& graph, const Resident* owner);

  /// Frees the device memory of a graph's programs, or with null of every graph's.
  void unload(const CachedGraph* graph);
  /// For a graph or an owner that is being destroyed.
  void forget(const void* graph_or_owner);

 private:
  struct Entry {
    std::optional<Program> program;
    int64_t loads = 0;     ///< one that keeps losing its place keeps being set up
    bool has_run = false;  ///< since it was last loaded
  };

  const Device device_;
  std::mutex mutex_;
  std::map<std::tuple<const CachedGraph*, const Resident*, const CompiledGraph*>, Entry> entries_;
};

}  // namespace tilery::runtime
