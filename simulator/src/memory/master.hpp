// The initiator's end of a TLM-2.0 connection. Transport is blocking and loosely timed: a target
// never waits, but adds the time it takes, queueing included, to the annotated delay.
#pragma once

#include <tlm_utils/simple_initiator_socket.h>

#include "kernel/kernel.hpp"
#include "memory/global_memory.hpp"

namespace tilery::simulator {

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

  tlm_utils::simple_initiator_socket<Master> socket;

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
