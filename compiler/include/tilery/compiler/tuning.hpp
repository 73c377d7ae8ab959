// Internal. Compiling with mappings that are timed, or pinned from a file, and saying what was
// chosen. docs/tuning.md describes both.
#pragma once

#include <functional>
#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "tilery/compiler/compile.hpp"

namespace tilery::compiler {

/// A kernel's entry in a mappings file.
struct Pin {
  struct Line {
    std::string text;
    std::string place;  ///< such as "a.mappings:12", for errors
  };

  Line kernel;             ///< its name
  Line variant;            ///< empty for the kernel itself
  std::vector<Line> maps;  ///< the choices for each part of the variant
};

struct MappingsFile {
  static constexpr int kFormatVersion = 1;

  struct Section {
    std::string place;
    std::map<size_t, Pin> pins;  ///< by the kernel's number in the main program
  };
  std::map<std::string, Section> graphs;  ///< by `graph_id`

  /// Throws `Error`, naming `path` and the line at fault.
  static MappingsFile parse(std::string_view text, const std::string& path);
  /// One file with the graphs of several that `compile` wrote, each graph once.
  static std::string join(const std::vector<std::string>& texts);
};

/// What a mappings file calls a graph. It depends on the operations and their types, not on names.
std::string graph_id(const Graph& graph);

/// The cycles of an executable's main program; nothing if they would be over `limit`, unless that
/// is 0. Every tensor is an input, and there are no values.
using Timer = std::function<std::optional<int64_t>(Executable executable, int64_t limit)>;

struct Tuning {
  Timer timer{};            ///< if set, it ranks the best candidates of each main kernel
  bool exhaustive = false;  ///< or all of them
  std::map<size_t, Pin> pins{};
  Progress progress{};
  bool pack_weights = true;  ///< while DRAM has room for the second copy
  int64_t num_chips = 1;
  std::optional<Plan> plan{};  ///< or else the one that is predicted to be best
  /// Empty, or for each input where it lies already, if it does. The compiler takes it as it lies
  /// wherever the plan has a digit of a chip's number for each of its splits.
  std::vector<std::optional<Placement>> placements{};
};

struct Compilation {
  Executable executable;
  std::string mappings;  ///< a file that pins every kernel of the main program as it is here
};

/// Throws `Error` as `tilery::compile` does, and for a pin that matches no kernel or does not fit.
Compilation compile(const Graph& graph, const Chip& chip, const Tuning& tuning);

/// One way to run a kernel, as a mappings file spells it.
struct CandidateText {
  std::string variant;
  std::vector<std::string> maps;
  double predicted = 0;              ///< cycles
  std::optional<int64_t> simulated;  ///< alone on the chip
};

/// What the compiler knows of one kernel. Bytes are those read and written, by all of one
/// chip's cores.
struct KernelAccount {
  std::string loop_nest;
  CandidateText chosen;
  std::vector<CandidateText> runners_up;  ///< the best first

  double dram_bytes = 0;  ///< predicted, as are the next three
  double shared_sram_bytes = 0;
  double scratchpad_bytes = 0;
  double accumulator_bytes = 0;

  /// Of each tensor that it reads or writes, once, where that lives.
  int64_t min_dram_bytes = 0;
  int64_t min_shared_sram_bytes = 0;
  int64_t weight_bytes = 0;  ///< the part of `min_dram_bytes` that a runtime may keep on the chip
  /// Of the chips that share its flops, in the type it multiplies; 0 if it has no contraction.
  double peak_flops = 0;
};

/// Of the main program's kernel `number`, which `tuning` must pin.
KernelAccount account_for(const Graph& graph, const Chip& chip, const Tuning& tuning,
                          size_t number);

}  // namespace tilery::compiler
