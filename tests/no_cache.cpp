// Part of every test program, so that none reads or fills the user's cache of executables.
#include <cstdlib>

namespace {

[[maybe_unused]] const int kTurnedOff = setenv("TILERY_CACHE_MIB", "0", 1);

}  // namespace
