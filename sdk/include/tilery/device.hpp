// Devices, and the handles they give out. Every handle is cheap to copy, its copies share one
// object, and it keeps its device alive. All calls are safe from several threads. Failures throw
// `Error`. A call whose `Progress` refuses throws `Cancelled` and leaves the device usable; the
// callback itself must not use the device.
#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <type_traits>
#include <vector>

#include "tilery/arch/chip.hpp"
#include "tilery/arch/progress.hpp"
#include "tilery/compiler/executable.hpp"
#include "tilery/compiler/graph.hpp"
#include "tilery/compiler_settings.hpp"
#include "tilery/driver/errors.hpp"
#include "tilery/report.hpp"
#include "tilery/target.hpp"

namespace tilery {

namespace detail {
struct DeviceState;
struct BufferState;
struct ProgramState;
struct LaunchState;

template <class T>
struct DTypeOf;
#define TILERY_DTYPE_OF(T, name) \
  template <>                    \
  struct DTypeOf<T> : std::integral_constant<DType, DType::name> {};
TILERY_DTYPE_OF(float, fp32)
TILERY_DTYPE_OF(int64_t, int64)
TILERY_DTYPE_OF(int32_t, int32)
TILERY_DTYPE_OF(int16_t, int16)
TILERY_DTYPE_OF(int8_t, int8)
TILERY_DTYPE_OF(uint8_t, uint8)
#undef TILERY_DTYPE_OF
}  // namespace detail

/// A tensor on a device. On the host its data is always dense, row-major and `type().bytes()` long.
class Buffer {
 public:
  [[nodiscard]] const TensorType& type() const;
  /// Internal. Where it lies on a device of several chips; nothing before its first launch.
  [[nodiscard]] std::optional<Placement> placement() const;

  /// Overwrites the tensor; launches made earlier still see the old values. On a chip, an int64
  /// that does not fit 32 bits throws and changes nothing. After a cancelled write the buffer
  /// cannot be read or launched with until it is written again.
  void write(std::span<const std::byte> data, const Progress& progress = {}) const;

  /// Both see the updates of launches made earlier. They throw on a timing-only device, which has
  /// no values.
  void download(std::span<std::byte> data, const Progress& progress = {}) const;
  /// `T` must be the tensor's type. Narrower floats and bool have none: download those as bytes.
  template <class T>
  [[nodiscard]] std::vector<T> download() const {
    std::vector<T> values(elements_as(detail::DTypeOf<T>::value));
    download(std::as_writable_bytes(std::span(values)));
    return values;
  }
  /// Internal. `data` is as the last such call left it, if there was one. Downloads the parts that
  /// may have changed since, and returns them.
  std::vector<std::span<std::byte>> download_changes(std::span<std::byte> data,
                                                     const Progress& progress) const;

 private:
  friend class Device;
  friend class Launch;
  explicit Buffer(std::shared_ptr<detail::BufferState> state);
  [[nodiscard]] size_t elements_as(DType dtype) const;
  std::shared_ptr<detail::BufferState> state_;
};

/// A graph or an executable, ready to launch on one device.
class Program {
 public:
  /// The arguments of a launch, weights included, in order.
  [[nodiscard]] const std::vector<Executable::Tensor>& inputs() const;
  [[nodiscard]] const std::vector<Executable::Tensor>& outputs() const;
  /// Throws on `cpu`, which has none.
  [[nodiscard]] const Executable& executable() const;
  /// The text of a mappings file that pins every kernel as it is here. Throws unless the program
  /// was compiled for a chip, rather than loaded.
  [[nodiscard]] const std::string& mappings() const;
  /// Internal. Whether `Device::compile` found its executable in the cache.
  [[nodiscard]] bool was_on_disk() const;

 private:
  friend class Device;
  explicit Program(std::shared_ptr<detail::ProgramState> state);
  std::shared_ptr<detail::ProgramState> state_;
};

/// One run of a program. It keeps its program and its arguments alive until it has run.
class Launch {
 public:
  struct Result {
    std::vector<Buffer> outputs;  ///< new buffers, in the program's order
  };

  /// Blocks until the launch ends. If the chip faulted, throws a `Fault` that names the kernel, its
  /// source module and the instruction; the device and its buffers stay usable. If `progress`
  /// refuses, the launch is abandoned. Waiting again gives the same answer.
  Result wait(const Progress& progress = {}) const;  // NOLINT(modernize-use-nodiscard)
  /// Waits first.
  [[nodiscard]] Report report() const;

