// The shortcuts that a long launch without values takes, and what its report says of them.
#pragma once

#include <functional>
#include <memory>
#include <optional>
#include <vector>

#include "runtime/launch_tensors.hpp"
#include "runtime/layer_loops.hpp"
#include "runtime/steering.hpp"
#include "tilery/simulator/shortcuts.hpp"

namespace tilery::runtime {

/// For one program.
class Shortened {
 public:
  struct Policy {
    Chip chip;
    int64_t long_launch_bytes;
    double routing_skew;
    std::shared_ptr<simulator::Shortcuts> simulator;  ///< which the chip reads
  };

  /// Both must outlive this.
  Shortened(const Executable& executable, const Policy& policy);

  /// The main program's code, to be loaded in place of the executable's.
  [[nodiscard]] const std::vector<std::vector<arch::Word>>& cores() const;
  /// Chooses for a launch, before its inputs forget their values. True if `cores` has changed.
  bool choose(Steering& steering, const LaunchTensors& tensors, const Progress& progress);
  /// The chip takes the shortcuts while `launch` runs that code.
  void run(const Executable::Code& code, const std::function<void()>& launch);
  /// Makes a report of the simulated kernels one of the whole main program, with notes.
  void complete(Steering& steering, Report& report) const;

 private:
  const Executable& executable_;
  const Policy& policy_;
  const bool applies_;
  simulator::Mirror mirror_;
  std::optional<LayerSample> layers_;
  simulator::Shortcuts of_setup_;
  simulator::Shortcuts of_main_;
};

}  // namespace tilery::runtime
