// What passes between the units of a core.
//
// Every engine has the same handshake with its queue:
//   ready_o  it can take an instruction in this cycle; depends on its state alone
//   start_i  it takes `task_i`, which is valid in this cycle only. Only while `ready_o`.
//   done_o   this is the last cycle of its oldest instruction: all that it writes can be read from
//            the next cycle on. Once for each instruction, in order, and after its `start_i`.
// An engine starts only instructions that passed the checker and have no size of 0. The copy engines
// are given their tasks earlier, by the checker, but touch no memory for one until it starts.
//
// A value that nothing uses is often `'x`: a simulation can then skip the logic, and synthesis adds none.
package tilery_core_pkg;
  import tilery_isa_pkg::*;
  import tilery_chip_pkg::*;

  function automatic int lesser(int a, int b);
    return a < b ? a : b;
  endfunction

  function automatic int greater(int a, int b);
    return a > b ? a : b;
  endfunction

  // Bits that number `count` things; at least one.
  function automatic int index_bits(int count);
    return greater($clog2(count), 1);
  endfunction

  function automatic logic is_in_memory(logic [3:0] element_type);
    return element_type != TypeIndex && element_type < TypeFp4;
  endfunction

  // The base 2 logarithm of the bytes of an fp4 type that share a scale.
  function automatic logic [2:0] block_shift(logic [3:0] element_type);
    return element_type == TypeNvfp4 ? 3'd3 : 3'd4;
  endfunction

  // The base 2 logarithm of an element's bytes.
  function automatic logic [1:0] element_shift(logic [3:0] element_type);
    case (element_type)
      TypeBf16, TypeFp16, TypeInt16: return 2'd1;
      TypeInt8, TypeUint8, TypeFp8, TypeFp8E5m2, TypeFp4, TypeNvfp4: return 2'd0;
      default: return 2'd2;
    endcase
  endfunction

  // Local memories

  localparam int ResultColumns = MatrixCount * MatrixColumns;

  // A byte's offset within the scratchpad, or within the accumulators.
  typedef logic [31:0] local_addr_t;

  // Byte 0 of a port's data is the one addressed, at any alignment. What a read asks for comes in
  // the next cycle, for that cycle only, and includes the writes of the cycle it asked in.
  typedef logic [8*ScratchpadWidth-1:0] scratchpad_data_t;
  typedef logic [8*AccumulatorWidth-1:0] accumulator_data_t;

  typedef struct packed {
    logic valid;
    local_addr_t addr;
  } local_read_t;

  typedef struct packed {
    logic valid;
    local_addr_t addr;
    logic [ScratchpadWidth-1:0] mask;
    scratchpad_data_t data;
  } scratchpad_write_t;

  typedef struct packed {
    logic valid;
    local_addr_t addr;
    logic [AccumulatorWidth-1:0] mask;
    accumulator_data_t data;
  } accumulator_write_t;

  // A section is a range of addresses that serves one read and one write a cycle.
  typedef logic [MaxSections-1:0] sections_t;

  // Those that hold the `bytes` from an access's address on.
  function automatic sections_t sections_of(local_read_t access, int bytes, int section_size);
    local_addr_t first = (access.addr / section_size) % MaxSections;
    sections_t sections = '0;
    for (int ahead = 0; ahead * section_size < section_size + bytes - 1; ahead++) begin
      if (access.valid && int'(access.addr % section_size) > ahead * section_size - bytes) begin
        sections |= sections_t'(1) << ahead << first;
      end
    end
    return sections;
  endfunction

  function automatic sections_t scratchpad_sections(local_read_t access);
    return sections_of(access, ScratchpadWidth, ScratchpadSectionSize);
  endfunction

  // The AXI4 master. Bursts are INCR at the full width and stay within one aligned block of
  // `RequestSize`. The core always takes R and B, so whoever asks must have room for the answer.

  localparam int SlotBits = index_bits(RequestsInFlight);

  typedef logic [48:0] global_addr_t;
  typedef logic [8*PortWidth-1:0] port_data_t;

  typedef enum logic [1:0] {
    ReaderFetch,
    ReaderSequencer,
    ReaderLoad,
    ReaderStore
  } reader_e;

  // Answers to one ID come in order; those to different IDs may pass and interleave.
  typedef struct packed {
    logic [1:0] reader;
    logic [SlotBits-1:0] slot;
  } read_id_t;

  // `bytes` gives the burst's length, and travels as the user signal so that memory can move less
  // than whole beats. The other bytes of the first and last beats are undefined.
  typedef struct packed {
    global_addr_t addr;
    logic [12:0] bytes;
  } burst_t;

  typedef struct packed {
    read_id_t id;
    burst_t burst;
  } read_request_t;

  typedef struct packed {
    logic valid;
    logic last;
    read_id_t id;
    port_data_t data;
  } read_beat_t;

  // All writes have one ID, so they take effect and are answered in order. A read may pass a write
  // that has not been answered.
  typedef struct packed {
    logic last;
    logic [PortWidth-1:0] strobes;
    port_data_t data;
  } write_beat_t;

  // The cores that a signal or a store goes to: `core`, and every `stride`th after it up to `last`.
  typedef struct packed {
    logic [9:0] stride;
    logic [9:0] last;
    logic [9:0] core;
  } receivers_t;

  // Faults

  typedef struct packed {
    logic [7:0] code;  // a `fault_e`
    logic [63:0] value;
  } fault_t;

  // The rest of the chip, tied at the core's pins so that one core fits any number of neighbours.
  typedef struct packed {
    logic [10:0] core_count;
    logic [40:0] dram_size;
    logic [40:0] shared_sram_size;
  } surroundings_t;

  // Holds any address that an instruction's fields can add up to.
  typedef logic signed [75:0] far_addr_t;

  function automatic fault_t address_fault(logic [7:0] code, far_addr_t addr);
    logic fits = addr[75:63] == '0 || addr[75:63] == '1;
    return {code, fits ? addr[63:0] : {addr[75], {63{~addr[75]}}}};
  endfunction

  // Of the bytes from `lowest` to `highest`, names the first if it is outside, otherwise the last.
  function automatic fault_t check_within(logic [7:0] code, far_addr_t lowest, far_addr_t highest,
                                          far_addr_t base, far_addr_t size);
    if (lowest < base || lowest >= base + size) return address_fault(code, lowest);
    if (highest >= base + size) return address_fault(code, highest);
    return '0;
  endfunction

  function automatic fault_t check_global(far_addr_t lowest, far_addr_t highest,
                                          logic [40:0] dram_size, logic [40:0] shared_sram_size);
    far_addr_t dram_end = far_addr_t'({dram_size});
    far_addr_t sram_end = far_addr_t'(SharedSramBase) + far_addr_t'({shared_sram_size});
    logic in_sram = lowest >= far_addr_t'(SharedSramBase);
    logic starts_outside = in_sram ? lowest >= sram_end : lowest < 0 || lowest >= dram_end;
    logic ends_outside = in_sram ? highest >= sram_end : highest >= dram_end;
    if (starts_outside) return address_fault(FaultGlobalBounds, lowest);
    return ends_outside ? address_fault(FaultGlobalBounds, highest) : '0;
  endfunction

  // Instructions as the engines receive them. The matrix engine takes a plain `matmul_t`.

  // A copy, with what the checker worked out on the way. Unless `any_inside`, the fields after that are
  // not valid, but for a load's `local_first`. If it is indexed, global addresses are those at index
  // 0, and the engine checks each index.
  typedef struct packed {
    logic [3:0] type_;
    logic [Dims-1:0][27:0] size;
    logic [Dims-1:0][39:0] global_stride;
    logic [Dims-1:0][27:0] local_stride;
    logic [31:0] fill;
    logic add;
    logic indexed;
    logic [30:0] index_limit;
    receivers_t receivers;
    logic any_inside;
    logic [Dims-1:0][27:0] first;  // the elements inside `begin` and `end`, clipped to the tile
    logic [Dims-1:0][27:0] last;  // one past
    logic [30:0] indices;  // the address of the first that is inside
    local_addr_t local_first;  // of a store's element `first`, or a load's element 0
    global_addr_t global_first;  // of element `first`; wraps, as do sums with it
    far_addr_t global_lowest;  // the least and the greatest byte that is inside
    far_addr_t global_highest;
  } copy_task_t;

  localparam int StepBits = $clog2(LaneProgramLength + 1);

  typedef struct packed {
    vector_t op;
    logic [StepBits-1:0] steps;
  } vector_task_t;

  // A core keeps the counters from 1 to `CounterAccumulatorBytes`, and then `CounterBankStall`.
  localparam int CoreCounters = CounterAccumulatorBytes + 1;

  // What an engine adds to the counters in this cycle.
  typedef struct packed {
    logic busy;
    logic awaits_bank;
    logic [31:0] operations;  // multiply-adds, or lane operations
    logic [31:0] scratchpad_bytes;
    logic [31:0] accumulator_bytes;
  } activity_t;

endpackage
