#include "rtl/random_program.hpp"

#include "conformance/support/random_instructions.hpp"
#include "rtl/ordered_code.hpp"

namespace tilery::testing {
namespace {

using arch::Opcode;
using arch::Operand;

constexpr int kTypes = kStoredTypes;
// The scratchpad's tiles: two of each type, indices, and one for results on their way out.
constexpr int kIndexTile = 2 * kTypes;
constexpr int kSpareTile = kIndexTile + 1;
constexpr int kTiles = kSpareTile + 1;
constexpr int kAccumulatorTiles = 4;

constexpr int kLog = 5;   ///< register with the next free address of the core's log
constexpr int kHash = 6;  ///< of every scalar result
constexpr int kResult = 7;
constexpr int kFirstCounter = 8;  ///< one for each level of loop, in steps of 4
constexpr int kFirstKnown = 16;   ///< registers from here on hold constants
constexpr int kKnown = 4;
constexpr int kMaxIterations = kIndexLimit - 1;
/// Addresses in a loop move on by its counter.
constexpr int64_t kSlack = 4 * (kMaxIterations - 1);
constexpr int kEpochs = 2;

constexpr int64_t kImage = 1 << 16;  ///< the scratchpad's first contents, never written
constexpr int64_t kLogs = 1 << 24;
constexpr int64_t kLogSize = 1 << 22;

/// Where things lie; the same for every core.
struct Layout {
  int64_t tile_bytes;
  int64_t scratchpad;
  int64_t accumulator_bytes;
  int64_t accumulators;
  int64_t homes;  ///< a global region of each type for each core, passed on at each epoch

  [[nodiscard]] Region tile(int64_t number) const {
    return {scratchpad + number * tile_bytes, tile_bytes,
            number < kIndexTile ? stored_type(number % kTypes) : int64_t{Type::int32}};
  }
  [[nodiscard]] Region home(int64_t owner, int64_t type) const {
    return {homes + (owner * kTypes + stored_number(type)) * 2 * tile_bytes, 2 * tile_bytes, type};
  }
};

Layout random_layout(const arch::ChipSpec& chip, Samples& samples) {
  Layout layout{};
  const auto place = [&](int64_t spare) { return 4 * samples.between(0, spare / 4); };
  layout.tile_bytes =
      std::min<int64_t>(256 << samples.between(0, 3), chip.core.scratchpad.size / kTiles / 4 * 4);
  layout.scratchpad = place(chip.core.scratchpad.size - kTiles * layout.tile_bytes);
  layout.accumulator_bytes =
      std::min(layout.tile_bytes, chip.core.accumulators.size / kAccumulatorTiles / 4 * 4);
  layout.accumulators = kAccumulators + place(chip.core.accumulators.size -
                                              kAccumulatorTiles * layout.accumulator_bytes);
  const int64_t spare = chip.shared_sram.size - chip.core.count * kTypes * 2 * layout.tile_bytes;
  layout.homes = spare >= 0 && samples.one_in(2) ? kSram + place(spare) : (1 << 20) + place(4096);
  return layout;
}

Region with_slack(Region region) {
  region.bytes -= kSlack;
  return region;
}

/// Writes the code of one core.
class Writer {
 public:
  Writer(const arch::ChipSpec& chip, const Layout& layout, Samples& samples, int rotation)
      : chip_(chip), layout_(layout), samples_(samples), code_(chip, rotation) {}

  Code write(int core) {
    begin();
    for (int epoch = 0; epoch < kEpochs; ++epoch) {
      if (epoch > 0)
        code_.meet(epoch, 1000 / chip_.core.count + 1, any_engine(), samples_.one_in(2));
      owner_ = (core + epoch) % chip_.core.count;
      block(samples_.between(6, 16));
    }
    finish();
    return code_.finish();
  }

  /// The most that the code can add to the core's log.
  [[nodiscard]] int64_t logged() const { return logged_; }

