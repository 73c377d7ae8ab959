#include <algorithm>
#include <numeric>
#include <utility>

#include "cpu/numbers.hpp"
#include "cpu/operations.hpp"

namespace tilery::cpu {
namespace {

bool is_less(double a, double b) { return a < b || (std::isnan(b) && !std::isnan(a)); }
bool is_less(int64_t a, int64_t b) { return a < b; }

// Sorts along the last axis.
template <typename Number>
Tensor sort_rows(const Tensor& keys, bool descending, ProgressPoll& poll) {
  const int64_t length = keys.layout.shape.back();
  Reader reader(keys);
  Writer out({DType::int32, keys.layout.shape});
  std::vector<Number> row(length);
  std::vector<int64_t> places(length);
  for (int64_t left = keys.layout.elements(); left > 0; left -= length) {
    reader.read(length, row.data());
    std::iota(places.begin(), places.end(), 0);
    std::ranges::stable_sort(places, [&](int64_t a, int64_t b) {
      poll.beat(1);
      return descending ? is_less(row[b], row[a]) : is_less(row[a], row[b]);
    });
    out.write(length, places.data());
  }
  return out.tensor();
}

}  // namespace

Tensor sort(const ir::Sort& sort, const Tensor& keys, ProgressPoll& poll) {
  if (keys.layout.elements() == 0) return constant(0, {DType::int32, keys.layout.shape});
  std::vector<int64_t> swapped(keys.layout.shape.size());
  std::iota(swapped.begin(), swapped.end(), 0);
  std::swap(swapped[sort.axis], swapped.back());
  Tensor rows = keys;
  rows.layout = keys.layout.select(swapped);
  Tensor result = with_number(keys.dtype, [&]<typename Number>(Number) {
    return sort_rows<Number>(rows, sort.descending, poll);
  });
  result.layout = result.layout.select(swapped);
  return result;
}

}  // namespace tilery::cpu
