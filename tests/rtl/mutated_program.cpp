#include "conformance/support/random_instructions.hpp"
#include "rtl/ordered_code.hpp"
#include "rtl/random_program.hpp"

namespace tilery::testing {
namespace {

using arch::Opcode;
using arch::Operand;

constexpr int64_t kTile = 256;
constexpr int64_t kMutatedTiles = 3;  ///< a source, a result and indices
constexpr int64_t kResults = 1 << 16;
constexpr int kLarge = 5;  ///< a register with more bits than a constant has
/// A mutation can make an instruction valid but endless.
constexpr int64_t kPatience = 5000;

struct Subject {
  Opcode opcode;
  std::vector<Operand> slots;
  std::vector<arch::LaneStep> steps;
};

template <template <class> class Fields>
Subject subject(Opcode opcode, const Fields<int64_t>& fields,
                std::vector<arch::LaneStep> steps = {}) {
  return {opcode, OrderedCode::slots_of(constants(fields)), std::move(steps)};
}

Subject random_subject(const arch::ChipSpec& chip, Samples& samples, int64_t type) {
  Region source{0, kTile, type};
  const Region result{kTile, kTile, type};
  const Region indices{2 * kTile, kTile, Type::int32};
  const int64_t choice = samples.between(0, 19);
  if (choice < 6) {
    const bool is_store = samples.one_in(2);
    return subject(is_store ? Opcode::store : Opcode::load,
                   random_copy(samples, is_store, source, result, indices));
  }
  if (choice < 10) {
    const auto& types = chip.core.matrix.types;
    source.type = types[samples.between(0, std::ssize(types) - 1)];
    return subject(Opcode::matmul,
                   random_matmul(samples, chip, source, source, {kAccumulators, kTile}));
  }
  if (choice < 16) {
    const std::vector<Region> inputs(samples.between(0, arch::kVectorInputs), source);
    const arch::Vector op = random_vector(samples, chip, inputs, result);
    std::vector<arch::LaneStep> steps = random_lane_program(samples, op);
    // Drops the steps that keep the others from faulting.
    if (samples.one_in(2)) {
      std::erase_if(steps, [](const arch::LaneStep& step) {
        return step.op == LaneOp::sar || step.op == LaneOp::bit_or;
      });
    }
    return subject(Opcode::vector, op, steps);
  }
  switch (choice) {
    case 16: return subject(Opcode::scalar, arch::Scalar{.dst = 9, .a = 1});
    case 17: return subject(Opcode::read, arch::Read{.dst = 9, .address = 8});
    case 18: return subject(Opcode::sync, arch::Sync{.signal = 1, .engine = samples.between(0, 3)});
    default: return subject(Opcode::mark, arch::Mark{});
  }
}

/// At or beside an edge of the field or of a memory.
Operand awkward_operand(const arch::ChipSpec& chip, Samples& samples, const arch::SlotInfo& slot,
                        int64_t was) {
  const int64_t limit = int64_t{1} << std::min(slot.bits - (slot.is_signed ? 1 : 0), 48);
  const std::array edges = {
      chip.core.scratchpad.size, kAccumulators, kAccumulators + chip.core.accumulators.size,
      chip.dram.capacity,        kSram,         kSram + chip.shared_sram.size};
  const int64_t edge = edges[samples.between(0, std::ssize(edges) - 1)];
  switch (samples.between(0, 9)) {
    case 0: return samples.one_in(3) ? reg(kLarge) + was : Operand(-was);
    case 1: return limit - samples.between(0, 2);
    case 2: return slot.is_signed ? -limit - samples.between(0, 1) : limit - 1;
    case 3:
    case 4: return (edge - 4 * samples.between(0, 16)) % limit;
    case 5: return samples.between(0, limit - 1) >> samples.between(0, 24);
    case 6: return samples.between(0, 9);
    default: return was + samples.between(-2, 2);
  }
}

void mutate_operand(const arch::ChipSpec& chip, Samples& samples, Subject& subject) {
  const auto slots = arch::find_opcode(static_cast<int>(subject.opcode))->slots;
  size_t slot = 0;
  // Most slots are entries of a few long fields, so those are passed over more often.
  do {
    slot = samples.between(0, std::ssize(slots) - 1);
  } while (!samples.one_in(slots[slot].field == "wait" ? 5 : (slots[slot].entries + 1) / 2));
  Operand value = awkward_operand(chip, samples, slots[slot], subject.slots[slot].constant);
  // Only a register brings a value that its field cannot hold.
  if (value.reg == 0 && !slots[slot].holds(value.constant)) value.reg = kLarge + 1;
  subject.slots[slot] = value;
}

}  // namespace

Trial mutated_program(const arch::ChipSpec& chip, uint32_t seed) {
  Samples samples(seed);
  const int64_t type = stored_type(samples.between(0, kStoredTypes - 1));
  Trial trial{.seed = seed,
              .outputs = {{0, kTile}, {kResults, kMutatedTiles * kTile}},
              .watchdog = kPatience};
  trial.inputs[0] = random_values(samples, {0, 2 * kTile, type}, 1);
  trial.inputs[2 * kTile] = random_indices(samples, {0, kTile});

  for (int64_t left = samples.one_in(2) ? 8 : 0; left > 0; --left) {
    trial.inputs[2 * kTile][samples.between(0, kTile - 1)] =
        static_cast<std::byte>(samples.any_bits());
  }

  Subject subject = random_subject(chip, samples, type);
  const int64_t kind = samples.between(0, 9);
  for (int64_t left = kind < 7 ? samples.between(1, 3) : 0; left > 0; --left) {
    mutate_operand(chip, samples, subject);
  }
  arch::Instruction instruction =
      arch::make_instruction(subject.opcode, std::span<const Operand>(subject.slots));
  instruction.program = subject.steps;
  Code words;
  arch::encode(instruction, words);
  // Waits for every engine, so that the sequencer's own faults come after the subject's.
  const auto drain = [](ProgramBuilder& code) {
    for (int engine = 0; engine < arch::kEngines; ++engine) {
      code.sync({.signal = int64_t{1} << (28 + engine), .engine = engine});
    }
    code.read({.wait = int64_t{15} << 28});
  };
  const auto append = [](Code& code, const std::function<void(ProgramBuilder&)>& write) {
    const Code more = program(write);
    code.insert(code.end(), more.begin(), more.end() - 1);
  };
  append(words, drain);
  if (kind == 7) {
    const int64_t body = std::ssize(words) + 1;
    const arch::LoopFields<Operand> loop{samples.between(1, 2), samples.one_in(2)
                                                                    ? body + samples.between(0, 1)
                                                                    : samples.between(0, 2000)};
    Code looped;
    arch::encode(arch::make_instruction(Opcode::loop, loop), looped);
    looped.insert(looped.end(), words.begin(), words.end());
    arch::encode({.opcode = Opcode::end}, looped);
    // A loop that ends among the waits would fault while the subject runs.
    const int64_t length = loop.length.constant;
    if (length <= instruction.words() || length >= body) words = looped;
  } else if (kind > 7) {
    // The header's counts of words stay, or the subject's tail would be a second instruction.
    const int64_t word = samples.between(0, instruction.words() - 1);
    const int64_t bit = samples.between(0, samples.one_in(2) ? 31 : 63);
    words[word] ^= uint64_t{1} << (word == 0 && bit >= 8 && bit < 24 ? bit % 8 : bit);
  }

  Code& code = trial.cores.emplace_back();
  append(code, [&](ProgramBuilder& before) {
    before.scalar({.op = arch::ScalarOp::mul,
                   .dst = kLarge,
                   .a = int64_t{1} << 32,
                   .b = int64_t{1} << samples.between(0, 31)});
    before.load(run_of(kMutatedTiles * kTile / 4, 0));
    drain(before);
  });
  code.insert(code.end(), words.begin(), words.end());
  append(code,
         [](ProgramBuilder& after) { after.store(run_of(kMutatedTiles * kTile / 4, kResults)); });
  if (!samples.one_in(50)) arch::encode({.opcode = Opcode::halt}, code);
  return trial;
}

}  // namespace tilery::testing