 private:
  int any_engine() { return static_cast<int>(samples_.between(0, arch::kEngines - 1)); }
  int64_t any_type() {
    return stored_type(samples_.between(0, samples_.one_in(2) ? Type::fp16 : kTypes - 1));
  }
  Region tile_of(int64_t type) {
    return layout_.tile(stored_number(type) + kTypes * samples_.between(0, 1));
  }
  [[nodiscard]] int64_t matrix_type(int64_t number) const {
    const auto types = matrix_types(chip_.core.matrix.types);
    // The layout is random, so that a few tiles meet every type in the end.
    return types[(number + layout_.scratchpad / 4) % types.size()];
  }
  [[nodiscard]] Region accumulator(int64_t number) const {
    return {layout_.accumulators + number * layout_.accumulator_bytes, layout_.accumulator_bytes,
            arch::is_float(matrix_type(number)) ? Type::fp32 : Type::int32};
  }
  /// A register that is 0 in a loop's first iteration, or `r0`.
  int64_t counter() {
    return depth_ == 0 || samples_.one_in(3) ? 0 : kFirstCounter + samples_.between(0, depth_ - 1);
  }

  /// The same values, some by way of a register.
  template <template <class> class Fields>
  std::vector<Operand> disguised(const Fields<Operand>& fields) {
    std::vector<Operand> slots = OrderedCode::slots_of(fields);
    for (Operand& operand : std::span(slots).subspan(2)) {
      if (operand.reg != 0 || !samples_.one_in(20)) continue;
      const auto& [number, value] = known_[samples_.between(0, kKnown - 1)];
      operand = reg(number) + (operand.constant - value);
    }
    return slots;
  }

  void scalar(const arch::ScalarFields<Operand>& fields) { code_.add(Opcode::scalar, fields); }

  void begin() {
    scalar({.op = arch::ScalarOp::mul, .dst = kLog, .a = reg(4), .b = kLogSize, .c = kLogs});
    for (int i = 0; i < kKnown; ++i) {
      constexpr int kSpan = (arch::kScalarRegisters - kFirstKnown) / kKnown;
      known_[i] = {kFirstKnown + i * kSpan + samples_.between(0, kSpan - 1), any_constant() / 4};
      scalar({.dst = known_[i].first, .a = known_[i].second});
    }
    for (int number = 0; number < kSpareTile; ++number) refresh(number);
    for (int number = 0; number < kAccumulatorTiles; ++number) {
      const Region out = accumulator(number);
      const Region in = tile_of(matrix_type(number));
      const arch::MatmulFields<Operand> op{.type = in.type,
                                           .a = in.address,
                                           .b = in.address,
                                           .out = out.address,
                                           .n = out.bytes / 4};
      code_.queue(Engine::matrix, Opcode::matmul, disguised(op), {{in.address}, {out.address}});
    }
  }

  void finish() {
    for (int number = 0; number < kIndexTile; ++number) log(layout_.tile(number));
    for (int number = 0; number < kAccumulatorTiles; ++number) log_accumulator(accumulator(number));
    const Region spare{layout_.tile(kSpareTile).address, 4};
    for (const int shift : {0, 32}) {
      scalar({.op = arch::ScalarOp::shift_right, .dst = kResult, .a = reg(kHash), .b = shift});
      scalar({.op = arch::ScalarOp::bit_and, .dst = kResult, .a = reg(kResult), .b = 0xffffffff});
      const arch::CopyFields<Operand> op{.local = spare.address, .end = {0}, .fill = reg(kResult)};
      code_.queue(Engine::load, Opcode::load, disguised(op), {{}, {spare.address}});
      log(spare);
    }
  }

  void refresh(int64_t number) {
    const Region tile = layout_.tile(number);
    code_.queue(Engine::load, Opcode::load,
                disguised(run_of(tile.bytes / 4, kImage + number * tile.bytes, tile.address)),
                {{}, {tile.address}});
  }

  void log(const Region& tile) {
    code_.queue(Engine::store, Opcode::store,
                disguised(run_of(tile.bytes / 4, reg(kLog), tile.address)), {{tile.address}});
    scalar({.dst = kLog, .a = reg(kLog) + tile.bytes});
    logged_ += repeats_ * tile.bytes;
  }

  void log_accumulator(const Region& tile) {
    const Region spare{layout_.tile(kSpareTile).address, tile.bytes};
    const arch::VectorFields<Operand> op{.size = {tile.bytes / 4},
                                         .out = spare.address,
                                         .out_stride = {1},
                                         .inputs = 1,
                                         .in = {tile.address},
                                         .in_stride = {1}};
    code_.queue(Engine::vector, Opcode::vector, disguised(op), {{tile.address}, {spare.address}});
    log(spare);
  }

