// The native tools, run as a user runs them.
#include <fmt/core.h>
#include <pty.h>
#include <sys/wait.h>
#include <unistd.h>

#include <array>
#include <cmath>
#include <csignal>
#include <sstream>

#include "fails_with.hpp"
#include "safetensors.hpp"
#include "scratch_folder.hpp"
#include "sdk/hand_written.hpp"
#include "sdk/two_products.hpp"
#include "tilery/arch/files.hpp"
#include "tilery/tilery.hpp"

namespace tilery {
namespace {

using testing::HasSubstr;

class Tools : public testing::Test {
 protected:
  Tools() {
    test::add_doubled(Chip::load("edge")).save(folder / "add.exe");
    save_row("x", "x", {1, 2, 3, 4});
    save_row("w", "w", {10, 20, 30, 40});
    save_row("y", "y", {21, 42, 63, 84});
  }

  void save_row(const std::string& file, const std::string& name,
                const std::vector<float>& values) {
    safetensors::save(
        folder / file,
        {{name, {{DType::fp32, {std::ssize(values)}}, std::as_bytes(std::span(values))}}});
  }

  /// The exit status.
  int run(const std::string& command) {
    const int status = std::system(
        fmt::format("cd '{}' && '{}'/{} >out 2>err", folder / "", TILERY_TOOLS, command).c_str());
    out = arch::read_file(folder / "out", "output");
    err = arch::read_file(folder / "err", "output");
    return WIFEXITED(status) ? WEXITSTATUS(status) : -1;
  }

  void expect_refused(const std::string& command, const std::string& cause) {
    EXPECT_EQ(run(command), 2) << command;
    EXPECT_THAT(err, HasSubstr(cause)) << command;
    EXPECT_EQ(out, "") << command;
  }

