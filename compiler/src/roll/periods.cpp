#include "roll/periods.hpp"

#include <algorithm>
#include <span>
#include <tuple>

#include "kernel/attention.hpp"
#include "kernel/bracket.hpp"

namespace tilery::compiler {
namespace {

bool are_alike(const Bracket& a, const Bracket& b) {
  const auto facts = [](const Bracket& it) {
    return std::tie(it.side, it.limit, it.is_reversed, it.depth, it.last, it.flag, it.arguments,
                    it.layouts, it.carried, it.stacked);
  };
  return !a.layers && !b.layers && facts(a) == facts(b);
}

/// Whether they name the same parts of their owners.
bool are_alike(int a, int b, const std::vector<Buffer>& buffers) {
  const std::optional<Buffer::Alias>& mine = buffers[a].alias;
  const std::optional<Buffer::Alias>& theirs = buffers[b].alias;
  if (!mine || !theirs) return !mine && !theirs;
  const auto facts = [](const Buffer::Alias& it) {
    return std::tuple(it.stride, it.limit, it.depth, it.offset, it.is_in_table);
  };
  return facts(*mine) == facts(*theirs) && are_alike(mine->whole, theirs->whole, buffers);
}

/// The owners of its buffers, without the one that a bracket only names.
std::vector<int> owners_of(const Kernel& kernel, const std::vector<Buffer>& buffers) {
  std::vector<int> owners = kernel.buffers();
  if (kernel.bracket) std::erase(owners, kernel.output.buffer);
  for (int& buffer : owners) buffer = owner(buffers, buffer);
  return owners;
}

/// Whether they differ only in their buffers and their modules.
bool are_alike(const Kernel& a, const Kernel& b) {
  if (a.extents != b.extents || a.custom || a.kind() != b.kind()) return false;
  if (a.bracket && !are_alike(*a.bracket, *b.bracket)) return false;
  const auto in_any_buffer = [](Access mine, const Access& theirs) {
    if (mine.buffer >= 0 && theirs.buffer >= 0) mine.buffer = theirs.buffer;
    return mine;
  };
  const auto same_term = [&](Term mine, const Term& theirs) {
    mine.access = in_any_buffer(mine.access, theirs.access);
    return mine == theirs;
  };
  const auto facts = [](const Kernel& it) {
    return std::tuple(it.reduced, it.flops, it.max_macs, it.lookup, it.ragged, it.stores_produced,
                      it.last_state.has_value(), it.collective, it.expression.root());
  };
  return facts(a) == facts(b) && in_any_buffer(a.output, b.output) == b.output &&
         (!a.last_state || !b.last_state ||
          in_any_buffer(*a.last_state, *b.last_state) == *b.last_state) &&
         std::ranges::equal(a.expression.terms(), b.expression.terms(), same_term) &&
         (!a.attention || *a.attention == *b.attention) &&
         (!a.producer || are_alike(*a.producer, *b.producer));
}

class PeriodFinder {
 public:
  PeriodFinder(const Schedule& schedule, const Ownership& ownership, int64_t omitted)
      : kernels_(schedule.kernels),
        buffers_(schedule.buffers),
        ownership_(ownership),
        omitted_(omitted),
        first_main_(std::ranges::count(kernels_, true, &Kernel::is_setup)) {
    std::vector<size_t> unlike;
    int depth = 0;
    for (size_t i = 0; i < kernels_.size(); ++i) {
      const Kernel& kernel = kernels_[i];
      const auto equal = std::ranges::find_if(unlike, [&](size_t other) {
        return are_alike(kernels_[other], kernel) &&
               std::ranges::equal(kernels_[other].buffers(), kernel.buffers(),
                                  [&](int a, int b) { return are_alike(a, b, buffers_); });
      });
      kinds_.push_back(equal == unlike.end() ? unlike.emplace_back(i) : *equal);
      touched_.push_back(owners_of(kernel, buffers_));
      if (kernel.bracket) depth += kernel.bracket->side == Bracket::Side::opens ? 1 : -1;
      may_end_.push_back(depth == 0 && !kernel.bracket);
      if (i < first_main_) {
        makers_[owner(buffers_, kernel.output.buffer)].push_back(i);
        continue;
      }
      for (const int buffer : touched_[i]) spans_.try_emplace(buffer, i, i).first->second.last = i;
    }
  }

