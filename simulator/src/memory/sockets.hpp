// The two ends of a TLM-2.0 connection. Transport is blocking and loosely timed: a target never
// waits, but adds the time it takes, queueing included, to the annotated delay.
#pragma once

#include <tlm>

#include "kernel/kernel.hpp"
#include "memory/global_memory.hpp"

namespace tilery::simulator {

class InitiatorSocket : public tlm::tlm_initiator_socket<>, private tlm::tlm_bw_transport_if<> {
 public:
  explicit InitiatorSocket(const char* name) : tlm_initiator_socket(name) {
    bind(static_cast<tlm::tlm_bw_transport_if<>&>(*this));
  }

 private:
  tlm::tlm_sync_enum nb_transport_bw(tlm::tlm_generic_payload& /*payload*/,
                                     tlm::tlm_phase& /*phase*/,
                                     sc_core::sc_time& /*delay*/) override {
    return tlm::TLM_COMPLETED;
  }
  void invalidate_direct_mem_ptr(sc_dt::uint64 /*begin*/, sc_dt::uint64 /*end*/) override {}
};

/// A module that any number of initiators may bind to.
class Target : public sc_core::sc_module, public tlm::tlm_fw_transport_if<> {
 public:
  tlm::tlm_target_socket<32, tlm::tlm_base_protocol_types, 0> socket{"socket"};

 protected:
  Target(const sc_core::sc_module_name& name, const Kernel& kernel)
      : sc_module(name), kernel_(kernel) {
    socket.bind(*this);
  }

  const Kernel& kernel_;

 private:
  tlm::tlm_sync_enum nb_transport_fw(tlm::tlm_generic_payload& payload, tlm::tlm_phase& /*phase*/,
                                     sc_core::sc_time& delay) override {
    b_transport(payload, delay);
    return tlm::TLM_COMPLETED;
  }
  bool get_direct_mem_ptr(tlm::tlm_generic_payload& /*payload*/, tlm::tlm_dmi& /*dmi*/) override {
    return false;
  }
};

/// Turns requests into generic payloads.
class Master final : public GlobalMemory {
 public:
  explicit Master(const Kernel& kernel, const char* name = "memory")
      : socket(name), kernel_(kernel) {}

  Cycle read(Cycle at, int64_t address, std::byte* data, int64_t bytes) override {
    return send(at, describe(tlm::TLM_READ_COMMAND, address, data, bytes));
  }
  Cycle write(Cycle at, int64_t address, std::byte* data, int64_t bytes) override {
    return send(at, describe(tlm::TLM_WRITE_COMMAND, address, data, bytes));
  }
  /// A read that takes no time and is not counted.
  void peek(int64_t address, std::byte* data, int64_t bytes) {
    socket->transport_dbg(describe(tlm::TLM_READ_COMMAND, address, data, bytes));
  }
  /// Writes the bytes in no time, for a `write` without data to charge.
  void poke(int64_t address, std::byte* data, int64_t bytes) {
    socket->transport_dbg(describe(tlm::TLM_WRITE_COMMAND, address, data, bytes));
  }

  InitiatorSocket socket;

 private:
  tlm::tlm_generic_payload& describe(tlm::tlm_command command, int64_t address, std::byte* data,
                                     int64_t bytes) {
    payload_.set_command(command);
    payload_.set_address(static_cast<uint64_t>(address));
    payload_.set_data_ptr(reinterpret_cast<unsigned char*>(data));
    payload_.set_data_length(static_cast<unsigned>(bytes));
    payload_.set_streaming_width(static_cast<unsigned>(bytes));
    payload_.set_response_status(tlm::TLM_INCOMPLETE_RESPONSE);
    return payload_;
  }
  Cycle send(Cycle at, tlm::tlm_generic_payload& payload) {
    sc_core::sc_time delay = kernel_.until(at);
    socket->b_transport(payload, delay);
    return kernel_.after(delay);
  }

  const Kernel& kernel_;
  tlm::tlm_generic_payload payload_;
};

}  // namespace tilery::simulator
