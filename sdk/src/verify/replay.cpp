#include "verify/replay.hpp"

#include <fmt/core.h>

#include "verify/trace.hpp"
#include "verify/unroll.hpp"

namespace tilery::verify {

void Effect::add(const simulator::Completion& completion) {
  const arch::Site site = completion.site();
  const auto append = [&](auto& digests, bool with_bytes) {
    uint64_t& state = digests[{site.core, site.unit}];
    state = mix(state, digest(completion, with_bytes));
  };
  append(operands, false);
  if (site.unit == arch::Engine::store) append(stores, true);
}

Replay::Replay(const std::vector<Part>& parts, std::string_view name, Opener open)
    : parts_(parts), place_(find_kernel(parts, name)), open_(std::move(open)) {
  const Part& part = parts_[place_.part] = with_layers_unrolled(parts[place_.part]);
  kernel_ = part.cut(place_.kernel, place_.kernel + 1);
  const auto observe = [&](const simulator::Completion& completion) {
    const arch::Site site = completion.site();
    if (site.word >= kernel_.origin[site.core]) effect_in_place_.add(completion);
  };
  const Part through = part.cut(0, place_.kernel + 1);
  fault_in_place_ = run_earlier_parts()->run(through, observe).fault;
  if (place_.kernel == 0) return;

  // Filling them is slow on `rtl`, so first see whether the kernel does the same without.
  const std::unique_ptr<Bench> before = run_up_to_kernel();
  const std::unique_ptr<Bench> empty = open_(false);
  empty->copy_from(*before);
  Effect effect;
  empty->run(kernel_, [&](const simulator::Completion& completion) { effect.add(completion); });
  if (effect.stores != effect_in_place_.stores) scratchpads_ = before->read_scratchpads();
}

void Replay::fill_scratchpads(Bench& bench) const {
  if (!scratchpads_.empty()) bench.write_scratchpads(scratchpads_);
}

std::unique_ptr<Bench> Replay::run_earlier_parts() const {
  std::unique_ptr<Bench> bench = open_(true);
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

std::optional<std::string> Replay::check(const Run& alone, const Effect& effect) const {
  if (alone.fault && fault_in_place_ && alone.fault->code() == fault_in_place_->code()) return {};
  if (alone.fault || fault_in_place_ || effect.operands != effect_in_place_.operands) refuse();
  const std::string& name = kernel_.code.kernels.front().name;
  if (effect.stores != effect_in_place_.stores) {
    return fmt::format(
        "In its place, {} stores some bytes that earlier kernels left in local memory, such as a "
        "tile's padding. Alone, it found zeros in the accumulators on both targets.",
        name);
  }
  if (scratchpads_.empty()) return {};
  return fmt::format(
      "{} uses what earlier kernels left in local memory, so on both targets a launch "
      "before it filled the scratchpads.",
      name);
}

void Replay::refuse() const {
  throw Error(fmt::format(
      "kernel '{}' cannot run alone: its instructions depend on scalar registers, semaphores or "
      "loops shared with other kernels, and only memory is carried over",
      kernel_.code.kernels.front().name));
}

}  // namespace tilery::verify
