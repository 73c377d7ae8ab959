#include "tilery/arch/systemverilog.hpp"

#include <fmt/core.h>

#include <cctype>
#include <map>
#include <vector>

#include "tilery/arch/arithmetic.hpp"
#include "tilery/arch/arithmetic_tables.hpp"
#include "tilery/arch/isa.hpp"
#include "tilery/arch/registers.hpp"

namespace tilery::arch {
namespace {

using Choices = std::vector<Choice>;

std::string camel_case(std::string_view name) {
  std::string text;
  for (size_t i = 0; i < name.size(); ++i) {
    if (name[i] == '_') continue;
    text += i == 0 || name[i - 1] == '_' ? static_cast<char>(std::toupper(name[i])) : name[i];
  }
  return text;
}

/// A name that SystemVerilog reserves takes an underscore.
std::string member(std::string_view name) {
  constexpr std::array<std::string_view, 7> kReserved = {"begin", "end",  "global", "local",
                                                         "reg",   "type", "wait"};
  return fmt::format("{}{}", name, std::ranges::count(kReserved, name) > 0 ? "_" : "");
}

std::string number(std::string_view name, int64_t value) {
  return fmt::format("  localparam int {} = {};\n", camel_case(name), value);
}

std::string bits(std::string_view name, int width, uint64_t value) {
  return fmt::format("  localparam logic [{}:0] {} = {}'h{:x};\n", width - 1, camel_case(name),
                     width, value);
}

/// Packed, so from the last entry down: a function that Verilator does not inline can read no
/// other.
std::string table(std::string_view name, std::span<const uint32_t> values) {
  std::string text =
      fmt::format("  localparam logic [{}:0][31:0] {} = {{", values.size() - 1, camel_case(name));
  for (size_t i = 0; i < values.size(); ++i) {
    text += fmt::format("{}{}32'h{:08x}", i == 0 ? "" : ",", i % 6 == 0 ? "\n    " : " ",
                        values[values.size() - 1 - i]);
  }
  return text + "\n  };\n";
}

std::string enumeration(std::string_view name, int width, std::span<const Choice> choices) {
  std::string text = fmt::format("\n  typedef enum logic [{}:0] {{\n", width - 1);
  for (const Choice& choice : choices) {
    text += fmt::format("    {}{} = {}'d{}{}\n", camel_case(name), camel_case(choice.name), width,
                        choice.code, &choice == &choices.back() ? "" : ",");
  }
  return text + fmt::format("  }} {}_e;\n", name);
}

struct WordPart {
  std::string_view name;
  int low;
  int bits;
};

/// The bits that no part names become `reserved`.
std::string word(std::string_view name, std::initializer_list<WordPart> parts) {
  std::string members;
  int next = 0;
  const auto add = [&](const std::string& part, int end) {
    if (end > next) members.insert(0, fmt::format("    logic [{}:0] {};\n", end - next - 1, part));
    next = end;
  };
  for (const WordPart& part : parts) {
    add("reserved", part.low);
    add(member(part.name), part.low + part.bits);
  }
  add("reserved", 64);
  return fmt::format("\n  typedef struct packed {{\n{}  }} {}_word_t;\n", members, name);
}

/// A structure of the fields, their slots, and functions that fill it as words are decoded.
std::string fields(const std::string& name, std::span<const SlotInfo> slots) {
  std::string members;
  std::string numbers;
  std::string defaults;
  std::string cases;
  for (size_t i = 0; i < slots.size(); ++i) {
    const SlotInfo& slot = slots[i];
    const std::string entry =
        member(slot.field) + (slot.entry < 0 ? "" : fmt::format("[{}]", slot.entry));
    if (slot.entry <= 0) {
      members +=
          fmt::format("    logic {}[{}:0] {};{}\n",
                      slot.entry < 0 ? "" : fmt::format("[{}:0]", slot.entries - 1), slot.bits - 1,
                      member(slot.field), slot.is_signed ? "  // signed" : "");
      numbers += number(fmt::format("{}_{}_slot", name, slot.field), static_cast<int64_t>(i));
    }
    if (slot.initial != 0) {
      defaults += fmt::format("    fields.{} = {}'d{};\n", entry, slot.bits, slot.initial);
    }
    cases += fmt::format("      8'd{}: fields.{} = value[{}:0];\n", i, entry, slot.bits - 1);
  }
  return fmt::format(R"(
  typedef struct packed {{
{1}  }} {0}_t;
{2}
  function automatic {0}_t {0}_defaults();
    {0}_t fields = '0;
{3}    return fields;
  endfunction

  function automatic {0}_t {0}_with({0}_t given, logic [7:0] slot, logic [63:0] value);
    {0}_t fields = given;
    case (slot)
{4}      default: ;
    endcase
    return fields;
  endfunction
)",
                     name, members, numbers, defaults, cases);
}

std::string function(std::string_view signature, std::string_view selector,
                     const std::string& cases) {
  return fmt::format(
      "\n  function automatic {};\n    case ({})\n{}      default: return '0;\n    endcase\n"
      "  endfunction\n",
      signature, selector, cases);
}

std::string range_test(const SlotInfo& slot) {
  if (slot.bits == 64) return "1'b1";
  if (!slot.is_signed) return fmt::format("value[63:{}] == '0", slot.bits);
  return fmt::format("value[63:{0}] == '0 || value[63:{0}] == '1", slot.bits - 1);
}

std::string decoding() {
  std::string known;
  std::string counts;
  std::map<std::string, std::string> slots_by_test;
  for (const OpcodeInfo& info : opcodes()) {
    const std::string opcode = "Opcode" + camel_case(info.name);
    known += fmt::format("      {}: return 1'b1;\n", opcode);
    counts += fmt::format("      {}: return 8'd{};\n", opcode, info.slots.size());
    for (size_t i = 0; i < info.slots.size(); ++i) {
      std::string& labels = slots_by_test[range_test(info.slots[i])];
      labels += fmt::format("{}      {{{}, 8'd{}}}", labels.empty() ? "" : ",\n", opcode, i);
    }
  }
  std::string ranges;
  for (const auto& [test, labels] : slots_by_test) {
    ranges += fmt::format("{}: return {};\n", labels, test);
  }
  std::string cycles;
  std::string operands;
  for (const LaneOpInfo& op : lane_ops()) {
    cycles += fmt::format("      LaneOp{}: return 8'd{};\n", camel_case(op.name), op.cycles);
    operands += fmt::format("      LaneOp{}: return 2'd{};\n", camel_case(op.name), op.operands);
  }
  return function("logic is_opcode(logic [7:0] opcode)", "opcode", known) +
         function("logic [7:0] slot_count(logic [7:0] opcode)", "opcode", counts) +
         function("logic slot_holds(logic [7:0] opcode, logic [7:0] slot, logic [63:0] value)",
                  "{opcode, slot}", ranges) +
         function("logic [7:0] lane_op_cycles(logic [7:0] op)", "op", cycles) +
         function("logic [1:0] lane_op_operands(logic [7:0] op)", "op", operands);
}

std::string limits() {
  return number("scalar_registers", kScalarRegisters) +
         number("core_number_register", kCoreNumberRegister) + number("semaphores", kSemaphores) +
         number("semaphore_max", kSemaphoreMax) + number("loop_depth", kLoopDepth) +
         number("engines", kEngines) + number("sequencer_unit", Site::kSequencer) +
         number("dims", kDims) + number("matmul_dims", kMatmulDims) +
         number("vector_inputs", kVectorInputs) + number("lane_registers", kLaneRegisters) +
         number("lane_program_length", kLaneProgramLength) +
         number("lane_ops", std::ssize(lane_ops())) +
         bits("shared_sram_base", 64, kSharedSramBase) +
         bits("peer_scratchpad_base", 64, kPeerScratchpadBase) +
         bits("accumulator_base", 32, kAccumulatorBase);
}

std::string enumerations() {
#define X(name, code, ...) {#name, code},
  const std::string coded = enumeration("opcode", 8, Choices{TILERY_OPCODES(X)}) +
                            enumeration("lane_op", 8, Choices{TILERY_LANE_OPS(X)}) +
                            enumeration("fault", 8, Choices{TILERY_FAULTS(X)});
#undef X
  std::string counters = "\n";
  for (size_t i = 0; i < kCounterNames.size(); ++i) {
    counters += number(fmt::format("counter_{}", kCounterNames[i]), static_cast<int64_t>(i));
  }
  return coded + counters + enumeration("type", 4, field_choices("type")) +
         enumeration("scalar_op", 4, field_choices("op")) +
         enumeration("engine", 2, field_choices("engine")) +
         enumeration("scope", 2, field_choices("scope")) +
         enumeration("reduction", 3, field_choices("reduce"));
}

std::string instructions() {
#define X(name, low, bits, meaning) {#name, low, bits},
  std::string text = word("header", {TILERY_HEADER_PARTS(X)}) +
                     word("operand", {TILERY_OPERAND_PARTS(X)}) +
                     word("step", {TILERY_STEP_PARTS(X)});
#undef X
  for (const OpcodeInfo& info : opcodes()) {
    // `end` acts on each operand as it passes, and `store` has the fields of `load`.
    if (info.slots.empty() || info.opcode == Opcode::end || info.opcode == Opcode::store) continue;
    text += fields(std::string(info.opcode == Opcode::load ? "copy" : info.name), info.slots);
  }
  return text + decoding();
}

std::string function_tables() {
  namespace b = binary32;
  auto squares = b::kRsqrtTable;
  for (uint32_t& entry : squares) entry = b::mul(entry, entry);
  return "\n" + number("exp2_index_bits", b::kExp2IndexBits) +
         bits("exp2_least", 32, b::kExp2Least) + bits("exp2_greatest", 32, b::kExp2Greatest) +
         table("exp2_series", b::kExp2Series) + number("recip_index_bits", b::kRecipIndexBits) +
         number("log2_split", b::kLog2Split) + table("log2_series", b::kLog2Series) +
         number("rsqrt_index_bits", b::kRsqrtIndexBits) + table("rsqrt_series", b::kRsqrtSeries) +
         table("exp2_table", b::kExp2Table) + table("recip_table", b::kRecipTable) +
         table("log2_table", b::kLog2Table) + table("rsqrt_table", b::kRsqrtTable) +
         table("rsqrt_square_table", squares);
}

/// Generated packages list every definition, whether or not the core needs it.
std::string package(std::string_view name, std::string_view source, const std::string& body) {
  return fmt::format(
      "// Generated from {}.\n/* verilator lint_off UNUSEDPARAM */\n"
      "/* verilator lint_off UNUSEDSIGNAL */\npackage {};\n\n{}\nendpackage\n"
      "/* verilator lint_on UNUSEDSIGNAL */\n/* verilator lint_on UNUSEDPARAM */\n",
      source, name, body);
}

}  // namespace

