// The all-gather beside Google's figures for four TPU7x chips. Prints the table of
// docs/validation.md.
#include <fmt/core.h>

#include <exception>
#include <sstream>

#include "shares.hpp"
#include "tilery/arch/files.hpp"

namespace {

using namespace tilery;

/// Each of the 2 x 2 chips gives this many fp32 elements.
double all_gather_seconds(int64_t elements) {
  const Chip chip =
      test::wired(Chip::load("server"), "torus", 2).replace({{"links.bandwidth", "90 GB/s"}});
  Graph graph;
  const Value x = graph.input("x", {DType::fp32, {elements}});
  const Value number = test::chip_number(graph);
  graph.output("y", test::collective(graph, {ir::Collective::all_gather, 4, 1, 4}, {x, number}));
  const test::SharesRun run = test::time_shares(graph, chip, 4);
  return static_cast<double>(run.kernel("all_gather").cycles()) / chip.spec().clock;
}

void print_table(const std::string& folder) {
  std::istringstream rows(
      arch::read_file(folder + "/measured_tpu7x_all_gather.csv", "the measurements"));
  fmt::print("| received by a chip | measured, us | simulated, us | difference, us | ratio |\n");
  fmt::print("|--:|--:|--:|--:|--:|\n");
  for (std::string row; std::getline(rows, row);) {
    // The rows for 2 x 2 x 2 chips gather over four of them too, and take as long.
    if (!row.starts_with("2x2x1,")) continue;
    std::ranges::replace(row, ',', ' ');
    std::string topology;
    int64_t elements = 0;
    double rate = 0;
    double gigabytes = 0;
    std::istringstream(row) >> topology >> elements >> rate >> gigabytes;
    // They count six shards: two from each of the other three chips.
    const double simulated = all_gather_seconds(2 * elements) * 1e6;
    const double measured = gigabytes / rate * 1e6;
    fmt::print("| {:g} MiB | {:.1f} | {:.1f} | {:.1f} | {:.2f} |\n", gigabytes * 1e9 / 0x1p20,
               measured, simulated, simulated - measured, simulated / measured);
  }
}

}  // namespace

int main(int argc, char** argv) try {
  if (argc != 2) throw Error("usage: all_gather_rates DATA_FOLDER");
  print_table(argv[1]);
  return 0;
} catch (const std::exception& error) {
  fmt::print(stderr, "{}\n", error.what());
  return 2;
}
