// Wires a Verilated `tilery_core` to SystemC signals and clocks it. This is no part of the library:
// it is compiled with each model, and needs the headers that Verilator writes.
#include <algorithm>
#include <cstdarg>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <memory>
#include <new>
#include <stdexcept>
#include <string>
#include <string_view>
#include <systemc>
#include <type_traits>
#include <utility>

#include "Vtilery_core.h"
#include "model.hpp"
#include "print.hpp"
#include "verilated_syms.h"
#if VM_TRACE
#include "verilated_fst_c.h"
#endif

namespace tilery::rtl {
namespace {

/// Where the hooks at the end of this file put the reason for a stop. Only one model runs at a
/// time.
std::string stop_reason;
/// The assertion whose failure has been printed, until the `$stop` that follows.
std::string failed_assertion;

template <class Port>
using SignalFor = sc_core::sc_signal<typename std::remove_reference_t<Port>::data_type,
                                     sc_core::SC_UNCHECKED_WRITERS>;

// Verilator makes a pin an integer or an `sc_bv` by its width, which may depend on the chip.
template <class Pin, class Value>
void unpack(const Pin& pin, Value& value) {
  value = pin;
}

template <class Pin, size_t kBytes>
void unpack(const Pin& pin, Wide<kBytes>& value) {
  std::memcpy(value.data(), &pin, sizeof pin);
}

template <int kBits, size_t kBytes>
void unpack(const sc_dt::sc_bv<kBits>& pin, Wide<kBytes>& value) {
  static_assert(kBits % 32 == 0 && kBits / 8 <= kBytes, "a pin has outgrown model.hpp");
  for (int i = 0; i < kBits / 32; ++i) {
    const uint32_t word = pin.get_word(i);
    std::memcpy(&value[4 * i], &word, 4);
  }
}

template <class Value, class Pin>
void pack(const Value& value, Pin& pin) {
  pin = value;
}

template <size_t kBytes, class Pin>
void pack(const Wide<kBytes>& value, Pin& pin) {
  std::memcpy(&pin, value.data(), sizeof pin);
}

template <size_t kBytes, int kBits>
void pack(const Wide<kBytes>& value, sc_dt::sc_bv<kBits>& pin) {
  for (int i = 0; i < kBits / 32; ++i) {
    uint32_t word = 0;
    std::memcpy(&word, &value[4 * i], 4);
    pin.set_word(i, word);
  }
}

template <class Port>
class Driver {
 public:
  template <class Value>
  void write(const Value& value) {
    pack(value, next_);
    signal.write(next_);
  }

  SignalFor<Port> signal;

 private:
  typename std::remove_reference_t<Port>::data_type next_{};  // making an `sc_bv` allocates
};

/// A model takes the thread's current context when it is made, and uses it again when destroyed.
class Context : public VerilatedContext {
 public:
  explicit Context(uint64_t seed) {
    constexpr int kRandom = 2;
    threads(1);
    assertOn(true);
    randReset(kRandom);
    randSeed(static_cast<int>(seed >> 33) | 1);  // 0 would mean another seed each time
    traceEverOn(VM_TRACE != 0);
    enter();
  }
  ~Context() {
    static auto* const kSpare = new (std::nothrow) VerilatedContext;
    Verilated::threadContextp(kSpare);
  }
  void enter() { Verilated::threadContextp(this); }
};

class Shim final : public sc_core::sc_module, public Model {
 public:
  Shim(const sc_core::sc_module_name& name, const char* waves, uint64_t seed)
      : sc_module(name), context_(seed), waves_path_(waves == nullptr ? "" : waves) {
    core_.clk_i(clock_);
    core_.rst_ni(out_of_reset_);
#define BIND(Type, name) core_.name##_i(name##_.signal);
    TILERY_LAUNCH_PINS(BIND)
    TILERY_INPUT_PINS(BIND)
#undef BIND
#define BIND(Type, name) core_.name##_o(name##_);
    TILERY_OUTPUT_PINS(BIND)
#undef BIND
    core_.trace_done_o(unread_done_);

    SC_METHOD(on_clock);
    sensitive << clock_;
    dont_initialize();
    SC_METHOD(on_inputs_settled);
    sensitive << inputs_settled_;
    dont_initialize();
  }

  ~Shim() override {
    context_.enter();
#if VM_TRACE
    if (waves_) waves_->close();
#endif
  }

#define WRITE(Type, name) name##_.write(pins.name);
  void hold(const LaunchPins& pins) override { TILERY_LAUNCH_PINS(WRITE) }

  const sc_core::sc_event& clock(const Inputs& pins, uint64_t begin, uint64_t period) override {
    context_.enter();
    begin_ = begin;
    period_ = period;
    out_of_reset_.write(!pins.reset);
    TILERY_INPUT_PINS(WRITE)
    clock_.write(false);
    return edge_settled_;
  }
#undef WRITE

  const char* sample(Outputs& pins) override {
#define READ(Type, name) unpack(name##_.read(), pins.name);
    TILERY_OUTPUT_PINS(READ)
#undef READ
    if (!std::exchange(is_powered_on_, true)) clear_memories();
    dump(begin_ + period_);
    if (stop_reason.empty()) return nullptr;
    stopped_by_ = std::exchange(stop_reason, {});
    return stopped_by_.c_str();
  }

