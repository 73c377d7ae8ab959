// Each core has a stripe of the tensor and a ring of its own, with its namesakes on the other
// chips. Even cores send to the next chip and odd ones to the previous, which uses both links.
// Pieces land in the receiver's copy of the result.
#include "schedule/ring_phase.hpp"

#include <fmt/core.h>

#include <algorithm>

#include "schedule/addresses.hpp"
#include "tilery/arch/invariant.hpp"
#include "tilery/arch/numbers.hpp"

namespace tilery::compiler {
namespace {

/// How a collective's elements are divided.
struct RingPlan {
  RingPlan(const Kernel& kernel, const arch::ChipSpec& chip)
      : adds(present(kernel.collective).kind == ir::Collective::all_reduce),
        chips(present(kernel.collective).chips),
        elements(kernel.extents[0]),
        dtype(kernel.root().dtype),
        element_bytes(arch::element_bytes(chip_type(dtype))) {
    // Several tiles in a piece hide the link's latency, and large ones each tile's overhead.
    constexpr int64_t kTilesInPiece = 4;
    constexpr int64_t kMinRequests = 8;
    constexpr int64_t kMaxTileBytes = 128 << 10;
    const int64_t request = chip.network.request_size / element_bytes;
    const int64_t shared_out = adds ? arch::ceil_div(elements, chips) : elements;
    cores = std::min(arch::ceil_div(shared_out, request), chip.core.count);
    if (cores > 1) cores -= cores % 2;
    piece = arch::ceil_div(shared_out, cores);
    if (piece > request) piece = arch::round_up(piece, request);
    const int64_t wanted = std::max(arch::ceil_div(piece, kTilesInPiece), kMinRequests * request);
    const int64_t room = std::min(chip.core.scratchpad.size / 32 * 4, kMaxTileBytes);
    tile = std::min({arch::round_up(wanted, request), room / element_bytes, piece});
    tile_bytes = arch::round_up(tile * element_bytes, 4);
  }

  [[nodiscard]] int64_t tiles() const { return arch::ceil_div(piece, tile); }
  [[nodiscard]] int64_t hops() const { return (adds ? 2 : 1) * (chips - 1); }
  /// A tile has room for what arrived, the chip's own part and their sum.
  [[nodiscard]] int64_t slot_bytes() const { return (adds ? 3 : 1) * tile_bytes; }

  bool adds;
  int64_t chips;
  int64_t elements;  ///< of the operand
  DType dtype;
  int64_t element_bytes;
  int64_t cores;
  int64_t piece;  ///< elements that a core sends in a hop; those past the end are left out
  int64_t tile;
  int64_t tile_bytes;
};

/// One core's code. In each step it handles the piece of the chip one further upstream.
class RingWriter {
 public:
  RingWriter(const RingPlan& plan, int64_t core, ProgramBuilder& code)
      : plan_(plan), core_(core), is_forward_(core % 2 == 0), code_(code) {}

  void write(const Buffer& operand, const Buffer& place, const Buffer& result) {
    // The result's memory may have held an earlier kernel's data, so the sender waits for this.
    code_.sync(to_chip(kNeighbourReady, arch::Engine::load, !is_forward_));
    set_address(kChunk, place, code_);
    code_.read({.dst = kChunk, .address = at(kChunk), .bytes = 4});
    set_address(kOperand, operand, code_);
    set_address(kResult, result, code_);
    code_.set(kSlot, 0);
    code_.sync({.signal = kFree, .engine = arch::Engine::load, .give = 2});
    code_.sync({.wait = kNeighbourReady, .engine = arch::Engine::store});

    write_steps(1, {.reads_own = true, .keeps = !plan_.adds});
    if (plan_.adds) {
      write_steps(plan_.chips - 2, {.reads_own = true, .receives = true});
      write_steps(1, {.reads_own = true, .receives = true, .keeps = true});
    }
    write_steps(plan_.chips - 2, {.receives = true});
    code_.loop(plan_.tiles(), {}, [&] { code_.sync({kArrived, 0, arch::Engine::load}); });
    code_.sync({.signal = kToStore, .engine = arch::Engine::load});
    code_.sync({.wait = kToStore, .engine = arch::Engine::store});
    code_.sync({.wait = kFree, .engine = arch::Engine::store, .take = 2});
  }

 private:
  /// It always sends what it has read, received or summed.
  struct Step {
    bool reads_own = false;
    bool receives = false;
    bool keeps = false;
  };

