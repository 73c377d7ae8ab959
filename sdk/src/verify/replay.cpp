#include "verify/replay.hpp"

#include <fmt/core.h>

#include <bit>

#include "verify/trace.hpp"

namespace tilery::verify {

// Local bytes are left out: a tile's padding may hold whatever an earlier kernel left there.
void Effect::add(const simulator::Completion& completion) {
  const arch::Site site = completion.site();
  uint64_t& state = digests_[{site.core, site.unit}];
  state = std::rotl(state, 1) * 3 + digest(completion, site.unit == arch::Engine::store);
}

Replay::Replay(const std::vector<Part>& parts, std::string_view name, Opener open)
    : parts_(parts),
      place_(find_kernel(parts, name)),
      kernel_(parts[place_.part].cut(place_.kernel, place_.kernel + 1)),
      open_(std::move(open)) {
  const auto observe = [&](const simulator::Completion& completion) {
    const arch::Site site = completion.site();
    if (site.word >= kernel_.origin[site.core]) effect_in_place_.add(completion);
  };
  const Part through = parts[place_.part].cut(0, place_.kernel + 1);
  fault_in_place_ = run_earlier_parts()->run(through, observe).fault;
}

std::unique_ptr<Bench> Replay::run_earlier_parts() const {
  std::unique_ptr<Bench> bench = open_();
  for (size_t part = 0; part < place_.part; ++part) {
    if (const Run run = bench->run(parts_[part]); run.fault) throw Fault(*run.fault);
  }
  return bench;
}

std::unique_ptr<Bench> Replay::run_up_to_kernel() const {
  std::unique_ptr<Bench> bench = run_earlier_parts();
  if (place_.kernel == 0 || !bench->run(parts_[place_.part].cut(0, place_.kernel)).fault) {
    return bench;
  }
  if (fault_in_place_) throw Fault(*fault_in_place_);
  refuse();
}

void Replay::require_same(const Run& alone, const Effect& effect) const {
  const bool is_same = alone.fault && fault_in_place_
                           ? alone.fault->code() == fault_in_place_->code()
                           : !alone.fault && !fault_in_place_ && effect == effect_in_place_;
  if (!is_same) refuse();
}

void Replay::refuse() const {
  throw Error(fmt::format(
      "kernel '{}' cannot run alone: it depends on scalar registers, semaphores, loops or local "
      "memory that it shares with other kernels, and only DRAM and shared SRAM are carried over",
      kernel_.code.kernels.front().name));
}

}  // namespace tilery::verify
