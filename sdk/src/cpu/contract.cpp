// A contraction is a batch of matrix products, once its letters are grouped. Each is done in tiles,
// which bounds the memory for packing and the time between progress calls. A tile of the result is
// one thread's work, so the number of threads changes no bit of it.
#include <cstring>

#include "cpu/formats.hpp"
#include "cpu/memory.hpp"
#include "cpu/operations.hpp"
#include "cpu/simd.hpp"
#include "cpu/tile.hpp"

namespace tilery::cpu {
namespace {

// The greatest tile.
constexpr int64_t kRows = 768;
constexpr int64_t kColumns = simd::kColumns;
constexpr int64_t kDepth = 128;  // any deeper, and sums are less accurate than PyTorch's

int64_t divide_up(int64_t a, int64_t b) { return (a + b - 1) / b; }

// Calls `put(i, j, value)` for each element of a tile.
template <typename Number, typename Put>
void read_tile(const Tensor& from, const Tile& tile, Put put) {
  with_format<Number>(from.dtype, [&]<typename Format>(Format) {
    tile.for_each(from.data, sizeof(typename Format::Bits),
                  [put, data = from.data](int64_t i, int64_t j, int64_t position) {
                    put(i, j, element_at<Format>(data, position));
                  });
  });
}

// Stores `total(i, j)` as each element of a tile.
template <typename Result, typename Total>
void write_tile(std::byte* to, const Tile& tile, Total total) {
  tile.for_each(to, sizeof(Result), [=](int64_t i, int64_t j, int64_t position) {
    const auto result = static_cast<Result>(total(i, j));
    std::memcpy(to + position * sizeof result, &result, sizeof result);
  });
}

// Multiplies tiles of floats in fp32, and sums their products in doubles.
class FloatProduct {
 public:
  void add(const Tensor& lhs, const Tile& a, const Tensor& rhs, const Tile& b, bool is_first) {
    if (std::ssize(right_) < b.rows.size()) right_.resize(b.rows.size());
    read_tile<float>(rhs, b,
                     [to = right_.data()](int64_t i, int64_t j, float value) { to[i][j] = value; });
    simd::multiply({left(lhs, a), right_.data(), a.rows.size(), a.columns.size(), b.columns.size(),
                    totals_, is_first});
  }

  void store(const Tile& tile, std::byte* to) const {
    write_tile<float>(to, tile, [totals = totals_](int64_t i, int64_t j) { return totals[i][j]; });
  }

 private:
  // In place if it is evenly spaced fp32; otherwise packed.
  simd::Matrix left(const Tensor& tensor, const Tile& tile) {
    if (tensor.holds_floats() && tile.rows.is_even() && tile.columns.is_even()) {
      const std::byte* const first = tensor.at(tile.batch[0] + tile.rows[0] + tile.columns[0]);
      return {reinterpret_cast<const float*>(first), tile.rows.step(), tile.columns.step()};
    }
    const int64_t width = tile.columns.size();
    left_.resize(std::max<size_t>(left_.size(), tile.rows.size() * width));
    read_tile<float>(tensor, tile, [to = left_.data(), width](int64_t i, int64_t j, float value) {
      to[i * width + j] = value;
    });
    return {left_.data(), width, 1};
  }

  std::vector<float> left_;
  std::vector<simd::Row> right_;
  std::shared_ptr<std::byte> memory_ = allocate(kRows * sizeof(simd::TotalsRow));
  simd::TotalsRow* totals_ = reinterpret_cast<simd::TotalsRow*>(memory_.get());
};

// Multiplies tiles of integers, wrapping.
template <typename Integer>
class IntegerProduct {
 public:
  void add(const Tensor& lhs, const Tile& a, const Tensor& rhs, const Tile& b, bool is_first) {
    const int64_t depth = a.columns.size();
    const int64_t width = b.columns.size();
    left_.resize(a.rows.size() * depth);
    right_.resize(width * depth);
    read_tile<int64_t>(lhs, a, [&](int64_t i, int64_t k, int64_t x) { left_[i * depth + k] = x; });
    read_tile<int64_t>(rhs, b, [&](int64_t k, int64_t j, int64_t x) { right_[j * depth + k] = x; });
    if (is_first) totals_.assign(a.rows.size() * width, 0);
    for (int64_t i = 0; i < a.rows.size(); ++i) {
      for (int64_t j = 0; j < width; ++j) {
        uint64_t sum = 0;
        for (int64_t k = 0; k < depth; ++k) sum += left_[i * depth + k] * right_[j * depth + k];
        totals_[i * width + j] += sum;
      }
    }
  }

  void store(const Tile& tile, std::byte* to) const {
    const int64_t width = tile.columns.size();
    write_tile<Integer>(to, tile, [&](int64_t i, int64_t j) { return totals_[i * width + j]; });
  }

 private:
  std::vector<uint64_t> left_, right_, totals_;
};

// Letters that play the same part, and the product of their sizes.
struct Group {
  std::string letters;
  int64_t size = 1;

  void add(char letter, int64_t letter_size) {
    letters += letter;
    size *= letter_size;
  }
};

// A tensor, with a letter for each axis.
struct Lettered {
  const Tensor& tensor;
  const std::string& letters;

