// A program's weights, kept in the shared SRAM from one launch to the next.
#pragma once

#include <memory>
#include <optional>
#include <vector>

#include "runtime/launch_tensors.hpp"
#include "runtime/sram_leases.hpp"
#include "runtime/steering.hpp"

namespace tilery::runtime {

/// They are copies, and the code is the same wherever it reads them: only the addresses in its
/// table and in `r3` differ. So a program whose copies are gone simply reads DRAM again.
class SramWeights {
 public:
  /// What a launch has to copy from.
  struct Sources {
    const std::vector<Runnable::Input>& inputs;
    const LaunchTensors& tensors;
    const driver::Memory& prepared;
    bool is_prepared_anew = false;
    const Steering* steering = nullptr;  ///< if the chip has no values but those that steer it
  };

  /// `executable` must outlive this. `earlier_loads` is as for `History`.
  SramWeights(driver::Device device, std::shared_ptr<SramLeases> leases,
              const Executable& executable, int64_t earlier_loads);

  /// Before either program runs.
  void begin_launch(Report& report);
  /// Between the two. Returns whether the main program is to read the copies, which it makes if
  /// they are missing or stale and may be made.
  bool load(const Sources& sources, const Progress& progress, Report& report);
  /// Points the working chips' tables, and the launch's `r3`, at the copies.
  void redirect(std::vector<int64_t>& tables, driver::LaunchCommand& command) const;

 private:
  /// Lays the weights out after the prepared bytes, with or without those that are looked up.
  void lay_out(bool with_tables);
  /// Differs whenever the copies would.
  [[nodiscard]] std::vector<uint64_t> versions(const Sources& sources) const;
  void copy_all(const Sources& sources, const Progress& progress);
  void copy(const driver::Memory& source, int64_t bytes, int64_t offset, const Progress& progress);

  driver::Device device_;
  std::shared_ptr<SramLeases> leases_;
  const Executable& executable_;
  std::shared_ptr<SramLeases::Lease> lease_;
  std::vector<std::optional<int64_t>> offsets_;  ///< of each input that is copied
  int64_t bytes_ = 0;                            ///< of all the copies; 0 if they do not fit
  int64_t loads_;
  std::vector<uint64_t> versions_;
};

}  // namespace tilery::runtime
