#include "custom/dry_run.hpp"

#include <fmt/core.h>

#include <bitset>

#include "tilery/arch/core_set.hpp"
#include "tilery/arch/error.hpp"
#include "tilery/arch/scalar.hpp"

namespace tilery::compiler {
namespace {

using arch::Opcode;
using Wide = __int128;  // holds a sum of sizes times strides

// Tensor `i` is taken to lie at `(i + 1) * kTensorSpacing`, so an address says whose it is.
constexpr int64_t kTensorSpacing = int64_t{1} << 44;

/// What the cores add up between them.
struct Tally {
  std::vector<std::array<int64_t, arch::kSemaphores>> semaphores;  // given less taken, by core
  double flops = 0;
  double stored_bytes = 0;
  bool knows_stores = true;
};

class CoreDryRun {
 public:
  CoreDryRun(CustomCode& code, int64_t core, Tally& tally)
      : code_(code), core_(core), instructions_(code.cores[core].instructions), tally_(tally) {
    registers_[CustomKernel::kCoreRegister] = core;
    registers_[CustomKernel::kCoreCountRegister] = std::ssize(code.cores);
    for (int64_t i = 0; i < std::ssize(code.tensors); ++i) {
      registers_[CustomKernel::kResultRegister + i] = (i + 1) * kTensorSpacing;
    }
    unset_.set() <<= CustomKernel::kResultRegister + code.tensors.size();
  }

  /// Whether it got to the end.
  bool run(int64_t budget) {
    while (next_ < instructions_.size()) {
      const size_t current = next_++;
      try {
        if (--budget < 0 || !step(instructions_[current])) return false;
      } catch (const Error& error) {
        throw Error(fmt::format("line {}, on core {}: {}", code_.cores[core_].lines[current], core_,
                                error.what()));
      }
    }
    return true;
  }

 private:
  struct RunningLoop {
    size_t body;
    int64_t left;
  };

  /// False if what follows cannot be told.
  bool step(const arch::Instruction& instruction) {
    is_known_ = true;
    for (const auto& [slot, operand] : instruction.settings) {
      if (unset_[operand.reg]) {
        throw Error(fmt::format("r{} is read before anything sets it", operand.reg));
      }
      is_known_ &= !unknown_[operand.reg];
    }
    switch (instruction.opcode) {
      case Opcode::scalar: scalar(fields<arch::ScalarFields>(instruction)); return true;
      case Opcode::read: read(fields<arch::ReadFields>(instruction)); return true;
      case Opcode::load:
      case Opcode::store:
        copy(fields<arch::CopyFields>(instruction), instruction.opcode == Opcode::store);
        return true;
      case Opcode::vector: count(fields<arch::VectorFields>(instruction)); return true;
      case Opcode::end: end_loop(instruction); return true;
      case Opcode::loop: begin_loop(fields<arch::LoopFields>(instruction)); break;
      case Opcode::sync: sync(fields<arch::SyncFields>(instruction)); break;
      case Opcode::matmul: matmul(fields<arch::MatmulFields>(instruction)); break;
      case Opcode::halt:
      case Opcode::mark: break;
    }
    return is_known_;
  }

  template <template <class> class Fields>
  [[nodiscard]] Fields<int64_t> fields(const arch::Instruction& instruction) const {
    Fields<int64_t> values;
    const int bad = arch::resolve(instruction, registers_, values);
    if (bad < 0 || !is_known_) return values;
    const arch::SlotInfo& slot =
        arch::find_opcode(static_cast<int>(instruction.opcode))->slots[bad];
    throw Error(fmt::format("{} = {} does not fit its field", arch::slot_name(slot),
                            std::bit_cast<arch::Slots<Fields, int64_t>>(values)[bad]));
  }

  void set(int64_t number, uint64_t value, bool is_known) {
    if (number == 0) return;
    registers_[number] = static_cast<int64_t>(value);
    unknown_[number] = !is_known;
    unset_.reset(number);
  }

