// Part of kernels_simd.cpp: a panel of a matrix product, a few rows at a time, with each pass's
// sums in registers.

constexpr int kTileRows = 6;

// Only loops that are fully unrolled leave their arrays in registers.
#define TILERY_UNROLLED _Pragma("GCC unroll 8")

template <int kRows, int kVectors>
using Sums = std::array<std::array<Reals, kVectors>, kRows>;

enum class Join { overwrite, add, add_last, overwrite_integer, add_integer };

template <Join kJoin>
HWY_INLINE Bits join(Bits out, Reals sum) {
  switch (kJoin) {
    case Join::overwrite: return canonical(sum);
    // A NaN stays one through later passes, so the last can make it canonical.
    case Join::add: return bits(hn::Add(reals(out), sum));
    case Join::add_last: return canonical(hn::Add(reals(out), sum));
    case Join::overwrite_integer: return bits(hn::NearestInt(sum));
    case Join::add_integer: break;
  }
  return hn::Add(out, bits(hn::NearestInt(sum)));
}

template <Join kJoin, int kRows, int kVectors>
HWY_INLINE void join_all(uint32_t* first, const ProductRow* rows,
                         const Sums<kRows, kVectors>& sums) {
  TILERY_UNROLLED for (int m = 0; m < kRows; ++m) {
    uint32_t* out = first + rows[m].out;
    TILERY_UNROLLED for (int n = 0; n < kVectors; ++n, out += kWidth) {
      hn::StoreU(join<kJoin>(hn::LoadU(kBits, out), sums[m][n]), kBits, out);
    }
  }
}

/// Takes in a pass's terms so many at a time, and leaves `k` and `b` at any that are left over.
template <int kRows, int kVectors, int kTogether>
HWY_INLINE void add_groups(const std::array<const uint32_t*, kRows>& a, int64_t& k, int64_t end,
                           const uint32_t*& b, Sums<kRows, kVectors>& sums) {
  for (; k + kTogether <= end; k += kTogether, b += kTogether * kVectors * kWidth) {
    TILERY_UNROLLED for (int n = 0; n < kVectors; ++n) {
      const auto weights = [&](int i) HWY_ATTR {
        return reals(hn::LoadU(kBits, b + (i * kVectors + n) * kWidth));
      };
      TILERY_UNROLLED for (int m = 0; m < kRows; ++m) {
        Reals group = hn::Mul(reals(a[m][k]), weights(0));
        TILERY_UNROLLED for (int i = 1; i < kTogether; ++i) {
          group = hn::MulAdd(reals(a[m][k + i]), weights(i), group);
        }
        sums[m][n] = hn::Add(sums[m][n], group);
      }
    }
  }
}

template <int kRows, int kVectors, int kTogether>
HWY_INLINE void multiply_tile(const ProductPanel& panel, const ProductRow* rows) {
  std::array<const uint32_t*, kRows> a;
  TILERY_UNROLLED for (int m = 0; m < kRows; ++m) a[m] = panel.a + rows[m].a;
  for (const Pass& pass : panel.passes) {
    Sums<kRows, kVectors> sums;
    TILERY_UNROLLED for (int m = 0; m < kRows; ++m) {
      TILERY_UNROLLED for (int n = 0; n < kVectors; ++n) sums[m][n] = hn::Zero(kReals);
    }
    const uint32_t* b = panel.b + pass.b;
    const int64_t end = pass.a + pass.depth;
    int64_t k = pass.a;
    if constexpr (kTogether > 1) add_groups<kRows, kVectors, kTogether>(a, k, end, b, sums);
    for (; k < end; ++k) {
      TILERY_UNROLLED for (int m = 0; m < kRows; ++m) {
        const Reals x = reals(a[m][k]);
        TILERY_UNROLLED for (int n = 0; n < kVectors; ++n) {
          sums[m][n] = hn::MulAdd(x, reals(hn::LoadU(kBits, b + n * kWidth)), sums[m][n]);
        }
      }
      b += kVectors * kWidth;
    }

    const bool overwrite = panel.overwrite && &pass == &panel.passes.front();
    if (panel.integer && overwrite) {
      join_all<Join::overwrite_integer, kRows, kVectors>(panel.out, rows, sums);
    } else if (panel.integer) {
      join_all<Join::add_integer, kRows, kVectors>(panel.out, rows, sums);
    } else if (overwrite) {
      join_all<Join::overwrite, kRows, kVectors>(panel.out, rows, sums);
    } else if (&pass == &panel.passes.back()) {
      join_all<Join::add_last, kRows, kVectors>(panel.out, rows, sums);
    } else {
      join_all<Join::add, kRows, kVectors>(panel.out, rows, sums);
    }
  }
}

#undef TILERY_UNROLLED

template <int kRows, int kVectors, int kTogether>
HWY_NOINLINE void multiply_as(const ProductPanel& panel, const ProductRow* rows, int64_t tiles) {
  for (int64_t i = 0; i < tiles; ++i)
    multiply_tile<kRows, kVectors, kTogether>(panel, rows + i * kRows);
}

template <int kRows,
          int kVectors = kRows <= ProductPanel::kFewRows ? ProductPanel::kMaxVectors : kTileVectors>
void multiply_tiles(const ProductPanel& panel, const ProductRow* rows, int64_t tiles) {
  if constexpr (kVectors > 1) {
    if (panel.vectors < kVectors) return multiply_tiles<kRows, kVectors - 1>(panel, rows, tiles);
  }
  if (panel.together == 4) return multiply_as<kRows, kVectors, 4>(panel, rows, tiles);
  if (panel.together == 2) return multiply_as<kRows, kVectors, 2>(panel, rows, tiles);
  multiply_as<kRows, kVectors, 1>(panel, rows, tiles);
}

void multiply(const ProductPanel& panel) {
  static constexpr std::array kByRows = {&multiply_tiles<1>, &multiply_tiles<2>,
                                         &multiply_tiles<3>, &multiply_tiles<4>,
                                         &multiply_tiles<5>, &multiply_tiles<6>};
  static_assert(kByRows.size() == kTileRows);
  // Tiles of nearly equal height, since a short one cannot keep the host's multipliers busy.
  const int64_t rows = std::ssize(panel.rows);
  const int64_t tiles = (rows + kTileRows - 1) / kTileRows;
  const int64_t height = rows / tiles;
  const int64_t taller = rows % tiles;
  if (taller > 0) kByRows[height](panel, panel.rows.data(), taller);
  kByRows[height - 1](panel, &panel.rows[taller * (height + 1)], tiles - taller);
}