  /// The shortest body, and of those the one that carries the fewest bytes.
  [[nodiscard]] std::optional<Periods> find() const {
    std::optional<Periods> best;
    const auto cost = [&](const Periods& each) {
      std::set<int> carried;
      for (const auto& version : each.carried) carried.insert(version.second);
      int64_t bytes = 0;
      for (const int buffer : carried) bytes += buffers_[buffer].bytes;
      return std::tuple(each.length, bytes, each.begin - each.end + kernels_.size());
    };
    for (size_t length = 1; 2 * length < kernels_.size() && !best; ++length) {
      for (size_t begin = first_main_ + 1; begin + 2 * length <= kernels_.size(); ++begin) {
        if (!may_end_[begin - 1] || !may_end_[begin + length - 1]) continue;
        for (const int64_t layers : {1, 2}) {
          std::optional<Periods> found = periods_from(begin, length, layers);
          if (found && (!best || cost(*found) < cost(*best))) best = std::move(found);
        }
      }
    }
    return best;
  }

 private:
  /// The first and the last kernel of the main program that touch a buffer.
  struct Span {
    size_t first;
    size_t last;
  };
  /// Each buffer of the first period, and its counterpart in a later one.
  using Counterparts = std::map<int, int>;

  [[nodiscard]] std::optional<Periods> periods_from(size_t begin, size_t length,
                                                    int64_t layers) const {
    std::vector<Counterparts> periods;
    for (size_t at = begin; at + length <= kernels_.size(); at += length) {
      if (!std::ranges::equal(std::span(kinds_).subspan(begin, length),
                              std::span(kinds_).subspan(std::max(at, begin + length), length))) {
        break;
      }
      Counterparts pairs;
      const int64_t apart = layers * std::ssize(periods);
      size_t paired = 0;
      while (paired < length && pair_kernels(begin + paired, at + paired, apart, pairs)) ++paired;
      if (paired < length) break;
      periods.push_back(std::move(pairs));
    }
    if (periods.size() < 2) return std::nullopt;

    Counterparts handed;  // what the first period takes, and what it gives in its place
    for (const auto& [buffer, next] : periods[1]) {
      if (buffer != next && is_intermediate(buffer) && spans_.at(buffer).first < begin) {
        if (!periods[0].contains(next) || spans_.at(next).first < begin) return std::nullopt;
        handed[buffer] = next;
      }
    }
    size_t count = 0;
    while (count < periods.size() &&
           is_closed(periods, count, handed, begin + count * length, length)) {
      ++count;
    }

    // A value that is still read when its next version is written needs a second buffer.
    const bool fits_in_place = std::ranges::all_of(handed, [&](const auto& each) {
      return spans_.at(each.first).last < spans_.at(each.second).first;
    });
    const size_t unrolled = fits_in_place ? 1 : 2;
    if (count > 0) count -= (count + omitted_ / layers) % unrolled;
    if (count < 2 || !is_in_order(begin, length, begin + count * length, layers * (count - 1))) {
      return std::nullopt;
    }
    Periods found{begin, length * unrolled, begin + count * length,
                  layers * static_cast<int64_t>(unrolled),
                  static_cast<int64_t>((count + omitted_ / layers) / unrolled)};
    for (const auto& [taken, given] : handed) {
      for (const size_t last : {unrolled, count})
        found.carried[periods[last - 1].at(given)] = taken;
    }
    return found;
  }

  [[nodiscard]] bool is_intermediate(int buffer) const {
    return buffers_[buffer].home != Buffer::Home::argument && !buffers_[buffer].is_static;
  }

  bool pair_kernels(size_t a, size_t b, int64_t layers, Counterparts& pairs) const {
    return kinds_[a] == kinds_[b] &&
           std::ranges::equal(touched_[a], touched_[b], [&](int mine, int theirs) {
             return pair_buffers(mine, theirs, layers, pairs);
           });
  }

  bool pair_buffers(int a, int b, int64_t layers, Counterparts& pairs) const {
    if (const auto [entry, is_new] = pairs.try_emplace(a, b); !is_new) return entry->second == b;
    const auto facts = [](const Buffer& it) { return std::tuple(it.bytes, it.is_static, it.home); };
    if (facts(buffers_[a]) != facts(buffers_[b])) return false;
    if (const auto member = ownership_.members.find(a); member != ownership_.members.end()) {
      return b == a + layers * member->second.step && ownership_.members.contains(b);
    }
    if (a == b) return layers == 0 || !ownership_.origins.contains(a);
    if (!buffers_[a].is_static || !makers_.contains(a) || !makers_.contains(b)) {
      return is_intermediate(a);
    }
    return std::ranges::equal(makers_.at(a), makers_.at(b), [&](size_t mine, size_t theirs) {
      return pair_kernels(mine, theirs, layers, pairs);
    });
  }

