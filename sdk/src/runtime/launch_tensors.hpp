// A launch's tensors on the chips, and the table that tells each chip where its own are.
#pragma once

#include <deque>
#include <vector>

#include "runtime/chip_storage.hpp"

namespace tilery::runtime {

struct LaunchTensors {
  /// An input that is kept on the chips, and lay otherwise than the executable expects.
  struct Moved {
    size_t input;
    std::vector<int64_t> sources;  ///< the chips that it came back from
    int64_t bytes;                 ///< from each
  };

  /// Puts each where `executable` expects it.
  LaunchTensors(const Executable& executable, const Runnable::Arguments& arguments,
                const Progress& progress);

  /// The working chips' tables, one after another. `number` is the address of a chip's own number,
  /// and `nowhere` is for the entries of tensors that a chip does not have.
  [[nodiscard]] std::vector<int64_t> tables(const Executable& executable, int64_t number,
                                            int64_t nowhere) const;

  std::vector<ChipStorage*> inputs;
  std::vector<ChipStorage*> outputs;
  std::deque<ChipStorage> copies;  ///< of buffers that are two arguments, placed differently
  std::vector<Moved> moved;
};

/// The entry in the table that tensor `i` of the executable's inputs, or of its outputs, takes.
inline size_t entry_of(const std::vector<Executable::Tensor>& tensors, size_t i) {
  return tensors[i].stands_for < 0 ? i : static_cast<size_t>(tensors[i].stands_for);
}

}  // namespace tilery::runtime