  void scalar(const arch::Scalar& op) {
    set(op.dst, arch::scalar_result(op.op, op.a, op.b) + op.c, is_known_);
  }

  void read(const arch::Read& op) {
    take(op.wait, 1);
    if (is_known_) check_inside(op.address, op.address, Wide{op.address} + op.bytes, "reads");
    set(op.dst, 0, false);
  }

  void begin_loop(const arch::Loop& op) {
    if (op.count > 0) return loops_.push_back({next_, op.count});
    for (int64_t words = 0; words < op.length;) words += instructions_[next_++].words();
  }

  void end_loop(const arch::Instruction& end) {
    for (const auto& [slot, step] : end.settings) {
      const uint64_t sum =
          arch::scalar_result(arch::ScalarOp::add, registers_[step.reg], step.constant);
      set(step.reg, sum, !unknown_[step.reg]);
    }
    if (--loops_.back().left == 0) return loops_.pop_back();
    next_ = loops_.back().body;
  }

  void give(int64_t core, int64_t mask, int64_t amount) {
    for (auto left = static_cast<uint64_t>(mask); left != 0; left &= left - 1) {
      tally_.semaphores[core][std::countr_zero(left)] += amount;
    }
  }
  void take(int64_t mask, int64_t amount) { give(core_, mask, -amount); }
  void count(const auto& op) {
    take(op.wait, 1);
    give(core_, op.signal, 1);
  }

  void sync(const arch::Sync& op) {
    if (!is_known_) return;
    const int64_t cores = std::ssize(code_.cores);
    arch::CoreSet receivers{0, static_cast<int>(cores - 1)};
    if (op.scope == arch::Scope::group) {
      receivers = receivers_of(op, "signals");
    } else if (op.scope != arch::Scope::all) {
      const int64_t core = op.scope == arch::Scope::one ? op.core : core_;
      receivers = receivers_of(arch::Sync{.core = core}, "signals");
    }
    take(op.wait, op.take);
    for (int i = 0; i < receivers.size(); ++i) give(receivers[i], op.signal, op.give);
  }

  [[nodiscard]] arch::CoreSet receivers_of(const auto& op, std::string_view verb) const {
    const int64_t cores = std::ssize(code_.cores);
    if (const int64_t last = std::max(op.core, op.last_core); last >= cores) {
      throw Error(fmt::format("it {} core {}, but core.count is {}", verb, last, cores));
    }
    if (op.core_stride == 0) throw Error("core_stride must not be 0");
    return arch::CoreSet::of(op);
  }

  void matmul(const arch::Matmul& op) {
    count(op);
    double flops = 2 * static_cast<double>(arch::values_per_element(op.type) * op.batch) *
                   static_cast<double>(op.n);
    for (int d = 0; d < arch::kMatmulDims; ++d) {
      flops *= static_cast<double>(op.m[d]) * static_cast<double>(op.k[d]);
    }
    tally_.flops += flops;
  }

