// Shows a race checker what an instruction reads and writes in its core's own memories. The order
// decides which of several races is named.
#pragma once

#include "check/hardware_checks.hpp"
#include "check/race_detector.hpp"

namespace tilery::simulator {

inline void touch_local(RaceChecker& races, AddressSpace& local, const CopyShape& shape,
                        bool is_store) {
  races.read(local, shape.indices);
  if (is_store) {
    races.read(local, shape.local);
  } else {
    races.write(local, shape.local);
  }
}

inline void touch_local(RaceChecker& races, AddressSpace& local, const MatmulShape& shape) {
  races.read(local, shape.a);
  races.read(local, shape.b);
  races.write(local, shape.out);
}

inline void touch_local(RaceChecker& races, AddressSpace& local, const VectorShape& shape) {
  for (const Footprint& input : shape.in) races.read(local, input);
  races.write(local, shape.out);
}

}  // namespace tilery::simulator
