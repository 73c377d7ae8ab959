#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "tilery/arch/element_type.hpp"

namespace tilery::arch {

/// A validated chip as plain numbers, for Tilery's own layers; users hold a `tilery::Chip`.
/// Members mirror the keys of a chip file. Sizes are bytes, widths bytes a cycle, bandwidths bytes
/// a second. An integer latency is in cycles of `clock`, a floating-point one in seconds.
struct ChipSpec {
  std::string name;
  double clock = 0;           ///< Hz
  double launch_latency = 0;  ///< from the command processor taking a launch to cores fetching

  struct Process {
    double node = 0;  ///< metres
  } process;

  struct Core {
    int64_t count = 0;
    int64_t queue_depth = 0;         ///< instructions waiting at each engine
    int64_t instruction_buffer = 0;  ///< bytes; a longer loop is fetched in every iteration
    int64_t requests_in_flight = 0;  ///< for the load engine, and as many for the store engine
    struct Matrix {
      int64_t count = 0;  ///< arrays side by side: one input row, different columns
      int64_t rows = 0;
      int64_t columns = 0;
      std::vector<ElementType> types;
    } matrix;
    struct Vector {
      int64_t lanes = 0;  ///< a power of two
    } vector;
    struct Accumulators {
      int64_t size = 0;
    } accumulators;
    struct Scratchpad {
      int64_t size = 0;
      int64_t banks = 0;
      int64_t bank_width = 0;
    } scratchpad;
  } core;

  struct SharedSram {
    int64_t size = 0;  ///< 0 for none
    int64_t banks = 0;
    int64_t bank_width = 0;
    int64_t latency = 0;
    int64_t reserved = 0;  ///< bytes in which no weights are kept between launches
  } shared_sram;

  struct Network {
    std::string topology;      ///< "crossbar" or "mesh"; see noc.hpp
    int64_t columns = 0;       ///< of a mesh; 0 for one that is nearly square
    int64_t hop_latency = 0;   ///< of each link of a mesh
    int64_t port_width = 0;    ///< of each core, each way
    int64_t latency = 0;       ///< one way
    int64_t request_size = 0;  ///< largest request, and the interleave of channels and SRAM banks
  } network;

  struct Dram {
    std::string kind;      ///< supplies every value below `capacity` that the file leaves out
    int64_t channels = 0;  ///< 0 for a chip with SRAM alone, whose `capacity` is 0 too
    int64_t capacity = 0;
    double channel_bandwidth = 0;
    int64_t burst_size = 0;  ///< the least that crosses the pins
    int64_t banks = 0;       ///< in each channel
    int64_t row_size = 0;
    double read_latency = 0;         ///< CL
    double activate_time = 0;        ///< tRCD
    double precharge_time = 0;       ///< tRP
    double row_active_time = 0;      ///< tRAS
    double turnaround_time = 0;      ///< idle pins between a read and a write, either way
    std::string refresh;             ///< "all-bank", "per-bank" or "none"
    double refresh_interval = 0;     ///< tREFI: every bank is refreshed once in this time
    double refresh_time = 0;         ///< tRFC, of all banks together
    double bank_refresh_time = 0;    ///< tRFCpb, of one bank alone
    int64_t bank_groups = 0;         ///< in each channel
    int64_t group_read_gap = 0;      ///< tCCD_L, in bursts
    int64_t group_write_gap = 0;     ///< likewise
    double activate_gap = 0;         ///< tRRD
    double activate_window = 0;      ///< tFAW
    double read_recovery_time = 0;   ///< tRTP
    double write_recovery_time = 0;  ///< tWR
    double write_to_read_time = 0;   ///< tWTR
    double read_queue_time = 0;      ///< the pins' time for the bursts that a full queue holds
    double write_queue_time = 0;     ///< likewise
  } dram;

  struct HostLink {
    double bandwidth = 0;
    double latency = 0;
  } host_link;

  struct Links {
    int64_t count = 0;
    double bandwidth = 0;  ///< of each link, each way
    double latency = 0;
    std::string topology;         ///< "ring", "torus" or "switch"
    int64_t packet_overhead = 0;  ///< bytes on the wire for each request and each signal
    int64_t switch_radix = 0;     ///< ports
    double switch_latency = 0;
  } links;

  [[nodiscard]] bool has_matrix_type(int64_t type) const;
  /// Of all the matrix engines; 0 for a type they lack.
  [[nodiscard]] double peak_flops(int64_t type) const;
  [[nodiscard]] double dram_bandwidth() const {
    return static_cast<double>(dram.channels) * dram.channel_bandwidth;
  }
  [[nodiscard]] bool has_dram() const { return dram.channels > 0; }
  /// Device memory holds tensors and code. It is the DRAM, or without any the shared SRAM.
  [[nodiscard]] const char* memory_name() const { return has_dram() ? "DRAM" : "shared SRAM"; }
  [[nodiscard]] int64_t memory_capacity() const {
    return has_dram() ? dram.capacity : shared_sram.size;
  }
  [[nodiscard]] double memory_bandwidth() const {
    return has_dram() ? dram_bandwidth() : shared_sram_bandwidth();
  }
  /// The lesser of its banks' and the cores' ports'.
  [[nodiscard]] double shared_sram_bandwidth() const;
  /// Consecutive bytes, at any alignment, that a scratchpad port moves in a cycle.
  [[nodiscard]] int64_t scratchpad_width() const {
    return core.scratchpad.banks * core.scratchpad.bank_width;
  }
  /// The same for the accumulators, whose ports hold a row of sums or a beat of the lanes.
  [[nodiscard]] int64_t accumulator_width() const;

  /// A local memory is built of sections: ranges of so many bytes, a power of two, that each serve
  /// one read and one write a cycle. It has `kMaxSections` at most.
  [[nodiscard]] int64_t scratchpad_section() const;
  [[nodiscard]] int64_t accumulator_section() const;
  static constexpr int64_t kMaxSections = 16;
};

}  // namespace tilery::arch
