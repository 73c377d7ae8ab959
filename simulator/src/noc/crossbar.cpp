// A switch that never blocks: requests contend only at the ports and the memories.
#include <algorithm>

#include "noc/noc.hpp"

namespace tilery::simulator {
namespace {

class Crossbar final : public Noc {
  [[nodiscard]] bool is_transparent() const override { return true; }
  [[nodiscard]] Cycle latency(End /*from*/, End /*to*/) const override { return 0; }
  Cycle carry(Cycle at, End /*from*/, End /*to*/, Packet /*packet*/) override { return at; }
  void multicast(Cycle at, int /*from*/, arch::CoreSet /*to*/, Packet /*packet*/,
                 std::span<Cycle> arrivals) override {
    std::ranges::fill(arrivals, at);
  }
  Cycle signal(Cycle at, End /*from*/, int /*core*/) override { return at; }

  void restart() override {}
  void add_counters(arch::Counters& /*counters*/) const override {}
};

}  // namespace

std::unique_ptr<Noc> make_crossbar() { return std::make_unique<Crossbar>(); }

}  // namespace tilery::simulator
