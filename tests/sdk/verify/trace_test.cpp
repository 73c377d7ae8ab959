// The completion trace on `sim`, and the monitor on traces that no working core would give.
#include <cstring>
#include <random>

#include "monitor.hpp"
#include "programs.hpp"
#include "tilery/driver/driver.hpp"

namespace tilery::test {
namespace {

using arch::FaultCode;
using Ints = std::vector<int32_t>;

/// Each instruction's assembly, then its words as "address:value".
std::vector<std::string> trace_of(ProgramBuilder& code, Ints memory, bool timing_only = false) {
  std::vector<std::string> lines;
  const auto observe = [&](const simulator::Completion& completion) {
    std::string& line = lines.emplace_back(arch::disassemble(completion.instruction()) + " ->");
    completion.read([&](int64_t address, std::span<const std::byte> bytes) {
      for (size_t at = 0; at < bytes.size(); at += 4) {
        int32_t value = 0;
        std::memcpy(&value, &bytes[at], sizeof value);
        line += " " + std::to_string(address + at) + ":" + std::to_string(value);
      }
    });
  };
  driver::Device device(simulator::open(tiny(), {.timing_only = timing_only, .observer = observe}));
  const driver::Memory data = device.allocate(1024);
  EXPECT_EQ(data.address(), 0);
  device.copy_to_device(data, driver::HostData::own(std::move(memory)));
  device.launch({.code = device.load_code(std::array{code.finish()})}).wait();
  return lines;
}

TEST(Completions, GiveEachInstructionsOwnBytes) {
  using ::testing::EndsWith;
  ProgramBuilder code;
  code.set(7, 3);
  code.load(row(0, reg(7), 0, semaphores({0})));
  code.sync({.wait = semaphores({0}), .engine = Engine::store});
  code.store(row(400, 0));
  auto scatter = row(400, 1);
  scatter.size[4] = 3;
  scatter.global_stride[4] = scatter.local_stride[4] = scatter.indexed = scatter.add = 1;
  scatter.index_limit = 9;
  code.store(scatter);
  code.store(scatter);
  EXPECT_THAT(trace_of(code, {5, 2, 5}),
              ::testing::ElementsAre(AllOf(HasSubstr("size0=3"), EndsWith("-> 0:5 4:2 8:5")),
                                     EndsWith("->"), EndsWith("-> 420:10 408:2 420:10"),
                                     EndsWith("-> 420:20 408:4 420:20")));
  code.load(row(0));
  EXPECT_THAT(trace_of(code, {1}, true), ::testing::IsEmpty());
}

class Monitor : public ::testing::Test, private rtl::Probe {
 protected:
  void read_local(int64_t, std::span<std::byte> bytes) const override {
    std::ranges::fill(bytes, std::byte{0xff});
  }
  void read_global(int64_t address, std::span<std::byte> bytes) const override {
    read_local(address, bytes);
  }

  std::unique_ptr<rtl::Monitor> make() {
    global_ = local_ = {};
    return std::make_unique<rtl::Monitor>(
        tiny().spec(), options_, 0, global_, [this](int) -> auto& { return local_; }, probe_);
  }

  /// The fault from starting every instruction as soon as it is queued, as if the core had neither
  /// checks nor semaphores.
  simulator::Fault run_blindly(ProgramBuilder& code, const std::vector<int>& engines) {
    const auto monitor = make();
    const std::vector<arch::Word> words = code.finish();
    int64_t at = 0;
    try {
      for (const int engine : engines) {
        for (const int64_t end = at + arch::instruction_words(words[at]); at < end; ++at) {
          const int64_t constant = static_cast<int64_t>(words[at]) >> (64 - arch::kConstantBits);
          monitor->observe({.decode = true, .offset = at, .word = words[at], .value = constant});
        }
        monitor->observe({.execute = true});
        monitor->observe({.start = 1U << engine});
      }
    } catch (const simulator::Fault& fault) {
      return fault;
    }
    return {};
  }

  const rtl::Probe& probe_ = *this;
  simulator::AddressSpace global_;
  simulator::AddressSpace local_;
  simulator::Options options_{.observer = [](const simulator::Completion& completion) {
    completion.read([](int64_t, std::span<const std::byte>) {});
  }};
};

TEST_F(Monitor, LeavesTheHardwaresFaultsAlone) {
  ProgramBuilder code;
  code.load(row(2));
  code.load(row(-4));
  code.load(row(0, 1 << 27));
  code.load({.indexed = 1, .indices = 512, .index_limit = 1});
  code.matmul({.m = {2}});
  code.vector({.size = {2}, .out = 1});
  EXPECT_EQ(run_blindly(code, {0, 0, 0, 0, Engine::matrix, Engine::vector}).code, FaultCode::none);
}

TEST_F(Monitor, RaisesWhatHardwareCannotAfford) {
  ProgramBuilder code;
  code.load(row(0));
  const int64_t second = code.words();
  code.store(row(512, kRow, semaphores({0})));
  const simulator::Fault race = run_blindly(code, {Engine::load, Engine::store});
  EXPECT_EQ(race.code, FaultCode::race);
  EXPECT_EQ(race.site, (arch::Site{0, Engine::store, second}.pack()));
  EXPECT_EQ(race.other_site, arch::Site{}.pack());

  code.vector({.size = {2}});
  const simulator::Fault overlap = run_blindly(code, {Engine::vector});
  EXPECT_EQ(overlap.code, FaultCode::bad_operand);
  EXPECT_EQ(overlap.site, (arch::Site{0, Engine::vector, 0}.pack()));
}

TEST_F(Monitor, SurvivesNonsense) {
  ProgramBuilder code;
  look_up(code);
  code.load(row(0, kRow, 1, 1));
  code.store(row(0, kRow, 1, 1));
  apply(code, LaneOp::iadd, 1);
  code.sync({.signal = 1, .give = 65535});
  const std::vector<arch::Word> words = code.finish();
  std::mt19937 random(1);
  for (int trial = 0; trial < 3000; ++trial) {
    const auto monitor = make();
    const auto seldom = [&] { return random() % 32 == 0 ? 1U << random() % 5 : 0; };
    try {
      int64_t end = 0;
      for (int64_t at = 0; at < std::ssize(words); ++at) {
        const bool is_header = at == end;
        if (is_header) end += arch::instruction_words(words[at]);
        const unsigned mask = seldom();
        monitor->observe({true, at, words[at] ^ (mask & seldom()), seldom(), is_header && at > 0,
                          seldom(), seldom()});
        monitor->count_stored(seldom());
        monitor->receive({.mask = seldom(), .amount = 65535});
      }
    } catch (const simulator::Fault& fault) {
      ASSERT_THAT(fault.code, ::testing::AnyOf(FaultCode::race, FaultCode::bad_operand));
    }
  }
}

}  // namespace
}  // namespace tilery::test
