// A contraction is a batch of matrix products, once its letters are grouped. Each is done in tiles,
// which bounds the memory for packing and the time between progress calls.
#include <cblas.h>

#include <cstring>
#include <limits>

#include "cpu/formats.hpp"
#include "cpu/numbers.hpp"
#include "cpu/operations.hpp"

namespace tilery::cpu {
namespace {

// A stretch of the elements of a group of axes, and where each lies in one tensor.
class Stretch {
 public:
  // The group is the axes of `layout`, named by `letters`, that are in `group`.
  Stretch(const Layout& layout, const std::string& letters, const std::string& group)
      : walk_(layout.select(axes_of(letters, group))) {}

  void cover(int64_t first, int64_t count) {
    positions_.resize(count);
    walk_.seek(first);
    walk_.positions(count, positions_.data());
  }
  [[nodiscard]] int64_t size() const { return std::ssize(positions_); }
  int64_t operator[](int64_t i) const { return positions_[i]; }

  // The distance from the first to the second; the greatest there is if there is no second.
  [[nodiscard]] int64_t gap() const {
    return size() > 1 ? positions_[1] - positions_[0] : std::numeric_limits<int64_t>::max();
  }
  [[nodiscard]] bool is_spaced_by(int64_t distance) const {
    const auto differs = [=](int64_t a, int64_t b) { return b - a != distance; };
    return std::ranges::adjacent_find(positions_, differs) == positions_.end();
  }

 private:
  static std::vector<int64_t> axes_of(const std::string& letters, const std::string& group) {
    std::vector<int64_t> axes;
    for (const char letter : group) axes.push_back(static_cast<int64_t>(letters.find(letter)));
    return axes;
  }

  Walk walk_;
  std::vector<int64_t> positions_;
};

// One tile of a batch of matrices.
struct Tile {
  Stretch batch, rows, columns;
};

// Copies the matrix whose element (i, j) is at `outer[i] + inner[j]`.
template <typename Packed>
void pack(const Tensor& from, int64_t base, const Stretch& outer, const Stretch& inner,
          std::vector<Packed>& packed) {
  packed.resize(outer.size() * inner.size());
  with_format<Packed>(from.dtype, [&]<typename Format>(Format) {
    Packed* to = packed.data();
    for (int64_t i = 0; i < outer.size(); ++i) {
      const std::byte* const row = from.at(base + outer[i]);
      for (int64_t j = 0; j < inner.size(); ++j) *to++ = element_at<Format>(row, inner[j]);
    }
  });
}

// Multiplies tiles of floats with BLAS, and sums their products in doubles.
class FloatProduct {
 public:
  using Total = double;
  using Result = float;
  static constexpr int64_t kTileSize = 768;

  void add(const Tensor& lhs, const Tile& a, const Tensor& rhs, const Tile& b,
           std::vector<Total>& totals) {
    const Matrix left = as_matrix(lhs, a, packed_lhs_);
    const Matrix right = as_matrix(rhs, b, packed_rhs_);
    product_.resize(totals.size());
    cblas_sgemm(CblasRowMajor, left.order, right.order, a.rows.size(), b.columns.size(),
                a.columns.size(), 1, left.data, left.stride, right.data, right.stride, 0,
                product_.data(), b.columns.size());
    for (size_t i = 0; i < totals.size(); ++i) totals[i] += product_[i];
  }

 private:
  struct Matrix {
    CBLAS_TRANSPOSE order;
    const float* data;
    int64_t stride;
  };

  // In place if BLAS can read it there; otherwise packed, in the order nearer to the tensor's own.
  static Matrix as_matrix(const Tensor& tensor, const Tile& tile, std::vector<float>& packed) {
    const bool by_rows = std::abs(tile.columns.gap()) <= std::abs(tile.rows.gap());
    const Stretch& outer = by_rows ? tile.rows : tile.columns;
    const Stretch& inner = by_rows ? tile.columns : tile.rows;
    const CBLAS_TRANSPOSE order = by_rows ? CblasNoTrans : CblasTrans;
    const std::byte* const first = tensor.at(tile.batch[0] + outer[0] + inner[0]);
    const int64_t stride = outer.size() > 1 ? outer.gap() : inner.size();
    if (tensor.dtype == DType::fp32 && reinterpret_cast<uintptr_t>(first) % alignof(float) == 0 &&
        stride >= inner.size() && stride <= std::numeric_limits<int32_t>::max() / kTileSize &&
        inner.is_spaced_by(1) && outer.is_spaced_by(stride)) {
      return {order, reinterpret_cast<const float*>(first), stride};
    }
    pack(tensor, tile.batch[0], outer, inner, packed);
    return {order, packed.data(), inner.size()};
  }

  std::vector<float> packed_lhs_, packed_rhs_, product_;
};

// Multiplies tiles of integers, wrapping.
template <typename Integer>
class IntegerProduct {
 public:
  using Total = uint64_t;
  using Result = Integer;
  static constexpr int64_t kTileSize = 128;

