// A core with the faults of planted_faults.txt. Each entry there is a file, some text of it, and
// what replaces that text. Each test runs into one of them.
#include <unistd.h>

#include <cstdlib>
#include <filesystem>
#include <fstream>
#include <sstream>

#include "programs.hpp"
#include "tilery/arch/invariant.hpp"

namespace tilery::test {
namespace {

namespace fs = std::filesystem;
using Kind = Mismatch::Kind;
constexpr int kWrong = 7;

/// Sets `kWrong` to `on_sim`, but on this core to `on_rtl`.
void go_wrong(ProgramBuilder& code, int64_t on_sim, int64_t on_rtl) {
  code.scalar({arch::ScalarOp::bit_or, kWrong, 1, 1});
  code.scalar({arch::ScalarOp::mul, kWrong, reg(kWrong), on_sim - on_rtl, on_rtl});
}

class Planted : public ::testing::Test {
 protected:
  void SetUp() override {
    const fs::path root = TILERY_SOURCE_DIR;
    fs::create_directories(folder_);
    fs::copy(root / "rtl/sv", folder_ / "sv", fs::copy_options::recursive);
    std::ifstream plants(root / "tests/sdk/verify/planted_faults.txt");
    std::string file;
    std::string before;
    std::string after;
    while (plants >> file >> std::ws && getline(plants, before) && getline(plants, after)) {
      std::stringstream contents;
      contents << std::ifstream(folder_ / "sv" / file).rdbuf();
      std::string text = contents.str();
      ASSERT_THAT(text, HasSubstr(before)) << file;
      std::ofstream(folder_ / "sv" / file) << text.replace(text.find(before), before.size(), after);
    }
    if (const char* sources = std::getenv(kSources)) earlier_ = sources;
    setenv(kSources, (folder_ / "sv").c_str(), 1);
  }

  void TearDown() override {
    earlier_.empty() ? unsetenv(kSources) : setenv(kSources, earlier_.c_str(), 1);
    fs::remove_all(folder_);
  }

  // Always with waves, so that one build serves every test.
  Comparison run(const Executable& executable, const std::string& kernel = "") {
    return compare(executable, {.kernel = kernel, .waves = folder_ / "waves.fst"});
  }
  Mismatch mismatch_of(const std::function<void(ProgramBuilder&)>& kernel) {
    return present(run(with_kernels({kernel})).mismatch);
  }

