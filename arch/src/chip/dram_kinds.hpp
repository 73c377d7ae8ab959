#pragma once

#include <vector>

#include "tilery/arch/chip_spec.hpp"

namespace tilery::arch {

/// One channel of each standard that `dram.kind` can name; `channels` and `capacity` are 0.
/// docs/chips.md says which values are from Ramulator 2's presets, and which are assumed.
/// A DDR row spans the devices of a rank.
inline const std::vector<ChipSpec::Dram>& dram_kinds() {
  // clang-format off
  static const std::vector<ChipSpec::Dram> kKinds = {
    // kind           B/s    burst banks row   CL        tRCD      tRP       tRAS      turn    refresh     tREFI    tRFC
    //          tRFCpb  groups  tCCD_L: read, write  tRRD  tFAW   tRTP     tWR       tWTR     queues: read, write
    {"ddr4",    0, 0, 25.6e9,   64, 16, 8192, 13.75e-9, 13.75e-9, 13.75e-9, 32.5e-9,  7.5e-9, "all-bank", 7800e-9, 360e-9,
                360e-9,  4, 2, 2, 2.5e-9,  21.25e-9, 7.5e-9,  15e-9,    7.5e-9,  160e-9, 160e-9},
    {"ddr5",    0, 0, 19.2e9,   64, 32, 4096, 14.14e-9, 14.14e-9, 14.14e-9, 32.03e-9, 7.5e-9, "all-bank", 3900e-9, 295e-9,
                295e-9,  8, 2, 6, 3.33e-9, 20e-9,    7.5e-9,  29.95e-9, 10e-9,   213e-9, 160e-9},
    {"lpddr5",  0, 0, 12.8e9,   32, 16, 2048, 21.25e-9, 18.75e-9, 18.75e-9, 42.5e-9,  7.5e-9, "all-bank", 3906e-9, 280e-9,
                160e-9,  4, 2, 2, 5e-9,    20e-9,    10e-9,   35e-9,    12.5e-9, 100e-9, 160e-9},
    {"lpddr5x", 0, 0, 17.066e9, 32, 16, 2048, 21.25e-9, 18.75e-9, 18.75e-9, 42.5e-9,  7.5e-9, "all-bank", 3906e-9, 280e-9,
                160e-9,  4, 2, 2, 5e-9,    20e-9,    10e-9,   35e-9,    12.5e-9, 100e-9, 160e-9},
    {"gddr6",   0, 0, 28.0e9,   32, 16, 2048, 13.68e-9, 15.39e-9, 15.39e-9, 30.21e-9, 7.5e-9, "all-bank", 1900e-9, 120.3e-9,
                60e-9,   4, 2, 2, 4e-9,    16e-9,    2.28e-9, 15.39e-9, 6.27e-9, 73e-9, 73e-9},
    {"gddr7",   0, 0, 28.0e9,   32, 16, 2048, 13.7e-9,  17.13e-9, 17.13e-9, 34.26e-9, 7.5e-9, "all-bank", 1900e-9, 180e-9,
                60e-9,  16, 2, 2, 2.28e-9, 0,        2.28e-9, 17.13e-9, 6.28e-9, 73e-9, 73e-9},
    {"hbm2",    0, 0, 16.0e9,   32, 16, 1024, 14e-9,    14e-9,    14e-9,    34e-9,    7.5e-9, "all-bank", 3900e-9, 260e-9,
                160e-9,  4, 2, 2, 4e-9,    15e-9,    5e-9,    16e-9,    8e-9,    256e-9, 256e-9},
    {"hbm3",    0, 0, 25.6e9,   32, 16, 1024, 12.5e-9,  19.38e-9, 16.25e-9, 28.12e-9, 7.5e-9, "all-bank", 3900e-9, 350e-9,
                200e-9,  4, 2, 2, 2.5e-9,  13e-9,    5.62e-9, 20.62e-9, 6.25e-9, 80e-9,  160e-9},
    {"hbm3e",   0, 0, 38.4e9,   32, 32, 1024, 12.5e-9,  19.6e-9,  16.26e-9, 28.36e-9, 7.5e-9, "all-bank", 3900e-9, 350e-9,
                200e-9,  8, 3, 3, 2.5e-9,  15e-9,    5.84e-9, 20.85e-9, 6.26e-9, 80e-9,  160e-9},
    {"hbm4",    0, 0, 32.0e9,   32, 32, 1024, 10e-9,    19.5e-9,  16.5e-9,  28.5e-9,  7.5e-9, "all-bank", 3900e-9, 450e-9,
                280e-9,  4, 2, 2, 2.5e-9,  15e-9,    6e-9,    21e-9,    6.5e-9,  80e-9,  160e-9},
  };
  // clang-format on
  return kKinds;
}

}  // namespace tilery::arch
