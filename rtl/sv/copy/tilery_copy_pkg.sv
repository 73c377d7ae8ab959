// What passes between the parts of the load and store engines.
//
// A walker gives a tile's rows, and a cutter cuts them into pieces, one a cycle. Each piece holds a
// slot, and has at most one request. A cursor cuts each piece into words, which meet the scratchpad
// directly or through a transposer.
package tilery_copy_pkg;
  import tilery_chip_pkg::*;
  import tilery_core_pkg::*;

  localparam int TransferWidth = lesser(PortWidth, ScratchpadWidth);
  localparam int TransferBits = $clog2(TransferWidth);
  localparam int PortBits = $clog2(PortWidth);
  localparam int RequestBits = $clog2(RequestSize);
  localparam int LocalBits = $clog2(ScratchpadSize);

  // A slot keeps a request's beats as the bus carries them.
  localparam int SlotBeats = greater(RequestSize / PortWidth, 1);
  localparam int BufferDepth = RequestsInFlight * SlotBeats;

  // A strip has up to as many rows as a word has elements, of up to this many bytes.
  localparam int StripSize = greater(RequestSize, TransferWidth);
  localparam int StripBits = $clog2(StripSize);

  typedef logic [SlotBits-1:0] slot_t;
  typedef logic [index_bits(SlotBeats)-1:0] beat_t;
  typedef logic [index_bits(BufferDepth)-1:0] buffer_addr_t;
  typedef logic [LocalBits-1:0] place_t;  // in the scratchpad; sums wrap
  typedef logic [8*TransferWidth-1:0] word_data_t;
  typedef logic [TransferBits:0] word_bytes_t;
  typedef logic [29:0] row_bytes_t;

  // The cycle in which a piece took its slot. It only settles who goes first, so it may wrap.
  typedef logic [15:0] stamp_t;

  typedef enum logic [1:0] {
    ModeRuns,
    ModeTransposed,
    ModeElements
  } mode_e;

  typedef struct packed {
    logic [1:0] shift;
    place_t place;  // of the first element
    place_t step;  // bytes between columns
    word_bytes_t column_bytes;
    logic [StripBits-1:0] last_column;
    logic ends_copy;
    stamp_t stamp;
  } strip_t;

  typedef struct packed {
    logic [31:0] fill;  // repeated if an element is narrower
    logic adds;
    logic is_float;
    receivers_t receivers;
  } payload_t;

  // A row of a strip: `lead` bytes of fill, `data` bytes from `addr`, and `tail` bytes of fill.
  typedef struct packed {
    global_addr_t addr;
    row_bytes_t lead;
    row_bytes_t data;
    row_bytes_t tail;
    logic by_element;  // each is a request of its own
    global_addr_t element_step;
    logic [1:0] mode;
    logic starts_strip;
    logic ends_strip;
    logic [TransferBits-1:0] number;  // within the strip
    strip_t strip;
    payload_t payload;
  } row_t;

  // Where a byte is in a slot. Fill before a request wraps around.
  typedef logic [$bits(beat_t)+PortBits-1:0] in_slot_t;

  // Part of a row: fill up to `lead`, the request's bytes up to `data_end`, and fill up to `span`.
  typedef struct packed {
    logic [1:0] mode;
    row_bytes_t lead;
    row_bytes_t data_end;
    row_bytes_t span;
    logic has_request;
    in_slot_t start;
    word_bytes_t first_word;  // the most bytes that it can have
    logic starts_row;
    logic starts_strip;
    logic ends_strip;
    logic [TransferBits-1:0] row;  // within the strip
    strip_t strip;  // unless it is transposed, a row is its own strip
  } piece_t;

  // A piece as it is offered to its engine.
  typedef struct packed {
    piece_t piece;
    burst_t request;
    payload_t payload;
  } cut_t;

  // What moves in one cycle. Its bytes from `data_begin` up to `data_end` are the request's.
  typedef struct packed {
    place_t place;  // in the scratchpad, or in the strip's row
    word_bytes_t bytes;
    word_bytes_t data_begin;
    word_bytes_t data_end;
    beat_t beat;
    logic [PortBits-1:0] offset;  // within the beat
    logic ends_piece;
  } word_t;

  // Elements in a transposer, from this one on along its row or down its column.
  typedef struct packed {
    logic valid;
    logic half;
    logic [1:0] shift;
    logic [TransferBits-1:0] row;
    logic [StripBits-1:0] column;
    word_bytes_t bytes;
  } line_t;

  // From another core.
  typedef struct packed {
    place_t place;
    logic [TransferWidth-1:0] strobes;
    word_data_t data;
  } inbound_word_t;

  // A bid for the transfer port.
  typedef struct packed {
    logic valid;
    place_t place;
    stamp_t stamp;
  } bid_t;

  function automatic slot_t slot_after(slot_t slot);
    return slot == slot_t'(RequestsInFlight - 1) ? '0 : slot + 1'b1;
  endfunction

  function automatic buffer_addr_t buffer_addr(slot_t slot, beat_t beat);
    return buffer_addr_t'(32'(slot) * SlotBeats + 32'(beat) % SlotBeats);
  endfunction

  function automatic logic [TransferWidth-1:0] first_bytes(word_bytes_t count);
    return ~({TransferWidth{1'b1}} << count);
  endfunction

endpackage
