#include "choice/residents.hpp"

#include <algorithm>
#include <map>
#include <optional>

#include "choice/passing.hpp"
#include "lower/core_writer.hpp"
#include "schedule/search.hpp"
#include "tilery/arch/invariant.hpp"
#include "tilery/arch/numbers.hpp"

namespace tilery::compiler {
namespace {

// Of a kernel's alternatives, those that are tried: the first few, if they take at most so much
// longer than its best. One that runs less often than its neighbours may take any.
constexpr size_t kAlternatives = 12;
constexpr double kMaxSlowdown = 1.15;

using User = Passing::User;

bool covers(const std::vector<Stretch>& written, const std::vector<Stretch>& read) {
  return !read.empty() && read.size() <= written.size() &&
         std::equal(read.begin(), read.end(), written.begin(), [](Stretch part, Stretch whole) {
           return whole.begin <= part.begin && part.end <= whole.end;
         });
}

class Keeper {
 public:
  Keeper(std::vector<Mapped*> parts, const arch::ChipSpec& chip)
      : parts_(std::move(parts)), chip_(chip), changed_(parts_.size()) {
    for (const Mapped* part : parts_) ceilings_.push_back(part->phase.ceiling);
  }

  void try_keeping(const Passing& buffer) {
    if (buffer.bytes / chip_.core.count > chip_.core.scratchpad.size) return;
    const std::vector<User>& users = buffer.users;
    // Finding a kernel's alternatives takes a while, and none would help.
    if (!std::ranges::all_of(users, [&](const User& user) { return may_reach(user); })) return;
    const double most_runs = std::ranges::max(users, {}, &User::runs).runs;
    const size_t leader = &buffer.leader() - users.data();
    std::vector<std::vector<Option>> options;
    // Mostly the best mappings agree already.
    for (const bool may_remap : {false, true}) {
      options.clear();
      for (const User& user : users) {
        const auto& own = options.emplace_back(options_of(user, may_remap, user.runs < most_runs));
        if (own.empty() && may_remap) return;
      }
      for (const Option& division : options[leader]) {
        std::vector<const Mapping*> mappings;
        for (size_t user = 0; user < users.size(); ++user) {
          const auto found = std::ranges::find_if(options[user], [&](const Option& each) {
            return users[user].writes ? each.reach == division.reach
                                      : covers(division.reach, each.reach);
          });
          if (found != options[user].end()) mappings.push_back(found->mapping);
        }
        if (mappings.size() == users.size()) return keep(buffer, mappings, division.reach);
      }
    }
  }

  /// Whether it has changed any mapping.
  [[nodiscard]] bool has_remapped() const { return has_remapped_; }

  Phase take(size_t i) {
    Phase phase = changed_[i] ? std::move(present(changed_[i])) : parts_[i]->phase;
    phase.ceiling = ceilings_[i];
    return phase;
  }

 private:
  struct Option {
    const Mapping* mapping;
    std::vector<Stretch> reach;
  };

  /// In the scratchpads, from one phase to another.
  struct Room {
    int64_t begin;
    size_t first;
    size_t last;
  };

  [[nodiscard]] const Phase& phase(size_t i) const {
    return changed_[i] ? present(changed_[i]) : parts_[i]->phase;
  }

  [[nodiscard]] bool may_reach(const User& user) const {
    const Builder& builder = *parts_[user.phase]->builder;
    return std::ranges::all_of(user.names, [&](int name) { return builder.may_reach(name); });
  }

  /// Under all its names for the buffer.
  [[nodiscard]] std::vector<Stretch> reach_of(const User& user, const Mapping& mapping) const {
    std::vector<Stretch> all;
    for (const int name : user.names) {
      const std::vector<Stretch> own = parts_[user.phase]->builder->reach(mapping, name);
      if (own.empty()) return {};
      if (all.empty()) all = own;
      for (size_t core = 0; core < all.size(); ++core) {
        all[core] = {std::min(all[core].begin, own[core].begin),
                     std::max(all[core].end, own[core].end)};
      }
    }
    return all;
  }

  /// The fastest first. Its alternatives have one division among the cores for each tiling, often
  /// of a few cores where memory is the limit. Without a product there are few others to list.
  std::span<const Mapping> all_mappings(size_t i) {
    const Mapped& part = *parts_[i];
    if (part.alternatives == nullptr) return {};
    const std::span<const Mapping> leaders = part.alternatives->leaders();
    if (part.phase.program.uses(arch::Engine::matrix)) return leaders;
    const auto [entry, is_new] = listed_.try_emplace(i);
    std::vector<Mapping>& found = entry->second;
    if (!is_new) return found;
    Contest contest(*part.builder, chip_, std::nullopt, false,
                    [&](const Mapping& each) { found.push_back(each); });
    for (const Mapping& each : leaders) part.builder->arrange(each.tiling, contest);
    std::ranges::stable_sort(found, {}, &Mapping::estimate);
    return found;
  }

