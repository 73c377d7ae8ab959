#include "tilery/arch/link_topology.hpp"

#include <algorithm>

#include "fails_with.hpp"
#include "tilery/arch/chip.hpp"

namespace tilery::arch {
namespace {

ChipSpec linked_by(const char* topology, int links, int radix = 64) {
  return Chip::load("server")
      .replace({{"links.topology", topology},
                {"links.count", std::to_string(links)},
                {"links.switch_radix", std::to_string(radix)}})
      .spec();
}

/// Follows every route, and returns the most hops of any.
int diameter(const LinkTopology& topology, int64_t chips) {
  int most = 0;
  for (int64_t pair = 0; pair < chips * chips; ++pair) {
    int hops = 0;
    for (int64_t node = pair / chips; node != pair % chips && hops <= chips + 4; ++hops) {
      const LinkTopology::Wire& wire = topology.wires().at(topology.route(node, pair % chips));
      EXPECT_EQ(wire.from, node);
      node = wire.to;
    }
    most = std::max(most, hops);
  }
  return most;
}

TEST(LinkTopologies, RoutesAreShortestAndNoChipUsesMoreLinksThanItHas) {
  for (int64_t chips = 2; chips <= 36; ++chips) {
    for (const int links : {4, 5, 6}) {
      const auto ring = LinkTopology::make(linked_by("ring", links), chips);
      EXPECT_EQ(diameter(*ring, chips), chips / 2);
      const auto torus = LinkTopology::make(linked_by("torus", links), chips);
      const int64_t row = torus->row_length() == 0 ? chips : torus->row_length();
      EXPECT_EQ(diameter(*torus, chips), row / 2 + chips / row / 2);
      const auto switches = LinkTopology::make(linked_by("switch", links, 10), chips);
      EXPECT_EQ(diameter(*switches, chips), chips <= 10 ? 2 : 4);
      EXPECT_EQ(switches->switch_ports(), (chips <= 10 ? 1 : 3) * chips * links);
      for (const LinkTopology* each : {ring.get(), torus.get()}) {
        EXPECT_LE(2 * each->cables(), chips * links);
        EXPECT_GE(2 * each->cables(), chips * (links - 1));
      }
    }
  }
}

TEST(LinkTopologies, ATorusIsTheSquarestGridThatItsLinksAllow) {
  const auto row = [](int links, int64_t chips) {
    return LinkTopology::make(linked_by("torus", links), chips)->row_length();
  };
  EXPECT_EQ(row(4, 64), 8);
  EXPECT_EQ(row(4, 12), 4);
  EXPECT_EQ(row(3, 12), 6);
  EXPECT_EQ(row(2, 4), 2);
  EXPECT_EQ(row(4, 7), 0);
}

TEST(LinkTopologies, WhatCannotBeWiredIsRefusedByName) {
  for (const int64_t chips : {2, 3, 4, 5, 7}) check_wiring(linked_by("torus", 2), chips);
  check_wiring(linked_by("ring", 1), 2);
  check_wiring(linked_by("switch", 1, 4), 8);
  EXPECT_FAILS(check_wiring(linked_by("ring", 1), 3), "= ring needs 2 links", "links.count = 1");
  EXPECT_FAILS(check_wiring(linked_by("torus", 2), 6), "= torus needs 3 links", "links.count=3");
  EXPECT_FAILS(check_wiring(linked_by("torus", 3), 9), "= torus needs 4 links");
  EXPECT_FAILS(check_wiring(linked_by("switch", 0), 2), "= switch needs 1 link ");
  EXPECT_FAILS(check_wiring(linked_by("switch", 1, 4), 9), "at most 8", "links.switch_radix");
}

}  // namespace
}  // namespace tilery::arch