  enum Register : uint8_t {
    kChunk = kFirstKernelRegister,
    kOperand,
    kResult,
    kFrom,
    kTo,
    kLeft,
    kSize,
    kSlot
  };
  static constexpr int64_t kNeighbourReady = semaphores({kRingSemaphore});
  static constexpr int64_t kArrived = semaphores({kFirstKernelSemaphore});
  static constexpr int64_t kFree = semaphores({kFirstKernelSemaphore + 1});
  static constexpr int64_t kToAdd = semaphores({kFirstKernelSemaphore + 2});
  static constexpr int64_t kSummed = semaphores({kFirstKernelSemaphore + 3});
  static constexpr int64_t kToStore = semaphores({kFirstKernelSemaphore + 4});

  static arch::Operand at(Register number) { return arch::reg(number); }
  static int64_t neighbour(bool is_next) { return is_next ? arch::kNextChip : arch::kPreviousChip; }

  [[nodiscard]] arch::SyncFields<arch::Operand> to_chip(int64_t signal, arch::Engine::Code engine,
                                                        bool is_next) const {
    return {.signal = signal,
            .engine = engine,
            .scope = arch::Scope::one,
            .core = core_,
            .chip = neighbour(is_next)};
  }

  void write_steps(int64_t count, Step step) {
    if (count == 0) return;
    const int64_t moved = plan_.tile * plan_.element_bytes;
    code_.loop(count, {}, [&] {
      find_piece();
      code_.loop(plan_.tiles(), {at(kFrom) + moved, at(kTo) + moved, at(kLeft) - plan_.tile},
                 [&] { write_tile(step); });
      code_.set(kChunk, at(kChunk) + (is_forward_ ? plan_.chips - 1 : 1));
      code_.scalar({arch::ScalarOp::less, kSize, at(kChunk), plan_.chips});
      code_.scalar({arch::ScalarOp::mul, kChunk, at(kSize), plan_.chips, at(kChunk) - plan_.chips});
    });
  }

  void find_piece() {
    using arch::ScalarOp;
    const int64_t first = core_ * plan_.piece * (plan_.adds ? plan_.chips : 1);
    const int64_t offset = first * plan_.element_bytes;
    const int64_t apart = plan_.adds ? plan_.piece : 0;  // two chips' pieces, in the operand
    const int64_t in_result = plan_.adds ? plan_.piece : plan_.elements;
    code_.scalar(
        {ScalarOp::mul, kFrom, at(kChunk), apart * plan_.element_bytes, at(kOperand) + offset});
    code_.scalar(
        {ScalarOp::mul, kTo, at(kChunk), in_result * plan_.element_bytes, at(kResult) + offset});
    code_.scalar({ScalarOp::mul, kLeft, at(kChunk), -apart, plan_.elements - first});
    code_.scalar({ScalarOp::min, kLeft, at(kLeft), plan_.piece});
  }

  void write_tile(Step step) {
    code_.scalar({arch::ScalarOp::min, kSize, at(kLeft), plan_.tile});
    code_.scalar({arch::ScalarOp::max, kSize, at(kSize), 0});
    const auto copy = [&](int64_t wait, int64_t signal, arch::Operand global, arch::Operand local) {
      return arch::CopyFields<arch::Operand>{.wait = wait,
                                             .signal = signal,
                                             .type = chip_type(plan_.dtype),
                                             .global = global,
                                             .local = local,
                                             .size = {at(kSize)},
                                             .global_stride = {1},
                                             .local_stride = {1}};
    };
    arch::Operand sent = at(kSlot);
    int64_t wait = kToStore;
    if (step.reads_own && step.receives) {
      code_.load(copy(kFree, 0, at(kFrom), at(kSlot)));
      code_.load(copy(kArrived, kToAdd, at(kTo), at(kSlot) + plan_.tile_bytes));
      sent = at(kSlot) + 2 * plan_.tile_bytes;
      wait = kSummed;
      add(sent);
    } else {
      code_.load(copy(kFree | (step.receives ? kArrived : 0), kToStore,
                      at(step.receives ? kTo : kFrom), sent));
    }
    const arch::Operand landing = at(kTo) + arch::chip_base(neighbour(is_forward_));
    code_.store(copy(wait, step.keeps ? 0 : kFree, landing, sent));
    code_.sync(to_chip(kArrived, arch::Engine::store, is_forward_));
    if (step.keeps) code_.store(copy(0, kFree, at(kTo), sent));
    code_.scalar({arch::ScalarOp::sub, kSlot, plan_.slot_bytes(), at(kSlot)});
  }

