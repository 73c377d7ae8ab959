// One switch, in which every path is as long as any other and only the ports are shared.
#include "topology/nocs.hpp"

namespace tilery::arch {
namespace {

class CrossbarTopology final : public NocTopology {
  [[nodiscard]] int64_t columns(const ChipSpec& /*chip*/) const override { return 0; }
  [[nodiscard]] int64_t routers(const ChipSpec& /*chip*/) const override { return 0; }

  [[nodiscard]] Path to_dram(const ChipSpec& chip) const override {
    return {.latency = static_cast<double>(chip.network.latency)};
  }
  [[nodiscard]] Path to_shared_sram(const ChipSpec& chip) const override { return to_dram(chip); }
  [[nodiscard]] int64_t latency_among(const ChipSpec& chip, int64_t /*cores*/,
                                      int64_t /*stride*/) const override {
    return chip.network.latency;
  }
  [[nodiscard]] double multicast_load(const ChipSpec& /*chip*/, int64_t /*cores*/,
                                      int64_t /*stride*/) const override {
    return 0;
  }
};

}  // namespace

const NocTopology& crossbar_topology() {
  static const CrossbarTopology kTopology;
  return kTopology;
}

}  // namespace tilery::arch