  void block(int64_t length) {
    for (int64_t i = 0; i < length; ++i) {
      const int64_t choice = samples_.between(0, 19);
      if (choice < 5) {
        copy(samples_.one_in(2));
      } else if (choice < 9) {
        matmul();
      } else if (choice < 14) {
        vector();
      } else if (choice < 16) {
        compute_scalar();
      } else if (choice < 17) {
        refresh(samples_.between(0, kIndexTile));
      } else if (choice < 18) {
        code_.add(Opcode::mark, arch::MarkFields<Operand>{samples_.between(0, Rig::kMarks)});
      } else if (depth_ < 3) {
        loop();
      }
    }
  }

  void copy(bool is_store) {
    const Region local = tile_of(samples_.one_in(3) ? int64_t{Type::fp32} : any_type());
    const Region global = layout_.home(owner_, local.type);
    const Region indices = layout_.tile(kIndexTile);
    // Several in a row meet in the same bytes while they are in flight.
    for (int64_t left = samples_.between(1, 3); left > 0; --left) {
      auto op = constants(random_copy(samples_, is_store, with_slack(global), with_slack(local),
                                      with_slack(indices)));
      for (Operand* address : {&op.global, &op.local, &op.indices}) address->reg = counter();
      if (samples_.one_in(20)) op.size[samples_.between(0, arch::kDims - 1)] = 0;
      const auto [from, to] = is_store ? std::pair(local, global) : std::pair(global, local);
      code_.queue(is_store ? Engine::store : Engine::load, is_store ? Opcode::store : Opcode::load,
                  disguised(op), {{from.address, indices.address}, {to.address}});
    }
    if (!is_store && samples_.one_in(2)) log(local);
  }

  void matmul() {
    const int64_t number = samples_.between(0, kAccumulatorTiles - 1);
    const Region out = accumulator(number);
    for (int64_t left = samples_.between(1, 2); left > 0; --left) {
      const Region a = tile_of(matrix_type(number));
      const Region b = tile_of(a.type);
      auto op =
          constants(random_matmul(samples_, chip_, with_slack(a), with_slack(b), with_slack(out)));
      for (Operand* field : {&op.a, &op.b, &op.out, &op.accumulate}) field->reg = counter();
      if (samples_.one_in(20)) op.k[samples_.between(0, arch::kMatmulDims - 1)] = 0;
      code_.queue(Engine::matrix, Opcode::matmul, disguised(op),
                  {{a.address, b.address}, {out.address}});
    }
    if (samples_.one_in(2)) log_accumulator(out);
  }

  void vector() {
    const Region out = tile_of(any_type());
    OrderedCode::Accesses accesses{{}, {out.address}};
    std::vector<Region> inputs(samples_.between(0, samples_.one_in(3) ? arch::kVectorInputs : 2));
    for (Region& input : inputs) {
      input = samples_.one_in(3) && latest_.bytes > 0 ? latest_ : tile_of(any_type());
      if (samples_.one_in(6)) {
        input = accumulator(samples_.between(0, kAccumulatorTiles - 1));
        if (samples_.one_in(8)) input.type = any_type();
      }
      if (samples_.one_in(10)) input.type = Type::index;
      accesses.reads.push_back(input.address);
      input = with_slack(input);
    }
    const arch::Vector fields = random_vector(samples_, chip_, inputs, with_slack(out));
    auto op = constants(fields);
    op.out.reg = counter();
    for (Operand& address : std::span(op.in).first(inputs.size())) address.reg = op.out.reg;
    if (samples_.one_in(20)) op.size[samples_.between(0, arch::kDims - 1)] = 0;
    code_.queue(Engine::vector, Opcode::vector, disguised(op), accesses,
                random_lane_program(samples_, fields));
    latest_ = out;
    if (samples_.one_in(2)) log(out);
  }

  int64_t any_constant() {
    const uint64_t bits = uint64_t{samples_.any_bits()} << 32 | samples_.any_bits();
    return static_cast<int64_t>(bits) >> samples_.between(64 - arch::kConstantBits, 63);
  }

