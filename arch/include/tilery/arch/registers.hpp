// What the host sees of the chip: registers, commands, faults and counters, each defined once.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>

namespace tilery::arch {

// clang-format off

// name, byte offset, access, meaning. Every register is 64 bits.
#define TILERY_REGISTERS(X) \
  X(identity,         0x000, "r",  "The bytes `TILERY` in bits 16-63 and the instruction set's version in bits 0-15.") \
  X(core_count,       0x008, "r",  "Cores on each chip.") \
  X(dram_capacity,    0x010, "r",  "Bytes on each chip.") \
  X(reset,            0x018, "w",  "Writing 1 abandons all work and clears the ring, the fault and the interrupts. Memory and counters keep their contents.") \
  X(ring_base,        0x020, "rw", "Host address of the command ring.") \
  X(ring_entries,     0x028, "rw", "Commands the ring holds.") \
  X(doorbell,         0x030, "rw", "Commands submitted since reset. Command `n` is entry `n % ring_entries`.") \
  X(completed,        0x038, "r",  "Commands finished since reset. They run one at a time, in order.") \
  X(interrupt_status, 0x040, "rw", "Bit 0: a command that asked for an interrupt finished. Bit 1: a fault. Writing 1 clears a bit.") \
  X(interrupt_enable, 0x048, "rw", "Which status bits raise the interrupt.") \
  X(watchdog,         0x050, "rw", "A launch that runs for more cycles than this faults; 0 for no limit.") \
  X(last_mark,        0x058, "r",  "One more than the slot of the running launch's latest `mark`; 0 before the first.") \
  X(chip_count,       0x060, "r",  "Chips behind this bus; 1 for a chip alone.") \
  X(shared_sram_size, 0x070, "r",  "Bytes on each chip.") \
  X(fault_code,       0x080, "r",  "The first fault, or 0. Nothing runs from then until a reset; command `completed` caused it.") \
  X(fault_site,       0x088, "r",  "The instruction at fault, as a site.") \
  X(fault_value,      0x090, "r",  "Depends on the fault.") \
  X(fault_other_site, 0x098, "r",  "For a race, the earlier instruction.")

// name, code, meaning, what fault_value holds
#define TILERY_FAULTS(X) \
  X(none,                0,  "no fault", "") \
  X(bad_command,         1,  "the command is malformed", "its kind") \
  X(bad_host_address,    2,  "a host address is not mapped", "the address") \
  X(illegal_instruction, 3,  "the words are not an instruction", "the header word") \
  X(bad_operand,         4,  "an operand is out of range or does not suit this chip", "its slot") \
  X(bad_loop,            5,  "loops nest too deeply, run past the code or do not match their `end`", "the loop's length") \
  X(global_bounds,       6,  "a global address is outside every memory", "the address") \
  X(local_bounds,        7,  "a local address is outside the scratchpad or the accumulators", "the address") \
  X(misaligned,          8,  "an address is not a multiple of its element's size", "the address") \
  X(index_bounds,        9,  "an index is out of range", "the index") \
  X(integer_overflow,    10, "an integer does not fit in 32 bits", "") \
  X(divide_by_zero,      11, "an integer was divided by zero", "") \
  X(semaphore_overflow,  12, "a semaphore counted past its limit", "the semaphore") \
  X(race,                13, "two instructions touch the same byte, one writing, with no semaphore between them", "the address") \
  X(deadlock,            14, "every unfinished engine waits on a semaphore", "") \
  X(watchdog,            15, "the launch ran past the watchdog's limit", "the limit")

// name, meaning. Counters only rise. Those of engines, ports, banks and channels are summed over
// all of their kind. Cycles are of the core clock.
#define TILERY_COUNTERS(X) \
  X(cycles,                 "Time since power-on.") \
  X(instructions,           "Instructions the sequencers ran.") \
  X(sequencer_busy,         "Cycles spent decoding words.") \
  X(sequencer_stall,        "Cycles waiting for a full engine queue or a `read`.") \
  X(fetch_stall,            "Cycles waiting for instruction words.") \
  X(load_busy,              "Cycles with a load under way.") \
  X(load_stall,             "Cycles with nothing under way and the next instruction waiting on a semaphore.") \
  X(store_busy,             "As for loads.") \
  X(store_stall,            "As for loads.") \
  X(matrix_busy,            "Cycles loading weights or streaming rows.") \
  X(matrix_stall,           "As for loads.") \
  X(matrix_macs,            "Multiply-adds asked of the arrays.") \
  X(vector_busy,            "Cycles with a vector instruction under way.") \
  X(vector_stall,           "As for loads.") \
  X(vector_lane_ops,        "Lane operations on real points.") \
  X(scratchpad_busy,        "Cycles the transfer ports moved data.") \
  X(scratchpad_stall,       "Cycles transfers queued for a transfer port.") \
  X(scratchpad_bytes,       "Bytes read or written by all engines.") \
  X(accumulator_bytes,      "Bytes read or written.") \
  X(network_in_busy,        "Cycles the cores' ports received data.") \
  X(network_out_busy,       "Cycles the cores' ports sent data.") \
  X(network_stall,          "Cycles requests queued for a port.") \
  X(network_bytes,          "Bytes carried, both ways.") \
  X(shared_sram_busy,       "Cycles the banks moved data.") \
  X(shared_sram_stall,      "Cycles requests queued for a bank.") \
  X(shared_sram_bytes,      "Bytes read or written.") \
  X(dram_busy,              "Cycles the channels' pins moved data.") \
  X(dram_stall,             "Cycles requests waited for a bank, a refresh or the pins.") \
  X(dram_read_bytes,        "Bytes across the pins, in whole bursts.") \
  X(dram_write_bytes,       "Bytes across the pins, in whole bursts.") \
  X(dram_row_hits,          "Requests to an open row.") \
  X(dram_row_misses,        "Requests that opened a row.") \
  X(host_link_busy,         "Cycles the link moved data.") \
  X(host_link_stall,        "Cycles transfers waited for device memory.") \
  X(host_link_bytes,        "Bytes copied, both ways.") \
  X(link_busy,              "Cycles the links to other chips sent data.") \
  X(link_stall,             "Cycles requests queued for such a link.") \
  X(link_bytes,             "Bytes sent to other chips.") \
  X(drawn_indices,          "Indices made up because timing-only mode has no data.") \
  X(bank_stall,             "Cycles the engines waited for a section of the scratchpad or the accumulators.") \
  X(network_hop_bytes,      "Bytes carried by the links of a mesh, summed over the links.") \
  X(link_forwarded_bytes,   "Bytes that a chip or a switch passed on, once for each hop after the first.")

// clang-format on

enum class Register : uint32_t {
#define X(name, offset, access, meaning) name = offset,
  TILERY_REGISTERS(X)
#undef X
};

enum class FaultCode : uint8_t {
#define X(name, code, meaning, value) name = code,
  TILERY_FAULTS(X)
#undef X
};

enum class Counter : uint8_t {
#define X(name, meaning) name,
  TILERY_COUNTERS(X)
#undef X
};

inline constexpr std::array kCounterNames = {
#define X(name, meaning) #name,
    TILERY_COUNTERS(X)
#undef X
};

/// Every counter at one moment; also the layout of a record in a profile.
struct Counters {
  std::array<int64_t, kCounterNames.size()> values{};