  void add(const Tensor& lhs, const Tile& a, const Tensor& rhs, const Tile& b,
           std::vector<Total>& totals) {
    pack(lhs, a.batch[0], a.rows, a.columns, left_);
    pack(rhs, b.batch[0], b.columns, b.rows, right_);
    const int64_t depth = a.columns.size();
    for (int64_t i = 0; i < a.rows.size(); ++i) {
      for (int64_t j = 0; j < b.columns.size(); ++j) {
        Total sum = 0;
        for (int64_t k = 0; k < depth; ++k) {
          sum += wrapping(left_[i * depth + k]) * wrapping(right_[j * depth + k]);
        }
        totals[i * b.columns.size() + j] += sum;
      }
    }
  }

 private:
  std::vector<int64_t> left_, right_;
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

struct Groups {
  Groups(const ir::Contract& contract, const Shape& lhs, const Shape& result) {
    const auto has = [](const std::string& part, char letter) {
      return part.find(letter) != std::string::npos;
    };
    for (size_t axis = 0; axis < result.size(); ++axis) {
      const char letter = contract.result[axis];
      Group& group =
          !has(contract.rhs, letter) ? rows : (has(contract.lhs, letter) ? batch : columns);
      group.add(letter, result[axis]);
    }
    for (size_t axis = 0; axis < lhs.size(); ++axis) {
      if (!has(contract.result, contract.lhs[axis])) depth.add(contract.lhs[axis], lhs[axis]);
    }
  }

  Group batch, rows, columns, depth;
};

template <typename Result, typename Total>
void store(const std::vector<Total>& totals, const Tile& tile, std::byte* to) {
  const Total* total = totals.data();
  for (int64_t i = 0; i < tile.rows.size(); ++i) {
    std::byte* const row = to + (tile.batch[0] + tile.rows[i]) * sizeof(Result);
    for (int64_t j = 0; j < tile.columns.size(); ++j) {
      const auto result = static_cast<Result>(*total++);
      std::memcpy(row + tile.columns[j] * sizeof result, &result, sizeof result);
    }
  }
}

// Calls `work` once for each stretch of at most `step` elements of `group`, with `stretches`
// covering it.
template <typename Work>
void for_each_stretch(const Group& group, int64_t step, std::initializer_list<Stretch*> stretches,
                      const Work& work) {
  for (int64_t first = 0; first < group.size; first += step) {
    for (Stretch* stretch : stretches) stretch->cover(first, std::min(step, group.size - first));
    work();
  }
}

template <typename Product>
Tensor multiply(const ir::Contract& contract, const Tensor& lhs, const Tensor& rhs,
                const TensorType& type, Pulse& pulse) {
  const NewTensor result(type);
  const Groups groups(contract, lhs.layout.shape, type.shape);
  const auto tile_of = [&](const Tensor& tensor, const std::string& letters, const Group& rows,
                           const Group& columns) {
    return Tile{{tensor.layout, letters, groups.batch.letters},
                {tensor.layout, letters, rows.letters},
                {tensor.layout, letters, columns.letters}};
  };
  Tile a = tile_of(lhs, contract.lhs, groups.rows, groups.depth);
  Tile b = tile_of(rhs, contract.rhs, groups.depth, groups.columns);
  Tile c = tile_of(result.tensor, contract.result, groups.rows, groups.columns);
  Product product;
  std::vector<typename Product::Total> totals;
  constexpr int64_t kStep = Product::kTileSize;
  for_each_stretch(groups.batch, 1, {&a.batch, &b.batch, &c.batch}, [&] {
    for_each_stretch(groups.rows, kStep, {&a.rows, &c.rows}, [&] {
      for_each_stretch(groups.columns, kStep, {&b.columns, &c.columns}, [&] {
        totals.assign(c.rows.size() * c.columns.size(), 0);
        for_each_stretch(groups.depth, kStep, {&a.columns, &b.rows}, [&] {
          product.add(lhs, a, rhs, b, totals);
          pulse.beat(kStep + (a.rows.size() + b.columns.size()) * a.columns.size());
        });
        store<typename Product::Result>(totals, c, result.bytes);
        pulse.beat(std::ssize(totals));
      });
    });
  });
  return result.tensor;
}

}  // namespace

Tensor contract(const ir::Contract& contract, const Tensor& lhs, const Tensor& rhs,
                const TensorType& type, Pulse& pulse) {
  if (lhs.layout.elements() == 0 || rhs.layout.elements() == 0) return constant(0, type);
  if (type.dtype == DType::fp32) return multiply<FloatProduct>(contract, lhs, rhs, type, pulse);
  if (type.dtype == DType::int32) {
    return multiply<IntegerProduct<int32_t>>(contract, lhs, rhs, type, pulse);
  }
  return multiply<IntegerProduct<int64_t>>(contract, lhs, rhs, type, pulse);
}

}  // namespace tilery::cpu
