// What every front end launches through: a device, with the programs and the tensors that stay on
// it between calls. A run and an estimate allocate in the same order, since addresses move cycles.
#pragma once

#include <functional>
#include <set>

#include "compiling/explanation.hpp"
#include "runtime/program_cache.hpp"

namespace tilery::runtime {

/// Safe to use from several threads; launches take turns. Its graphs and residents serve no other
/// runtime. They may outlive it, and be dropped on any thread.
class Runtime {
 public:
  struct Argument {
    /// Null for a tensor that is sent for this launch alone.
    std::shared_ptr<Resident> resident{};
    /// A timing-only device needs it only where `compiler::steering_inputs` says, and can do
    /// without. A resident is sent only if this differs from what the device holds.
    std::optional<HostBytes> data{};
    /// Receives the new value of a resident that the graph updates.
    Update* updated = nullptr;
  };
  using Arguments = std::vector<Argument>;
  using Outputs = std::vector<std::span<std::byte>>;
  /// Empty, or for each output a new resident, if it may be an argument of later launches. Once
  /// they are seen to take it, it stays on the device, and its copy on the host is in no figure.
  using Results = std::vector<std::shared_ptr<Resident>>;

  /// `collect_garbage` has the front end drop the graphs and residents that it no longer needs.
  explicit Runtime(const Device& device, const CostSettings& cost = {},
                   std::function<void()> collect_garbage = {});

  [[nodiscard]] const Device& device() const { return device_; }
  /// Of no launches. Any sum that it joins is priced with this runtime's settings.
  [[nodiscard]] const Report& empty_report() const { return empty_report_; }

  [[nodiscard]] std::shared_ptr<Resident> add_resident(bool is_immutable = false,
                                                       bool is_watched = false) const;
  /// It is compiled when first needed, unless `executable` is given. Throws if that cannot run
  /// on this device.
  [[nodiscard]] std::shared_ptr<CachedGraph> add_graph(
      Graph graph, std::vector<std::string> labels = {},
      std::optional<Executable> executable = {}) const;

  /// Throws on `cpu`, which has none.
  const Executable& executable(CachedGraph& graph, const Progress& progress = {},
                               const Arrangement& arrangement = {});
  /// Frees the device memory of a graph's programs. They are loaded again when next needed.
  void unload(const CachedGraph& graph) const { programs_->unload(&graph); }

  /// Runs a graph to its end, and downloads its `outputs`, of which a timing-only device has none.
  /// If the device's memory runs out, it evicts every program and all state, and tries once more.
  /// A timing-only launch that fails on its arguments' values is timed without them, with a note.
  Report launch(CachedGraph& graph, const Arguments& arguments, const Outputs& outputs = {},
                const Progress& progress = {}, const Results& results = {});

  /// Of the launches so far, which only a timing-only runtime keeps: the text of a mappings file
  /// with each of their graphs, and the explanation of one of their kernels.
  [[nodiscard]] std::string mappings();
  [[nodiscard]] compiling::Explanation explain(const std::string& kernel, const Progress& progress);

  /// Sent to the device so far, whether or not a report counts them.
  [[nodiscard]] int64_t uploaded_bytes() const { return uploaded_bytes_; }
  /// Of state that has come back from the device so far.
  [[nodiscard]] int64_t returned_bytes() const { return returned_bytes_; }
  /// Of residents that have been compared with their host copies so far.
  [[nodiscard]] int64_t compared_bytes() const { return compared_bytes_; }

 private:
  struct Request {
    CachedGraph& graph;
    const Arguments& arguments;
    const Outputs& outputs;
    const Results& results;
    const Progress& progress;
  };
  struct Timed {
    std::shared_ptr<const CachedGraph> graph;
    const CompiledGraph* compiled;
    Report report;
  };

  /// For the plan and the places that earlier launches gave the arguments.
  void compile(const Request& request);
  void evict_stale(const Arguments& arguments);
  Report attempt(const Request& request);
  Report run(const Request& request);
  void keep_results(const Request& request, const std::vector<Buffer>& buffers,
                    const std::vector<bool>& stays);
  void make_resident(const CachedGraph& graph, const Arguments& arguments,
                     const Progress& progress);
  Buffer send(const CachedGraph& graph, size_t input, std::optional<HostBytes> data,
              const Progress& progress);
  void make_room();

  const Device device_;
  const Report empty_report_;
  const std::function<void()> collect_garbage_;
  const std::shared_ptr<ProgramCache> programs_;
  std::atomic<int64_t> uploaded_bytes_ = 0;
  std::atomic<int64_t> returned_bytes_ = 0;
  std::atomic<int64_t> compared_bytes_ = 0;

  std::timed_mutex mutex_;  ///< held for a whole launch, and guards the rest
  std::set<std::weak_ptr<Resident>, std::owner_less<>> state_;  ///< residents that are no weights
  std::vector<Timed> launches_;
};

}  // namespace tilery::runtime
