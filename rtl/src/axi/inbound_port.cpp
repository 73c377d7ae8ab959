#include "axi/inbound_port.hpp"

#include <algorithm>
#include <utility>

#include "axi/rules.hpp"

namespace tilery::rtl {

using simulator::Cycle;

InboundPort::InboundPort(const arch::ChipSpec& chip, Noise noise)
    : width_(std::min(chip.network.port_width, chip.scratchpad_width())), noise_(noise) {}

void InboundPort::add(std::shared_ptr<PeerWrite> write, Cycle arrives, Cycle way_back) {
  waiting_.insert(std::ranges::upper_bound(waiting_, arrives, {}, &Arrival::arrives),
                  {std::move(write), arrives, way_back});
}

void InboundPort::serve(Cycle now, const Outputs& core, Inputs& inputs) {
  if (core.inbound_written) {
    if (taken_.empty()) throw DesignError("it wrote an inbound word that it had not been given");
    if (PeerWrite* write = taken_.front().write.get()) {
      write->answer = std::max(write->answer, now + taken_.front().way_back);
      --write->unwritten;
    }
    taken_.pop_front();
  }

  const bool is_held = inputs.inbound_valid && !was_taken_;
  inputs.inbound_valid =
      is_held || (!waiting_.empty() && waiting_.front().arrives <= now && noise_.ready());
  was_taken_ = inputs.inbound_valid && core.inbound_ready;
  if (!inputs.inbound_valid) return;

  const PeerWrite& write = *waiting_.front().write;
  const int64_t lane = (write.address + offered_) % width_;
  const int64_t count = std::min(width_ - lane, std::ssize(write.bytes) - offered_);
  if (!is_held) {
    inputs.inbound_addr = static_cast<uint32_t>(write.address + offered_ - lane);
    inputs.inbound_strb = {};
    noise_.scramble(std::span(inputs.inbound_data).first(width_));
    for (int64_t i = lane; i < lane + count; ++i) {
      inputs.inbound_strb[i / 8] |= std::byte{1} << i % 8;
      inputs.inbound_data[i] = write.bytes[offered_ + i - lane];
    }
  }
  if (!was_taken_) return;
  offered_ += count;
  taken_.emplace_back();
  if (offered_ < std::ssize(write.bytes)) return;
  offered_ = 0;
  taken_.back() = std::move(waiting_.front());
  waiting_.pop_front();
}

}  // namespace tilery::rtl
