// Writes a mapped kernel as instructions.
#include <algorithm>
#include <map>
#include <numeric>
#include <optional>

#include "lower/multicast_writer.hpp"
#include "lower/preload.hpp"
#include "lower/protocol.hpp"
#include "lower/sweeps.hpp"
#include "tilery/arch/invariant.hpp"

namespace tilery::compiler {
namespace {

using arch::Engine;
using arch::Operand;
using Keep = Staging::Keep;

/// One core's share of one kernel.
class KernelWriter {
 public:
  KernelWriter(const MappedKernel& kernel, const std::vector<Buffer>& buffers, int64_t core,
               ProgramBuilder& code)
      : kernel_(kernel),
        plan_(kernel.plan),
        mapping_(kernel.mapping),
        buffers_(buffers),
        code_(code),
        protocol_(plan_, mapping_),
        share_(kernel, core),
        layout_(kernel, share_),
        registers_(code),
        bindings_(kernel, buffers, share_, mapping_.loops, registers_, code) {}

  void write() {
    std::map<int64_t, int64_t> credits;  // the semaphores that start at each count
    for (int tile = 0; tile < std::ssize(plan_.tiles); ++tile) {
      if (protocol_.free[tile] == 0) continue;
      credits[layout_.tiles[tile].count] |= protocol_.free[tile];
    }
    for (const auto& [count, free] : credits) {
      code_.sync({.signal = free, .engine = Engine::load, .give = count});
    }
    finish_preload();
    for (const Slots& slots : layout_.tiles) rings_.push_back(slots.ring(registers_));
    start_stagings();
    start_sweeps();
    start_multicasts();
    std::vector<Operand> addresses;
    addresses.reserve(rings_.size());
    for (const Ring& ring : rings_) addresses.push_back(ring.current());
    for (size_t step = 0; step < plan_.steps.size(); ++step) {
      const bool is_multicast = step < plan_.operands.size() && operands_[step].multicast;
      if (!is_multicast) bindings_.declare(plan_.steps[step], addresses);
    }
    write_body(0);
    for (const auto& [count, free] : credits) {
      code_.sync({.wait = free, .engine = Engine::store, .take = count});
    }
  }

 private:
  struct Source {
    Keep keep = Keep::nowhere;
    Reuse reuse;
    std::optional<MulticastWriter> multicast;
    std::optional<PreloadSkipper> skipper;
    std::optional<Sweeps> sweeps;  // if it is kept

    [[nodiscard]] Operand is_first_sweep() const { return sweeps ? sweeps->is_first() : 1; }
  };

  /// The first of a multicast's semaphores.
  [[nodiscard]] int multicast_semaphore(int operand) const {
    const int64_t before = operand == 1 ? mapping_.stagings[0].sharers : 0;
    return protocol_.next_semaphore + static_cast<int>(before > 0 ? before + 1 : 0);
  }

  void finish_preload() {
    const int operand = kernel_.placement.operand;
    if (operand < 0) return;
    const Handshake each = mapping_.stagings[operand].sharers > 0
                               ? Handshake{.signal = semaphores({multicast_semaphore(operand)})}
                               : protocol_.steps[operand];
    write_preload(kernel_, share_.core, Barrier::after, buffers_, code_, each);
  }

  void start_stagings() {
    MulticastWriter::Place place{.shared_sram =
                                     arch::kSharedSramBase + kernel_.kernel().spare_sram.place};
    for (int operand = 0; operand < std::ssize(plan_.operands); ++operand) {
      const auto [keep, sharers] = mapping_.stagings[operand];
      Source& source = operands_[operand];
      source.keep = keep;
      source.reuse = kernel_.needs.reuse(operand);
      source.skipper.emplace(layout_.tiles[operand], registers_);
      if (sharers == 0) continue;
      place.semaphore = multicast_semaphore(operand);
      place.slices = layout_.slices[operand];
      source.multicast.emplace(kernel_, operand, buffers_, share_, place, registers_, code_);
      place.shared_sram += kernel_.needs.multicast(operand).sram_bytes();
    }
  }

  void start_multicasts() {
    if (!operands_[0].multicast && !operands_[1].multicast) return;
    code_.loop(mapping_.copies - 1, {}, [&] {
      for (Source& source : operands_) {
        if (source.multicast) source.multicast->fetch_next();
      }
    });
  }

  /// A tile that is kept in the scratchpad is waited for in its first sweep and freed in its last.
  /// One in the shared SRAM is gathered in every sweep, but only the first waits for its slices.
  void start_sweeps() {
    for (size_t operand = 0; operand < plan_.operands.size(); ++operand) {
      Source& source = operands_[operand];
      const int64_t count =
          reuse_of(mapping_, plan_.tiles[operand].axes, share_.loop_counts(mapping_)).sweeps;
      if (source.keep == Keep::scratchpad) {
        source.sweeps.emplace(count, protocol_.full[operand], protocol_.free[operand], registers_,
                              code_);
      } else if (source.keep == Keep::shared_sram) {
        source.sweeps.emplace(count, present(source.multicast).arrivals(), 0, registers_, code_);
      }
    }
    if (operands_[0].keep == Keep::scratchpad && operands_[1].keep == Keep::scratchpad) {
      joint_masks_ = {registers_.take(), registers_.take()};
    }
  }