 private:
  static constexpr const char* kSources = "TILERY_RTL_SOURCES";
  fs::path folder_ = fs::temp_directory_path() / ("tilery-planted-" + std::to_string(getpid()));
  std::string earlier_;
};

// The lanes get 1234 ^ x wrong. That is element 34: the third of the third quarter.
TEST_F(Planted, NamesTheFirstInstructionAndItsBytes) {
  int64_t word = 0;
  const auto copy = [](ProgramBuilder& code) {
    look_up(code);
    code.load(row(reg(kInput), kRow, 0, kS0));
    code.store(row(reg(2), kRow, kS0));
  };
  const auto flip = [&](ProgramBuilder& code) {
    look_up(code);
    code.set(7, reg(2));
    code.loop(4, {reg(7) + 64, reg(kOutput) + 64}, [&] {
      code.load(row(reg(7), 16, 0, kS0));
      word = code.words();
      apply(code, LaneOp::bit_xor, 1, 16);
      code.store(row(reg(kOutput), 16, kS1, semaphores({2})));
      code.sync({.wait = semaphores({2})});
    });
  };
  const Executable executable = with_kernels({copy, flip});

  for (const char* kernel : {"", "k1"}) {
    const Comparison result = run(executable, kernel);
    const Mismatch& mismatch = present(result.mismatch);
    EXPECT_EQ(mismatch.kind, Kind::bytes);
    const Mismatch::Instruction& first = present(mismatch.instruction);
    EXPECT_EQ(first.kernel, "k1");
    EXPECT_EQ(first.source, "layer.1");
    EXPECT_EQ(first.site, (arch::Site{0, Engine::vector, word}));
    EXPECT_EQ(first.execution, 3);
    EXPECT_THAT(first.sim, HasSubstr("bit_xor"));
    const Mismatch::Bytes& bytes = present(mismatch.bytes);
    EXPECT_EQ(bytes.memory, "scratchpad");
    EXPECT_EQ(bytes.address, 8);
    EXPECT_EQ(bytes.differing, 1);
    EXPECT_THAT(result.to_text(), AllOf(HasSubstr("sim        d3 04 00 00 d2 04"),
                                        HasSubstr("rtl        d3 05 00 00 d2 04")));
  }
  EXPECT_EQ(run(executable).outputs.at(0).differing, 1);
  EXPECT_TRUE(run(executable, "k0").identical());
}

TEST_F(Planted, ShowsBothSidesOperands) {
  const Mismatch mismatch = mismatch_of([](ProgramBuilder& code) {
    go_wrong(code, 11, 12);
    code.load(row(0, reg(kWrong)));
  });
  EXPECT_EQ(mismatch.kind, Kind::instruction);
  EXPECT_THAT(present(mismatch.instruction).sim, HasSubstr("size0=11"));
  EXPECT_THAT(present(mismatch.instruction).rtl, HasSubstr("size0=12"));
}

TEST_F(Planted, FindsOneInstructionTooFewOrTooMany) {
  for (const int64_t on_rtl : {2, 4}) {
    const Mismatch mismatch = mismatch_of([&](ProgramBuilder& code) {
      go_wrong(code, 3, on_rtl);
      code.loop(reg(kWrong), {}, [&] { code.load(row(0)); });
    });
    EXPECT_EQ(mismatch.kind, Kind::instruction);
    const Mismatch::Instruction& first = present(mismatch.instruction);
    EXPECT_EQ(first.execution, on_rtl == 2 ? 3 : 4);
    EXPECT_EQ(first.rtl.empty(), on_rtl == 2);
    EXPECT_EQ(first.sim.empty(), on_rtl == 4);
  }
}

TEST_F(Planted, NamesAFaultOfRtlAlone) {
  int64_t word = 0;
  const auto misaligned = [&](ProgramBuilder& code) {
    go_wrong(code, 0, 2);
    word = code.words();
    code.load(row(reg(kWrong)));
  };
  const Comparison result = run(with_kernels({look_up, misaligned}), "k1");
  const Mismatch& mismatch = present(result.mismatch);
  EXPECT_EQ(mismatch.kind, Kind::fault);
  EXPECT_EQ(mismatch.sim_fault, "");
  EXPECT_THAT(mismatch.rtl_fault, AllOf(HasSubstr("misaligned"), HasSubstr("kernel 'k1'"),
                                        HasSubstr("word " + std::to_string(word) + ",")));
  EXPECT_TRUE(result.kernels.at(0).sim && !result.kernels.at(0).rtl);
}

// Nothing around the core may cover for a check that it lacks.
TEST_F(Planted, NamesAFaultOfSimAlone) {
  const Mismatch mismatch = mismatch_of([](ProgramBuilder& code) { code.sync({.chip = 1}); });
  EXPECT_EQ(mismatch.kind, Kind::fault);
  EXPECT_THAT(mismatch.sim_fault, HasSubstr("bad_operand"));
  EXPECT_EQ(mismatch.rtl_fault, "");
}

TEST_F(Planted, NamesWhatAHangLeftUnfinished) {
  const Mismatch mismatch = mismatch_of([](ProgramBuilder& code) {
    code.load(row(0, 5));
    go_wrong(code, 1, int64_t{1} << 30);
    code.loop(reg(kWrong), {}, [] {});
    code.load(row(0, 6));
  });
  EXPECT_EQ(mismatch.kind, Kind::fault);
  EXPECT_THAT(mismatch.rtl_fault, HasSubstr("watchdog"));
  EXPECT_THAT(present(mismatch.instruction).sim, HasSubstr("size0=6"));
}

// A burst of 52 bytes lands 64 further on. Here its own place already holds what it should write.
TEST_F(Planted, FindsAStrayWrite) {
  const Mismatch mismatch = mismatch_of([](ProgramBuilder& code) {
    look_up(code);
    code.load(row(reg(kInput), kRow, 0, kS0));
    code.store(row(reg(2), 16, kS0));
    code.store(row(reg(2), 13));
  });
  EXPECT_EQ(mismatch.kind, Kind::memory);
  EXPECT_EQ(present(mismatch.bytes).block, "the workspace");
  EXPECT_EQ(present(mismatch.bytes).address % 256, 64);
}

}  // namespace
}  // namespace tilery::test
