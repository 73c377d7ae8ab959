// What the public handles point to.
#pragma once

#include <atomic>
#include <deque>
#include <exception>
#include <memory>
#include <mutex>
#include <optional>
#include <thread>

#include "runtime/accounting.hpp"
#include "runtime/backend.hpp"

namespace tilery::compiling {
class ChipCompiler;
}

namespace tilery::detail {

struct DeviceState {
  DeviceState(Chip description, Target kind, const DeviceOptions& options,
              const Progress& progress);

  const Chip chip;
  const Target target;
  const bool timing_only;
  const int64_t num_chips;
  const std::optional<Plan> pinned_plan;
  const CompilerSettings settings;
  const std::shared_ptr<compiling::ChipCompiler> compiler;  ///< null on `cpu`
  const std::unique_ptr<runtime::Backend> backend;
  const Report empty_report;

  /// Held, through `Turn`, for all work on storage and programs. Guards their changing members.
  std::timed_mutex work;
  std::atomic<std::thread::id> worker;
  uint64_t last_version = 0;

  /// Held briefly. Guards `queue` and each launch's state until it is done.
  std::mutex launches;
  std::deque<std::weak_ptr<LaunchState>> queue;
};

struct BufferState {
  std::shared_ptr<DeviceState> device;
  TensorType type;
  std::unique_ptr<runtime::Storage> storage;
  /// Differs for every write to every buffer of the device; 0 while the contents are unspecified.
  uint64_t version = 0;
  bool is_from_host = false;  ///< as in `Runnable::Input`
  bool has_stayed = false;    ///< likewise
  /// Some launch has been made that updates it. Guarded by the device's `launches`.
  bool is_state = false;

  static std::shared_ptr<BufferState> allocate(const std::shared_ptr<DeviceState>& device,
                                               const TensorType& type);
};

struct ProgramState {
  std::shared_ptr<DeviceState> device;
  std::unique_ptr<runtime::Runnable> runnable;
  std::vector<Executable::Tensor> inputs;
  std::vector<Executable::Tensor> outputs;
  runtime::TensorCounter tensors;
  Workload workload;
  std::string mappings;  ///< empty unless it was compiled for a chip
  std::string note;      ///< for each report, if any
  bool was_on_disk = false;
  std::optional<double> compile_seconds;  ///< until a report has counted the compilation
};

using Buffers = std::vector<std::shared_ptr<BufferState>>;

struct LaunchState {
  struct Request {
    std::shared_ptr<ProgramState> program;
    Buffers arguments;
    std::vector<bool> stays;
  };
  struct Outcome {
    std::exception_ptr failure;
    Buffers outputs;
    Report report;
  };

  std::shared_ptr<DeviceState> device;
  Request request;  ///< emptied once done
  Outcome outcome;
  /// Once true, nothing here changes again.
  std::atomic<bool> done = false;
};

/// Locks `mutex`. Meanwhile `progress` hears the phase "wait", and may cancel.
[[nodiscard]] std::unique_lock<std::timed_mutex> wait_for(std::timed_mutex& mutex,
                                                          const Progress& progress);

/// One thread's turn at a device. Waiting for it can be cancelled.
class Turn {
 public:
  Turn(DeviceState& device, const Progress& progress);
  ~Turn();
  Turn(const Turn&) = delete;
  Turn& operator=(const Turn&) = delete;

  /// Runs the oldest queued launch, whose failure is kept for whoever waits for it; false if there
  /// is none. If `progress` refuses or throws, this throws and the launch stays queued.
  bool run_next_launch(const Progress& progress);

 private:
  DeviceState& device_;
  std::unique_lock<std::timed_mutex> lock_;
};

}  // namespace tilery::detail