  /// A handshake in which the readers of kept tiles take and give only when that is due.
  [[nodiscard]] std::pair<Operand, Operand> due(Handshake handshake) {
    Operand wait = handshake.wait;
    Operand signal = handshake.signal;
    const auto replace = [&](Operand& all, int64_t mask, Operand when_due, Operand joint) {
      if ((all.constant & mask) == 0) return;
      if (all.reg != 0) {
        code_.scalar({arch::ScalarOp::add, joint.reg, arch::reg(all.reg), when_due});
        when_due = joint;
      }
      all = when_due + (all.constant - mask);
    };
    for (size_t operand = 0; operand < plan_.operands.size(); ++operand) {
      const Source& source = operands_[operand];
      if (source.keep != Keep::scratchpad) continue;
      replace(wait, protocol_.full[operand], present(source.sweeps).in_first(), joint_masks_[0]);
      replace(signal, protocol_.free[operand], present(source.sweeps).in_last(), joint_masks_[1]);
    }
    return {wait, signal};
  }

  /// The early steps, then the next loop, then the other steps: an order that would also work with
  /// no overlap at all, so that queues of any depth cannot deadlock.
  void write_body(size_t depth) {
    for (size_t operand = 0; operand < plan_.operands.size(); ++operand) {
      Source& source = operands_[operand];
      if (!source.multicast || mapping_.depth_of(plan_.tiles[operand].axes) != depth) continue;
      when(source.is_first_sweep(), [&] { source.multicast->fetch_next(); });
    }
    write_steps(depth, true);
    if (depth < mapping_.loops.size()) write_loop(depth);
    write_steps(depth, false);
    for (size_t tile = 0; tile < plan_.tiles.size(); ++tile) {
      if (mapping_.depth_of(plan_.tiles[tile].axes) == depth) rings_[tile].advance(code_);
    }
  }

  void write_loop(size_t loop) {
    const auto& around = protocol_.around[loop];
    for (int engine = 0; engine < arch::kEngines; ++engine) shake(engine, around[engine].wait, 0);
    for_kept([&](Source& source) {
      if (source.reuse.begin == loop) source.sweeps->before_first();
    });
    bindings_.before_loop(loop);
    code_.loop(bindings_.count(loop), bindings_.steps(loop), [&] {
      bindings_.begin_iteration(loop);
      for_kept([&](Source& source) {
        if (source.reuse.end == loop + 1 && source.multicast) source.multicast->begin_sweep();
      });
      write_body(loop + 1);
      for_kept([&](Source& source) {
        if (source.reuse.end == loop + 1) source.sweeps->after_each();
      });
    });
    for_kept([&](Source& source) {
      if (source.reuse.begin == loop && source.multicast) source.multicast->end_sweeps();
    });
    for (int engine = 0; engine < arch::kEngines; ++engine) shake(engine, 0, around[engine].signal);
  }

  void when(Operand condition, const std::function<void()>& body) {
    condition == Operand(1) ? body() : code_.loop(condition, {}, body);
  }

  template <class Visit>
  void for_kept(const Visit& visit) {
    for (Source& source : operands_) {
      if (source.keep != Keep::nowhere) visit(source);
    }
  }

  void shake(int engine, int64_t waits, int64_t signals) {
    if (waits == 0 && signals == 0) return;
    const auto [wait, signal] = due({waits, signals});
    code_.sync({wait, signal, engine});
  }

  void write_steps(size_t depth, bool early) {
    // A multicast tile holds up the load engine until all its slices are there, so it goes second.
    std::vector<size_t> order(plan_.steps.size());
    std::iota(order.begin(), order.end(), 0);
    if (operands_[0].multicast && !operands_[1].multicast) std::swap(order[0], order[1]);
    if (kernel_.kernel().lookup) {
      std::ranges::stable_partition(order, [](size_t i) { return i == TilePlan::kIndices; });
    }
    for (const size_t i : order) {
      const Step& step = plan_.steps[i];
      if (mapping_.depth_of(step.axes) != depth || plan_.is_early(step, mapping_) != early)
        continue;
      std::visit(
          [&](const auto& fields) {
            auto bound = bindings_.bind(fields);
            std::tie(bound.wait, bound.signal) = due(protocol_.steps[i]);
            write_step(i, bound);
          },
          step.fields);
    }
  }

  void write_step(size_t step, arch::CopyFields<Operand> copy) {
    if (plan_.steps[step].engine == Engine::store) return code_.store(copy);
    if (step >= plan_.operands.size()) return code_.load(copy);
    Source& source = operands_[step];
    if (source.multicast) {
      const Operand arrivals = source.keep == Keep::shared_sram ? present(source.sweeps).in_first()
                                                                : source.multicast->arrivals();
      copy = source.multicast->gather();
      copy.wait = arrivals + protocol_.steps[step].wait;
      copy.signal = protocol_.steps[step].signal;
      copy.local = rings_[step].current();
    }
    when(source.keep == Keep::scratchpad ? source.is_first_sweep() : 1, [&] {
      source.skipper->load(copy, code_);
      if (source.multicast) source.multicast->next_slot();
    });
  }
  void write_step(size_t /*step*/, const arch::MatmulFields<Operand>& matmul) {
    code_.matmul(matmul);
  }
  void write_step(size_t step, const arch::VectorFields<Operand>& vector) {
    code_.vector(vector, *plan_.steps[step].program);
  }

  const MappedKernel& kernel_;
  const TilePlan& plan_;
  const Mapping& mapping_;
  const std::vector<Buffer>& buffers_;
  ProgramBuilder& code_;
  Protocol protocol_;
  Share share_;
  Layout layout_;
  Registers registers_;
  Bindings bindings_;
  std::vector<Ring> rings_;  // of each tile
  std::array<Source, 2> operands_;
  std::array<Operand, 2> joint_masks_;  // to wait for and to signal, when both operands are kept
};

}  // namespace

void MappedKernel::write(int64_t core, const std::vector<Buffer>& buffers,
                         ProgramBuilder& code) const {
  KernelWriter(*this, buffers, core, code).write();
}

}  // namespace tilery::compiler
