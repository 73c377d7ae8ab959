// What passes between the sequencer, the engines' queues and the semaphores.
package tilery_control_pkg;
  import tilery_isa_pkg::*;
  import tilery_chip_pkg::*;
  import tilery_core_pkg::*;

  // A word's place in this core's code.
  typedef logic [39:0] offset_t;
  typedef logic [Semaphores-1:0] semaphore_mask_t;

  // The low bits of an offset or of a word's address. They are enough to compare two that are no more
  // than twice the instruction buffer apart.
  localparam int RingWords = InstructionBufferSize / 8;
  typedef logic signed [$clog2(RingWords)+2:0] near_t;

  // What the decoder asks of the fetcher.
  typedef struct packed {
    near_t oldest;  // words before this are no longer needed
    near_t demand;  // words before this are being waited for
    offset_t stop;  // words from this on are not fetched
    logic restart;  // empty the buffer, and go on from `target`
    offset_t target;
    logic holds;  // fetch nothing: the rest may be nonsense
  } fetch_plan_t;

  // An operand word as it passes the decoder, its register added in.
  typedef struct packed {
    logic valid;
    logic [7:0] slot;
    logic [63:0] value;
  } operand_t;

  // The lane programs of the queued instructions, the running one and the one being decoded.
  localparam int ProgramWords = (QueueDepth + 2) * LaneProgramLength;
  typedef logic [index_bits(ProgramWords)-1:0] program_addr_t;

  // How far an operand reaches: the offsets in bytes of its least and its greatest element.
  typedef struct packed {
    far_addr_t below;
    far_addr_t above;
  } extent_t;

  // Whose extent each entry is, by the kind of instruction, in the order in which they are checked.
  localparam int Extents = VectorInputs + 1;
  localparam int VectorOut = 0, VectorIn = 1;
  localparam int MatmulA = 0, MatmulB = 1, MatmulOut = 2;
  localparam int MatmulAScales = 3, MatmulBScales = 4;  // whose extents follow from their operands'
  // `CopySlabs` is the global side of dimension 4, apart because the copy may prove to be indexed.
  localparam int CopyLocal = MatmulOut, CopyGlobal = 3, CopySlabs = 4;

  // An operand's bytes, and what to check of them. One that is misaligned is named by `lowest`.
  typedef struct packed {
    logic misaligned;
    logic bounded;
    logic is_global;
    logic may_reach_peers;  // it is a plain store's
    logic in_accumulators;
    far_addr_t lowest;
    far_addr_t highest;
  } span_t;
  localparam int CopyIndices = Extents, Spans = Extents + 1;

  typedef struct packed {
    logic has_work;  // else it only waits and signals
    logic drains;  // starts only after the earlier instructions have finished
    fault_t fault;  // raised in place of starting
  } verdict_t;

  // What a queue needs to know of an instruction, whatever its engine.
  typedef struct packed {
    logic is_checked;  // the checker will give its verdict; it is no `sync` or `mark`
    logic is_mark;
    semaphore_mask_t wait_mask;
    semaphore_mask_t signal_mask;
    logic takes_many;  // as in `claim_t`
    logic [15:0] take;
    logic [15:0] give;
    logic [1:0] scope;
    receivers_t target;  // of a signal; a mark has its slot in the low bits
    offset_t offset;
    logic [3:0] bad_slot;  // of a `sync`; 0 if none is bad
  } ticket_t;

  typedef struct packed {
    logic valid;
    logic sends;  // also needs the way out to the network
    logic takes_many;  // it is a `sync` that takes more than 1 from some semaphore
    logic [15:0] amount;  // not 0, unless the mask is
    semaphore_mask_t mask;
  } claim_t;

  typedef struct packed {
    logic [15:0] amount;
    semaphore_mask_t mask;
  } gift_t;

  // A queue, as the rest of the core sees it in this cycle.
  typedef struct packed {
    logic idle;
    logic stuck;  // idle, or nothing is under way and the next instruction lacks a semaphore
    logic started;
    logic retired;
    logic marks;
    logic sends;
    logic to_all;
    receivers_t target;
    offset_t next_offset;
    offset_t giver_offset;
    offset_t fault_offset;
    logic faults;
    fault_t fault;
  } queue_status_t;

  function automatic logic is_reduced(logic [2:0] reduce, logic [1:0] depth, logic across, int d);
    return reduce != ReductionNone && (d == 0 ? across : d >= 2 && d < 2 + int'(depth));
  endfunction

  // A bound of a copy, clipped to the tile.
  function automatic logic [27:0] clip(logic [39:0] bound, logic [27:0] size);
    if (bound[39]) return '0;
    return bound > 40'(size) ? size : bound[27:0];
  endfunction

  function automatic fault_t bad_operand(int slot);
    return {FaultBadOperand, 64'(slot)};
  endfunction

endpackage
