// Attention to keys and values that a table of pages gathers from a pool.
#include "attention_graph.hpp"
#include "random_chip.hpp"
#include "seeds.hpp"

namespace tilery::test::attention_graph {
namespace {

bool reads_pages(const Report& report) {
  return std::ranges::any_of(report.kernels, [](const Report::Kernel& kernel) {
    return kernel.mapping.find("pages of") != std::string::npos;
  });
}

TEST(PagedAttention, AgreesWithTheCpuOnRandomChips) {
  const std::vector<uint32_t> all = many_seeds(40);
  size_t in_place = 0;
  for (const uint32_t seed : all) {
    SCOPED_TRACE(fmt::format("seed {}", seed));
    std::mt19937 random(~seed);
    Spec spec = random_spec(seed);
    spec.page = int64_t{2} << random() % 4;
    spec.keys = spec.page * static_cast<int64_t>(2 + random() % 7);
    spec.interleaves_heads = random() % 3 == 0;
    spec.values_are_keys = random() % 4 == 0 && spec.width <= spec.depth;
    if (random() % 3 == 0) {
      spec.key_codes = spec.value_codes = DType::int8;
      spec.scales = static_cast<Spec::Scales>(random() % 6);
      spec.has_zero_points = random() % 2 == 0;
    }
    const Chip chip = random_chip(seed).replace({{"core.instruction_buffer", "8 KiB"}});
    in_place += reads_pages(expect_agreement(spec, chip)) ? 1 : 0;
  }
  EXPECT_GT(2 * in_place, all.size());
}

TEST(PagedAttention, DecodingReadsEachPageOnceAndCopiesNone) {
  Spec spec{.batch = 8, .heads = 2, .group = 4, .keys = 1024, .depth = 128, .width = 128};
  const Chip chip = Chip::load("datacenter");
  const Report plain = estimate(attention(spec), chip);
  spec.page = 64;
  const Report paged = estimate(attention(spec), chip);
  const double cache = 2.0 * 8 * 2 * 1024 * 128 * 2;
  EXPECT_TRUE(reads_pages(paged));
  EXPECT_NEAR(static_cast<double>(paged.dram_bytes()), cache, 0.03 * cache);
  EXPECT_EQ(paged.flops(), plain.flops());
}

TEST(PagedAttention, ChipsDivideTheHeadsOfThePool) {
  Spec spec{.batch = 2, .heads = 2, .group = 2, .keys = 64, .depth = 8, .width = 8, .last_key = 40};
  spec.has_position = spec.has_lengths = true;
  spec.page = 16;
  const Chip chip = Chip::load("edge").replace({{"links.count", "2"}});
  EXPECT_TRUE(reads_pages(expect_agreement(spec, chip, Target::sim, 2)));
}

}  // namespace
}  // namespace tilery::test::attention_graph
