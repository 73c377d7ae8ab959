// Which kernels of a schedule touch each buffer.
#pragma once

#include <vector>

#include "kernel/kernel.hpp"

namespace tilery::compiler {

/// The numbers of the kernels that touch a buffer, rising.
struct Users {
  std::vector<size_t> writers;
  std::vector<size_t> readers;
};

std::vector<Users> find_users(const Schedule& schedule);

/// The one term that reads `buffer`, or -1.
int only_load(const Kernel& kernel, int buffer);

}  // namespace tilery::compiler
