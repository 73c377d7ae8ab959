// Where fuzzing starts. Operations come from their tables, so a new one gets a seed by itself.
#include <fmt/core.h>

#include "targets.hpp"
#include "tilery/arch/assembler.hpp"
#include "tilery/compiler/executable.hpp"
#include "tilery/compiler/graph.hpp"

namespace tilery::fuzz {
namespace {

constexpr const char* kGraphBodies[] = {
    R"(%x = input "x" : fp32[8, 4]
%w = weight "w\x00\"\\" : fp32[3, 4]  # a comment
source "stem.conv"
%v = view %x[2*i0 + i2 - 1, -i1 + 3] fill -inf : fp32[4, 4, 3]
%y = contract "pct,tc->p" %v, %w : fp32[4])",
    R"(%t = weight "t" : bf16[9, 2, 2]
%i = iota axis 0 : int64[3]
%g = gather %t, %i : bf16[3, 2, 2]
%y = scatter add %t, %i, %g : bf16[9, 2, 2]
update %t %y)",
    R"(%t = input "t" : int8[4]
%i = sort %t axis 0 descending : int32[4]
%s = scan min %t axis 0 : int8[4]
%y = scatter set %t, %i, %s : int8[4])",
    R"(%c = constant -1.5e3 : fp16[2, 0, 3]
%j = concatenate %c, %c axis 2 : fp16[2, 0, 6]
%r = reduce sum %j axes [0, 1] : fp16[6]
%y = reshape %r : fp16[3, 2])",
    R"(%x = input "x" : uint8[16777216, 16777216]
%a = view %x[i0, 4294967296] : uint8[16777216]
%b = view %x[i0 + i1, 255*i1] : uint8[16777216, 65536]
%m = reduce max %b axes [1] : uint8[16777216]
%c = cast %m : bool[16777216]
%y = select %c, %a, %m : uint8[16777216])",
    R"(%x = input "x" : int16[]
code "load type=int16"
code "halt"
%k = custom "mine" %x, %x flops 4096 : int32[2]
%y = bitcast %k : fp32[2])"};

constexpr const char* kAssemblyTexts[] = {
    "\xEF\xBB\xBFlet n = ceil_div(100, cores) * -(2 + 7 % 4) / min(3, log2(8))\r\n",
    "let n = 3; require n != 0 && n <= max(1, round_up(3, 2)) || 1.5e0 > 2, \"why\"  # a comment\n",
    "loop count=3\n  loop count=r5+1; mark; end\nend\n  12  word 0x00000000000000ff\nhalt\n",
    "load wait=s8,s9 signal=s10 type=bf16 global=result+64 size=4,8 \\\n global_stride=1,-4\n",
    "vector size=8 inputs=1 { v1 = fmul v0 (0.5 * 3); v2 = iadd v1 -7\n v0 = fmax v0 inf }\n"};

/// With every field set, to a constant or to a register plus one.
std::string full_instruction(const arch::OpcodeInfo& info) {
  std::string text(info.name);
  for (const arch::SlotInfo& slot : info.slots) {
    if (slot.entry > 1 || slot.field == "length") continue;
    text += fmt::format(" {}={}", arch::slot_name(slot), slot.entry == 1 ? "r7+1" : "1");
  }
  return text + "\n";
}

}  // namespace

std::vector<std::string> graph_seeds() {
  std::vector<std::string> bodies(std::begin(kGraphBodies), std::end(kGraphBodies));
  const auto add_map = [&](std::string_view op, int operands, std::string_view types) {
    if (op == "select" || op.ends_with("cast")) return;
    const char* type = types == "real" ? "fp32" : "int32";
    const bool compares = op == "eq" || op == "ne" || op == "lt" || op == "le";
    const char* result = op == "from_fp4" ? "fp32" : op == "to_fp4" ? "uint8" : type;
    bodies.push_back(fmt::format("%x = input \"x\" : {}[2]\n%y = {} %x{} : {}[2]", type, op,
                                 operands == 2 ? ", %x" : "", compares ? "bool" : result));
  };
#define X(name, operands, types, meaning) add_map(#name, operands, #types);
  TILERY_MAP_OPS(X)
#undef X
  for (std::string& body : bodies) {
    body = fmt::format("tilery graph 1\n{}\noutput \"y\" %y\nend\n", body);
  }
  return bodies;
}

std::vector<std::string> assembly_seeds() {
  std::vector<std::string> seeds(std::begin(kAssemblyTexts), std::end(kAssemblyTexts));
  for (const arch::OpcodeInfo& info : arch::opcodes()) {
    if (info.name.empty()) continue;
    seeds.push_back((info.name == "end" ? "loop\n" : "") + full_instruction(info) +
                    (info.name == "loop" ? "end\n" : ""));
  }
  for (const arch::LaneOpInfo& info : arch::lane_ops()) {
    const std::string_view operands = " v1 0x40000000 v2";
    constexpr std::array kLengths = {0, 3, 14, 17};
    seeds.push_back(fmt::format("vector {{ v0 = {}{} }}\n", info.name,
                                operands.substr(0, kLengths.at(info.operands))));
  }
  return seeds;
}

std::vector<std::string> executable_seeds() {
  std::vector<std::string> seeds = {Executable::for_chip(Chip::load("tiny")).serialize()};
  Executable full{
      .stamp = {{"core.count", "2"}},
      .num_chips = 2,
      .plan = {.tp = 2},
      .weighed = {{{.tp = 2}, 10, 12}},
      .inputs = {{"w", {DType::bf16, {4, 6}}, true, false, {0, 2, {{2, 1, 2, 6}}}, -1, 48},
                 {"s", {DType::int64, {}}, false, true}},
      .outputs = {{"y", {DType::fp32, {0, 3}}}},
      .workspace_bytes = 256,
      .prepared_bytes = 512,
      .setup = {{{}}, {{"pack_0", "", "", 0, {0}}}},
      .main = {{{}, {0}}, {{"a_0", "m", "tile 1", 8, {0, 0}}, {"b_1", "", "", 0, {0, 1}}}}};
  seeds.push_back(full.serialize());
  for (const std::string& text : assembly_seeds()) {
    if (text.starts_with("vector { ") && !text.ends_with("v2 }\n")) continue;
    const auto words = arch::assemble(text, {{"cores", 4}, {"result", arch::reg(6)}}).words;
    seeds.push_back(Executable{.main = {{words}}}.serialize());
  }
  return seeds;
}

std::vector<std::string> units_seeds() {
  return {"0",         "17",       "1GHz",       "1000 MHz",  " 4.1\u00a0ghz\t", "1e3 kHz",
          "0.5 MiB",   "1.5 TB",   "64 B/cycle", "25.6 GB/s", "3 GiB/s",         "13.75 ns",
          "2 \u00b5s", "1e-300 s", "4 cycles",   "7 nm",      "1e295 TiB",       "-1 ms"};
}

std::vector<std::string> mappings_seeds() {
  return {"tilery mappings 1\n",
          "\xEF\xBB\xBFtilery mappings 1\r\n\r\ngraph 6f1c0a5be27d9043\r\n"
          "kernel contract_0  # caf\u00e9\n  form in 4 parts\n  map tile=16x64 cores=1x4\n"
          "  map tile=8\nkernel add_12\ngraph b\n"};
}

}  // namespace tilery::fuzz
