// One core's part in passing an operand through the shared SRAM; see `Multicast`.
#pragma once

#include "lower/layout.hpp"

namespace tilery::compiler {

/// A core's group of sharers, and its place among them.
struct Group {
  Group(const Mapping& mapping, int operand, AxisSet axes, const Share& share);

  int64_t ring = 0;
  int64_t member = 0;
  std::vector<int64_t> cores;
};

/// The axes of the loops that bring an operand's tiles to be fetched, outermost first.
std::vector<size_t> fetching_loops(const Mapping& mapping, int operand, AxisSet axes);
/// Where one core's slice of a multicast tile starts along the outermost dimension, and its length.
std::pair<int64_t, int64_t> slice_of(const MappedKernel& kernel, int operand, const Share& share);

/// Fetching runs ahead of the kernel's loops, across their ends too, so it walks the operand's
/// tiles with registers of its own.
class MulticastWriter {
 public:
  using Operand = arch::Operand;

  struct Place {
    Slots slices;
    int64_t shared_sram = 0;  ///< a global address
    int semaphore = 0;        ///< the first of one more than there are sharers
  };

  /// Writes the instructions that give its registers their first values.
  MulticastWriter(const MappedKernel& kernel, int operand, const std::vector<Buffer>& buffers,
                  const Share& share, Place place, Registers& registers, ProgramBuilder& code);

  /// Fetches this core's slice of the next tile, if there is one, and passes it on.
  void fetch_next();
  /// The semaphores that say that every slice of the next new tile is there.
  [[nodiscard]] int64_t arrivals() const;
  /// The load of the current slot, but for its place in the scratchpad and its semaphores.
  [[nodiscard]] arch::CopyFields<Operand> gather() const;
  void next_slot() { reading_.advance(code_); }
  /// For an operand that is kept in the shared SRAM, goes back to the first tile of the sweep.
  void begin_sweep();
  /// And after its last sweep, goes on to the next tiles.
  void end_sweeps();

 private:
  [[nodiscard]] Ring slots() const;
  void move_slice();
  void advance(size_t loop);

  const MappedKernel& kernel_;
  int operand_;
  const Multicast& multicast_;
  Place place_;
  Registers& registers_;
  ProgramBuilder& code_;
  Group group_;
  Bindings bindings_;
  std::pair<int64_t, int64_t> slice_;
  Ring slices_;
  PreloadSkipper skipper_;
  Ring writing_;
  Ring reading_;
  Operand sweep_start_;
  Operand has_more_;
  std::vector<Operand> carries_;  // each reaches 1 when its loop ends
};

}  // namespace tilery::compiler
