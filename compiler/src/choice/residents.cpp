#include "choice/residents.hpp"

#include <algorithm>
#include <map>
#include <optional>

#include "lower/core_writer.hpp"
#include "tilery/arch/invariant.hpp"
#include "tilery/arch/numbers.hpp"

namespace tilery::compiler {
namespace {

// Of a kernel's alternatives, those that are tried: the first few, if they take at most so much
// longer than its best.
constexpr size_t kAlternatives = 12;
constexpr double kMaxSlowdown = 1.15;

bool covers(const std::vector<Stretch>& written, const std::vector<Stretch>& read) {
  return !read.empty() && read.size() <= written.size() &&
         std::equal(read.begin(), read.end(), written.begin(), [](Stretch part, Stretch whole) {
           return whole.begin <= part.begin && part.end <= whole.end;
         });
}

class Keeper {
 public:
  Keeper(std::vector<Mapped*> parts, const arch::ChipSpec& chip)
      : parts_(std::move(parts)), chip_(chip), changed_(parts_.size()), taken_(parts_.size()) {}

  /// `users` are the phases that touch the buffer, of which the first alone writes it.
  void try_keeping(int buffer, int64_t bytes, const std::vector<size_t>& users) {
    if (bytes / chip_.core.count > chip_.core.scratchpad.size) return;
    std::vector<std::vector<Option>> options;
    // Mostly the best mappings agree already.
    for (const size_t count : {size_t{0}, kAlternatives}) {
      options.clear();
      for (const size_t user : users) {
        if (options.emplace_back(options_of(user, buffer, count)).empty() && count > 0) return;
      }
      for (const Option& writer : options[0]) {
        std::vector<const Mapping*> mappings = {writer.mapping};
        for (const std::vector<Option>& reader : std::span(options).subspan(1)) {
          const auto found = std::ranges::find_if(
              reader, [&](const Option& each) { return covers(writer.reach, each.reach); });
          if (found != reader.end()) mappings.push_back(found->mapping);
        }
        if (mappings.size() == users.size()) return keep(buffer, users, mappings, writer.reach);
      }
    }
  }

  /// Whether it has changed any mapping.
  [[nodiscard]] bool has_remapped() const { return has_remapped_; }

  Phase take(size_t i) {
    Phase phase = changed_[i] ? std::move(present(changed_[i])) : parts_[i]->phase;
    phase.ceiling = ceiling(i);
    return phase;
  }

 private:
  struct Option {
    const Mapping* mapping;
    std::vector<Stretch> reach;
  };

  [[nodiscard]] const Phase& phase(size_t i) const {
    return changed_[i] ? present(changed_[i]) : parts_[i]->phase;
  }
  [[nodiscard]] int64_t ceiling(size_t i) const {
    return taken_[i].empty() ? parts_[i]->phase.ceiling : taken_[i].begin()->first;
  }

  /// Its own mapping, then up to `count` others, if it can use the buffer in place with them.
  [[nodiscard]] std::vector<Option> options_of(size_t i, int buffer, size_t count) const {
    const Mapped& part = *parts_[i];
    std::vector<Option> options;
    const auto add = [&](const Mapping& mapping) {
      std::vector<Stretch> reach = part.builder->reach(mapping, buffer);
      if (!reach.empty()) options.push_back({&mapping, std::move(reach)});
    };
    add(part.mapping);
    // One that has a resident already is held to its division.
    for (size_t other = 1; other < std::min(count, part.alternatives.size()) && !changed_[i];
         ++other) {
      const Mapping& mapping = part.alternatives[other];
      if (mapping.estimate <= kMaxSlowdown * part.mapping.estimate) add(mapping);
    }
    return options;
  }

  /// The highest address at which so many bytes are free throughout these phases; may be negative.
  [[nodiscard]] int64_t highest_gap(size_t first, size_t last, int64_t bytes) const {
    int64_t address = parts_[first]->phase.ceiling - bytes;
    for (int64_t before = -1; address >= 0 && address != before;) {
      before = address;
      for (size_t i = first; i <= last; ++i) {
        for (const auto& [begin, end] : taken_[i]) {
          if (begin < address + bytes && address < end) address = begin - bytes;
        }
      }
    }
    return address;
  }