  test::ScratchFolder folder;
  std::string out;
  std::string err;
};

TEST_F(Tools, AnswerHelpAndVersion) {
  for (const std::string tool :
       {"tilery-cc", "tilery-sim", "tilery-sim run", "tilery-sim disassemble", "tilery-rtl"}) {
    EXPECT_EQ(run(tool + " --help"), 0);
    EXPECT_THAT(out, HasSubstr("Usage: " + tool));
    EXPECT_EQ(run(tool + " --version"), 0);
    EXPECT_THAT(out, HasSubstr(std::string(version())));
  }
}

TEST_F(Tools, PricesTheRun) {
  const std::string command = "tilery-sim run add.exe --timing-only ";
  arch::write_file(folder / "a.toml", "volume = 1000", "assumptions");
  ASSERT_EQ(run(command + "--assumptions a.toml --set cost.pue=2 --explain-cost --baseline-seconds "
                          "1 --baseline-usd-per-hour 2"),
            0)
      << err;
  EXPECT_THAT(
      out, testing::ContainsRegex("changed +pue, volume.*1 s at .2.00 an hour.*dies_per_wafer ="));
  expect_refused(command + "--set clock=5GHz", "max_clock");
  expect_refused(command + "--set cost.volume=-1", "volume cannot be negative");
  expect_refused("tilery-rtl --set cost.pue=2 -o core", "prices nothing");
  ASSERT_EQ(run(command + "--set clock=5GHz --no-cost --json"), 0) << err;
  EXPECT_THAT(out, HasSubstr(R"("cost": null)"));
}

TEST_F(Tools, SavePinAndExplainMappings) {
  test::two_products().save(folder / "g");
  ASSERT_EQ(run("tilery-cc g -o a --save-mappings m --set compiler.effort=high"), 0) << err;
  ASSERT_EQ(run("tilery-cc g -o b --set compiler.mappings=m"), 0) << err;
  EXPECT_EQ(Executable::load(folder / "a"), Executable::load(folder / "b"));
  ASSERT_EQ(run("tilery-cc g --explain contract_1"), 0) << err;
  for (const char* part : {"'second'", "Loop nest", "Traffic", "Roofline", "chosen", "map tile="}) {
    EXPECT_THAT(out, HasSubstr(part));
  }
  test::two_products(24).save(folder / "other");
  expect_refused("tilery-cc other -o a --set compiler.mappings=m", "m:3: no graph");
  expect_refused("tilery-cc g --explain second", "2 kernels: contract_1 (second), contract_0");
  expect_refused("tilery-cc g --save-mappings g", "would overwrite");
  expect_refused("tilery-cc g -o a --set compiler.efort=high", "compiler.effort");
  expect_refused("tilery-sim run a --timing-only --set compiler.effort=high", "tilery-cc");
}

TEST_F(Tools, ProcessesRaceOnTheCache) {
  const Graph graph = test::two_products();
  graph.save(folder / "g");
  const std::string script = fmt::format(
      "cd '{}' && export TILERY_CACHE_DIR=cache TILERY_CACHE_MIB=1 && for n in 0 1 2 3; do "
      "(for again in 1 2 3; do '{}'/tilery-cc g -o $n 2>/dev/null || touch failed; done) & "
      "done; wait",
      folder / "", TILERY_TOOLS);
  ASSERT_EQ(std::system(script.c_str()), 0);
  EXPECT_FALSE(std::filesystem::exists(folder / "failed"));
  const Executable expected = compile(graph, Chip::load("edge"));
  for (const char* name : {"0", "1", "2", "3"})
    EXPECT_EQ(Executable::load(folder / name), expected);
  const std::filesystem::directory_iterator files(folder / "cache/executables");
  EXPECT_EQ(std::distance(files, {}), 1);
}

TEST_F(Tools, WriteAChipsSystemVerilog) {
  ASSERT_EQ(run("tilery-rtl --chip tiny --set core.matrix.rows=5 -o 'new/my core'"), 0) << err;
  std::istringstream list(arch::read_file(folder / "new/my core/files.f", "list"));
  std::string text;
  for (std::string name; std::getline(list, name);) {
    text += arch::read_file(folder / ("new/my core/" + name), "source");
  }
  EXPECT_THAT(text, HasSubstr("MatrixRows = 5;"));
  EXPECT_THAT(text, HasSubstr("module tilery_core"));
  expect_refused("tilery-rtl", "--output");
  expect_refused("tilery-rtl -o add.exe", "add.exe");
}

TEST_F(Tools, RefuseWhatTheRtlCannotDoBeforeBuildingIt) {
  expect_refused("tilery-sim run add.exe --target rtl --timing-only", "timing-only");
  expect_refused("tilery-sim run add.exe --target rtl --set core.matrix.rows=5",
                 "core.matrix.rows");
  expect_refused("tilery-sim run add.exe --target rtl --waves add.exe", "overwrite");
  expect_refused("tilery-sim run add.exe --waves a.fst", "only the target 'rtl' has waves");
}

TEST_F(Tools, CompileAndRunAGraph) {
  Graph graph;
  const Value x = graph.input("x", {DType::fp32, {4}});
  const Value w = graph.weight("w", {DType::fp32, {4}});
  graph.output("y", graph.map(MapOp::add, {x, graph.map(MapOp::add, {w, w})}));
  graph.save(folder / "model.graph");
  const std::string chip = " --chip tiny --set core.count=2 --set 'clock=1 GHz'";
  ASSERT_EQ(run("tilery-cc model.graph -o model.exe" + chip), 0) << err;
  EXPECT_EQ(run("tilery-sim run model.exe --tensors x w --expect y --tolerance 0" + chip), 0)
      << err;
  expect_refused("tilery-cc model.graph -o absent/model.exe", "cannot write");
}

TEST_F(Tools, WriteAndCheckAnUpdatedInput) {
  Graph graph;
  const Value x = graph.input("x", {DType::fp32, {4}});
  graph.update(x, graph.map(MapOp::add, {x, x}));
  graph.save(folder / "model.graph");
  save_row("quadrupled", "x", {4, 8, 12, 16});
  ASSERT_EQ(run("tilery-cc model.graph -o model.exe"), 0) << err;
  EXPECT_EQ(run("tilery-sim run model.exe --tensors x -o doubled --expect quadrupled"), 1) << err;
  EXPECT_EQ(run("tilery-sim run model.exe --tensors doubled --expect quadrupled"), 0) << err;
}

TEST_F(Tools, AllowEachTypeItsOwnTolerance) {
  const std::array<std::byte, 8> zeros{};
  for (const auto& [dtype, tolerance] :
       {std::pair(DType::bf16, 1.0 / 16), std::pair(DType::fp16, 1.0 / 128)}) {
    const TensorType type{dtype, {4}};
    Graph graph;
    const Value x = graph.input("x", type);
    graph.output("y", graph.map(MapOp::add, {x, x}));
    graph.save(folder / "model.graph");
    safetensors::save(folder / "zeros", {{"x", {type, zeros}}, {"y", {type, zeros}}});
    ASSERT_EQ(run("tilery-cc model.graph -o model.exe"), 0) << err;
    ASSERT_EQ(run("tilery-sim run model.exe --tensors zeros --expect zeros --json"), 0) << err;
    EXPECT_EQ(Report::from_json(out).check, (Report::Check{"zeros", 0, tolerance}));
  }
}

TEST_F(Tools, WriteOutputsAndJsonAlone) {
  ASSERT_EQ(run("tilery-sim run add.exe --tensors x --tensors w -o result --json"), 0) << err;
  EXPECT_EQ(err, "");
  EXPECT_EQ(arch::read_file(folder / "result", "result"), arch::read_file(folder / "y", "y"));
  const Report valued = Report::from_json(out);
  ASSERT_EQ(run("tilery-sim run add.exe --timing-only --json"), 0) << err;
  EXPECT_EQ(Report::from_json(out).end_to_end_seconds(), valued.end_to_end_seconds());
}

TEST_F(Tools, WriteATraceEvenOfAFault) {
  const std::string command = "tilery-sim run add.exe --tensors x w ";
  ASSERT_EQ(run(command + "--trace t.json"), 0) << err;
  EXPECT_THAT(arch::read_file(folder / "t.json", "trace"), HasSubstr(R"("source":"head.sum")"));
  expect_refused(command + "--trace x", "would overwrite");
  expect_refused(command + "--trace same -o ./same", "both name");
  expect_refused(command + "--trace absent/t.json", "cannot write the trace");

  test::add_doubled(Chip::load("edge"), [](ProgramBuilder& code) {
    code.sync({.wait = semaphores({5})});
  }).save(folder / "stuck.exe");
  EXPECT_NE(run("tilery-sim run stuck.exe --timing-only --trace t.json"), 0);
  EXPECT_THAT(arch::read_file(folder / "t.json", "trace"),
              testing::ContainsRegex("failed launch.*deadlock"));
}

TEST_F(Tools, ExitWithOneWhenTheCheckFails) {
  save_row("near", "y", {21, 42, 63, 80});
  EXPECT_EQ(run("tilery-sim run add.exe --tensors x w --expect near"), 1);
  EXPECT_THAT(out, HasSubstr("Error against near: 0.05, FAILING"));
  EXPECT_EQ(run("tilery-sim run add.exe --tensors x w --expect near --tolerance 0.06"), 0);
}

TEST_F(Tools, NoteAnExpectedOutputWithNoFiniteValue) {
  save_row("nan_x", "x", std::vector(4, NAN));
  save_row("nan_y", "y", std::vector(4, NAN));
  EXPECT_EQ(run("tilery-sim run add.exe --tensors nan_x w --expect nan_y"), 0);
  EXPECT_THAT(out, HasSubstr("'y' is all NaN"));
  EXPECT_EQ(run("tilery-sim run add.exe --tensors x w --expect y"), 0);
  EXPECT_THAT(out, testing::Not(HasSubstr("NaN")));
}

TEST_F(Tools, NeverOverwriteAnInput) {
  const std::string before = arch::read_file(folder / "add.exe", "");
  expect_refused("tilery-cc add.exe -o ./add.exe", "would overwrite the input 'add.exe'");
  for (const std::string input : {"add.exe", "w", "y"}) {
    expect_refused("tilery-sim run add.exe --tensors x w --expect y -o " + input, "overwrite");
  }
  EXPECT_EQ(arch::read_file(folder / "add.exe", ""), before);
}

TEST_F(Tools, Disassemble) {
  EXPECT_EQ(run("tilery-sim disassemble add.exe"), 0);
  EXPECT_EQ(out, Executable::load(folder / "add.exe").disassemble());
}

TEST_F(Tools, RefuseBadFlags) {
  expect_refused("tilery-sim", "give a command");
  expect_refused("tilery-sim walk add.exe", "'walk'");
  expect_refused("tilery-sim run", "EXE is missing");
  expect_refused("tilery-sim run --tensors x w add.exe",
                 "--tensors took every word up to 'add.exe'");
  expect_refused("tilery-sim run add.exe add.exe", "too many");
  expect_refused("tilery-sim run add.exe --timing", "--timing");
  expect_refused("tilery-sim run add.exe --target gpu", "'gpu'");
  expect_refused("tilery-sim run add.exe --target cpu", "graphs, not executables");
  expect_refused("tilery-sim run add.exe --timing-only -o result", "no values");
  expect_refused("tilery-sim run add.exe --tolerance 1", "needs --expect");
  expect_refused("tilery-sim run add.exe --expect y --tolerance nan", "finite");
  expect_refused("tilery-cc model.graph", "--output");
  expect_refused("tilery-cc model.graph -o a --set core.count", "KEY=VALUE");
  expect_refused("tilery-cc model.graph -o a --set core.cuont=2", "core.count");
  expect_refused("tilery-cc model.graph -o a --chip egde", "egde");
}

TEST_F(Tools, RefuseBadFiles) {
  arch::write_file(folder / "cut.exe", arch::read_file(folder / "add.exe", "").substr(0, 99), "");
  save_row("short", "x", {1, 2});
  save_row("short_y", "y", {1, 2});
  expect_refused("tilery-cc absent.graph -o a", "absent.graph");
  expect_refused("tilery-cc add.exe -o a", "add.exe");
  expect_refused("tilery-sim disassemble x", "not a Tilery executable");
  expect_refused("tilery-sim run cut.exe --timing-only", "truncated");
  expect_refused("tilery-sim run add.exe --timing-only --chip tiny",
                 "core.count: 4 in the executable");
  expect_refused("tilery-sim run add.exe --tensors x", "the weight 'w'");
  expect_refused("tilery-sim run add.exe --tensors x w x", "'x' is in both");
  expect_refused("tilery-sim run add.exe --tensors short w", "takes fp32[4]");
  expect_refused("tilery-sim run add.exe --tensors add.exe", "not a safetensors file");
  expect_refused("tilery-sim run add.exe --tensors x w --expect x", "the output 'y'");
  expect_refused("tilery-sim run add.exe --tensors x w --expect short_y", "holds fp32[2]");
}

TEST_F(Tools, ShowProgressOnATerminalAndStopAtCtrlC) {
  const std::string endless = folder / "endless.exe";
  test::add_doubled(Chip::load("edge"), test::spin).save(endless);
  int terminal = -1;
  const pid_t child = forkpty(&terminal, nullptr, nullptr, nullptr);
  ASSERT_GE(child, 0);
  if (child == 0) {
    std::signal(SIGINT, SIG_DFL);
    execl(TILERY_TOOLS "/tilery-sim", "tilery-sim", "run", endless.c_str(), "--timing-only",
          nullptr);
    _exit(127);
  }
  for (char letter = 0; !out.ends_with("%") && read(terminal, &letter, 1) == 1;) out += letter;
  EXPECT_THAT(out, HasSubstr("simulate"));
  EXPECT_EQ(write(terminal, "\x03", 1), 1);
  int status = 0;
  waitpid(child, &status, 0);
  close(terminal);
  EXPECT_TRUE(WIFSIGNALED(status) && WTERMSIG(status) == SIGINT);
}

}  // namespace
}  // namespace tilery
