// The least host that can drive a chip through its bus, with no driver in between.
#pragma once

#include <gtest/gtest.h>

#include <array>
#include <cstring>
#include <functional>
#include <memory>
#include <numeric>
#include <ostream>
#include <vector>

#include "tilery/arch/registers.hpp"
#include "tilery/compiler/program_builder.hpp"
#include "tilery/simulator/simulator.hpp"

namespace tilery::arch {
void PrintTo(FaultCode code, std::ostream* out);
}

namespace tilery::testing {

using arch::Counter;
using arch::Engine;
using arch::FaultCode;
using arch::LaneOp;
using arch::reg;
using arch::Register;
using arch::Scope;
using arch::Site;
using arch::Type;
using Ints = std::vector<int32_t>;
using Code = std::vector<arch::Word>;

inline constexpr int64_t kSram = arch::kSharedSramBase;
inline constexpr int64_t kAccumulators = arch::kAccumulatorBase;
inline constexpr uint8_t kImmediate = arch::LaneStep::kImmediate;

struct Outcome {
  FaultCode fault = FaultCode::none;
  int64_t value = 0;
  Site site;
  Site other_site;
  arch::Counters counters;  ///< of this command alone
  std::vector<arch::Counters> marks;

  int64_t operator[](Counter counter) const { return counters[counter]; }
  [[nodiscard]] int64_t cycles() const { return counters[Counter::cycles]; }
  /// How much a counter rose from mark 0 to mark 1.
  [[nodiscard]] int64_t marked(Counter counter = Counter::cycles) const {
    return marks[1][counter] - marks[0][counter];
  }
};

class Rig {
 public:
  /// Tests keep their data below this address in DRAM; programs go above it.
  static constexpr int64_t kCodeAddress = int64_t{1} << 29;
  static constexpr size_t kMarks = 4;

  explicit Rig(const std::string& preset = "tiny", const Chip::Settings& settings = {},
               const simulator::Options& options = {});
  explicit Rig(std::unique_ptr<arch::Bus> bus);
  virtual ~Rig() { set(Register::reset, 1); }

  arch::Bus& bus() { return *bus_; }
  uint64_t get(Register which) { return bus_->read_register(static_cast<uint32_t>(which)); }
  void set(Register which, uint64_t value) {
    bus_->write_register(static_cast<uint32_t>(which), value);
  }
  void reset();

  /// Rings the doorbell and does not wait.
  void submit(arch::Command command);
  /// Waits for the last command submitted.
  virtual Outcome wait();
  Outcome execute(const arch::Command& command);

  Outcome copy(arch::Command::Kind kind, int64_t address, void* data, size_t bytes);
  template <class T = int32_t>
  void upload(int64_t address, std::vector<T> data) {
    EXPECT_EQ(copy(arch::Command::to_device, address, data.data(), data.size() * sizeof(T)).fault,
              FaultCode::none);
  }
  template <class T = int32_t>
  std::vector<T> download(int64_t address, size_t count) {
    std::vector<T> data(count);
    EXPECT_EQ(copy(arch::Command::to_host, address, data.data(), count * sizeof(T)).fault,
              FaultCode::none);
    return data;
  }

  /// Uploads code for the first cores, and returns the command that launches it.
  virtual arch::Command prepare(const std::vector<Code>& cores);
  /// Resets first, if the last command faulted.
  Outcome run(const std::vector<Code>& cores) { return execute(prepare(cores)); }
  Outcome run(ProgramBuilder& code) { return run({code.finish()}); }

 private:
  template <class T>
  uint64_t map(T& object) {
    return bus_->map_host(reinterpret_cast<std::byte*>(&object), sizeof object);
  }

  std::array<arch::Command, 4> ring_{};
  std::array<arch::Counters, 2> snapshots_{};
  std::array<arch::Counters, kMarks> marks_{};
  std::unique_ptr<arch::Bus> bus_;
  uint64_t ring_address_;
  uint64_t snapshots_address_;
  uint64_t marks_address_;
};

Code program(const std::function<void(ProgramBuilder&)>& write);

/// A copy of `count` consecutive int32.
arch::CopyFields<arch::Operand> run_of(arch::Operand count, arch::Operand global,
                                       arch::Operand local = 0, int64_t wait = 0,
                                       int64_t signal = 0);

/// The slot of a field, as a `bad_operand` fault gives it.
int64_t slot(arch::Opcode opcode, const std::string& name);

/// 1, 2, 3, ...
template <class T = int32_t>
std::vector<T> counting(size_t count) {
  std::vector<T> values(count);
  std::iota(values.begin(), values.end(), T{1});
  return values;
}

}  // namespace tilery::testing
