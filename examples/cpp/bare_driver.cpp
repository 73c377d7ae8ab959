// The driver with no graph and no runtime: queue some commands, wait on a fence, meet a fault and
// recover from it.
#include <array>
#include <iostream>
#include <tilery/compiler/program_builder.hpp>
#include <tilery/driver/driver.hpp>
#include <tilery/simulator/simulator.hpp>

namespace {

using tilery::driver::HostData;

constexpr int64_t kCount = 4;
constexpr int64_t kBytes = kCount * sizeof(float);

// Squares the floats at the address in r1, in place. The three engines run side by side, so
// semaphores put them in order.
std::vector<uint64_t> square_in_place() {
  const int64_t loaded = tilery::semaphores({0});
  const int64_t squared = tilery::semaphores({1});
  const auto data = tilery::arch::reg(1);
  tilery::ProgramBuilder code;
  code.load({.signal = loaded,
             .global = data,
             .size = {kCount},
             .global_stride = {1},
             .local_stride = {1}});
  code.vector({.wait = loaded,
               .signal = squared,
               .size = {kCount},
               .out = 256,
               .out_stride = {1},
               .inputs = 1,
               .in = {0},
               .in_stride = {1}},
              {{.op = tilery::arch::LaneOp::fmul, .source = {0, 0}}});
  code.store({.wait = squared,
              .global = data,
              .local = 256,
              .size = {kCount},
              .global_stride = {1},
              .local_stride = {1}});
  return code.finish();
}

}  // namespace

int main() try {
  tilery::driver::Device device(tilery::simulator::open(tilery::Chip::load("tiny")));
  const auto code = device.load_code(std::array{square_in_place()});
  const auto data = device.allocate(kBytes);

  // Queueing returns at once. Commands run in order, so one fence covers all before it.
  device.copy_to_device(data, HostData::own(std::vector<float>{1, 2, 3, 4}));
  const auto fence = device.launch({.code = code, .arguments = {data.address()}, .uses = {data}});
  std::cout << "The launch took " << fence.wait().cycles() << " cycles.\n";

  // An address past the end of DRAM faults, and the fault reaches whoever waits.
  try {
    device.launch({.code = code, .arguments = {device.dram_capacity()}}).wait();
    return 1;
  } catch (const tilery::Fault& fault) {
    std::cout << "As planned, " << fault.what() << '\n';
    device.reset();
  }

  // Memory keeps its contents through a reset.
  const auto result = std::make_shared<std::vector<float>>(kCount);
  device.copy_to_host(data, HostData::share(result)).wait();
  std::cout << "The squares:";
  for (const float value : *result) std::cout << ' ' << value;
  std::cout << '\n';
  return *result == std::vector<float>{1, 4, 9, 16} ? 0 : 1;
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return 2;
}
