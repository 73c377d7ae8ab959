#include <random>
#include <set>

#include "check/access_log.hpp"
#include "check/footprint.hpp"
#include "simulator/rig.hpp"
#include "tilery/arch/invariant.hpp"

namespace tilery::testing {
namespace {

using simulator::Footprint;

TEST(RaceDetection, CanBeTurnedOff) {
  const Code code = program([](ProgramBuilder& code) { code.store({}); });
  EXPECT_EQ(Rig("edge", {}, {.detect_races = false}).run({code, code}).fault, FaultCode::none);
}

struct Sample {
  Footprint footprint;
  int64_t run = 0;
  std::vector<Footprint::Dimension> dimensions;
  std::multiset<int64_t> bytes;
};

Sample random_sample(std::mt19937& random) {
  const int64_t address = 500 + static_cast<int64_t>(random() % 60);
  Sample sample{.run = 1 + static_cast<int64_t>(random() % 3)};
  sample.footprint = {address, sample.run};
  for (int64_t i = 0; i < sample.run; ++i) sample.bytes.insert(address + i);
  for (int d = 0; d < 3; ++d) {
    const int64_t count = 1 + static_cast<int64_t>(random() % (d == 0 ? 8 : 3));
    const int64_t stride = static_cast<int64_t>(random() % 61) - 20;
    sample.footprint.repeat(count, stride);
    sample.dimensions.push_back({std::abs(stride), count});
    for (const int64_t byte : std::multiset(sample.bytes)) {
      for (int64_t i = 1; i < count; ++i) sample.bytes.insert(byte + i * stride);
    }
  }
  return sample;
}

TEST(Footprints, OverlapExactlyWhenTheirBytesDo) {
  std::mt19937 random(1);
  for (int trial = 0; trial < 3000; ++trial) {
    const Sample a = random_sample(random);
    const Sample b = random_sample(random);
    const auto in_b = [&](int64_t byte) { return b.bytes.contains(byte); };
    const std::optional<int64_t> shared = a.footprint.overlap(b.footprint);
    ASSERT_EQ(shared.has_value(), std::ranges::any_of(a.bytes, in_b)) << trial;
    ASSERT_TRUE(!shared || (a.bytes.contains(*shared) && in_b(*shared))) << trial;
    ASSERT_EQ(overlaps_itself(a.run, a.dimensions),
              std::ranges::adjacent_find(a.bytes) != a.bytes.end())
        << trial;
  }
}

TEST(AccessLog, FindsAnyOfItsHistoryAndForgetsWhatIsFarOlder) {
  constexpr auto kHistory = static_cast<int64_t>(simulator::AccessLog::kHistory);
  const auto access = [](int64_t epoch) { return Footprint(epoch * 7919 % 65537 * 8, 4); };
  simulator::AccessLog log;
  for (int64_t epoch = 1; epoch <= 2 * kHistory; ++epoch) log.append(access(epoch), epoch, epoch);
  for (int64_t epoch = kHistory + 1; epoch <= 2 * kHistory; epoch += 37) {
    ASSERT_EQ(present(log.find_after(0, access(epoch))).site, epoch);
    ASSERT_FALSE(log.find_after(epoch, access(epoch)));
    ASSERT_FALSE(log.find_after(0, access(epoch).shift(4)));
  }
  EXPECT_FALSE(log.find_after(0, access(1)));
}

}  // namespace
}  // namespace tilery::testing
