#include "choice/chains.hpp"

#include "choice/residents.hpp"
#include "fuse/chains.hpp"
#include "kernel/buffer_users.hpp"

namespace tilery::compiler {

bool join_chains(Schedule& schedule, const std::vector<Choice>& choices,
                 const std::map<size_t, Pin>& pins, Mapper& mapper, const arch::ChipSpec& chip) {
  std::vector<Kernel>& kernels = schedule.kernels;
  const std::vector<Users> users = find_users(schedule);
  std::vector<size_t> main;
  for (size_t i = 0; i < kernels.size(); ++i) {
    if (!kernels[i].is_setup) main.push_back(i);
  }
  std::vector<Phases> apart;  // found only once a chain looks good
  std::vector<bool> is_absorbed(kernels.size());
  for (size_t number = 0; number + 1 < main.size(); ++number) {
    const size_t first = main[number];
    const size_t second = main[number + 1];
    const int link = kernels[first].output.buffer;
    const Buffer::Home home = schedule.buffers[link].home;
    const bool is_pinned = pins.contains(number);
    const bool is_wanted = is_pinned
                               ? pins.at(number).kernel.text.starts_with("chain_")
                               : home == Buffer::Home::workspace && !pins.contains(number + 1);
    if (!is_wanted || home == Buffer::Home::argument || users[link].writers.size() != 1 ||
        users[link].readers != std::vector{second}) {
      continue;
    }
    std::optional<Kernel> both = chain(kernels[first], kernels[second]);
    const std::optional<Mapped> best = both ? mapper.best(*both) : std::nullopt;
    if (!both || !best) continue;
    if (!is_pinned) {
      if (best->phase.cost.cycles >= choices[first].predicted() + choices[second].predicted())
        continue;
      if (apart.empty()) {
        std::vector<Choice> copies = choices;
        apart = choose_residents(copies, schedule.buffers, chip);
      }
      if (apart[first].back().residents.contains(link)) continue;
    }
    kernels[second] = std::move(*both);
    is_absorbed[first] = true;
  }
  return std::erase_if(kernels,
                       [&](const Kernel& each) { return is_absorbed[&each - kernels.data()]; }) > 0;
}

}  // namespace tilery::compiler
