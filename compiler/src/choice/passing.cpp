#include "choice/passing.hpp"

#include <algorithm>
#include <functional>
#include <map>

#include "kernel/bracket.hpp"
#include "schedule/stages.hpp"

namespace tilery::compiler {
namespace {

/// Whether buffer `id` begins where its owner does, in every iteration.
bool is_whole(const std::vector<Buffer>& buffers, int id) {
  const std::optional<Buffer::Alias>& alias = buffers[id].alias;
  return !alias || (alias->stride == 0 && alias->offset == 0 && is_whole(buffers, alias->whole));
}

class PassingFinder {
 public:
  explicit PassingFinder(const std::vector<Buffer>& buffers) : buffers_(buffers) {}

  void add(size_t phase, const Kernel& kernel) {
    if (kernel.bracket) return add_bracket(phase, kernel);
    for (const Term* load : kernel.loads()) use(phase, kernel, load->access.buffer, false);
    use(phase, kernel, kernel.output.buffer, true);
    // Only the store engine writes a kernel's other outputs.
    for (const int buffer : kernel.written())
      reach(phase, buffer).is_spoilt |= buffer != kernel.output.buffer;
  }

  std::vector<Passing> finish() {
    std::vector<Passing> found;
    for (auto& [id, life] : lives_) {
      const Buffer::Home home = buffers_[id].home;
      // A copy reaches a resident through the lanes, which is worth it only for the sake of a loop.
      if (life.is_spoilt || (life.is_copied && !life.meets_loop) || life.passing.users.size() < 2 ||
          home == Buffer::Home::argument || home == Buffer::Home::prepared) {
        continue;
      }
      found.push_back(std::move(life.passing));
    }
    std::ranges::stable_sort(found, std::greater(),
                             [](const Passing& each) { return each.leader().runs; });
    return found;
  }

 private:
  struct Life {
    Passing passing;
    bool is_spoilt = false;
    bool is_copied = false;
    bool meets_loop = false;
  };

  Life& reach(size_t phase, int name) {
    const int id = owner(buffers_, name);
    const Passing fresh{.bytes = buffers_[id].bytes, .first = phase};
    Life& life = lives_.try_emplace(id, Life{fresh}).first->second;
    life.passing.last = phase;
    return life;
  }

  void add_bracket(size_t phase, const Kernel& kernel) {
    const Bracket& loop = *kernel.bracket;
    for (const Term* load : kernel.loads()) reach(phase, load->access.buffer);
    // The sequencer reads only global memory.
    if (loop.scalar() >= 0) {
      reach(phase, kernel.expression[loop.scalar()].access.buffer).is_spoilt = true;
    }
    if (loop.side == Bracket::Side::opens) {
      runs_.push_back(runs_.back() * static_cast<double>(loop.limit));
    } else {
      runs_.pop_back();
    }
  }

  /// A kernel's reads come before its write.
  void use(size_t phase, const Kernel& kernel, int name, bool writes) {
    Life& life = reach(phase, name);
    std::vector<Passing::User>& users = life.passing.users;
    life.is_spoilt |= !is_whole(buffers_, name) || (users.empty() && !writes);
    life.meets_loop |= runs_.back() > 1;
    life.is_copied |= only_moves(kernel);
    if (users.empty() || users.back().phase != phase) {
      users.push_back({.phase = phase, .runs = runs_.back()});
    }
    Passing::User& user = users.back();
    if (std::ranges::count(user.names, name) == 0) user.names.push_back(name);
    user.writes = writes;
    // A builder can tell that it works in place only under one name.
    life.is_spoilt |= writes && user.names.size() > 1;
  }

  const std::vector<Buffer>& buffers_;
  std::map<int, Life> lives_;       // by owner
  std::vector<double> runs_ = {1};  // of the program, and of each open loop's body
};

}  // namespace

const Passing::User& Passing::leader() const {
  return *std::ranges::max_element(users, {},
                                   [](const User& each) { return each.writes ? each.runs : 0; });
}

std::vector<Passing> find_passing(std::span<const Kernel* const> kernels,
                                  const std::vector<Buffer>& buffers) {
  PassingFinder finder(buffers);
  for (size_t phase = 0; phase < kernels.size(); ++phase) finder.add(phase, *kernels[phase]);
  return finder.finish();
}

}  // namespace tilery::compiler
