// The runtime on a chip, with hand-written executables.
#include <sys/resource.h>

#include <future>

#include "fails_with.hpp"
#include "scratch_folder.hpp"
#include "sdk/hand_written.hpp"
#include "tilery/arch/files.hpp"
#include "tilery/tilery.hpp"

namespace tilery {
namespace {

using test::spin;
using testing::ElementsAre;
using Floats = std::vector<float>;

bool refuse(std::string_view /*phase*/, int64_t /*done*/, int64_t /*total*/) { return false; }

class OnChip : public testing::Test {
 protected:
  [[nodiscard]] Launch launch_ending(const std::function<void(ProgramBuilder&)>& ending) const {
    return device.launch(device.load(test::add_doubled(chip, ending)), {x, w});
  }
  void expect_usable() const {
    EXPECT_THAT(device.launch(program, {x, w}).wait().outputs[0].download<float>(),
                ElementsAre(21, 42, 63, 84));
  }

  Chip chip = Chip::load("edge");
  Device device = Device::open(chip);
  Program program = device.load(test::add_doubled(chip));
  Buffer x = device.upload(Floats{1, 2, 3, 4}, {4});
  Buffer w = device.upload(Floats{10, 20, 30, 40}, {4});
};

TEST_F(OnChip, ReportsKernelsThatAddUp) {
  const Report report = device.launch(program, {x, w}).report();
  ASSERT_EQ(report.kernels.size(), 2U);
  const Report::Kernel& add = report.kernels[1];
  EXPECT_EQ(add.source, "head.sum");
  EXPECT_EQ(add.cores, 1);
  EXPECT_EQ(add.counters[arch::Counter::vector_lane_ops], 4);
  EXPECT_EQ(report.bound(add), "latency");
  EXPECT_GT(report.kernels[0].cycles(), 1000);  // the launch latency of 1 us
  EXPECT_EQ(report.kernels[0].cycles() + add.cycles(), report.cycles());
  EXPECT_EQ(report.kernels[0].dram_bytes() + add.dram_bytes(), report.dram_bytes());
  EXPECT_EQ(report.transfer_bytes, 32);     // x and y, but not w
  EXPECT_GE(report.transfer_cycles, 1000);  // the link's 500 ns, twice
  expect_usable();
}

TEST_F(OnChip, SetsUpOnlyWhenAWeightChanges) {
  const auto sets_up = [&](const Buffer& input, const Buffer& weight) {
    const Report report = device.launch(program, {input, weight}).report();
    EXPECT_EQ(report.setup_runs, report.setup_cycles > 0 ? 1 : 0);
    return report.setup_runs > 0;
  };
  const Floats ones(4, 1);
  EXPECT_TRUE(sets_up(x, w));
  EXPECT_FALSE(sets_up(x, w));
  EXPECT_FALSE(sets_up(w, w));
  EXPECT_TRUE(sets_up(x, x));
  EXPECT_FALSE(sets_up(x, x));
  // What has happened twice will happen again, so it is in the launch's own cycles.
  const Report recurring = device.launch(program, {x, w}).report();
  const Report steady = device.launch(program, {x, w}).report();
  EXPECT_EQ(recurring.setup_cycles, 0);
  EXPECT_GT(recurring.cycles(), steady.cycles());
  w.write(std::as_bytes(std::span(ones)));
  EXPECT_THAT(device.launch(program, {x, w}).wait().outputs[0].download<float>(),
              ElementsAre(3, 4, 5, 6));
}

TEST_F(OnChip, TimingOnlyGivesTheSameCycles) {
  const Device timer = Device::open(chip, Target::sim, {.timing_only = true});
  const Launch launch = timer.launch(timer.load(program.executable()),
                                     {timer.allocate(x.type()), timer.allocate(w.type())});
  const Report timed = launch.report();
  const Report valued = device.launch(program, {x, w}).report();
  EXPECT_EQ(timed.kernels, valued.kernels);
  EXPECT_EQ(timed.setup_cycles, valued.setup_cycles);
  EXPECT_EQ(timed.end_to_end_seconds(), valued.end_to_end_seconds());
  EXPECT_THAT(timed.notes, ElementsAre(testing::HasSubstr("Timing only")));
  EXPECT_FAILS(launch.wait().outputs[0].download<float>(), "timing-only");
}

TEST_F(OnChip, CyclesDoNotDependOnWhatCameBefore) {
  const Report first = device.launch(program, {x, w}).report();
  for (int64_t bytes = 1000; bytes < 20000; bytes += 1000) {
    EXPECT_EQ(device.allocate({DType::int8, {bytes}}).download<int8_t>().back(), 0);
    const Report again = device.launch(program, {x, w}).report();
    ASSERT_EQ(again.cycles(), first.cycles());
    ASSERT_EQ(again.transfer_cycles, first.transfer_cycles);
  }
}

TEST_F(OnChip, TimingOnlyTensorsTakeNoHostMemory) {
  const auto peak_kibibytes = [] {
    rusage usage{};
    getrusage(RUSAGE_SELF, &usage);
    return usage.ru_maxrss;
  };
  const auto before = peak_kibibytes();
  const Device timer = Device::open(chip, Target::sim, {.timing_only = true});
  Executable large = program.executable();
  large.inputs[1].type.shape = {int64_t{5} << 28};  // 5 GiB of the 8
  const Buffer weight = timer.allocate(large.inputs[1].type);
  EXPECT_GT(timer.launch(timer.load(large), {timer.allocate(x.type()), weight}).report().cycles(),
            0);
  EXPECT_LT(peak_kibibytes() - before, 200 * 1024);
  EXPECT_THROW((void)timer.allocate(weight.type()), OutOfMemory);
}

TEST_F(OnChip, ProgramsShareTheRoomForWorkspace) {
  Executable hungry = program.executable();
  hungry.workspace_bytes = int64_t{6} << 30;
  const Launch first = device.launch(device.load(hungry), {x, w});
  const Program second = device.load(hungry);
  EXPECT_NO_THROW(device.launch(second, {x, w}).wait());
  EXPECT_NO_THROW(device.launch(device.load(hungry), {x, w}).wait());
  EXPECT_NO_THROW(first.wait());
  hungry.workspace_bytes *= 2;
  EXPECT_FAILS(device.load(hungry), std::to_string(hungry.dram_bytes()),
               "8589934592 are available");
  EXPECT_FAILS(device.load(test::add_doubled(Chip::load("tiny"))), "core.count");
}

TEST_F(OnChip, NarrowsInt64WithACheck) {
  const Buffer ids = device.upload(std::vector<int64_t>{INT32_MAX, -1}, {2});
  const std::vector<int64_t> wide = {0, int64_t{INT32_MAX} + 1};
  EXPECT_FAILS(ids.write(std::as_bytes(std::span(wide))), "element 1", "2147483648", "32 bits");
  EXPECT_THAT(ids.download<int64_t>(), ElementsAre(INT32_MAX, -1));
}

TEST_F(OnChip, AFaultNamesItsKernelAndLeavesTheDeviceUsable) {
  const Launch launch = launch_ending(
      [](ProgramBuilder& code) { code.load({.global = int64_t{1} << 39, .local = 4096}); });
  EXPECT_THAT([&] { launch.wait(); },
              test::fails_with<Fault>("global_bounds", "0x8000000000", "core 0, load engine",
                                      "in kernel 'add' from 'head.sum': load global="));
  expect_usable();
}

TEST_F(OnChip, ATraceOutlastsACancelledLaunchAndAFailedSave) {
  const test::ScratchFolder folder;
  const std::string path = folder / "inner/trace.json";
  std::filesystem::create_directory(folder / "inner");
  Trace trace(path);
  const Progress until_second_kernel = [](std::string_view phase, int64_t done, int64_t /*total*/) {
    return phase != "simulate" || done != 1;
  };
  EXPECT_THROW(launch_ending(spin).wait(until_second_kernel), Cancelled);
  expect_usable();
  std::filesystem::remove(folder / "inner");
  EXPECT_FAILS(trace.save(), "cannot write the trace");
  expect_usable();  // after the trace has closed

  std::filesystem::create_directory(folder / "inner");
  EXPECT_THAT(trace.save(), testing::IsEmpty());
  const std::string text = arch::read_file(path, "trace");
  const std::string finished = R"("name":"launch")";
  EXPECT_LT(text.find("failed launch"), text.find(finished));
  ASSERT_NE(text.find(finished), std::string::npos);
  EXPECT_EQ(text.find(finished), text.rfind(finished));
}

TEST_F(OnChip, TheWatchdogFaults) {
  const Device guarded = Device::open(chip, Target::sim, {.watchdog_cycles = 20000});
  const Buffer zeros = guarded.allocate(x.type());
  EXPECT_FAILS(guarded.launch(guarded.load(test::add_doubled(chip, spin)), {zeros, zeros}).wait(),
               "watchdog", "20000");
}

TEST_F(OnChip, ProgressCountsKernelsAndCancels) {
  const Launch endless = launch_ending(spin);
  const Progress until_second_kernel = [](std::string_view phase, int64_t done, int64_t total) {
    return phase != "simulate" || done != 1 || total != 2;
  };
  EXPECT_THROW(endless.wait(until_second_kernel), Cancelled);
  expect_usable();
  EXPECT_THROW(endless.wait(), Cancelled);
}

TEST_F(OnChip, CancellingOneLaunchLeavesThoseAheadOfIt) {
  const Launch ahead = device.launch(program, {x, w});
  EXPECT_THROW(device.launch(program, {x, x}).wait(refuse), Cancelled);
  EXPECT_THAT(ahead.wait().outputs[0].download<float>(), ElementsAre(21, 42, 63, 84));
}

TEST_F(OnChip, WaitingForAnotherThreadCanBeCancelled) {
  const Progress try_from_another_thread = [&](std::string_view, int64_t, int64_t) {
    auto blocked =
        std::async(std::launch::async, [&] { return device.allocate(x.type(), refuse); });
    EXPECT_THROW(blocked.get(), Cancelled);
    EXPECT_FAILS(x.download<float>(), "progress callback");
    return false;
  };
  EXPECT_THROW(launch_ending(spin).wait(try_from_another_thread), Cancelled);
  expect_usable();
}

TEST_F(OnChip, ACancelledWriteSpoilsTheBufferUntilTheNext) {
  const Floats values = x.download<float>();
  EXPECT_THROW(x.write(std::as_bytes(std::span(values)), refuse), Cancelled);
  EXPECT_FAILS(x.download<float>(), "cancelled");
  EXPECT_FAILS(device.launch(program, {x, w}).wait(), "'x'", "cancelled");
  x.write(std::as_bytes(std::span(values)));
  expect_usable();
}

}  // namespace
}  // namespace tilery
