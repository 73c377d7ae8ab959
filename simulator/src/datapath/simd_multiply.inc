// Part of kernels_simd.cpp: a tile of a matrix product, with each pass's sums in registers.

/// AVX-512 has 32 vector registers, and AVX2 has 16.
constexpr int kTileVectors = HWY_TARGET == HWY_AVX3 ? 4 : 2;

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
HWY_INLINE void join_all(const ProductTile& tile, const Sums<kRows, kVectors>& sums) {
  TILERY_UNROLLED for (int m = 0; m < kRows; ++m) {
    uint32_t* out = tile.out[m];
    TILERY_UNROLLED for (int n = 0; n < kVectors; ++n, out += kWidth) {
      hn::StoreU(join<kJoin>(hn::LoadU(kBits, out), sums[m][n]), kBits, out);
    }
  }
}

template <int kRows, int kVectors>
HWY_NOINLINE void multiply_as(const ProductTile& tile) {
  const std::array<const uint32_t*, ProductTile::kMaxRows> a = tile.a;
  const uint32_t* b = tile.b;
  for (const Pass& pass : tile.passes) {
    Sums<kRows, kVectors> sums;
    TILERY_UNROLLED for (int m = 0; m < kRows; ++m) {
      TILERY_UNROLLED for (int n = 0; n < kVectors; ++n) sums[m][n] = hn::Zero(kReals);
    }
    const int64_t end = pass.a + pass.depth;
    int64_t k = pass.a;
    do {
      TILERY_UNROLLED for (int m = 0; m < kRows; ++m) {
        const Reals x = reals(a[m][k]);
        TILERY_UNROLLED for (int n = 0; n < kVectors; ++n) {
          sums[m][n] = hn::MulAdd(x, reals(hn::LoadU(kBits, b + n * kWidth)), sums[m][n]);
        }
      }
      b += kVectors * kWidth;
    } while (++k < end);

    const bool overwrite = tile.overwrite && &pass == &tile.passes.front();
    if (tile.integer && overwrite) {
      join_all<Join::overwrite_integer, kRows, kVectors>(tile, sums);
    } else if (tile.integer) {
      join_all<Join::add_integer, kRows, kVectors>(tile, sums);
    } else if (overwrite) {
      join_all<Join::overwrite, kRows, kVectors>(tile, sums);
    } else if (&pass == &tile.passes.back()) {
      join_all<Join::add_last, kRows, kVectors>(tile, sums);
    } else {
      join_all<Join::add, kRows, kVectors>(tile, sums);
    }
  }
}

#undef TILERY_UNROLLED

template <int kRows,
          int kVectors = kRows <= ProductTile::kFewRows ? ProductTile::kMaxVectors : kTileVectors>
void multiply_rows(const ProductTile& tile) {
  if constexpr (kVectors > 1) {
    if (tile.vectors < kVectors) return multiply_rows<kRows, kVectors - 1>(tile);
  }
  multiply_as<kRows, kVectors>(tile);
}

void multiply(const ProductTile& tile) {
  static constexpr std::array kByRows = {&multiply_rows<1>, &multiply_rows<2>, &multiply_rows<3>,
                                         &multiply_rows<4>, &multiply_rows<5>, &multiply_rows<6>};
  static_assert(kByRows.size() == ProductTile::kMaxRows);
  kByRows[tile.rows - 1](tile);
}
