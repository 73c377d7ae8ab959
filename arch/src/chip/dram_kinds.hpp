#pragma once

#include <vector>

#include "tilery/arch/chip_spec.hpp"

namespace tilery::arch {

/// One channel of each standard that `dram.kind` can name; `channels` and `capacity` are 0.
///
/// From the presets of Ramulator 2 (CMU-SAFARI/ramulator2 at c5b1c3a, python/ramulator/dram):
/// DDR4-3200AA, DDR5-4800AN, LPDDR5-6400, GDDR6-14000, HBM2-2000 and HBM3-6400. A DDR row spans the
/// devices of a rank. The turnaround is assumed.
inline const std::vector<ChipSpec::Dram>& dram_kinds() {
  // clang-format off
  static const std::vector<ChipSpec::Dram> kKinds = {
    // kind          B/s   burst banks  row   CL        tRCD      tRP       tRAS      turn    refresh     tREFI    tRFC
    {"ddr4",   0, 0, 25.6e9, 64,  16,   8192, 13.75e-9, 13.75e-9, 13.75e-9, 32.5e-9,  7.5e-9, "all-bank", 7800e-9, 360e-9},
    {"ddr5",   0, 0, 19.2e9, 64,  32,   4096, 14.14e-9, 14.14e-9, 14.14e-9, 32.03e-9, 7.5e-9, "all-bank", 3900e-9, 295e-9},
    {"lpddr5", 0, 0, 12.8e9, 32,  16,   2048, 21.25e-9, 18.75e-9, 18.75e-9, 42.5e-9,  7.5e-9, "all-bank", 3906e-9, 280e-9},
    {"gddr6",  0, 0, 28.0e9, 32,  16,   2048, 13.68e-9, 15.39e-9, 15.39e-9, 30.21e-9, 7.5e-9, "all-bank", 1900e-9, 120.3e-9},
    {"hbm2",   0, 0, 16.0e9, 32,  16,   1024, 14e-9,    14e-9,    14e-9,    34e-9,    7.5e-9, "all-bank", 3900e-9, 260e-9},
    {"hbm3",   0, 0, 25.6e9, 32,  16,   1024, 12.5e-9,  19.38e-9, 16.25e-9, 28.12e-9, 7.5e-9, "all-bank", 3900e-9, 350e-9},
  };
  // clang-format on
  return kKinds;
}

}  // namespace tilery::arch
