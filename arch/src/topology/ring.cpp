#include "topology/link_topologies.hpp"

namespace tilery::arch {
namespace {

/// Half of a chip's links go to each neighbour. Of two chips, each is both.
class Ring final : public LinkTopology {
 public:
  Ring(const ChipSpec::Links& links, int64_t chips) : chips_(chips) {
    const int64_t each = links.count / ring_links(chips);
    for (int64_t chip = 0; chip < chips; ++chip) {
      wires_.push_back({chip, (chip + 1) % chips, Way::next, each, links.latency});
      if (chips == 2) continue;
      wires_.push_back({chip, (chip + chips - 1) % chips, Way::previous, each, links.latency});
    }
  }

  [[nodiscard]] size_t route(int64_t node, int64_t chip) const override {
    return node * ring_links(chips_) + (goes_forwards(node, chip, chips_) ? 0 : 1);
  }

 private:
  int64_t chips_;
};

}  // namespace

bool goes_forwards(int64_t from, int64_t to, int64_t length) {
  const int64_t ahead = to > from ? to - from : to - from + length;
  return 2 * ahead == length ? length == 2 || from % 2 == 0 : 2 * ahead < length;
}

std::unique_ptr<const LinkTopology> make_ring(const ChipSpec::Links& links, int64_t chips) {
  return std::make_unique<Ring>(links, chips);
}

}  // namespace tilery::arch
