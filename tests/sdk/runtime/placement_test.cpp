// Tensors on several chips, by executables that are written by hand.
#include <gmock/gmock.h>

#include <numeric>

#include "fails_with.hpp"
#include "sdk/hand_written.hpp"
#include "tilery/device.hpp"

namespace tilery {
namespace {

using testing::Contains;
using testing::ElementsAre;

Chip linked_edge() { return Chip::load("edge").replace({{"links.count", "2"}}); }

/// Each working chip adds the first row of its first input to that of its second.
Executable row_sum(const Plan& plan, std::vector<Executable::Tensor> inputs,
                   Executable::Tensor output) {
  Executable executable = Executable::for_chip(linked_edge());
  executable.plan = plan;
  executable.num_chips = plan.working_chips() + plan.idle;
  executable.inputs = std::move(inputs);
  executable.outputs = {std::move(output)};
  ProgramBuilder code;
  const auto look_up = [&](int64_t entry) {
    code.read({.dst = 5, .address = arch::reg(Executable::kTableRegister) + 8 * entry});
  };
  look_up(0);
  code.load(test::row_copy(5, 0, 0, 0));
  look_up(1);
  code.load(test::row_copy(5, 256, 0, semaphores({0})));
  look_up(std::ssize(executable.inputs) + 1);
  test::store_sum(code, 0, 256, 5);
  executable.main.cores = {code.finish()};
  return executable;
}

std::vector<float> counting(size_t count, float first) {
  std::vector<float> values(count);
  std::iota(values.begin(), values.end(), first);
  return values;
}

TEST(Placements, UnevenPartsOverlapAndAnIdleChipHasNone) {
  // Two rows over two chips, and three columns of two over two more: each chip has four elements.
  const Placement placement{.chips = 4, .splits = {{2, 2, 2, 6}, {2, 1, 3, 2}}};
  const TensorType type{DType::fp32, {2, 6}};
  const Device device = Device::open(linked_edge(), Target::sim, {.num_chips = 5});
  const Program program =
      device.load(row_sum({.tp = 2, .dp = 2, .idle = 1},
                          {{.name = "a", .type = type, .placement = placement},
                           {.name = "b", .type = type, .placement = placement}},
                          {.name = "sum", .type = type, .placement = placement}));
  const Launch launch = device.launch(program, {device.upload(counting(12, 0), {2, 6}),
                                                device.upload(std::vector(12, 100.0F), {2, 6})});
  EXPECT_EQ(launch.wait().outputs[0].download<float>(), counting(12, 100));
  const Report report = launch.report();
  EXPECT_EQ(report.transfer_bytes, 3 * 4 * 16);
  EXPECT_EQ(report.working_chips(), 4);
  EXPECT_EQ(report.kernels[0].chips, 4);
}

TEST(Placements, EachStageFindsItsOwnWeightInTheTable) {
  const TensorType row{DType::fp32, {test::kLength}};
  const auto executable = [&](int64_t stands_for) {
    return row_sum({.pp = 2},
                   {{.name = "x", .type = row, .placement = {.chips = 2}},
                    {.name = "first", .type = row, .is_weight = true},
                    {.name = "second",
                     .type = row,
                     .is_weight = true,
                     .placement = {.first_chip = 1},
                     .stands_for = stands_for}},
                   {.name = "y",
                    .type = {DType::fp32, {2, test::kLength}},
                    .placement = {.chips = 2, .splits = {{2, 1, 2, test::kLength}}}});
  };
  const Device device = Device::open(linked_edge(), Target::sim, {.num_chips = 2});
  const std::vector arguments = {device.upload(counting(4, 0), {4}),
                                 device.upload(std::vector(4, 10.0F), {4}),
                                 device.upload(std::vector(4, 20.0F), {4})};
  EXPECT_THAT(
      device.launch(device.load(executable(1)), arguments).wait().outputs[0].download<float>(),
      ElementsAre(10, 11, 12, 13, 20, 21, 22, 23));
  EXPECT_FAILS(device.launch(device.load(executable(-1)), arguments).wait(), "global_bounds",
               "chip 1");
}

TEST(Placements, AWeightThatLiesOtherwiseMovesThroughTheHost) {
  const TensorType type{DType::fp32, {8}};
  const Device device = Device::open(linked_edge(), Target::sim, {.num_chips = 2});
  const std::vector arguments = {device.upload(std::vector(8, 1.0F), {8}),
                                 device.upload(counting(8, 0), {8})};
  const auto run = [&](int64_t block) {
    const Placement placement{.chips = 2, .splits = {{2, 1, 2, block}}};
    const Program program = device.load(
        row_sum({.tp = 2},
                {{.name = "x", .type = type, .placement = placement},
                 {.name = "w", .type = type, .is_weight = true, .placement = placement}},
                {.name = "y", .type = type, .placement = placement}));
    const Launch launch = device.launch(program, arguments);
    EXPECT_EQ(launch.wait().outputs[0].download<float>(), counting(8, 1));
    return launch.report();
  };
  EXPECT_EQ(run(4).transfer_bytes, 2 * 32);
  const Report moved = run(1);
  EXPECT_EQ(moved.transfer_bytes, 4 * 32);
  EXPECT_THAT(moved.notes, Contains(testing::HasSubstr("moved through the host")));
}

TEST(Placements, APlanThatDoesNotMultiplyOutIsRefusedAsTheDeviceOpens) {
  EXPECT_FAILS(Device::open(linked_edge(), Target::sim, {.num_chips = 6, .parallel = "tp=4"}),
               "parallel 'tp=4'", "num_chips is 6");
}

}  // namespace
}  // namespace tilery
