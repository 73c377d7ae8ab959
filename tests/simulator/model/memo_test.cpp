// A launch that is steered as an earlier one was is not timed again.
#include <set>

#include "simulator/rig.hpp"

namespace tilery::testing {
namespace {

/// Adds ones to a total, scatters it by an index, and adds to another number with a check.
class Steered {
 public:
  static constexpr int64_t kCount = 1024;
  static constexpr int64_t kIndex = 1 << 14;
  static constexpr int64_t kTotals = 1 << 15;
  static constexpr int64_t kScattered = 1 << 16;

  explicit Steered(bool memoises) : rig_("edge", {}, options(memoises)) {
    rig_.upload(0, Ints(kCount, 1));
  }

  Outcome launch(int32_t index, int32_t number, int64_t rounds) {
    rig_.upload(kIndex, Ints{index, number});
    const auto loaded = semaphores({0});
    const auto indexed = semaphores({1});
    const auto scattered = semaphores({2});
    ProgramBuilder code;
    code.mark(0);
    code.load(run_of(kCount, 0, 0, 0, loaded));
    code.store(run_of(0, 0, 0, loaded, 0));
    auto add = run_of(kCount, kTotals);
    add.add = 1;
    code.loop(rounds, {}, [&] { code.store(add); });
    code.mark(1);
    code.load(run_of(2, kIndex, kIndex, 0, indexed));
    auto scatter = run_of(1, kScattered, 0, indexed, scattered);
    scatter.add = scatter.indexed = 1;
    scatter.global_stride[4] = 1;
    scatter.indices = kIndex;
    scatter.index_limit = kCount;
    code.store(scatter);
    code.vector({.wait = scattered, .out = kIndex + 4, .inputs = 1, .in = {kIndex + 4}},
                {{LaneOp::iadd_checked, 0, {0, kImmediate}, 1}});
    mark_times_.clear();
    return rig_.run(code);
  }

  std::pair<Ints, Ints> memory() {
    return {rig_.download(kTotals, kCount), rig_.download(kScattered, kCount)};
  }
  /// The timing model makes each mark in its time, and the memo makes them all at the end.
  [[nodiscard]] bool was_timed() const { return mark_times_.size() > 1; }

 private:
  simulator::Options options(bool memoises) {
    simulator::Options options{.memoises_launches = memoises};
    options.on_mark = [this](int64_t /*slot*/, const arch::Counters& /*counters*/) {
      mark_times_.insert(rig_.bus().read_register(arch::kCounterWindow +
                                                  8 * static_cast<uint32_t>(Counter::cycles)));
    };
    return options;
  }

  std::set<uint64_t> mark_times_;
  Rig rig_;
};

TEST(LaunchMemo, HoldsUntilAnIndexAFaultOrTheCodeDiffers) {
  struct Step {
    int32_t index, number;
    int64_t rounds;
    bool is_timed;
    FaultCode fault = FaultCode::none;
  };
  Steered plain(false);
  Steered memoised(true);
  int32_t total = 0;
  for (const Step step : std::vector<Step>{{3, 0, 700, true},
                                           {3, 5, 700, false},
                                           {900, 5, 700, true},
                                           {900, 6, 700, false},
                                           {900, INT32_MAX, 700, true, FaultCode::integer_overflow},
                                           {900, 0, 700, false},
                                           {-1, 0, 700, true, FaultCode::index_bounds},
                                           {900, 0, 700, false},
                                           {900, 0, 600, true},
                                           {900, 0, 600, false}}) {
    SCOPED_TRACE(total);
    const Outcome expected = plain.launch(step.index, step.number, step.rounds);
    const Outcome actual = memoised.launch(step.index, step.number, step.rounds);
    EXPECT_EQ(actual.fault, step.fault);
    EXPECT_EQ(actual.site, expected.site);
    EXPECT_EQ(actual.counters, expected.counters);
    EXPECT_EQ(actual.marks, expected.marks);
    EXPECT_TRUE(plain.was_timed());
    EXPECT_EQ(memoised.was_timed(), step.is_timed);
    total += static_cast<int32_t>(step.rounds);
    const std::pair<Ints, Ints> memory = memoised.memory();
    EXPECT_EQ(memory, plain.memory());
    EXPECT_EQ(memory.first, Ints(Steered::kCount, total));
  }
}

}  // namespace
}  // namespace tilery::testing