  void add(arch::Operand sum) {
    using arch::LaneOp;
    const int64_t type = chip_type(plan_.dtype);
    arch::VectorFields<arch::Operand> both{.wait = kToAdd,
                                           .signal = kSummed,
                                           .size = {at(kSize)},
                                           .out = sum,
                                           .out_type = type,
                                           .out_stride = {1},
                                           .inputs = 2,
                                           .in = {at(kSlot), at(kSlot) + plan_.tile_bytes},
                                           .in_type = {type, type}};
    both.in_stride[0] = both.in_stride[arch::kDims] = 1;
    const LaneOp of_integers = plan_.dtype == DType::int64 ? LaneOp::iadd_checked : LaneOp::iadd;
    code_.vector(both, {{is_float(plan_.dtype) ? LaneOp::fadd : of_integers, 0, {0, 1}}});
  }

  const RingPlan& plan_;
  const int64_t core_;
  const bool is_forward_;
  ProgramBuilder& code_;
};

class RingPhase final : public Phase {
 public:
  RingPhase(Kernel kernel, const std::vector<Buffer>& buffers, const arch::ChipSpec& chip)
      : kernel_(std::move(kernel)), plan_(kernel_, chip), chip_(chip) {
    const auto bytes = static_cast<double>(plan_.elements * plan_.element_bytes);
    const auto add = [&](int buffer, double amount) {
      const bool is_on_chip = buffers[buffer].home == Buffer::Home::shared_sram;
      (is_on_chip ? traffic_.shared_sram : traffic_.dram) += amount;
    };
    // What is sent also arrives, and all of that but the last hop's is read again.
    const double kept = sent_bytes() / static_cast<double>(plan_.hops());
    add(kernel_.root().access.buffer, bytes);
    add(kernel_.output.buffer, 2 * sent_bytes());
    traffic_.scratchpad = bytes + 2 * sent_bytes() + (plan_.adds ? 3 * (bytes - kept) : 0);
  }

  [[nodiscard]] const Kernel& kernel() const override { return kernel_; }
  [[nodiscard]] double estimate() const override {
    const int64_t links = std::max<int64_t>(chip_.links.count / 2, 1) * (plan_.cores > 1 ? 2 : 1);
    const double waiting = static_cast<double>(plan_.hops() + 1) * chip_.links.latency;
    return (sent_bytes() / static_cast<double>(links) / chip_.links.bandwidth + waiting) *
           chip_.clock;
  }
  [[nodiscard]] Traffic traffic() const override { return traffic_; }
  [[nodiscard]] int64_t cores() const override { return plan_.cores; }
  [[nodiscard]] int64_t scratchpad_end() const override { return 2 * plan_.slot_bytes(); }
  [[nodiscard]] bool uses(arch::Engine::Code engine) const override {
    return engine == arch::Engine::vector ? plan_.adds : engine != arch::Engine::matrix;
  }

  [[nodiscard]] std::string summary() const override {
    return fmt::format("{} elements round {} chips, {}, in {} hops of tiles of {}", plan_.elements,
                       plan_.chips, plan_.cores > 1 ? "both ways" : "one way", plan_.hops(),
                       plan_.tile);
  }
  [[nodiscard]] std::string loop_nest() const override {
    return fmt::format(
        "for {} hops on each of {} cores:\n  for {} tiles of {}:\n    load what has arrived\n{}"
        "    store to the neighbour, and signal it\n",
        plan_.hops(), plan_.cores, plan_.tiles(), plan_.tile,
        plan_.adds ? "    add this chip's part, in the first half of the hops\n" : "");
  }

  void write(int64_t core, const std::vector<Buffer>& buffers,
             ProgramBuilder& code) const override {
    RingWriter(plan_, core, code)
        .write(buffers[kernel_.root().access.buffer], buffers[kernel_.expression[0].access.buffer],
               buffers[kernel_.output.buffer]);
  }

 private:
  [[nodiscard]] double sent_bytes() const {
    const auto bytes = static_cast<double>(plan_.hops() * plan_.elements * plan_.element_bytes);
    return plan_.adds ? bytes / static_cast<double>(plan_.chips) : bytes;
  }

  Kernel kernel_;
  RingPlan plan_;
  const arch::ChipSpec& chip_;
  Traffic traffic_;
};

}  // namespace

std::unique_ptr<Phase> ring_phase(Kernel kernel, const std::vector<Buffer>& buffers,
                                  const arch::ChipSpec& chip) {
  return std::make_unique<RingPhase>(std::move(kernel), buffers, chip);
}

}  // namespace tilery::compiler
