#pragma once

#include <functional>
#include <map>
#include <optional>
#include <string_view>

#include "runtime/profile.hpp"
#include "tilery/device.hpp"
#include "tilery/driver/driver.hpp"
#include "tilery/simulator/tracer.hpp"
#include "timeline/timeline.hpp"

namespace tilery::runtime {

/// Turns what one device's chip tells into a timeline for each launch, for the traces that are
/// open. It hears only the commands that a report counts, and lays them end to end. With no trace
/// open it only counts each kernel's share.
class Recorder final : public simulator::Tracer {
 public:
  using Command = std::function<driver::Completion()>;

  Recorder(const Chip& chip, Target target, const DeviceOptions& options);

  /// A launch that throws is recorded as far as it got.
  Report launch(const std::function<Report()>& run);
  /// Within a launch: `command` runs `code`, or copies a tensor to or from so many `chips`.
  /// The code's `kernels` get their counts, whether or not a trace is open.
  driver::Completion program(std::string_view name, const Executable::Code& code,
                             const driver::Device& device, const Command& command,
                             std::vector<Report::Kernel>& kernels);
  driver::Completion transfer(std::string_view name, const std::string& tensor, int64_t chips,
                              const driver::Device& device, const Command& command);
  void on_mark(int64_t slot, const arch::Counters& counters) { profile_.on_mark(slot, counters); }
  [[nodiscard]] int64_t running() const { return profile_.running(); }

 private:
  struct Labels {
    std::shared_ptr<const timeline::Label> instruction;
    std::shared_ptr<const timeline::Label> wait;
  };
  /// The command under way.
  struct Step {
    const Executable::Code* code = nullptr;
    std::map<std::tuple<int, int64_t, const Executable::Kernel*>, Labels>
        labels{};                                   ///< by core, word and kernel
    std::map<timeline::Track, int64_t> finished{};  ///< when each engine last did
  };

  [[nodiscard]] bool is_listening() const override { return step_.has_value(); }
  void on_instruction(const Instruction& instruction) override;
  void on_traffic(const Traffic& traffic) override;

  driver::Completion step(timeline::Label label, const Executable::Code* code,
                          const driver::Device& device, const Command& command);
  void add_kernels(const Executable::Code& code, int64_t begin);
  /// `begin` counts from the start of the launch.
  void add_outline(timeline::OutlineRow row, timeline::Label label, int64_t begin, int64_t cycles);
  const Labels& labels_of(int core, int64_t word);
  /// For a cycle of the command under way.
  [[nodiscard]] double time_of(double cycle) const;

  const timeline::Label launch_label_;
  const int64_t chips_;
  const int cores_;
  const bool shows_channels_;
  const double nanoseconds_per_cycle_;

  std::optional<timeline::Timeline> timeline_;  ///< of the launch under way, if it is traced
  int64_t elapsed_ = 0;                         ///< cycles of its commands that have ended
  std::optional<Step> step_;
  Profile profile_;
};

}  // namespace tilery::runtime