  /// Its own mapping, then others, if it can use the buffer in place with them.
  [[nodiscard]] std::vector<Option> options_of(const User& user, bool may_remap, bool is_rare) {
    const Mapped& part = *parts_[user.phase];
    std::vector<Option> options;
    const auto add = [&](const Mapping& mapping) {
      std::vector<Stretch> reach = reach_of(user, mapping);
      if (!reach.empty()) options.push_back({&mapping, std::move(reach)});
    };
    add(part.mapping);
    // One that has a resident already is held to its division.
    if (!may_remap || changed_[user.phase] || part.alternatives == nullptr) return options;
    if (is_rare) {
      for (const Mapping& mapping : all_mappings(user.phase)) add(mapping);
      return options;
    }
    for (const Mapping& other : part.alternatives->leaders(kAlternatives, kMaxSlowdown).subspan(1))
      add(other);
    return options;
  }

  /// The highest address at which so many bytes are free throughout these phases; may be negative.
  [[nodiscard]] int64_t highest_gap(size_t first, size_t last, int64_t bytes) const {
    int64_t address = parts_[first]->phase.ceiling - bytes;
    for (const auto& [end, room] : taken_) {
      if (end <= address) break;
      if (room.first <= last && first <= room.last) address = std::min(address, room.begin - bytes);
    }
    return address;
  }

  void keep(const Passing& buffer, const std::vector<const Mapping*>& mappings,
            const std::vector<Stretch>& written) {
    const std::vector<User>& users = buffer.users;
    const int64_t element =
        arch::element_bytes(chip_type(phase(users[0].phase).kernel.root().dtype));
    int64_t bytes = 0;
    for (const auto& [begin, end] : written)
      bytes = std::max(bytes, arch::round_up((end - begin) * element, 4));
    const int64_t address = highest_gap(buffer.first, buffer.last, bytes);
    for (size_t i = buffer.first; i <= buffer.last; ++i) {
      const bool is_user = std::ranges::binary_search(users, i, {}, &User::phase);
      if (address < (is_user ? 0 : phase(i).scratchpad_bytes)) return;
    }
    Shape bases;
    for (const Stretch& own : written) bases.push_back(address - own.begin * element);

    Phases rebuilt;
    double saved = 0;
    for (size_t user = 0; user < users.size(); ++user) {
      const size_t i = users[user].phase;
      const Builder& builder = *parts_[i]->builder;
      Residents residents = phase(i).residents;
      for (const int name : users[user].names) residents[name] = bases;
      std::optional<Phase> with =
          builder.build_with(*mappings[user], residents, std::min(address, ceilings_[i]));
      if (!with || (mappings[user] != &parts_[i]->mapping &&
                    !fits_sequencer(builder.build(*mappings[user]), chip_)))
        return;
      saved += users[user].runs * (phase(i).cost.cycles - with->cost.cycles);
      rebuilt.push_back(std::move(*with));
    }
    if (saved <= 0) return;
    for (size_t user = 0; user < users.size(); ++user) {
      changed_[users[user].phase] = std::move(rebuilt[user]);
      Mapped& part = *parts_[users[user].phase];
      if (mappings[user] == &part.mapping) continue;
      part.mapping = *mappings[user];
      part.phase = part.builder->build(part.mapping);
      has_remapped_ = true;
    }
    taken_.emplace(address + bytes, Room{address, buffer.first, buffer.last});
    for (size_t i = buffer.first; i <= buffer.last; ++i)
      ceilings_[i] = std::min(ceilings_[i], address);
  }

  std::vector<Mapped*> parts_;
  const arch::ChipSpec& chip_;
  std::vector<std::optional<Phase>> changed_;
  std::vector<int64_t> ceilings_;                       // of each phase, below its residents
  std::multimap<int64_t, Room, std::greater<>> taken_;  // by where each ends
  std::map<size_t, std::vector<Mapping>> listed_;       // by phase
  bool has_remapped_ = false;
};

}  // namespace

std::vector<Phases> choose_residents(std::vector<Choice>& choices,
                                     const std::vector<Buffer>& buffers,
                                     const arch::ChipSpec& chip) {
  std::vector<Mapped*> parts;
  for (Choice& choice : choices) {
    for (Mapped& part : choice.parts) {
      if (!part.phase.kernel.is_setup) parts.push_back(&part);
    }
  }
  std::vector<const Kernel*> computed;
  computed.reserve(parts.size());
  for (const Mapped* part : parts) computed.push_back(&part->phase.kernel);
  const std::vector<Passing> passing = find_passing(computed, buffers);
  // A new mapping might have changed an earlier decision, so those are then made again.
  std::optional<Keeper> keeper;
  do {
    keeper.emplace(parts, chip);
    for (const Passing& buffer : passing) keeper->try_keeping(buffer);
    for (Mapped* part : parts) part->alternatives = nullptr;
  } while (keeper->has_remapped());

  std::vector<Phases> kernels;
  size_t next = 0;
  for (const Choice& choice : choices) {
    Phases& phases = kernels.emplace_back();
    for (const Mapped& part : choice.parts)
      phases.push_back(part.phase.kernel.is_setup ? part.phase : keeper->take(next++));
  }
  return kernels;
}

}  // namespace tilery::compiler
