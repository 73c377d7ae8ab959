// The compiler as a device uses it: with the user's settings, the simulator and the cache.
#pragma once

#include <mutex>
#include <set>
#include <string>

#include "tilery/compiler/tuning.hpp"
#include "tilery/device.hpp"

namespace tilery::compiling {

/// Safe to use from several threads.
class ChipCompiler {
 public:
  struct Result {
    compiler::Compilation compilation;
    bool was_cached = false;
    std::string note{};  ///< for the report, if the mappings file says nothing of this graph
  };

  /// Reads the mappings file, once. Throws `Error` if that is malformed.
  ChipCompiler(Chip chip, CompilerSettings settings, int64_t num_chips);

  Result compile(const Graph& graph, const Arrangement& arrangement, const Progress& progress);
  /// Throws `Error` if the mappings file has a graph that `compile` has not been given.
  void check_mappings_used() const;

 private:
  /// For the graph with this digest. A compilation that simulates depends on more of the chip.
  [[nodiscard]] std::string cache_key(const std::string& digest, const Arrangement& arrangement,
                                      bool is_simulated) const;

  const Chip chip_;
  const CompilerSettings settings_;
  const int64_t num_chips_;
  const std::string mappings_text_;
  const compiler::MappingsFile mappings_;

  mutable std::mutex mutex_;
  std::set<std::string> compiled_;  ///< the graphs' identifiers, if there is a mappings file
};

/// With no pins.
compiler::Tuning tuning_for(const Chip& chip, CompilerSettings::Effort effort,
                            const Progress& progress);

}  // namespace tilery::compiling
