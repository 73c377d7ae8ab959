// The stock core, on which nothing may differ.
#include "programs.hpp"
#include "sdk/hand_written.hpp"
#include "tilery/arch/invariant.hpp"

namespace tilery::test {
namespace {

using arch::Counter;

/// A kernel that needs nothing but global memory.
std::function<void(ProgramBuilder&)> step(arch::Operand from, LaneOp op, arch::Operand to) {
  return [=](ProgramBuilder& code) {
    look_up(code);
    code.load(row(from, kRow, 0, kS0));
    apply(code, op, 3);
    code.store(row(to, kRow, kS1));
  };
}

Comparison compare_floats(const Executable& executable, const Chip& chip,
                          const CompareOptions& options = {}) {
  std::vector<std::vector<float>> values;
  std::vector<std::span<const std::byte>> inputs;
  for (const Executable::Tensor& input : executable.inputs) {
    auto& tensor = values.emplace_back(input.type.elements());
    for (size_t i = 0; i < tensor.size(); ++i) tensor[i] = static_cast<float>(i * 7 % 23) / 9 - 1;
    inputs.push_back(std::as_bytes(std::span(tensor)));
  }
  return compare_targets(chip, executable, inputs, options);
}

Executable two_layers(const Chip& chip) {
  Graph graph;
  const Value x = graph.input("x", {DType::fp32, {9, 40}});
  const Value h = graph.contract("mk,nk->mn", x, graph.weight("u", {DType::fp32, {21, 40}}));
  graph.output("y", graph.contract("mk,nk->mn", h, graph.weight("w", {DType::fp32, {13, 21}})));
  return compile(graph, chip);
}

Chip two_cores() { return tiny().replace({{"core.count", "2"}, {"shared_sram.size", "64 KiB"}}); }

TEST(Compare, GivesBothProgramsKernelByKernel) {
  const Comparison result = compare_floats(add_doubled(tiny()), tiny());
  ASSERT_TRUE(result.identical()) << result.to_text();
  EXPECT_EQ(result.instructions, 3 + 4);
  EXPECT_EQ(result.setup_kernels.size(), 1);
  ASSERT_EQ(result.kernels.size(), 2);
  EXPECT_EQ(result.kernels[1].source, "head.sum");
  for (const auto& counters : {result.kernels[1].sim, result.kernels[1].rtl}) {
    EXPECT_EQ(present(counters)[Counter::vector_lane_ops], kLength);
  }
  ASSERT_EQ(result.outputs.size(), 1);
  EXPECT_EQ(result.outputs[0].bytes, 4 * kLength);
  EXPECT_GT(result.rtl_cycles_run, present(result.kernels[1].rtl)[Counter::cycles]);
}

TEST(Compare, AgreesOnACompiledGraphOnTwoCores) {
  const Comparison result = compare_floats(two_layers(two_cores()), two_cores());
  EXPECT_TRUE(result.identical()) << result.to_text();
  EXPECT_EQ(result.kernels.size(), 2);
}

// On the RTL each of these is still under way when the next begins to write the same bytes.
TEST(Compare, TellsOverlappingInstructionsApart) {
  const Comparison result = compare(with_kernels({[](ProgramBuilder& code) {
    look_up(code);
    for (int64_t i = 0; i < 8; ++i) code.load(row(reg(kInput) + 4 * i, 8));
    code.load(row(reg(kInput), kRow, 0, semaphores({0, 1})));
    code.sync({.wait = kS0, .engine = Engine::matrix});
    code.sync({.wait = kS1, .engine = Engine::store});
    code.loop(6, {}, [&] {
      code.matmul({.type = arch::Type::int8, .out = arch::kAccumulatorBase, .accumulate = 1});
      auto add = row(reg(kOutput), 2);
      add.add = 1;
      code.store(add);
    });
    code.loop(6, {reg(7) + 4}, [&] {
      auto overwrite = row(reg(kOutput), 2);
      overwrite.local = reg(7);
      code.store(overwrite);
    });
  }}));
  EXPECT_TRUE(result.identical()) << result.to_text();
  EXPECT_EQ(result.instructions, 9 + 12 + 6);
}

TEST(Compare, ThrowsAFaultThatBothShare) {
  const auto faulty = with_kernels({[](ProgramBuilder& code) { code.load(row(2)); }});
  EXPECT_THAT([&] { compare(faulty); },
              ThrowsMessage<Fault>(AllOf(HasSubstr("misaligned"), HasSubstr("kernel 'k0'"))));
}

TEST(Compare, RefusesWrongInputs) {
  const Executable executable = add_doubled(tiny());
  const std::vector<std::byte> bytes(4 * kLength);
  EXPECT_THAT([&] { compare_targets(tiny(), executable, {bytes}); },
              ThrowsMessage<Error>(HasSubstr("takes 2 inputs")));
  const auto short_weight = [&] {
    compare_targets(tiny(), executable, {bytes, std::span(bytes).first(3)});
  };
  EXPECT_THAT(short_weight, ThrowsMessage<Error>(HasSubstr("'w'")));
}

TEST(Compare, CanBeCancelled) {
  const auto progress = [](std::string_view phase, int64_t, int64_t) { return phase != "run RTL"; };
  const auto slow = with_kernels({[](ProgramBuilder& code) { code.loop(1'000'000, {}, [] {}); }});
  EXPECT_THROW(compare(slow, {.progress = progress}), Cancelled);
}

TEST(Replay, RunsOneKernelFromSharedSram) {
  const Executable executable = with_kernels(
      {step(reg(kInput), LaneOp::iadd, arch::kSharedSramBase),
       step(arch::kSharedSramBase, LaneOp::imul, reg(2)), step(reg(2), LaneOp::isub, reg(kOutput))},
      two_cores());
  for (const char* name : {"k0", "k1", "k2"}) {
    const Comparison result = compare(executable, {.kernel = name}, two_cores());
    ASSERT_TRUE(result.identical()) << result.to_text();
    ASSERT_EQ(result.kernels.size(), 1);
    EXPECT_EQ(result.kernels[0].name, name);
    EXPECT_EQ(result.instructions, 3);
    EXPECT_THAT(result.notes, ::testing::IsEmpty());
    EXPECT_EQ(result.rtl_cycles_run, present(result.kernels[0].rtl)[Counter::cycles]);
  }
}

TEST(Replay, RunsEveryKernelOfTheCompilerAlone) {
  const Executable executable = two_layers(two_cores());
  int64_t instructions = 0;
  for (const std::string& name : kernel_names(executable)) {
    const Comparison result = compare_floats(executable, two_cores(), {.kernel = name});
    EXPECT_TRUE(result.identical()) << result.to_text();
    instructions += result.instructions;
  }
  EXPECT_EQ(instructions, compare_floats(executable, two_cores()).instructions);
}

/// The first kernel leaves addresses in registers, the input in the scratchpad and a count in `s0`.
Executable after_leftovers(const std::function<void(ProgramBuilder&)>& second) {
  const auto first = [](ProgramBuilder& code) {
    look_up(code);
    code.load(row(reg(kInput), kRow, 0, semaphores({0, 1})));
    code.sync({.wait = kS1, .engine = Engine::store});
  };
  return with_kernels({first, second});
}

TEST(Replay, RefusesRegistersAndSemaphoresOfOtherKernels) {
  for (const Executable& executable :
       {after_leftovers([](ProgramBuilder& code) { code.load(row(reg(kOutput))); }),
        after_leftovers([](ProgramBuilder& code) { code.sync({.wait = kS0}); })}) {
    EXPECT_TRUE(compare(executable).identical());
    EXPECT_THAT([&] { compare(executable, {.kernel = "k1"}); },
                ThrowsMessage<Error>(HasSubstr("kernel 'k1' cannot run alone")));
  }
}

TEST(Replay, CarriesTheScratchpadsThatAKernelUses) {
  const auto store = [](ProgramBuilder& code) { code.store(row(reg(2))); };
  const Comparison result = compare(after_leftovers(store), {.kernel = "k1"});
  EXPECT_TRUE(result.identical());
  EXPECT_THAT(result.notes, ::testing::ElementsAre(HasSubstr("filled the scratchpads")));
}

TEST(Replay, NamesTheNearestKernels) {
  EXPECT_THAT([] { compare_floats(add_doubled(tiny()), tiny(), {.kernel = "adder"}); },
              ThrowsMessage<Error>(HasSubstr("the nearest are add, fetch")));
}

}  // namespace
}  // namespace tilery::test