 private:
  friend class Device;
  explicit Launch(std::shared_ptr<detail::LaunchState> state);
  std::shared_ptr<detail::LaunchState> state_;
};

struct DeviceOptions {
  /// Cycles without values: buffers have a type and take room on the chip, but no values can be
  /// downloaded, and an allocated one takes none of the host's memory. A small buffer that is
  /// written keeps its values, from which a launch works out the indices and positions that steer
  /// the chip. For `sim` only.
  bool timing_only = false;
  /// Faults on accesses that no semaphore orders. It changes no cycle count.
  bool detect_races = true;
  /// A program that runs for more cycles than this faults; 0 for no limit.
  int64_t watchdog_cycles = 0;
  /// For `rtl` only: an FST file for the waves, complete once the device and all that was made from
  /// it are gone. With several cores, `a.fst` becomes `a.core0.fst`, `a.core1.fst` and so on.
  std::string waves{};
  /// For `Device::compile`. The mappings file is read when the device opens. `cpu` ignores them.
  CompilerSettings compiler{};
  /// On `sim`, the device is this many linked chips, which share each graph's work. A buffer then
  /// takes its room at its first launch, which may throw `OutOfMemory`. `cpu` ignores it.
  int64_t num_chips = 1;
  /// What an open `Trace` calls its launches. If empty, it leaves them out.
  std::string trace_name = "launch";
  /// Where the groups of a ragged contraction depend on values that a timing-only launch lacks,
  /// they are drawn: the nth most popular is chosen in proportion to n to the power
  /// `-routing_skew`. It is from 0, which is uniform, to `kMaxRoutingSkew`.
  double routing_skew = 0;
  static constexpr double kMaxRoutingSkew = 4;
  /// Pins the plan that `Device::compile` otherwise searches for, such as "tp=4,dp=2".
  std::string parallel{};
  /// A long timing-only launch takes shortcuts, which its report names, and its cycles are then
  /// within 1% of a run's. Without them every launch is simulated in full detail.
  bool shortcuts = true;
  /// Internal. A launch is long if likely to move so many bytes. 0 allows errors of a few per cent.
  int64_t long_launch_bytes = int64_t{1} << 31;
  /// Internal. Which draw of routing is taken, from 0 to 1 by the number of matrices that it reads.
  double routing_quantile = 0.5;
};

/// Internal. What earlier programs have settled for a graph on several chips.
struct Arrangement {
  std::optional<Plan> plan{};  ///< it takes the place of `DeviceOptions::parallel`
  /// Empty, or for each input where it lies already, if it does.
  std::vector<std::optional<Placement>> placements{};
  bool operator==(const Arrangement&) const = default;
};

/// The phases that `Progress` hears are the compiler's own, "upload", "download", "set up" and
/// "simulate" (counting kernels), and "wait" while another thread has the device.
class Device {
 public:
  /// Every call makes a new device, with its own memory. `cpu` ignores the chip. The first use of
  /// a chip on `rtl` builds its core, in the phase "build RTL" (counting files).
  static Device open(const Chip& chip, Target target = Target::sim,
                     const DeviceOptions& options = {}, const Progress& progress = {});

  [[nodiscard]] const Chip& chip() const;
  [[nodiscard]] Target target() const;
  [[nodiscard]] bool timing_only() const;
  [[nodiscard]] int64_t num_chips() const;
  [[nodiscard]] const CompilerSettings& compiler_settings() const;
  /// Internal. Of no launches on this device.
  [[nodiscard]] const Report& empty_report() const;

  /// A tensor of zeros or, on a timing-only device, of no values. Throws `OutOfMemory`.
  [[nodiscard]] Buffer allocate(const TensorType& type, const Progress& progress = {}) const;
  /// A new buffer, written as by `Buffer::write`. `data` is not needed once this returns.
  [[nodiscard]] Buffer upload(const TensorType& type, std::span<const std::byte> data,
                              const Progress& progress = {}) const;
  template <class T>
  [[nodiscard]] Buffer upload(const std::vector<T>& values, const Shape& shape) const {
    return upload({detail::DTypeOf<T>::value, shape}, std::as_bytes(std::span(values)));
  }

  /// For a chip, the executable comes from the cache on disk if it is there.
  [[nodiscard]] Program compile(const Graph& graph, const Progress& progress = {}) const;
  /// Internal.
  [[nodiscard]] Program compile_arranged(const Graph& graph, const Arrangement& arrangement,
                                         const Progress& progress) const;
  /// Internal. The plan of `DeviceOptions::parallel`, if any.
  [[nodiscard]] const std::optional<Plan>& pinned_plan() const;
  /// Throws if the mappings file has a graph that this device has not compiled. A file may cover
  /// several, so only the caller knows when all should have come.
  void check_mappings_used() const;
  /// Throws if it was built for a chip of other sizes, and on `cpu`, which runs only graphs.
  /// `earlier_loads` is Internal: how often a cache that frees programs to make room has loaded
  /// this one for the same weights, so that reports count a set-up that keeps recurring.
  [[nodiscard]] Program load(Executable executable, int64_t earlier_loads = 0) const;

  /// Checks the arguments' count, types, shapes and device, queues the launch and returns. Launches
  /// run in order, at the latest when one is waited for; one whose every handle is gone may be
  /// skipped. The set-up program runs first if a weight that it reads is another buffer than at the
  /// program's last launch, or has been written since.
  ///
  /// An argument that the program updates may be given only once. Such a launch is never skipped:
  /// its last handle waits for it. If it fails or is cancelled once begun, the updated buffers have
  /// no values until they are written again.
  [[nodiscard]] Launch launch(const Program& program, const std::vector<Buffer>& arguments) const;
  /// Internal. The outputs for which `stays` is set are for later launches alone, so they count in
  /// no transfer. Such a buffer may be an argument of any shape with as many elements.
  [[nodiscard]] Launch launch(const Program& program, const std::vector<Buffer>& arguments,
                              std::vector<bool> stays) const;

 private:
  explicit Device(std::shared_ptr<detail::DeviceState> state);
  std::shared_ptr<detail::DeviceState> state_;
};

}  // namespace tilery
