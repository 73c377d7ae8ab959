// Writes a mapped kernel as instructions.
#include <algorithm>
#include <map>
#include <optional>

#include "codegen/preload.hpp"
#include "codegen/protocol.hpp"
#include "codegen/relay_writer.hpp"

namespace tilery::compiler {
namespace {

using arch::Engine;
using arch::Operand;
using Keep = Supply::Keep;

// No load runs further ahead of its readers than this, however many copies its tile has.
constexpr int64_t kMostCredits = 64;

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
      credits[std::min(layout_.tiles[tile].count, kMostCredits)] |= protocol_.free[tile];
    }
    for (const auto& [count, free] : credits) {
      code_.sync({.signal = free, .engine = Engine::load, .give = count});
    }
    write_preload(kernel_, share_.core, Barrier::after, buffers_, code_);
    for (const Slots& slots : layout_.tiles) rings_.push_back(slots.ring(registers_));
    start_supplies();
    std::vector<Operand> addresses;
    addresses.reserve(rings_.size());
    for (const Ring& ring : rings_) addresses.push_back(ring.current());
    for (size_t step = 0; step < plan_.steps.size(); ++step) {
      const bool is_relayed = step < plan_.operands.size() && operands_[step].relay;
      if (!is_relayed) bindings_.declare(plan_.steps[step], addresses);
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
    std::optional<RelayWriter> relay;
    std::optional<PreloadSkipper> skipper;
    Operand is_first_sweep = 1;
    Operand arrivals = 0;  // the relay's semaphores in a first sweep, and none in the others
  };

  void start_supplies() {
    RelayWriter::Place place{
        .shared_sram = arch::kSharedSramBase + kernel_.kernel().spare_sram.place,
        .semaphore = protocol_.next_semaphore};
    for (int operand = 0; operand < std::ssize(plan_.operands); ++operand) {
      const auto [keep, sharers] = mapping_.supplies[operand];
      Source& source = operands_[operand];
      source.keep = keep;
      source.reuse = kernel_.needs.reuse(operand);
      if (keep != Keep::nowhere) source.is_first_sweep = registers_.take();
      source.skipper.emplace(layout_.tiles[operand], registers_);
      if (sharers == 0) continue;
      place.slices = layout_.slices[operand];
      source.relay.emplace(kernel_, operand, buffers_, share_, place, registers_, code_);
      source.arrivals = keep == Keep::nowhere ? source.relay->arrivals() : registers_.take();
      place.shared_sram += kernel_.needs.relay(operand).sram_bytes();
      place.semaphore += 1 + static_cast<int>(sharers);
    }
    if (!operands_[0].relay && !operands_[1].relay) return;
    code_.loop(mapping_.copies - 1, {}, [&] {
      for (Source& source : operands_) {
        if (source.relay) source.relay->fetch_next();
      }
    });
  }

  /// The early steps, then the next loop, then the other steps: an order that would also work with
  /// no overlap at all, so that queues of any depth cannot deadlock.
  void write_body(size_t depth) {
    for (size_t operand = 0; operand < plan_.operands.size(); ++operand) {
      Source& source = operands_[operand];
      if (!source.relay || mapping_.depth_of(plan_.tiles[operand].axes) != depth) continue;
      when(source.is_first_sweep, [&] { source.relay->fetch_next(); });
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
      if (source.reuse.begin == loop) set_first_sweep(source, true);
    });
    bindings_.before_loop(loop);
    code_.loop(bindings_.count(loop), bindings_.steps(loop), [&] {
      bindings_.begin_iteration(loop);
      for_kept([&](Source& source) {
        if (source.reuse.end == loop + 1 && source.relay) source.relay->begin_sweep();
      });
      write_body(loop + 1);
      for_kept([&](Source& source) {
        if (source.reuse.end == loop + 1) set_first_sweep(source, false);
      });
    });
    for_kept([&](Source& source) {
      if (source.reuse.begin == loop && source.relay) source.relay->end_sweeps();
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

  void set_first_sweep(const Source& source, bool is_first) {
    registers_.set(source.is_first_sweep, is_first ? 1 : 0);
    if (source.relay) registers_.set(source.arrivals, is_first ? source.relay->arrivals() : 0);
  }

  void shake(int engine, int64_t wait, int64_t signal) {
    if (wait == 0 && signal == 0) return;
    if (engine != Engine::matrix) return code_.sync({wait, signal, engine});
    // Unlike a `sync`, an empty product does not wait for the array to drain.
    code_.matmul({.wait = wait,
                  .signal = signal,
                  .type = plan_.tiles[0].type,
                  .out = arch::kAccumulatorBase,
                  .n = 0});
  }

  void write_steps(size_t depth, bool early) {
    // A relayed tile holds up the load engine until all its slices are there, so it goes second.
    const bool swaps = operands_[0].relay && !operands_[1].relay;
    for (size_t turn = 0; turn < plan_.steps.size(); ++turn) {
      const size_t i = swaps && turn < 2 ? 1 - turn : turn;
      const Step& step = plan_.steps[i];
      if (mapping_.depth_of(step.axes) != depth || plan_.is_early(step, mapping_) != early)
        continue;
      std::visit(
          [&](const auto& fields) {
            auto bound = bindings_.bind(fields);
            bound.wait = protocol_.steps[i].wait;
            bound.signal = protocol_.steps[i].signal;
            write_step(i, bound);
          },
          step.fields);
    }
  }

  void write_step(size_t step, arch::CopyFields<Operand> copy) {
    if (plan_.steps[step].engine == Engine::store) return code_.store(copy);
    if (step >= plan_.operands.size()) return code_.load(copy);
    Source& source = operands_[step];
    if (source.relay) {
      copy = source.relay->gather();
      copy.wait = source.arrivals + protocol_.steps[step].wait;
      copy.signal = protocol_.steps[step].signal;
      copy.local = rings_[step].current();
    }
    // A kept tile's later loads are empty, and only pass its semaphores on.
    if (source.keep == Keep::scratchpad) copy.size[arch::kDims - 1] = source.is_first_sweep;
    source.skipper->load(copy, code_);
    if (!source.relay) return;
    const Operand has_read = source.keep == Keep::scratchpad ? source.is_first_sweep : 1;
    when(has_read, [&] { source.relay->next_slot(); });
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
};

}  // namespace

void MappedKernel::write(int64_t core, const std::vector<Buffer>& buffers,
                         ProgramBuilder& code) const {
  KernelWriter(*this, buffers, core, code).write();
}

}  // namespace tilery::compiler
