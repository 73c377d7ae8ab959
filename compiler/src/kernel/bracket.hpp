// A loop is its body's kernels between two others, which open and close it.
#pragma once

#include <map>
#include <vector>

#include "kernel/kernel.hpp"

namespace tilery::compiler {

/// Thrown for a run of layers whose kernels do not repeat as its nodes do, or cannot be a loop.
struct IrregularLayers {
  int run;
};

/// Both kernels load every buffer that the loop shares with what is around it, so that each holds
/// its memory throughout. They store nothing.
struct Bracket {
  enum class Side {
    opens,
    body,  ///< stands for the body's writing of its output, until the body's kernels replace it
    closes,
  };

  Side side = Side::opens;
  int64_t limit = 0;  ///< of its iterations; at least 1
  bool is_reversed = false;
  int depth = 0;  ///< picks its registers; any loop around it or within it has another
  /// Terms that load an int32, or -1. A run without values reads 0 from both, and so takes the
  /// loop once.
  int last = -1;  ///< one less than its count
  int flag = -1;  ///< 1 if it goes on after this iteration, otherwise 0

  /// Where the body finds an input, or puts an output.
  struct Argument {
    int term = -1;
    int64_t stride = 0;  ///< as in `Buffer::Alias`, as is the next
    int64_t offset = 0;
    bool operator==(const Argument&) const = default;
  };

  int node = -1;                     ///< of the graph
  std::vector<Argument> arguments;   ///< the body's inputs, then its outputs
  std::vector<AffineIndex> layouts;  ///< of each input's elements, in row 0 if it has rows
  std::vector<int> carried;          ///< the terms whose buffers the body reads and writes
  std::vector<int> stacked;          ///< and those of which it only writes a row

  /// Of a loop over repeated layers. It has a fixed count, and the report lists each iteration's
  /// kernels in place of its brackets.
  struct OverLayers {
    int run = 0;                                       ///< that it was made of
    std::map<std::string, std::string> next_source{};  ///< of each module, in the next iteration
  };
  std::optional<OverLayers> layers;

  /// The term that this side has the sequencer read, or -1.
  [[nodiscard]] int scalar() const { return side == Side::opens ? last : flag; }
};

/// Has it load the buffer, and returns that term.
int hold(Kernel& bracket, int buffer);

/// The kernel that opens a loop of the set-up program over `limit` rows.
Kernel setup_bracket(int64_t limit, int depth, const std::string& source,
                     std::vector<Buffer>& buffers);
/// `opening`, on another side of its loop.
Kernel on_side(Kernel opening, Bracket::Side side);
/// Adds `body` to `kernels`, between `opening` and its other side.
void add_between(const Kernel& opening, std::span<const Kernel> body, std::vector<Kernel>& kernels);
/// Whether it is a bracket of a loop over layers.
inline bool brackets_layers(const Kernel& kernel) {
  return kernel.bracket && kernel.bracket->layers;
}
/// A buffer that a bracket can name as its output.
int add_nothing(std::vector<Buffer>& buffers);

/// Makes buffer `id` a row of a new one of its kind, which has a row for each iteration.
void give_rows(int id, int64_t limit, int depth, std::vector<Buffer>& buffers);

}  // namespace tilery::compiler