  int64_t& operator[](Counter counter) { return values[static_cast<size_t>(counter)]; }
  int64_t operator[](Counter counter) const { return values[static_cast<size_t>(counter)]; }
  Counters& operator+=(const Counters& other) {
    for (size_t i = 0; i < values.size(); ++i) values[i] += other.values[i];
    return *this;
  }
  Counters operator-(const Counters& earlier) const {
    Counters change = *this;
    for (size_t i = 0; i < values.size(); ++i) change.values[i] -= earlier.values[i];
    return change;
  }
  bool operator==(const Counters&) const = default;
};

inline constexpr uint64_t kIdentityTag = 0x54494c455259;  // "TILERY"
inline constexpr uint64_t kInterruptDone = 1;
inline constexpr uint64_t kInterruptFault = 2;

/// Counter `i` is read at `kCounterWindow + 8 * i`.
inline constexpr uint32_t kCounterWindow = 0x1000;

/// An instruction's place: its core, the unit holding it, and its word offset in that core's code.
/// With several chips, cores are counted on from one chip to the next.
struct Site {
  static constexpr int kSequencer = 4;  ///< units 0 to 3 are the engines
  static constexpr int kUnits = 5;
  static constexpr uint64_t kNone = ~uint64_t{0};  ///< packed: no instruction

  int core = 0;
  int unit = 0;
  int64_t word = 0;

  [[nodiscard]] constexpr uint64_t pack() const {
    return static_cast<uint64_t>(core) << 48 | static_cast<uint64_t>(unit) << 40 |
           static_cast<uint64_t>(word);
  }
  static constexpr Site unpack(uint64_t bits) {
    return {static_cast<int>(bits >> 48), static_cast<int>(bits >> 40 & 0xff),
            static_cast<int64_t>(bits & ((uint64_t{1} << 40) - 1))};
  }
  bool operator==(const Site&) const = default;
};

/// Two registers for each unit: the site of the instruction that is waiting on semaphores there (or
/// `Site::kNone`), then a bit for each semaphore it lacks. They explain a deadlock.
inline constexpr uint32_t kWaitWindow = 0x10000;
constexpr uint32_t wait_register(int core, int unit) {
  return kWaitWindow + 16 * static_cast<uint32_t>(core * Site::kUnits + unit);
}

/// An entry of the command ring.
struct Command {
  enum Kind : uint32_t {
    to_device = 1,  ///< copies `bytes` from `host` to `device`
    to_host = 2,    ///< copies `bytes` from `device` to `host`
    launch = 3,     ///< runs the cores of every working chip until all halt
  };
  static constexpr uint32_t kInterrupt = 1;  ///< flag: raise `kInterruptDone` on finishing
  /// Flag of a copy: it runs at once on each chip whose bit is set in `arguments[1]` and `[2]`.
  /// Their bytes lie `arguments[0]` apart on the host, and `device` names no chip.
  static constexpr uint32_t kSeveralChips = 1 << 8;
  /// Eight bits of a launch's flags, from this one: only the first so many chips work; 0 for all.
  static constexpr int kChipsShift = 16;

  uint32_t kind = 0;
  uint32_t flags = 0;
  /// Global address. For a launch, of a `CodeRange` for each core, which every chip reads from its
  /// own memory.
  uint64_t device = 0;
  /// Host address. For a launch, of the profile that `mark` writes, an array of `Counters`.
  uint64_t host = 0;
  /// For a launch, the size of the profile, which may be 0.
  uint64_t bytes = 0;
  /// For a launch, the first values of `r1` to `r3`. `r4` is the core's number; the rest are 0.
  std::array<uint64_t, 3> arguments{};
  /// Host address, or 0. Receives two `Counters`: from when the command processor turned to this
  /// command, before fetching it, and from when it finished.
  uint64_t counters = 0;
};
static_assert(sizeof(Command) == 64);
inline constexpr int kCoreNumberRegister = 4;

/// One core's code. A core with no words stays idle; running past the last is illegal.
struct CodeRange {
  uint64_t address = 0;
  uint64_t words = 0;
};

}  // namespace tilery::arch