  void keep(int buffer, const std::vector<size_t>& users,
            const std::vector<const Mapping*>& mappings, const std::vector<Stretch>& written) {
    const int64_t element = arch::element_bytes(chip_type(phase(users[0]).kernel.root().dtype));
    int64_t bytes = 0;
    for (const auto& [begin, end] : written)
      bytes = std::max(bytes, arch::round_up((end - begin) * element, 4));
    const int64_t address = highest_gap(users.front(), users.back(), bytes);
    for (size_t i = users.front(); i <= users.back(); ++i) {
      if (address < (std::ranges::binary_search(users, i) ? 0 : phase(i).scratchpad_bytes)) return;
    }
    Shape bases;
    for (const Stretch& own : written) bases.push_back(address - own.begin * element);

    Phases rebuilt;
    double saved = 0;
    for (size_t user = 0; user < users.size(); ++user) {
      const size_t i = users[user];
      const Builder& builder = *parts_[i]->builder;
      Residents residents = phase(i).residents;
      residents[buffer] = bases;
      std::optional<Phase> with =
          builder.build_with(*mappings[user], residents, std::min(address, ceiling(i)));
      if (!with || (mappings[user] != &parts_[i]->mapping &&
                    !fits_sequencer(builder.build(*mappings[user]), chip_)))
        return;
      saved += phase(i).cost.cycles - with->cost.cycles;
      rebuilt.push_back(std::move(*with));
    }
    if (saved <= 0) return;
    for (size_t user = 0; user < users.size(); ++user) {
      changed_[users[user]] = std::move(rebuilt[user]);
      Mapped& part = *parts_[users[user]];
      if (mappings[user] == &part.mapping) continue;
      part.mapping = *mappings[user];
      part.phase = part.builder->build(part.mapping);
      has_remapped_ = true;
    }
    for (size_t i = users.front(); i <= users.back(); ++i) taken_[i][address] = address + bytes;
  }

  std::vector<Mapped*> parts_;
  const arch::ChipSpec& chip_;
  std::vector<std::optional<Phase>> changed_;
  std::vector<std::map<int64_t, int64_t>> taken_;  // during each phase, as begin and end
  bool has_remapped_ = false;
};

/// The phases that touch each buffer which one of them writes and later ones only read.
std::map<int, std::vector<size_t>> passing_buffers(const std::vector<Mapped*>& parts,
                                                   const std::vector<Buffer>& buffers) {
  std::map<int, std::vector<size_t>> users;
  std::vector<bool> is_spoilt(buffers.size());
  for (size_t i = 0; i < parts.size(); ++i) {
    const Kernel& kernel = parts[i]->phase.kernel;
    for (const Term* load : kernel.loads()) {
      std::vector<size_t>& each = users[load->access.buffer];
      if (each.empty()) is_spoilt[load->access.buffer] = true;
      if (each.empty() || each.back() != i) each.push_back(i);
    }
    if (!users[kernel.output.buffer].empty()) is_spoilt[kernel.output.buffer] = true;
    users[kernel.output.buffer].push_back(i);
  }
  std::erase_if(users, [&](const auto& each) {
    const Buffer::Home home = buffers[each.first].home;
    return is_spoilt[each.first] || each.second.size() < 2 || home == Buffer::Home::argument ||
           home == Buffer::Home::prepared;
  });
  return users;
}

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
  const auto passing = passing_buffers(parts, buffers);
  // A new mapping might have changed an earlier decision, so those are then made again.
  std::optional<Keeper> keeper;
  do {
    keeper.emplace(parts, chip);
    for (const auto& [buffer, users] : passing)
      keeper->try_keeping(buffer, buffers[buffer].bytes, users);
    for (Mapped* part : parts) part->alternatives = {};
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
