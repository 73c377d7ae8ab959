// The CPU target's inner loops, on the widest vectors that the host has.
#pragma once

#include <array>
#include <cstdint>

#include "tilery/compiler/primitives.hpp"

namespace tilery::cpu::simd {

/// Element (i, j) is `data[i * row_step + j * column_step]`.
struct Matrix {
  const float* data;
  int64_t row_step, column_step;
};

/// A row of a product's right operand, and one of its totals.
inline constexpr int64_t kColumns = 64;
struct alignas(64) Row : std::array<float, kColumns> {};
struct alignas(64) TotalsRow : std::array<double, kColumns> {};

struct Product {
  Matrix lhs;      ///< `rows` by `depth`
  const Row* rhs;  ///< `depth` of them
  int64_t rows, depth, columns;
  TotalsRow* totals;  ///< `rows` of them
  bool is_first;      ///< the totals hold nothing yet
};

/// Sums each element's products in fp32, from zero and in order, and adds that to its total. What
/// lies past `columns` in a row may be read, and in the totals is left unspecified.
void multiply(const Product& product);

/// Whether `map` has this operation.
bool has_map(MapOp op);
/// `to[i] = op(a[i], b[i])`, as if computed in double precision and then rounded. A unary operation
/// ignores the values of `b`.
void map(MapOp op, const float* a, const float* b, int64_t count, float* to);

/// `totals[i] = op(totals[i], values[i])`.
void combine(ReduceOp op, double* totals, const double* values, int64_t count);

}  // namespace tilery::cpu::simd