  /// Whether a period shares with other kernels only what every period does, what the one before
  /// hands it, and what it hands on.
  [[nodiscard]] bool is_closed(const std::vector<Counterparts>& periods, size_t number,
                               const Counterparts& handed, size_t begin, size_t length) const {
    std::set<int> given, seen;
    for (const auto& each : handed) given.insert(each.second);
    return std::ranges::all_of(periods[number], [&](const auto& pair) {
      const auto [first, own] = pair;
      if (!is_intermediate(first)) return true;
      if (!seen.insert(own).second) return false;
      if (periods[1].at(first) == first) return own == first;
      const auto [from, to] = spans_.at(own);
      const bool is_taken = handed.contains(first);
      if (is_taken && number > 0 && own != periods[number - 1].at(handed.at(first))) return false;
      return (is_taken || from >= begin) && (given.contains(first) || to < begin + length);
    });
  }

  /// Whether the first period uses every family that any kernel does, what precedes it uses no
  /// later layer's tensor than it, and what follows `end` no earlier layer's than the last period.
  [[nodiscard]] bool is_in_order(size_t begin, size_t length, size_t end, int64_t apart) const {
    const auto for_each_member = [&](size_t from, size_t to, const auto& visit) {
      for (size_t i = from; i < to; ++i) {
        for (const int buffer : touched_[i]) {
          const auto origins = ownership_.origins.find(buffer);
          if (origins == ownership_.origins.end()) continue;
          for (const int argument : origins->second) visit(ownership_.members.at(argument));
        }
      }
    };
    using Member = Ownership::Member;
    std::map<size_t, std::set<int64_t>> used;
    for_each_member(begin, begin + length,
                    [&](const Member& it) { used[it.family].insert(it.layer); });
    bool holds = !used.empty();
    for_each_member(first_main_, begin, [&](const Member& it) {
      holds = holds && used.contains(it.family) && it.layer <= *used.at(it.family).rbegin();
    });
    for_each_member(end, kernels_.size(), [&](const Member& it) {
      holds = holds && used.contains(it.family) && it.layer >= *used.at(it.family).begin() + apart;
    });
    return holds;
  }

  const std::vector<Kernel>& kernels_;
  const std::vector<Buffer>& buffers_;
  const Ownership& ownership_;
  const int64_t omitted_;
  const size_t first_main_;
  std::vector<size_t> kinds_;                  // of each kernel: the first that is like it
  std::vector<std::vector<int>> touched_;      // by each kernel
  std::map<int, std::vector<size_t>> makers_;  // the set-up kernels that write each buffer
  std::map<int, Span> spans_;
  /// Whether a period may begin after each kernel, as the first mark in the loop has to end that
  /// one.
  std::vector<bool> may_end_;
};

}  // namespace

Ownership::Ownership(const Schedule& schedule, std::map<int, Member> arguments)
    : members(std::move(arguments)) {
  for (const auto& member : members) origins[member.first] = {member.first};
  for (const Kernel& kernel : schedule.kernels) {
    if (!kernel.is_setup) continue;
    const int made = owner(schedule.buffers, kernel.output.buffer);
    for (const Term* load : kernel.loads()) {
      const auto from = origins.find(owner(schedule.buffers, load->access.buffer));
      if (from == origins.end() || from->first == made) continue;
      origins[made].insert(from->second.begin(), from->second.end());
    }
  }
}

std::optional<Periods> find_periods(const Schedule& schedule, const Ownership& ownership,
                                    int64_t omitted) {
  // The set-up program's own loops are not repeated for each layer.
  const auto loops_over_rows = [&](const Kernel& kernel) {
    return kernel.is_setup && kernel.bracket && ownership.origins.contains(kernel.output.buffer);
  };
  if (std::ranges::any_of(schedule.kernels, loops_over_rows)) return std::nullopt;
  return PeriodFinder(schedule, ownership, omitted).find();
}

}  // namespace tilery::compiler
