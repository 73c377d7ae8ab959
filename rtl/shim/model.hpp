// What passes between Tilery and a shared object that holds one Verilated `tilery_core`. The object
// is built on the user's machine, as C++17, from this file, shim.cpp and the SystemVerilog.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>

namespace sc_core {
class sc_event;
}

namespace tilery::rtl {

/// A wide pin, least significant byte first. The model uses as much of it as the pin has.
template <size_t kBytes>
using Wide = std::array<std::byte, kBytes>;

/// AXI4's limit, in bytes.
inline constexpr size_t kWidestPort = 128;

// The pins of `tilery_core`, less their `_i` and `_o`.
// clang-format off
#define TILERY_LAUNCH_PINS(X) \
  X(uint32_t, core_number) X(uint32_t, core_count) \
  X(uint64_t, dram_size) X(uint64_t, shared_sram_size) \
  X(uint64_t, code_addr) X(uint64_t, code_words) \
  X(uint64_t, argument1) X(uint64_t, argument2) X(uint64_t, argument3)

#define TILERY_INPUT_PINS(X) \
  X(bool, receive) X(uint32_t, receive_mask) X(uint32_t, receive_amount) \
  X(bool, inbound_valid) X(uint32_t, inbound_addr) X(Wide<kWidestPort / 8>, inbound_strb) \
  X(Wide<kWidestPort>, inbound_data) \
  X(bool, axi_arready) X(bool, axi_awready) X(bool, axi_wready) X(bool, axi_bvalid) \
  X(bool, axi_rvalid) X(uint32_t, axi_rid) X(bool, axi_rlast) X(Wide<kWidestPort>, axi_rdata)

#define TILERY_OUTPUT_PINS(X) \
  X(bool, halted) X(bool, stuck) \
  X(uint32_t, fault_code) X(uint64_t, fault_value) X(uint32_t, fault_unit) X(uint64_t, fault_word) \
  X(Wide<20>, lacking) X(Wide<40>, waiting_word) \
  X(Wide<152>, counters) X(bool, mark) X(uint32_t, mark_slot) \
  X(bool, send) X(bool, send_to_all) X(uint32_t, send_core) X(uint32_t, send_mask) \
  X(uint32_t, send_amount) X(uint32_t, send_unit) X(uint64_t, send_word) \
  X(uint32_t, send_last_core) X(uint32_t, send_core_stride) \
  X(bool, inbound_ready) X(bool, inbound_written) \
  X(bool, axi_arvalid) X(uint32_t, axi_arid) X(uint64_t, axi_araddr) X(uint32_t, axi_arlen) \
  X(uint32_t, axi_arsize) X(uint32_t, axi_arburst) X(uint32_t, axi_aruser) X(bool, axi_rready) \
  X(bool, axi_awvalid) X(uint64_t, axi_awaddr) X(uint32_t, axi_awlen) \
  X(uint32_t, axi_awsize) X(uint32_t, axi_awburst) X(uint64_t, axi_awuser) \
  X(bool, axi_wvalid) X(Wide<kWidestPort>, axi_wdata) X(Wide<kWidestPort / 8>, axi_wstrb) \
  X(bool, axi_wlast) X(bool, axi_bready) \
  X(bool, trace_decode) X(uint64_t, trace_offset) X(uint64_t, trace_word) X(uint64_t, trace_value) \
  X(bool, trace_execute) X(uint32_t, trace_start) X(uint32_t, trace_retire)

#define TILERY_MEMBER(Type, name) Type name{};
struct LaunchPins { TILERY_LAUNCH_PINS(TILERY_MEMBER) };
struct Inputs { bool reset = false; TILERY_INPUT_PINS(TILERY_MEMBER) };
struct Outputs { TILERY_OUTPUT_PINS(TILERY_MEMBER) };
#undef TILERY_MEMBER
// clang-format on

/// The words of one `tilery_sram`, end to end.
struct Bank {
  const std::byte* words = nullptr;
  size_t word_bytes = 0;
};

/// A SystemC module. Make, use and destroy it within its kernel's scope.
class Model {
 public:
  virtual ~Model() = default;

  /// The inputs that last for a launch.
  virtual void hold(const LaunchPins& pins) = 0;
  /// Runs one clock cycle, in delta cycles. The event comes once the rising edge that ends it has
  /// settled. `begin` and `period` place the cycle in the waves, in picoseconds.
  virtual const sc_core::sc_event& clock(const Inputs& inputs, uint64_t begin, uint64_t period) = 0;
  /// After that event: the outputs of the next cycle. Returns why the design stopped, or null.
  virtual const char* sample(Outputs& outputs) = 0;
  /// The SRAM at `path` below the core; without words if there is none.
  [[nodiscard]] virtual Bank bank(const char* path) const = 0;
};

/// The shared object's one symbol. `waves` is a file's path if the build is traced, or else null.
/// `seed`, which is well mixed, chooses what the registers hold before the first reset.
using MakeModel = Model*(const char* waves, uint64_t seed);
inline constexpr const char* kMakeModelSymbol = "tilery_make_model";

}  // namespace tilery::rtl