std::string systemverilog_isa_package() {
  return package("tilery_isa_pkg", "isa_definition.hpp, registers.hpp and arithmetic_tables.hpp",
                 limits() + enumerations() + instructions() + function_tables());
}

std::string systemverilog_chip_package(const ChipSpec& chip) {
  const ChipSpec::Core& core = chip.core;
  uint64_t types = 0;
  for (int type = 0; type < kElementTypeCount; ++type) {
    if (chip.has_matrix_type(type)) types |= uint64_t{1} << type;
  }
  return package(
      "tilery_chip_pkg", "a chip file. Sizes and widths are in bytes",
      number("queue_depth", core.queue_depth) +
          number("instruction_buffer_size", core.instruction_buffer) +
          number("requests_in_flight", core.requests_in_flight) +
          number("matrix_count", core.matrix.count) + number("matrix_rows", core.matrix.rows) +
          number("matrix_columns", core.matrix.columns) + bits("matrix_types", 16, types) +
          number("lanes", core.vector.lanes) + number("accumulator_size", core.accumulators.size) +
          number("scratchpad_size", core.scratchpad.size) +
          number("scratchpad_width", chip.scratchpad_width()) +
          number("accumulator_width", chip.accumulator_width()) +
          number("scratchpad_section_size", chip.scratchpad_section()) +
          number("accumulator_section_size", chip.accumulator_section()) +
          number("max_sections", ChipSpec::kMaxSections) +
          number("port_width", chip.network.port_width) +
          number("request_size", chip.network.request_size));
}

}  // namespace tilery::arch