  void copy(const arch::Copy& op, bool stores) {
    count(op);
    tally_.knows_stores &= is_known_ || !stores;
    if (!is_known_) return;
    const int64_t element = arch::element_bytes(op.type);
    if (!arch::is_in_memory(op.type)) throw Error("a copy cannot have that type");
    auto bytes = static_cast<double>(element);
    Wide begin = op.global;
    Wide end = begin + element;
    for (int d = 0; d < arch::kDims; ++d) {
      int64_t first = std::max<int64_t>(op.begin[d], 0);
      int64_t last = std::min(op.end[d], op.size[d]) - 1;
      if (last < first) return;
      bytes *= static_cast<double>(last - first + 1);
      if (op.indexed != 0 && d == arch::kDims - 1) {
        first = 0;
        last = std::max<int64_t>(op.index_limit - 1, 0);
      }
      const Wide stride = Wide{op.global_stride[d]} * element;
      begin += stride * (stride < 0 ? last : first);
      end += stride * (stride < 0 ? first : last);
    }
    if (stores && begin >= arch::kPeerScratchpadBase && begin < arch::chip_base(1)) {
      (void)receivers_of(op, "stores to");
      return;
    }
    const std::string_view verb = stores ? "writes" : "reads";
    CustomCode::Tensor& tensor = code_.tensors[tensor_at(op.global, verb)];
    if (stores && &tensor != code_.tensors.data()) {
      throw Error(fmt::format("it writes {}, but may write only its result", tensor.name));
    }
    if (op.type != tensor.type) {
      throw Error(fmt::format("it copies {} as {}, but that holds {}", tensor.name,
                              arch::element_type_name(op.type),
                              arch::element_type_name(tensor.type)));
    }
    check_inside(op.global, begin, end, verb);
    tensor.moved_bytes += bytes;
    if (stores) tally_.stored_bytes += bytes;
  }

  /// The number of the one that `address` was made from.
  [[nodiscard]] int64_t tensor_at(int64_t address, std::string_view verb) const {
    const int64_t number = (address + kTensorSpacing / 2) / kTensorSpacing - 1;
    if (number < 0 || number >= std::ssize(code_.tensors)) {
      throw Error(fmt::format("it {} an address that comes from none of its tensors", verb));
    }
    return number;
  }

  void check_inside(int64_t address, Wide begin, Wide end, std::string_view verb) const {
    const int64_t number = tensor_at(address, verb);
    const CustomCode::Tensor& tensor = code_.tensors[number];
    const int64_t base = (number + 1) * kTensorSpacing;
    if (begin >= base && end <= base + tensor.bytes) return;
    throw Error(fmt::format("it {} bytes {} to {} of {}, which has {}", verb, begin - base,
                            end - base - 1, tensor.name, tensor.bytes));
  }

  CustomCode& code_;
  int64_t core_;
  const std::vector<arch::Instruction>& instructions_;
  Tally& tally_;
  size_t next_ = 0;
  std::array<int64_t, arch::kScalarRegisters> registers_{};
  std::bitset<arch::kScalarRegisters> unknown_;  // their values come from memory
  std::bitset<arch::kScalarRegisters> unset_;    // they hold what the kernel before left
  bool is_known_ = true;                         // every operand of this instruction
  std::vector<RunningLoop> loops_;
};

void check_tally(const Tally& tally, const CustomCode::Tensor& result) {
  for (size_t core = 0; core < tally.semaphores.size(); ++core) {
    for (int number = 0; number < arch::kSemaphores; ++number) {
      const int64_t left = tally.semaphores[core][number];
      if (left == 0) continue;
      throw Error(fmt::format("s{} of core {} must end at 0, but is {} {} time(s) more than {}",
                              number, core, left > 0 ? "given" : "taken", std::abs(left),
                              left > 0 ? "taken" : "given"));
    }
  }
  if (tally.knows_stores && tally.stored_bytes < static_cast<double>(result.bytes)) {
    throw Error(fmt::format("it stores only {:.0f} of its result's {} bytes", tally.stored_bytes,
                            result.bytes));
  }
}

}  // namespace

std::optional<int64_t> dry_run(CustomCode& code) {
  constexpr double kMaxFlops = 0x1p56;
  const int64_t cores = std::ssize(code.cores);
  Tally tally;
  tally.semaphores.resize(cores);
  bool is_complete = true;
  for (int64_t core = 0; core < cores; ++core) {
    is_complete &= CoreDryRun(code, core, tally).run(kMaxDryRunInstructions / cores);
  }
  if (is_complete) check_tally(tally, code.tensors[0]);
  if (!is_complete || tally.flops > kMaxFlops) return std::nullopt;
  return static_cast<int64_t>(tally.flops);
}

}  // namespace tilery::compiler