  void compute_scalar() {
    const auto operand = [&] {
      return reg(samples_.one_in(2) ? 0 : samples_.between(kHash, kResult)) + any_constant();
    };
    if (samples_.one_in(3)) {
      const Region home = layout_.home(owner_, any_type());
      const int64_t bytes = 4 * samples_.between(1, 2);
      const int64_t address = home.address + samples_.between(8, home.bytes - 8);
      code_.read({.dst = kResult, .address = address / bytes * bytes, .bytes = bytes});
    } else {
      scalar({.op = samples_.between(0, std::ssize(arch::field_choices("op")) - 1),
              .dst = kResult,
              .a = operand(),
              .b = operand(),
              .c = operand()});
    }
    scalar({.op = arch::ScalarOp::mul,
            .dst = kHash,
            .a = reg(kHash),
            .b = 0x9e3779b97f4b,
            .c = reg(kResult)});
  }

  /// About as long as the instruction buffer, and the hash shows any word that is lost.
  void lengthen() {
    const int64_t words = chip_.core.instruction_buffer / arch::kWordBytes;
    for (int64_t left = samples_.between(words * 3 / 4, words * 5 / 4); left > 0; left -= 4) {
      scalar({.dst = kHash, .a = reg(kHash), .b = left});
    }
  }

  void loop() {
    Operand count = samples_.between(-1, kMaxIterations);
    if (samples_.one_in(3)) {
      const int64_t index = kImage + kIndexTile * layout_.tile_bytes + 4 * samples_.between(0, 9);
      code_.read({.dst = kResult, .address = index, .bytes = 4});
      count = reg(kResult);
    }
    const int number = kFirstCounter + depth_;
    scalar({.dst = number});
    arch::EndFields<Operand> end;
    end.step[samples_.between(0, arch::kLoopSteps - 1)] = reg(kHash) + any_constant();
    end.step[samples_.between(0, arch::kLoopSteps - 1)] = reg(kHash) + any_constant();
    end.step[samples_.between(0, arch::kLoopSteps - 1)] = reg(number) + 4;
    ++depth_;
    repeats_ *= kMaxIterations;
    code_.loop(count, end, [&] {
      if (depth_ < 3 && samples_.one_in(16)) lengthen();
      block(samples_.between(1, 4));
    });
    repeats_ /= kMaxIterations;
    --depth_;
  }

  const arch::ChipSpec& chip_;
  const Layout& layout_;
  Samples& samples_;
  OrderedCode code_;
  std::array<std::pair<int64_t, int64_t>, kKnown> known_{};  ///< register and value
  Region latest_;  ///< the last vector instruction's result
  int64_t owner_ = 0;
  int depth_ = 0;
  int64_t repeats_ = 1;
  int64_t logged_ = 0;
};

}  // namespace

Trial random_program(const arch::ChipSpec& chip, uint32_t seed) {
  Samples samples(seed);
  const Layout layout = random_layout(chip, samples);
  const int64_t style = samples.between(0, kStyles - 1);
  const auto append = [&](std::vector<std::byte>& all, const std::vector<std::byte>& more) {
    all.insert(all.end(), more.begin(), more.end());
  };
  Trial trial{.seed = seed};
  for (int number = 0; number < kIndexTile; ++number) {
    append(trial.inputs[kImage], random_values(samples, layout.tile(number), style));
  }
  append(trial.inputs[kImage], random_indices(samples, layout.tile(kIndexTile)));

  const auto rotation = static_cast<int>(samples.between(0, arch::kSemaphores - 1));
  for (int core = 0; core < chip.core.count; ++core) {
    for (int number = 0; number < kTypes; ++number) {
      const int64_t type = stored_type(number);
      append(trial.inputs[layout.homes], random_values(samples, layout.home(core, type), style));
    }
    Writer writer(chip, layout, samples, rotation);
    trial.cores.push_back(writer.write(core));
    trial.outputs[kLogs + core * kLogSize] = writer.logged();
  }
  trial.outputs[layout.homes] = std::ssize(trial.inputs[layout.homes]);
  return trial;
}

}  // namespace tilery::testing
