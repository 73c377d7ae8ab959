#include <algorithm>

#include "tilery/arch/numbers.hpp"
#include "topology/link_topologies.hpp"

namespace tilery::arch {
namespace {

/// Each of a chip's links joins a plane of switches of its own, and a node here is one switch of
/// every plane. With more chips than ports, a leaf switch gives half its ports to chips and as many
/// to the spine, so the two tiers do not block.
class Switches final : public LinkTopology {
 public:
  Switches(const ChipSpec::Links& links, int64_t chips)
      : chips_(chips),
        per_leaf_(chips > links.switch_radix ? links.switch_radix / 2 : chips),
        leaves_(ceil_div(chips, per_leaf_)) {
    const double cable = links.latency / 2;
    const auto join = [&](int64_t lower, int64_t upper, int64_t count) {
      wires_.push_back({lower, upper, Way::up, count, cable + links.switch_latency});
      wires_.push_back(
          {upper, lower, Way::down, count, cable + (lower < chips ? 0 : links.switch_latency)});
      ports_ += lower < chips ? count : 2 * count;
    };
    for (int64_t chip = 0; chip < chips; ++chip) join(chip, leaf_of(chip), links.count);
    for (int64_t leaf = 0; leaves_ > 1 && leaf < leaves_; ++leaf) {
      const int64_t below = std::min(per_leaf_, chips - leaf * per_leaf_);
      join(chips + leaf, chips + leaves_, below * links.count);
    }
  }

  // Wire `2n` leads up from node `n`, and the next one down to it.
  [[nodiscard]] size_t route(int64_t node, int64_t chip) const override {
    if (node < chips_) return 2 * node;
    if (node == leaf_of(chip)) return 2 * chip + 1;
    return node < chips_ + leaves_ ? 2 * node : 2 * leaf_of(chip) + 1;
  }
  [[nodiscard]] int64_t switch_ports() const override { return ports_; }

 private:
  [[nodiscard]] int64_t leaf_of(int64_t chip) const { return chips_ + chip / per_leaf_; }

  int64_t chips_;
  int64_t per_leaf_;
  int64_t leaves_;
  int64_t ports_ = 0;
};

}  // namespace

int64_t max_switched_chips(const ChipSpec::Links& links) {
  return links.switch_radix * (links.switch_radix / 2);
}

std::unique_ptr<const LinkTopology> make_switches(const ChipSpec::Links& links, int64_t chips) {
  return std::make_unique<Switches>(links, chips);
}

}  // namespace tilery::arch
