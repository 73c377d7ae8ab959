// Included ahead of everything that Verilator compiles, so that the shim sees what a design prints.
#pragma once

namespace tilery::rtl {
int print(const char* format, ...);
}

#define VL_PRINTF tilery::rtl::print