  [[nodiscard]] bool has(char letter) const { return letters.find(letter) != std::string::npos; }
  [[nodiscard]] Layout along(const Group& group) const {
    std::vector<int64_t> axes;
    axes.reserve(group.letters.size());
    for (const char letter : group.letters) axes.push_back(letters.find(letter));
    return tensor.layout.select(axes).merged();
  }
  [[nodiscard]] Tile tile(const Group& batch, const Group& rows, const Group& columns) const {
    return {Stretch(along(batch)), Stretch(along(rows)), Stretch(along(columns))};
  }
};

// A contraction as products of `lhs`, which gives the rows, and `rhs`, which gives the columns.
struct Matrices {
  Matrices(Lettered left, Lettered right, Lettered product)
      : lhs(left), rhs(right), result(product) {
    for (size_t axis = 0; axis < result.letters.size(); ++axis) {
      const char letter = result.letters[axis];
      Group& group = !rhs.has(letter) ? rows : (lhs.has(letter) ? batch : columns);
      group.add(letter, result.tensor.layout.shape[axis]);
    }
    for (size_t axis = 0; axis < lhs.letters.size(); ++axis) {
      const char letter = lhs.letters[axis];
      if (!result.has(letter)) depth.add(letter, lhs.tensor.layout.shape[axis]);
    }
  }

  // Roughly, in vector operations for each step along the depth. Columns are packed and then padded
  // to whole vectors; rows are packed only if they cannot be read in place.
  [[nodiscard]] double cost() const {
    constexpr int64_t kLanes = 16;
    const auto height = static_cast<double>(rows.size);
    const auto packing = [&](Lettered operand, const Group& along) {
      return operand.along(along).strides.back() == 1 ? 0.5 : 2.0;
    };
    double cost = height * divide_up(columns.size, kLanes) +
                  packing(rhs, columns) * columns.size * divide_up(rows.size, kRows);
    if (!lhs.tensor.holds_floats() || lhs.along(rows).shape.size() > 1 ||
        lhs.along(depth).shape.size() > 1) {
      cost += packing(lhs, depth) * height * divide_up(columns.size, kColumns);
    }
    return cost + packing(result, columns) * height * columns.size / depth.size;
  }

  Lettered lhs, rhs, result;
  Group batch, rows, columns, depth;
};

// Covers stretch number `index` of `group`, when all but the last are `step` long.
void cover(const Group& group, int64_t step, int64_t index, Stretch& one, Stretch& other) {
  const int64_t count = std::min(step, group.size - index * step);
  one.cover(index * step, count);
  other.cover(index * step, count);
}

template <typename Product>
void multiply(const Matrices& of, std::byte* to, ThreadPool& thread_pool, ProgressPoll& poll) {
  // Tiles are of one height, and short enough for each thread to have one.
  constexpr int64_t kFewestRows = 48;
  const int64_t across = divide_up(of.columns.size, kColumns);
  const int64_t wanted = std::max(divide_up(of.rows.size, kRows),
                                  divide_up(thread_pool.threads(), of.batch.size * across));
  const int64_t height = std::max(kFewestRows, divide_up(of.rows.size, wanted));
  const int64_t down = divide_up(of.rows.size, height);
  const int64_t deep = divide_up(of.depth.size, kDepth);
  const int64_t elements = of.lhs.tensor.layout.elements() + of.rhs.tensor.layout.elements() +
                           of.result.tensor.layout.elements();
  const auto work = [&](const ThreadPool::NextPart& next_part, ProgressPoll& own_poll) {
    Tile a = of.lhs.tile(of.batch, of.rows, of.depth);
    Tile b = of.rhs.tile(of.batch, of.depth, of.columns);
    Tile c = of.result.tile(of.batch, of.rows, of.columns);
    Product product;
    for (int64_t part = next_part(); part >= 0; part = next_part()) {
      for (Tile* tile : {&a, &b, &c}) tile->batch.cover(part / across / down, 1);
      cover(of.rows, height, part / across % down, a.rows, c.rows);
      cover(of.columns, kColumns, part % across, b.columns, c.columns);
      for (int64_t layer = 0; layer < deep; ++layer) {
        cover(of.depth, kDepth, layer, a.columns, b.rows);
        product.add(of.lhs.tensor, a, of.rhs.tensor, b, layer == 0);
        own_poll.beat(kBlockSize + (a.rows.size() + b.columns.size()) * a.columns.size());
      }
      product.store(c, to);
      own_poll.beat(c.rows.size() * c.columns.size());
    }
  };
  thread_pool.share(of.batch.size * down * across, elements, poll, work);
}

}  // namespace

Tensor contract(const ir::Contract& contract, const Tensor& lhs, const Tensor& rhs,
                const TensorType& type, ThreadPool& thread_pool, ProgressPoll& poll) {
  if (lhs.layout.elements() == 0 || rhs.layout.elements() == 0) return constant(0, type);
  const NewTensor result(type);
  const Matrices given({lhs, contract.lhs}, {rhs, contract.rhs}, {result.tensor, contract.result});
  const Matrices swapped(given.rhs, given.lhs, given.result);
  const Matrices& chosen = swapped.cost() < given.cost() ? swapped : given;
  if (type.dtype == DType::fp32) {
    multiply<FloatProduct>(chosen, result.bytes, thread_pool, poll);
  } else if (type.dtype == DType::int32) {
    multiply<IntegerProduct<int32_t>>(chosen, result.bytes, thread_pool, poll);
  } else {
    multiply<IntegerProduct<int64_t>>(chosen, result.bytes, thread_pool, poll);
  }
  return result.tensor;
}

}  // namespace tilery::cpu
