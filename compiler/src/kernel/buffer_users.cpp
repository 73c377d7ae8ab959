#include "kernel/buffer_users.hpp"

#include <algorithm>

namespace tilery::compiler {

std::vector<Users> find_users(const Schedule& schedule) {
  std::vector<Users> users(schedule.buffers.size());
  for (size_t i = 0; i < schedule.kernels.size(); ++i) {
    for (const int buffer : schedule.kernels[i].written()) users[buffer].writers.push_back(i);
    for (const Term& term : schedule.kernels[i].expression.terms()) {
      if (!term.reads_memory()) continue;
      std::vector<size_t>& readers = users[term.access.buffer].readers;
      if (readers.empty() || readers.back() != i) readers.push_back(i);
    }
  }
  return users;
}

int only_load(const Kernel& kernel, int buffer) {
  const std::vector<Term>& terms = kernel.expression.terms();
  const auto reads = [&](const Term& term) { return term.reads(buffer); };
  if (std::ranges::count_if(terms, reads) != 1) return -1;
  return static_cast<int>(std::ranges::find_if(terms, reads) - terms.begin());
}

}  // namespace tilery::compiler
