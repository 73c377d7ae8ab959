// Tells an observer what an instruction wrote, in the same way for every model of a core.
#pragma once

#include <cstddef>
#include <cstdint>
#include <span>

#include "check/hardware_checks.hpp"
#include "core/engine.hpp"
#include "tilery/simulator/completion.hpp"

namespace tilery::simulator {

/// Reads memory without taking time or being counted.
class Probe {
 public:
  /// `address` is in the scratchpad or the accumulators, as an instruction would give it.
  virtual void read_local(int64_t address, std::span<std::byte> bytes) const = 0;
  /// The bytes cross no multiple of `network.request_size`.
  virtual void read_global(int64_t address, std::span<std::byte> bytes) const = 0;

 protected:
  ~Probe() = default;
};

/// Visits the global bytes that a copy touches: all at once, or for each index in turn. It stops
/// before an index that faults.
void for_each_slab(const arch::ChipSpec& chip, const arch::Copy& op, const CopyShape& shape,
                   const Probe& probe, const std::function<void(const Footprint&)>& visit);

/// For the moment when memory holds all that `task` writes, and nothing that its engine's next
/// instruction does. The task is no `sync` or `mark`, and has passed the hardware's checks.
class TaskCompletion final : public Completion {
 public:
  TaskCompletion(const arch::ChipSpec& chip, arch::Site site, const Task& task, const Probe& probe)
      : chip_(chip), site_(site), task_(task), probe_(probe) {}

  [[nodiscard]] arch::Site site() const override { return site_; }
  [[nodiscard]] arch::Instruction instruction() const override;
  void read(const Visitor& visit) const override;

 private:
  [[nodiscard]] bool is_store() const { return site_.unit == arch::Engine::store; }
  void read(const Footprint& footprint, const Visitor& visit, bool is_global = false) const;

  const arch::ChipSpec& chip_;
  arch::Site site_;
  const Task& task_;
  const Probe& probe_;
};

}  // namespace tilery::simulator
