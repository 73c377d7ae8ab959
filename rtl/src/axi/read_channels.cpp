#include "axi/read_channels.hpp"

#include <algorithm>
#include <cstring>

namespace tilery::rtl {

using simulator::Cycle;

ReadChannels::ReadChannels(const arch::ChipSpec& chip, simulator::GlobalMemory& memory, Noise noise)
    : chip_(chip), memory_(memory), noise_(noise) {}

void ReadChannels::serve(Cycle now, const Outputs& core, Inputs& inputs) {
  inputs.axi_arready = noise_.ready();
  if (core.axi_arvalid) {
    const Burst burst{core.axi_arid,   core.axi_araddr,  core.axi_arlen,
                      core.axi_arsize, core.axi_arburst, core.axi_aruser};
    if (addresses_.offer(burst, inputs.axi_arready)) accept(now, burst);
  } else {
    addresses_.rest();
  }

  inputs.axi_rvalid = !beats_.empty() && beats_.begin()->first == now;
  if (inputs.axi_rvalid) {
    if (!core.axi_rready) violate("R", "a core must take every beat at once");
    send(*beats_.begin()->second, inputs);
    beats_.erase(beats_.begin());
  } else if (noise_.stalls()) {
    inputs.axi_rid = static_cast<uint16_t>(noise_.next());
    inputs.axi_rlast = noise_.next() % 2 == 0;
    noise_.scramble(std::span(inputs.axi_rdata).first(chip_.network.port_width));
  }
}

void ReadChannels::accept(Cycle now, const Burst& burst) {
  check_burst(chip_, "AR", burst);
  const int64_t beats = burst.length + 1;
  const auto answer = std::make_shared<Answer>();
  answer->id = burst.id;
  answer->beats.resize(beats * chip_.network.port_width);

  const std::span all(answer->beats);
  const size_t skipped = burst.address % chip_.network.port_width;
  noise_.scramble(all.first(skipped));
  noise_.scramble(all.subspan(skipped + burst.bytes));
  const Cycle back =
      memory_.read(now, static_cast<int64_t>(burst.address), &all[skipped], burst.bytes);
  schedule(answer, beats, std::max(now, last_beat_[burst.id]) + 1, back - 1 + noise_.delay());
}

// The port gave the burst every cycle that was free from its arrival up to `last`, so going back
// from there finds the same ones. Beats that must wait for an earlier burst of their ID come after.
void ReadChannels::schedule(const std::shared_ptr<Answer>& answer, int64_t beats, Cycle earliest,
                            Cycle last) {
  Cycle& latest = last_beat_[answer->id];
  const auto place = [&](Cycle cycle) {
    if (!beats_.try_emplace(cycle, answer).second) return;
    latest = std::max(latest, cycle);
    --beats;
  };
  for (Cycle cycle = last; beats > 0 && cycle >= earliest; cycle -= 1 + noise_.gap()) place(cycle);
  for (Cycle cycle = std::max(last + 1, earliest); beats > 0; ++cycle) place(cycle);
}

void ReadChannels::send(Answer& answer, Inputs& inputs) const {
  const auto width = static_cast<size_t>(chip_.network.port_width);
  std::memcpy(inputs.axi_rdata.data(), &answer.beats[answer.sent], width);
  answer.sent += width;
  inputs.axi_rid = answer.id;
  inputs.axi_rlast = answer.sent == answer.beats.size();
}

}  // namespace tilery::rtl
