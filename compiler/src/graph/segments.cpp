#include "tilery/compiler/segments.hpp"

#include <algorithm>
#include <cmath>
#include <numeric>
#include <random>

#include "tilery/arch/numbers.hpp"

namespace tilery {
namespace {

// One draw stands for every layer and step, so it is chosen from as many as these rows allow.
constexpr int64_t kDrawnRows = 1 << 16;
constexpr int64_t kMaxDraws = 63;
constexpr int64_t kMaxDrawsForTails = 2047;

/// From 0 up to 1. The standard's distributions differ between libraries.
double uniform(std::mt19937_64& random) { return static_cast<double>(random() >> 11) * 0x1p-53; }

/// The rows of each group, by rank. `sums` are the running sums of their weights, from 0.
std::vector<int64_t> draw_sizes(const Segments& segments, const std::vector<double>& sums,
                                std::mt19937_64& random) {
  std::vector<int64_t> sizes(sums.size() - 1);
  std::vector<int64_t> taken;  // by this token, rising
  for (int64_t row = 0; row < segments.rows; ++row) {
    if (row % segments.choices == 0) taken.clear();
    double left = sums.back();
    for (const int64_t each : taken) left -= sums[each + 1] - sums[each];
    double point = uniform(random) * left;
    for (const int64_t each : taken) point += point >= sums[each] ? sums[each + 1] - sums[each] : 0;
    int64_t rank = std::ranges::upper_bound(sums, point) - sums.begin() - 1;
    // Rounding may land on a group that is taken, or past the last.
    while (std::ranges::binary_search(taken, rank %= std::ssize(sizes))) ++rank;
    taken.insert(std::ranges::upper_bound(taken, rank), rank);
    ++sizes[rank];
  }
  return sizes;
}

}  // namespace

int64_t Segments::max_blocks() const {
  return std::min(rows, (rows + (groups + 1) * (block - 1)) / block);
}

double Segments::expected_rows() const {
  return static_cast<double>(rows * groups) / static_cast<double>(std::max(groups, all_groups));
}

double Segments::expected_blocks() const {
  const double share =
      static_cast<double>(choices) / static_cast<double>(std::max(groups, all_groups));
  const int64_t tokens = rows / choices;
  const double chosen = static_cast<double>(groups) * (1 - std::pow(1 - share, tokens));
  return chosen * std::ceil(expected_rows() / chosen / static_cast<double>(block));
}

std::pair<int64_t, int64_t> Segments::load_of(const Table& table) {
  int64_t rows = 0;
  for (size_t at = kFields; at < table.size(); at += kFields) rows += table[at + kRows];
  return {table.front(), rows};
}

std::vector<Segments::Table> Segments::drawn_tables(double skew, double quantile) const {
  const int64_t all = std::max(groups, all_groups);
  std::mt19937_64 random(1);
  std::vector<double> sums = {0};
  for (int64_t rank = 1; rank <= all; ++rank) sums.push_back(sums.back() + std::pow(rank, -skew));
  const int64_t most = quantile == 0.5 ? kMaxDraws : kMaxDrawsForTails;
  std::vector<std::vector<int64_t>> draws(std::clamp<int64_t>(kDrawnRows / rows, 1, most));
  for (std::vector<int64_t>& sizes : draws) sizes = draw_sizes(*this, sums, random);
  std::ranges::stable_sort(draws, {}, [&](const std::vector<int64_t>& sizes) {
    return std::accumulate(sizes.begin(), sizes.end(), int64_t{0}, [&](int64_t sum, int64_t size) {
      return sum + arch::ceil_div(size, block);
    });
  });
  const auto place = static_cast<size_t>(quantile * static_cast<double>(draws.size()));
  std::vector<int64_t>& sizes = draws[std::min(place, draws.size() - 1)];
  // Popular groups are no neighbours.
  for (size_t i = sizes.size(); i > 1; --i) std::swap(sizes[i - 1], sizes[random() % i]);

  std::vector<Table> tables(parts, Table(kFields));
  for (int64_t part = 0; part < parts; ++part) {
    Table& table = tables[part];
    const int64_t first = part * all / parts;
    const int64_t own = std::min((part + 1) * all / parts - first, groups);
    for (int64_t group = 0, row = 0; group < own; ++group) {
      for (const int64_t end = row + sizes[first + group]; row < end; row += table.back()) {
        for (const int64_t field : {group, row, std::min(block, end - row)}) {
          table.push_back(static_cast<int32_t>(field));
        }
      }
    }
    std::fill_n(table.begin(), kFields, table.size() / kFields - 1);
  }
  // A report's kernels have the times of chip 0.
  std::ranges::rotate(tables, std::ranges::max_element(tables, {}, load_of));
  return tables;
}

}  // namespace tilery
