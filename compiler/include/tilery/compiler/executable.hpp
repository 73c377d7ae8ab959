#pragma once

#include <cstddef>
#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "tilery/arch/chip.hpp"
#include "tilery/arch/encoding.hpp"
#include "tilery/compiler/placement.hpp"
#include "tilery/compiler/plan.hpp"
#include "tilery/compiler/segments.hpp"
#include "tilery/compiler/tensor_type.hpp"

namespace tilery {

class Graph;

/// Encoded programs, and what a runtime must know to launch them.
///
/// Both programs start with the same registers. `r1` is the address of a table of 64-bit addresses:
/// those of the inputs, then of the outputs. `r2` is the address of `workspace_bytes` that the
/// launch may overwrite. `r3` is the address of `prepared_bytes` that `setup` writes and `main`
/// reads. All are aligned to 256 bytes. A launch has the shared SRAM to itself, but for its last
/// `spare_sram_bytes`.
///
/// If several chips work, each runs the same code at once, with the same addresses in its registers
/// and, but for a pipeline's tensors, in its table. That then has one more entry after the inputs:
/// the address of an int32, the chip's number, from 0.
struct Executable {
  static constexpr int kFormatVersion = 5;
  static constexpr int kTableRegister = 1;
  static constexpr int kWorkspaceRegister = 2;
  static constexpr int kPreparedRegister = 3;
  static constexpr int64_t kAlignment = 256;

  struct Tensor {
    std::string name;
    TensorType type;
    bool is_weight = false;
    bool is_updated = false;  ///< an input that `main` overwrites and `setup` does not read
    Placement placement{};
    /// If not negative, it belongs to a later stage of a pipeline. On its chips it takes the entry
    /// in the table of this tensor, of the same list, whose code they run. Its own entry is unused.
    int64_t stands_for = -1;
    /// Internal. What any machine must read and write of it in a launch, by the whole graph.
    int64_t needed_bytes = 0;
    /// Internal. Outputs of `key_shares`, if any, the greatest of which scales `needed_bytes`.
    std::vector<int64_t> masks{};

    /// The DRAM that it takes on each of its chips.
    [[nodiscard]] int64_t bytes_on_chip() const;
    bool operator==(const Tensor&) const = default;
  };

  /// Internal. The buffers that a kernel touches, or none where that is not known. They are
  /// numbered as in the launch's table, and those past its end are the programs' own.
  struct Dataflow {
    /// What values decide, and so what a run without values has to know to time the kernel.
    enum Steering : uint8_t {
      nothing,
      addresses,   ///< of its indexed copies
      key_range,   ///< that attention visits
      anything,    ///< in hand-written code that reads memory
      blocks,      ///< of a ragged axis
      iterations,  ///< of a loop
    };

    std::vector<int64_t> reads;
    std::vector<int64_t> writes;
    Steering steering = nothing;
    std::vector<int64_t> steered_by;  ///< the buffers that hold those values
    bool operator==(const Dataflow&) const = default;
  };

  /// Kernel `i` lasts from the mark before, or the start of the launch, to mark `i`.
  struct Kernel {
    std::string name;
    std::string source;               ///< the module it came from
    std::string mapping;              ///< its loop nest, in a line for people
    int64_t flops = 0;                ///< of all the chips, but once for work that they repeat
    std::vector<int64_t> first_word;  ///< where it starts in each core's code
    bool is_repeated = false;         ///< each of several chips does the same work
    Dataflow dataflow{};
    /// Internal. If it skips work at run time, one chip's `matrix_macs` for all of its `flops`.
    int64_t max_macs = 0;
    /// Internal. What an overflow fault in it means, if not only that an integer is too large.
    std::string overflow_cause{};
    /// Internal. Of a ragged product: its groups, the buffer of their matrices, and the bytes of
    /// each on one chip.
    Segments segments{};
    int64_t matrices = 0;
    int64_t matrix_bytes = 0;
    /// Internal. It opens or closes a loop, or is in one. Its counts are those of one iteration.
    bool is_looped = false;
    /// Internal. If not 0, it is in a later iteration of a loop over layers, and runs the code of
    /// the kernel so many before it. Its own code is empty.
    int64_t shares_code = 0;
    bool operator==(const Kernel&) const = default;
  };

  struct Code {
    std::vector<std::vector<arch::Word>> cores;  ///< one for each core, or none if there is no work
    std::vector<Kernel> kernels;

    /// The kernel that holds a word of a core's code; null if none does. Of layers that share
    /// the word, it is the one nearest to kernel number `near`.
    [[nodiscard]] const Kernel* kernel_at(size_t core, int64_t word, int64_t near = 0) const;
    bool operator==(const Code&) const = default;
  };

  Chip::Settings stamp;
  int64_t num_chips = 1;
  Plan plan{};                      ///< with nothing left open; only its working chips run the code
  std::vector<PlanCost> weighed{};  ///< the plans that the planner compared, this one among them
  std::vector<Tensor> inputs;
  std::vector<Tensor> outputs;
  int64_t workspace_bytes = 0;
  int64_t prepared_bytes = 0;
  /// At the end of the shared SRAM, which neither program touches. The runtime may put there what
  /// its registers and its table point to. On a chip without DRAM, it must be all of it.
  int64_t spare_sram_bytes = 0;
  /// The inputs, all of them weights, that `main` reads itself and not only through `setup`.
  std::vector<int64_t> read_weights{};
  /// `main` reads no more of the prepared bytes than the first so many; 0 if that is not known.
  int64_t read_prepared_bytes = 0;
  /// Reads only weights and writes no output. Runs before `main`, and again when one of those
  /// changes.
  Code setup;
  Code main;
  /// Internal. Static shapes make the graph do work that another machine could leave out.
  bool has_spare_work = false;
  /// Internal. Empty, or the text of a graph that gives the share of the keys that each mask of
  /// attention leaves. Its inputs are named by their positions among `inputs`.
  std::string key_shares{};

  /// One with no tensors and no code, stamped for `chip`: where a hand-written program starts.
  static Executable for_chip(const Chip& chip);

  /// One with the tensors of `graph`, and no stamp or code.
  static Executable interface_of(const Graph& graph);

  /// Throws `Error` if the members contradict one another. The chip checks the instructions.
  void verify() const;
  /// Throws `Error`, naming each key that differs, unless this was built for a chip like `chip`.
  void check_runs_on(const Chip& chip) const;
  /// All the device memory a launch needs on each chip: tensors, workspace, prepared weights and
  /// code.
  [[nodiscard]] int64_t dram_bytes() const;
  /// Both programs as assembly, under the names of their kernels.
  [[nodiscard]] std::string disassemble() const;

  /// The file format of docs/formats.md. Reading throws `Error` for anything truncated, corrupt or
  /// of a later version.
  [[nodiscard]] std::string serialize() const;
  static Executable deserialize(std::string_view bytes);
  void save(const std::string& path) const;
  static Executable load(const std::string& path);

  bool operator==(const Executable&) const = default;
};

}  // namespace tilery
