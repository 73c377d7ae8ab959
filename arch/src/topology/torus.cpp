#include "topology/link_topologies.hpp"

namespace tilery::arch {
namespace {

/// Chips are numbered row by row, and each row and each column is a ring. A packet goes along its
/// row first, and then along a column.
class Torus final : public LinkTopology {
 public:
  Torus(const ChipSpec::Links& links, int64_t chips)
      : rows_(torus_rows(links, chips)), columns_(chips / rows_) {
    // The rows are the longer rings, so they take any link that is left over.
    const int64_t along = columns_ == 2 ? links.count - links.count / 2 : (links.count + 2) / 4;
    const int64_t across = (links.count - along * ring_links(columns_)) / ring_links(rows_);
    for (int64_t chip = 0; chip < chips; ++chip) {
      const auto add = [&](int64_t down, int64_t right, Way way, int64_t each) {
        const int64_t row = (chip / columns_ + down + rows_) % rows_;
        const int64_t column = (chip + right + columns_) % columns_;
        wires_.push_back({chip, row * columns_ + column, way, each, links.latency});
      };
      add(0, 1, Way::next, along);
      if (columns_ > 2) add(0, -1, Way::previous, along);
      add(1, 0, Way::next_row, across);
      if (rows_ > 2) add(-1, 0, Way::previous_row, across);
    }
  }

  [[nodiscard]] size_t route(int64_t node, int64_t chip) const override {
    const int64_t first = node * (ring_links(columns_) + ring_links(rows_));
    if (node % columns_ != chip % columns_)
      return first + (goes_forwards(node % columns_, chip % columns_, columns_) ? 0 : 1);
    return first + ring_links(columns_) +
           (goes_forwards(node / columns_, chip / columns_, rows_) ? 0 : 1);
  }
  [[nodiscard]] int64_t row_length() const override { return columns_; }

 private:
  int64_t rows_;
  int64_t columns_;
};

}  // namespace

int64_t torus_rows(const ChipSpec::Links& links, int64_t chips) {
  int64_t best = 1;
  for (int64_t rows = 2; rows * rows <= chips; ++rows) {
    if (chips % rows == 0 && ring_links(rows) + ring_links(chips / rows) <= links.count)
      best = rows;
  }
  return best;
}

std::unique_ptr<const LinkTopology> make_torus(const ChipSpec::Links& links, int64_t chips) {
  return std::make_unique<Torus>(links, chips);
}

}  // namespace tilery::arch