  Bank bank(const char* path) const override {
    const std::string name = std::string(core_.name()) + ".tilery_core." + path;
    const VerilatedScope* scope = context_.scopeFind(name.c_str());
    const VerilatedVar* words = scope == nullptr ? nullptr : scope->varFind("words");
    if (words == nullptr) return {};
    return {static_cast<const std::byte*>(words->datap()), words->entSize()};
  }

 private:
  using SC_CURRENT_USER_MODULE = Shim;

  // Not before the first reset is over: until then, random registers may write anything.
  void clear_memories() {
    for (const auto& [name, scope] : *context_.scopeNameMap()) {
      const VerilatedVar* words = scope->varFind("words");
      if (words != nullptr) std::memset(words->datap(), 0, words->totalSize());
    }
  }

  // The core evaluates in the same delta cycle as this, so only the next one sees the result.
  void on_clock() {
    if (clock_.read()) {
      check_outputs_stood();
      edge_settled_.notify(sc_core::SC_ZERO_TIME);
    } else if (VM_TRACE != 0) {
      inputs_settled_.notify(sc_core::SC_ZERO_TIME);
    } else {
      clock_.write(true);
    }
  }

  void on_inputs_settled() {
    check_outputs_stood();
    dump(begin_ + period_ / 2);
    clock_.write(true);
  }

  // A cycle's inputs are chosen after its outputs are read, so such a change would go unseen.
  void check_outputs_stood() {
    if (!out_of_reset_.read()) return;
#define CHECK(Type, name) \
  if (name##_.event()) stop_reason = #name "_o depends combinationally on an input";
    TILERY_OUTPUT_PINS(CHECK)
#undef CHECK
  }

  void dump([[maybe_unused]] uint64_t time) {
#if VM_TRACE
    if (!waves_) {  // not before now, as Verilator wants elaboration done
      waves_ = std::make_unique<VerilatedFstC>();
      core_.trace(waves_.get(), 99);
      waves_->open(waves_path_.c_str());
      if (!waves_->isOpen()) stop_reason = "cannot write the waves '" + waves_path_ + "'";
    }
    last_dump_ = std::max(time, last_dump_ + 1);
    if (waves_->isOpen()) waves_->dump(last_dump_);
#endif
  }

  Context context_;
  sc_core::sc_signal<bool, sc_core::SC_UNCHECKED_WRITERS> clock_{"clock", true};
  sc_core::sc_signal<bool, sc_core::SC_UNCHECKED_WRITERS> out_of_reset_;
#define DECLARE(Type, name) Driver<decltype(Vtilery_core::name##_i)> name##_;
  TILERY_LAUNCH_PINS(DECLARE)
  TILERY_INPUT_PINS(DECLARE)
#undef DECLARE
#define DECLARE(Type, name) SignalFor<decltype(Vtilery_core::name##_o)> name##_;
  TILERY_OUTPUT_PINS(DECLARE)
#undef DECLARE
  SignalFor<decltype(Vtilery_core::trace_done_o)> unread_done_;
  Vtilery_core core_{"core"};

  sc_core::sc_event inputs_settled_;
  sc_core::sc_event edge_settled_;
  bool is_powered_on_ = false;
  std::string stopped_by_;
  std::string waves_path_;
  uint64_t begin_ = 0;
  uint64_t period_ = 0;
#if VM_TRACE
  std::unique_ptr<VerilatedFstC> waves_;
  uint64_t last_dump_ = 0;
#endif
};

std::string located(const char* file, int line, const std::string& what) {
  if (file == nullptr || *file == '\0') return what;
  return what + " at " + file + ":" + std::to_string(line);
}

/// The first reason in a cycle stands: the others may only follow from it.
void stop(const char* file, int line, const std::string& what) {
  if (stop_reason.empty()) stop_reason = located(file, line, what);
}

}  // namespace

// Verilator names a failed assertion only in what it prints.
int print(const char* format, ...) {
  va_list arguments;
  va_start(arguments, format);
  char* characters = nullptr;
  const int length = vasprintf(&characters, format, arguments);
  va_end(arguments);
  if (length < 0) return length;
  const std::unique_ptr<char, decltype(&std::free)> owner(characters, std::free);

  const std::string_view text = characters;
  constexpr std::string_view kCore = ".tilery_core.";
  const size_t core = text.find(kCore, text.find("Assertion failed in "));
  if (core == std::string_view::npos) return std::fputs(characters, stdout);
  const std::string_view path = text.substr(core + kCore.size());
  failed_assertion = path.substr(0, path.find_first_of(":\n"));
  return length;
}

extern "C" [[gnu::visibility("default")]] Model* tilery_make_model(const char* waves,
                                                                   uint64_t seed) {
  return new Shim("rtl", waves, seed);
}

}  // namespace tilery::rtl

// Verilator's own versions of these end the process.

void vl_finish(const char* file, int line, const char* /*scope*/) {
  tilery::rtl::stop(file, line, "$finish");
}

void vl_stop(const char* file, int line, const char* /*scope*/) {
  const std::string name = std::exchange(tilery::rtl::failed_assertion, {});
  tilery::rtl::stop(file, line, name.empty() ? "$stop" : "the assertion " + name + " failed");
}

// It cannot return, as the model would go on looping on logic that does not settle.
void vl_fatal(const char* file, int line, const char* /*scope*/, const char* message) {
  throw std::runtime_error(tilery::rtl::located(file, line, message));
}
