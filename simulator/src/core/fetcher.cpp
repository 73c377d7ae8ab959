#include "core/fetcher.hpp"

#include <algorithm>

namespace tilery::simulator {

using arch::kWordBytes;

Fetcher::Fetcher(const arch::ChipSpec& chip, GlobalMemory& memory, arch::CodeRange code,
                 Cycle start)
    : memory_(memory),
      address_(static_cast<int64_t>(code.address)),
      code_words_(static_cast<int64_t>(code.words)),
      ring_(chip.core.instruction_buffer / kWordBytes),
      request_(chip.network.request_size / kWordBytes),
      next_issue_(start) {}

void Fetcher::advance(Cycle now) {
  const int64_t words = next_request_words();
  const Cycle back =
      memory_.read(now, address_ + requested_ * kWordBytes,
                   reinterpret_cast<std::byte*>(request_.data()), words * kWordBytes);
  last_arrival_ = std::max(last_arrival_, back);
  // A word takes a cycle from the buffer to the decoder's register.
  for (int64_t i = 0; i < words; ++i) ring_[place(requested_++)] = {request_[i], last_arrival_ + 1};
  in_flight_[slot_] = last_arrival_;
  slot_ = (slot_ + 1) % kRequestsInFlight;
  next_issue_ = now + 1;
}

void Fetcher::restart(int64_t word, Cycle now) {
  requested_ = demanded_ = word;
  next_issue_ = std::max(now, last_arrival_) + 1;
}

}  // namespace tilery::simulator
