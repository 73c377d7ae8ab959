// Developers' tool: writes the definitions in arch/ into the manual.
#include <iostream>
#include <map>

#include <fmt/core.h>

#include "chip/keys.hpp"
#include "tilery/arch/chip.hpp"
#include "tilery/arch/error.hpp"
#include "tilery/arch/files.hpp"
#include "tilery/arch/isa.hpp"
#include "tilery/arch/registers.hpp"
#include "tilery/arch/text.hpp"

namespace tilery::arch {
namespace {

template <class... Cells>
std::string row(const Cells&... cells) {
  return (std::string("|") + ... + fmt::format(" {} |", cells)) + "\n";
}

template <class... Titles>
std::string header(const Titles&... titles) {
  std::string rule = "|";
  for (size_t i = 0; i < sizeof...(titles); ++i) rule += "---|";
  return row(titles...) + rule + "\n";
}

std::string code(std::string_view text) { return fmt::format("`{}`", text); }

std::string field_table(std::span<const SlotInfo> slots) {
  std::string table = header("slot", "field", "bits", "default", "meaning");
  for (size_t slot = 0; slot < slots.size(); slot += slots[slot].entries) {
    const SlotInfo& field = slots[slot];
    const bool many = field.entry >= 0;
    table += row(many ? fmt::format("{}-{}", slot, slot + field.entries - 1) : std::to_string(slot),
                 many ? fmt::format("`{0}0` to `{0}{1}`", field.field, field.entries - 1)
                      : code(field.field),
                 fmt::format("{}{}", field.bits, field.is_signed ? ", signed" : ""), field.initial,
                 field.meaning);
  }
  return table;
}

std::string choice_table(std::string_view field) {
  std::string table = header("code", field, "meaning");
  for (const Choice& choice : field_choices(field)) {
    table += row(choice.code, code(choice.name), choice.meaning);
  }
  return table;
}

std::string key_table() {
  const Chip chips[] = {Chip::load("tiny"),       Chip::load("edge"), Chip::load("server"),
                        Chip::load("datacenter"), Chip::load("mesh"), Chip::load("tpu-v5e-like")};
  std::string table = header("key", "`tiny`", "`edge`", "`server`", "`datacenter`", "`mesh`",
                             "`tpu-v5e-like`", "range", "stamp", "meaning");
  for (const Key& key : chip_keys()) {
    const std::string range = key.most == 0 ? join(key.words)
                                            : format_quantity(key.least, key.unit) + " to " +
                                                  format_quantity(key.most, key.unit);
    table += row(code(key.name), key.get(chips[0].spec()), key.get(chips[1].spec()),
                 key.get(chips[2].spec()), key.get(chips[3].spec()), key.get(chips[4].spec()),
                 key.get(chips[5].spec()), range, key.in_stamp ? "yes" : "", key.meaning);
  }
  return table;
}

/// The manual's tables, by name.
std::map<std::string, std::string> markdown_tables() {
  std::map<std::string, std::string> tables = {{"chip keys", key_table()}};
  std::string& listed = tables["opcodes"] = header("code", "instruction", "effect");
  for (const OpcodeInfo& info : opcodes()) {
    listed +=
        row(fmt::format("{:#04x}", static_cast<int>(info.opcode)), code(info.name), info.effect);
    tables[fmt::format("{} fields", info.name)] = field_table(info.slots);
  }
  for (const char* field : {"type", "op", "engine", "scope", "reduce"}) {
    tables[fmt::format("{} values", field)] = choice_table(field);
  }
#define X(name, low, bits, meaning) +row(fmt::format("{}-{}", low, low + bits - 1), #name, meaning)
  tables["header word"] = header("bits", "header word", "meaning") TILERY_HEADER_PARTS(X);
  tables["operand word"] = header("bits", "operand word", "meaning") TILERY_OPERAND_PARTS(X);
  tables["step word"] = header("bits", "lane step", "meaning") TILERY_STEP_PARTS(X);
#undef X
#define X(name, number, operands, cycles, meaning) +row(number, code(#name), cycles, meaning)
  tables["lane operations"] = header("code", "operation", "cycles", "result") TILERY_LANE_OPS(X);
#undef X
#define X(name, offset, access, meaning) +row(#offset, code(#name), access, meaning)
  tables["registers"] = header("offset", "register", "access", "meaning") TILERY_REGISTERS(X);
#undef X
#define X(name, number, meaning, value) +row(number, code(#name), meaning, value)
  tables["faults"] = header("code", "fault", "cause", "`fault_value`") TILERY_FAULTS(X);
#undef X
#define X(name, meaning) +row(static_cast<int>(Counter::name), code(#name), meaning)
  tables["counters"] = header("number", "counter", "meaning") TILERY_COUNTERS(X);
#undef X
  return tables;
}

/// `document` with the text between each `<!-- table: NAME -->` and `<!-- end -->` written afresh.
std::string refresh_tables(const std::string& document) {
  constexpr std::string_view kOpen = "<!-- table: ";
  constexpr std::string_view kOpenEnd = " -->\n";
  const std::map<std::string, std::string> tables = markdown_tables();
  std::string result;
  size_t copied = 0;
  for (size_t at = document.find(kOpen); at != std::string::npos;
       at = document.find(kOpen, copied)) {
    const size_t name_end = document.find(kOpenEnd, at);
    const size_t close = document.find("<!-- end -->", name_end);
    const std::string name = document.substr(at + kOpen.size(), name_end - at - kOpen.size());
    if (close == std::string::npos || !tables.contains(name)) {
      throw Error(fmt::format("the table '{}' is unknown or is not closed", name.substr(0, 40)));
    }
    result += document.substr(copied, name_end + kOpenEnd.size() - copied) + tables.at(name);
    copied = close;
  }
  return result + document.substr(copied);
}

}  // namespace
}  // namespace tilery::arch

int main(int argc, char** argv) try {
  using namespace tilery::arch;
  const std::vector<std::string> arguments(argv + 1, argv + argc);
  const std::string command = arguments.empty() ? "" : arguments[0];
  if ((command != "update" && command != "check") || arguments.size() < 2) {
    std::cerr << "usage: tilery-definitions update PAGE.md... | check PAGE.md...\n";
    return 2;
  }
  for (size_t i = 1; i < arguments.size(); ++i) {
    const std::string page = read_file(arguments[i], "page");
    const std::string fresh = refresh_tables(page);
    if (fresh == page) continue;
    if (command == "check") {
      std::cerr << "out of date; run: tilery-definitions update " << arguments[i] << "\n";
      return 1;
    }
    write_file(arguments[i], fresh, "page");
  }
  return 0;
} catch (const std::exception& error) {
  std::cerr << "tilery-definitions: " << error.what() << "\n";
  return 2;
}
