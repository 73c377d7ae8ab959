#include "allocator.hpp"

#include <map>
#include <random>

#include "fails_with.hpp"
#include "tilery/driver/errors.hpp"

namespace tilery::driver {
namespace {

TEST(Allocator, RoundsUpToItsAlignment) {
  Allocator allocator(4096);
  EXPECT_EQ(allocator.allocate(1), 0);
  EXPECT_EQ(allocator.allocate(257), 256);
  EXPECT_EQ(allocator.allocate(256), 768);
  EXPECT_EQ(allocator.free_bytes(), 3072);
}

TEST(Allocator, TakesTheSmallestHoleThatFits) {
  Allocator allocator(4096);
  for (const int64_t bytes : {1024, 256, 512, 256}) allocator.allocate(bytes);
  allocator.release(0, 1024);
  allocator.release(1280, 512);
  EXPECT_EQ(allocator.allocate(300), 1280);
}

TEST(Allocator, SaysWhatIsNeededAndAvailable) {
  Allocator allocator(1024);
  for (int i = 0; i < 4; ++i) allocator.allocate(256);
  allocator.release(0, 256);
  allocator.release(512, 256);
  EXPECT_FAILS(allocator.allocate(300), "300 bytes are needed", "512 of", "largest piece is 256");
  EXPECT_THAT([&] { allocator.allocate(INT64_MAX); },
              testing::Throws<OutOfMemory>(
                  testing::AllOf(testing::Property(&OutOfMemory::needed, INT64_MAX),
                                 testing::Property(&OutOfMemory::available, 512))));
}

TEST(Allocator, NeverOverlapsAndCoalescesInAnyOrder) {
  constexpr int64_t kCapacity = 1 << 24;
  Allocator allocator(kCapacity);
  std::mt19937 random(1);
  std::map<int64_t, int64_t> live;
  const auto release_one = [&] {
    const auto block = std::next(live.begin(), static_cast<int64_t>(random() % live.size()));
    allocator.release(block->first, block->second);
    live.erase(block);
  };
  for (int i = 0; i < 500; ++i) {
    const auto bytes = static_cast<int64_t>(1 + random() % 5000);
    ASSERT_TRUE(live.emplace(allocator.allocate(bytes), bytes).second);
    int64_t end = 0;
    for (const auto& [offset, size] : live) {
      ASSERT_GE(offset, end);
      end = offset + size;
    }
    if (random() % 3 != 0) release_one();
  }
  while (!live.empty()) release_one();
  EXPECT_EQ(allocator.allocate(kCapacity), 0);
}

}  // namespace
}  // namespace tilery::driver
