#pragma once

#include <array>
#include <cstdint>
#include <vector>

#include "core/engine.hpp"
#include "core/fetcher.hpp"
#include "core/unit.hpp"
#include "tilery/arch/encoding.hpp"

namespace tilery::simulator {

/// Decodes a word a cycle, runs the scalar instructions and loops, and feeds the engines' queues.
/// An instruction takes effect in the cycle after its last word.
class Sequencer final : public Unit {
 public:
  using Engines = std::array<Engine*, arch::kEngines>;

  Sequencer(CoreParts& core, Fetcher& fetcher, const Engines& engines, Cycle start,
            const std::array<uint64_t, 3>& arguments);

  /// While it is not due, call this whenever the fetcher or an engine has advanced.
  void advance(Cycle now);
  /// True while `advance` would only find the same queue full.
  [[nodiscard]] bool is_held() const { return held_by_ != nullptr && held_by_->is_full(); }
  [[nodiscard]] bool has_halted() const { return halted_; }
  void add_counters(Cycle now, arch::Counters& counters) const;

 private:
  struct Loop {
    int64_t body;
    int64_t end;
    int64_t remaining;
    bool fits;           ///< the buffer; if not, it is fetched in every iteration
    int64_t outer_stop;  ///< `fetch_stop` of the loops around it
  };

  [[nodiscard]] bool holds_loop() const { return !loops_.empty() && loops_.back().fits; }
  /// The end of the innermost loop that will be fetched again, or else of the code.
  [[nodiscard]] int64_t fetch_stop() const;

  /// Each returns false if it has to wait.
  bool decode(Cycle now);
  bool decode_anew(Cycle now);
  bool await_words(int64_t end, Cycle now);
  bool execute(Cycle now);
  bool halt();
  bool read(Cycle now);
  template <template <class> class Fields>
  bool dispatch(int64_t engine, Cycle now);

  template <template <class> class Fields>
  void resolve(Fields<int64_t>& defaults) const;
  template <template <class> class Fields>
  Fields<int64_t> operands() const;
  void scalar(Cycle now);
  void begin_loop(Cycle now);
  void end_loop(Cycle now);
  [[noreturn]] void fail_loop() const;
  void set_register(int64_t number, int64_t value);

  Fetcher& fetcher_;
  Engines engines_;
  std::array<int64_t, arch::kScalarRegisters> registers_{};
  std::vector<Loop> loops_;
  const Engine* held_by_ = nullptr;
  bool halted_ = false;
  SharedHistory waited_for_;

  int64_t word_ = 0;  ///< where the current instruction starts
  int64_t next_word_ = 0;
  const arch::Instruction* current_ = nullptr;
  Cycle ready_;  ///< to execute `current_`, or to decode if there is none

  // The outermost running loop that fits stays in the buffer, and is decoded once.
  int64_t held_loop_ = 0;
  std::vector<int32_t> decoded_at_;  ///< for each of its words, an index into `decoded_`, or -1
  std::vector<arch::Instruction> decoded_;
  std::vector<arch::Word> words_;

  Meter busy_;
  Meter stall_;
  Meter fetch_stall_;
};

}  // namespace tilery::simulator
