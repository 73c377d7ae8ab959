// A 2-D mesh. Each link carries a beat a cycle each way, and a router's queues have no limit.
#include <algorithm>
#include <array>
#include <vector>

#include "kernel/calendar.hpp"
#include "noc/noc.hpp"
#include "tilery/arch/mesh_grid.hpp"

namespace tilery::simulator {
namespace {

class Mesh final : public Noc {
 public:
  explicit Mesh(const arch::ChipSpec& chip)
      : grid_(chip),
        hop_latency_(chip.network.hop_latency),
        pitch_(grid_.columns + 2),
        links_(kDirections * pitch_ * (grid_.rows + 2)),
        signal_ports_(grid_.cores),
        heads_(pitch_ * (grid_.rows + 2)),
        branches_(grid_.columns) {
    const auto add = [&](End::Kind kind, int64_t count, Node (Grid::*place)(int64_t) const) {
      for (int64_t i = 0; i < count; ++i) nodes(kind).push_back((grid_.*place)(i));
    };
    add(End::Kind::core, grid_.cores, &Grid::core);
    add(End::Kind::dram_channel, grid_.channels, &Grid::dram_channel);
    add(End::Kind::sram_bank, grid_.banks, &Grid::sram_bank);
  }

 private:
  using Grid = arch::MeshGrid;
  using Node = Grid::Node;
  static constexpr int64_t kDirections = 4;

  /// The rows that a multicast must reach in one column.
  struct Branch {
    int64_t north = 0;
    int64_t south = 0;
  };

  [[nodiscard]] bool is_transparent() const override { return false; }

  [[nodiscard]] Cycle latency(End from, End to) const override {
    return Grid::hops(node_of(from), node_of(to)) * hop_latency_;
  }

  // Routes are dimension-ordered, along the row first. A write to memory goes back the way that a
  // read's data comes, or all of them would crowd into the columns at the edges.
  Cycle carry(Cycle at, End from, End to, Packet packet) override {
    const Node source = node_of(from);
    const Node target = node_of(to);
    if (to.kind == End::Kind::dram_channel || to.kind == End::Kind::sram_bank) {
      at = along_column(at, source, target.y, packet);
      return along_row(at, {source.x, target.y}, target.x, packet);
    }
    at = along_row(at, source, target.x, packet);
    return along_column(at, {target.x, source.y}, target.y, packet);
  }

  // The union of the receivers' routes is a tree: the sender's row, with a branch in some columns.
  void multicast(Cycle at, int from, arch::CoreSet to, Packet packet,
                 std::span<Cycle> arrivals) override {
    const std::vector<Node>& cores = nodes(End::Kind::core);
    const Node source = cores[from];
    std::ranges::fill(branches_, Branch{source.y, source.y});
    int64_t west = source.x;
    int64_t east = source.x;
    for (int i = 0; i < std::ssize(arrivals); ++i) {
      const auto [x, y] = cores[to[i]];
      west = std::min(west, x);
      east = std::max(east, x);
      branches_[x] = {std::min(branches_[x].north, y), std::max(branches_[x].south, y)};
    }
    heads_[index(source)] = at;
    along_row(at, source, west, packet);
    along_row(at, source, east, packet);
    for (Node fork{west, source.y}; fork.x <= east; ++fork.x) {
      along_column(heads_[index(fork)], fork, branches_[fork.x].north, packet);
      along_column(heads_[index(fork)], fork, branches_[fork.x].south, packet);
    }
    for (int i = 0; i < std::ssize(arrivals); ++i) arrivals[i] = heads_[index(cores[to[i]])];
  }

  // A core takes in one signal a cycle.
  Cycle signal(Cycle at, End from, int core) override {
    return signal_ports_[core].book(at + latency(from, {End::Kind::core, core}), 1) - 1;
  }

  void restart() override {
    for (Resource& link : links_) link.clear();
    for (Calendar& port : signal_ports_) port.clear();
    hop_bytes_ = 0;
  }

  void add_counters(arch::Counters& counters) const override {
    for (const Resource& link : links_) counters[arch::Counter::network_stall] += link.stall();
    counters[arch::Counter::network_hop_bytes] += hop_bytes_;
  }

  std::vector<Node>& nodes(End::Kind kind) { return nodes_[static_cast<size_t>(kind)]; }
  [[nodiscard]] Node node_of(End end) const {
    return end.kind == End::Kind::gateway ? grid_.gateway(end.number)
                                          : nodes_[static_cast<size_t>(end.kind)][end.number];
  }
  [[nodiscard]] int64_t index(Node node) const { return (node.y + 1) * pitch_ + node.x + 1; }

  Cycle along_row(Cycle at, Node from, int64_t x, Packet packet) {
    return x < from.x ? walk(at, index(from), 0, -1, from.x - x, packet)
                      : walk(at, index(from), 1, 1, x - from.x, packet);
  }
  Cycle along_column(Cycle at, Node from, int64_t y, Packet packet) {
    return y < from.y ? walk(at, index(from), 2, -pitch_, from.y - y, packet)
                      : walk(at, index(from), 3, pitch_, y - from.y, packet);
  }
  /// A packet that a link has held up, or cut into pieces, goes on as if its beats were together.
  Cycle walk(Cycle at, int64_t node, int64_t direction, int64_t step, int64_t hops, Packet packet) {
    hop_bytes_ += hops * packet.bytes;
    for (; hops > 0; --hops) {
      at = links_[kDirections * node + direction].use(at, packet.beats) - packet.beats +
           hop_latency_;
      node += step;
      heads_[node] = at;
    }
    return at;
  }

  const Grid grid_;
  const Cycle hop_latency_;
  const int64_t pitch_;                     ///< nodes in a row, with one beyond each end
  std::array<std::vector<Node>, 3> nodes_;  ///< of each kind of end but the gateways
  std::vector<Resource> links_;             ///< that leave each node: west, east, north and south
  std::vector<Calendar> signal_ports_;
  int64_t hop_bytes_ = 0;

  std::vector<Cycle> heads_;  ///< when the latest packet reached each node
  std::vector<Branch> branches_;
};

}  // namespace

std::unique_ptr<Noc> make_mesh(const arch::ChipSpec& chip) { return std::make_unique<Mesh>(chip); }

}  // namespace tilery::simulator
