#include "tilery/compiler/executable.hpp"

#include <cstring>

#include "fails_with.hpp"
#include "scratch_folder.hpp"
#include "sdk/hand_written.hpp"
#include "tilery/arch/files.hpp"

namespace tilery {
namespace {

Executable sample() { return test::add_doubled(Chip::load("tiny")); }

// Makes the length and the checksum right again, from the description in docs/formats.md.
std::string resealed(std::string file) {
  std::array<uint64_t, 2> seal = {file.size() - 32, 14695981039346656037U};
  for (size_t i = 32; i < file.size(); ++i) {
    seal[1] = (seal[1] ^ static_cast<uint8_t>(file[i])) * 1099511628211U;
  }
  std::memcpy(&file[16], seal.data(), sizeof(seal));
  return file;
}

TEST(ExecutableFile, RoundTrips) {
  const test::ScratchFolder folder;
  Executable executable = sample();
  executable.workspace_bytes = int64_t{5} << 32;
  executable.outputs.push_back({"caf\xc3\xa9\n", {DType::boolean, {}}});
  executable.save(folder / "a.exe");
  EXPECT_EQ(Executable::load(folder / "a.exe"), executable);
  EXPECT_EQ(Executable::deserialize(Executable().serialize()), Executable());
}

TEST(ExecutableFile, HasTheDocumentedLayout) {
  // With nothing in it: an empty stamp, one chip, and a plan of five ones and three zeros. Then 14
  // zeros: the plans weighed, four counts and sizes, two counts a program, a flag, an empty graph's
  // length, and the three members of SRAM use.
  const std::string zero(8, '\0');
  std::string body = zero;
  for (int ones = 0; ones < 1 + 5; ++ones) body += '\1' + zero.substr(1);
  for (int zeros = 0; zeros < 3 + 14; ++zeros) body += zero;
  const std::string header("\x89TILERYX\5\0\0\0\5\0\0\0", 16);
  EXPECT_EQ(Executable().serialize(), resealed(header + zero + zero + body));
}

TEST(ExecutableFile, IsRefusedWhenCutAtAnyByte) {
  const std::string file = sample().serialize();
  for (size_t length = 0; length < file.size(); ++length) {
    EXPECT_FAILS(Executable::deserialize(file.substr(0, length)), "truncated") << length;
  }
  EXPECT_FAILS(Executable::deserialize(file + "x"), "corrupt");
}

TEST(ExecutableFile, IsRefusedWhenAnyByteChanges) {
  const std::string file = sample().serialize();
  for (size_t at = 0; at < file.size(); ++at) {
    std::string changed = file;
    changed[at] ^= 0x10;
    EXPECT_THROW(Executable::deserialize(changed), Error) << at;
  }
}

TEST(ExecutableFile, ChecksItsContentsBehindARightChecksum) {
  const std::string file = sample().serialize();
  int refused = 0;
  for (size_t at = 32; at < file.size(); ++at) {
    std::string changed = file;
    changed[at] = '\xff';
    try {
      EXPECT_FALSE(Executable::deserialize(resealed(changed)).disassemble().empty());
    } catch (const Error& error) {
      EXPECT_THAT(error.what(), testing::HasSubstr("corrupt")) << at;
      ++refused;
    }
  }
  EXPECT_GT(refused, 100);
  EXPECT_FAILS(Executable::deserialize(resealed(file + "x")), "left over");
}

TEST(ExecutableFile, NamesOtherKindsAndVersions) {
  const test::ScratchFolder folder;
  arch::write_file(folder / "model.graph", "tilery graph 1\n", "graph");
  EXPECT_FAILS(Executable::load(folder / "model.graph"), "model.graph", "not a Tilery executable");
  EXPECT_FAILS(Executable::load(folder / "absent"), "absent", "No such file");
  std::string file = sample().serialize();
  file[12] = 9;
  EXPECT_FAILS(Executable::deserialize(file), "instruction set version 9");
  file[8] = 6;
  EXPECT_FAILS(Executable::deserialize(file), "format version 6", "reads versions 1 to 5");
}

TEST(Executable, RunsOnlyOnChipsOfItsSizes) {
  const Chip tiny = Chip::load("tiny");
  EXPECT_NO_THROW(
      sample().check_runs_on(tiny.replace({{"clock", "1 GHz"}, {"dram.channels", "2"}})));
  EXPECT_FAILS(
      sample().check_runs_on(tiny.replace({{"core.count", "2"}, {"core.matrix.rows", "4"}})),
      "core.count: 1 in the executable, 2 on the chip",
      "core.matrix.rows: 8 in the executable, 4 on the chip");
  EXPECT_FAILS(Executable().check_runs_on(tiny), "core.count: not set in the executable");
  Executable crowded = sample();
  crowded.setup.cores.emplace_back();
  EXPECT_FAILS(crowded.check_runs_on(tiny), "code for 2 cores");
}

TEST(Executable, VerifiesItsMembers) {
  const auto verify_after = [](const std::function<void(Executable&)>& change) {
    Executable executable = sample();
    change(executable);
    executable.verify();
  };
  EXPECT_FAILS(verify_after([](Executable& it) { it.inputs[1].name = "x"; }),
               "two inputs named 'x'");
  EXPECT_FAILS(verify_after([](Executable& it) { it.outputs[0].type.shape = {-1}; }), "negative");
  EXPECT_FAILS(verify_after([](Executable& it) { it.workspace_bytes = -1; }), "-1 bytes");
  EXPECT_FAILS(verify_after([](Executable& it) { it.main.kernels[1].first_word = {9999}; }),
               "9999");
  EXPECT_FAILS(verify_after([](Executable& it) { it.main.kernels[0].first_word = {}; }), "0 cores");
}

TEST(Executable, CountsItsDram) {
  Executable executable{.inputs = {{"ids", {DType::int64, {100}}}},
                        .outputs = {{"y", {DType::bf16, {3}}}},
                        .workspace_bytes = 1000,
                        .main = {.cores = {std::vector<arch::Word>(31)}}};
  // The ids as int32, y, the workspace, the table of addresses, and 33 words with the code's range.
  EXPECT_EQ(executable.dram_bytes(), 512 + 256 + 1024 + 256 + 512);
}

TEST(Executable, DisassemblesUnderItsKernels) {
  EXPECT_THAT(
      sample().disassemble(),
      testing::ContainsRegex("# weight w: fp32\\[4\\].*set-up program.*fadd.*main program.*"
                             "kernel fetch, from stem.*mark.*kernel add, from head.sum.*halt"));
}

}  // namespace
}  // namespace tilery
