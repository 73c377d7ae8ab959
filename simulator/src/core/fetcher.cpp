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

// A request is cut short only for words that the sequencer is waiting for.
int64_t Fetcher::next_request_words() const {
  const int64_t line = std::ssize(request_);
  const int64_t words = std::min(line - ((address_ / kWordBytes + requested_) & (line - 1)),
                                 code_words_ - requested_);
  const int64_t room = oldest_ + capacity() - requested_;
  if (words <= room) return words;
  return demanded_ > requested_ ? room : 0;
}

Cycle Fetcher::due() const {
  return next_request_words() == 0 ? kNever : std::max(next_issue_, in_flight_[slot_]);
}

void Fetcher::advance(Cycle now) {
  const int64_t words = next_request_words();
  const Cycle back =
      memory_.read(now, address_ + requested_ * kWordBytes,
                   reinterpret_cast<std::byte*>(request_.data()), words * kWordBytes);
  last_arrival_ = std::max(last_arrival_, back);
  for (int64_t i = 0; i < words; ++i) ring_[place(requested_++)] = {request_[i], last_arrival_};
  in_flight_[slot_] = last_arrival_;
  slot_ = (slot_ + 1) % kRequestsInFlight;
  next_issue_ = now + 1;
}

Cycle Fetcher::demand(int64_t end) {
  demanded_ = end;
  return end <= requested_ ? ring_[place(end - 1)].arrival : kNever;
}

}  // namespace tilery::simulator
