// The seam between the public API and a target. Above it, arguments are checked, launches ordered
// and threads kept apart; below it, a target only stores tensors and runs programs.
#pragma once

#include <cstddef>
#include <memory>
#include <span>
#include <vector>

#include "tilery/device.hpp"

namespace tilery::runtime {

/// A tensor's place on a target. The host's data is in the host's form, and of the right length.
class Storage {
 public:
  virtual ~Storage() = default;
  virtual void clear(const Progress& progress) = 0;
  /// Changes nothing if it throws before it has first called `progress`.
  virtual void write(std::span<const std::byte> data, const Progress& progress) = 0;
  /// Otherwise `read` leaves its data as it is.
  [[nodiscard]] virtual bool has_values() const { return true; }
  virtual void read(std::span<std::byte> data, const Progress& progress) = 0;
  /// As `Buffer::download_changes`.
  virtual std::vector<std::span<std::byte>> read_changes(std::span<std::byte> data,
                                                         const Progress& progress) {
    read(data, progress);
    return {data};
  }
  /// As `Buffer::placement`.
  [[nodiscard]] virtual std::optional<Placement> placement() const { return std::nullopt; }
};

class Runnable {
 public:
  struct Input {
    Storage* storage = nullptr;
    uint64_t version = 0;       ///< differs for every write to every buffer
    bool is_from_host = false;  ///< which has written it since any launch used it
    bool has_stayed = false;    ///< on the target, since the launch that made it
  };
  struct Arguments {
    std::vector<Input> inputs;
    std::vector<Storage*> outputs;
    std::vector<bool> stays;  ///< for each output, as `Device::launch` has it
  };

  virtual ~Runnable() = default;
  /// Null if the target needs none.
  [[nodiscard]] virtual const Executable* executable() const = 0;
  /// Blocks, and returns what only the target can measure. Whatever it throws, the target can be
  /// used again.
  virtual Report run(const Arguments& arguments, const Progress& progress) = 0;
};

/// These calls come from any thread at any time. Calls on the storage and the programs of one back
/// end come one at a time.
class Backend {
 public:
  virtual ~Backend() = default;
  /// With unspecified contents.
  virtual std::unique_ptr<Storage> allocate(const TensorType& type) = 0;
  /// A target takes either graphs or executables, and throws for the other.
  virtual std::unique_ptr<Runnable> compile(const Graph& graph, const Progress& progress) = 0;
  virtual std::unique_ptr<Runnable> load(Executable executable, int64_t earlier_loads) = 0;
};

std::unique_ptr<Backend> open_cpu(const DeviceOptions& options);
/// For every target that is a chip behind a bus.
std::unique_ptr<Backend> open_chip(const Chip& chip, Target target, const DeviceOptions& options,
                                   const Progress& progress);

}  // namespace tilery::runtime
