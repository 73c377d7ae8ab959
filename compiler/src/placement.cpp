#include "tilery/compiler/placement.hpp"

#include <fmt/core.h>

#include <span>

namespace tilery {
namespace {

/// `first` and `count` are in what the last of the splits leaves the chip.
void visit_stretches(std::span<const Split> splits, int64_t chip, int64_t first, int64_t count,
                     int64_t place, const Placement::Visit& visit) {
  if (splits.empty()) return visit(first, place, count);
  const Split& split = splits.back();
  const int64_t held = split.held() * split.block;
  const int64_t skipped = split.first_held(split.part_of(chip)) * split.block;
  for (int64_t done = 0, length = 0; done < count; done += length) {
    const int64_t at = first + done;
    length = std::min(held - at % held, count - done);
    const int64_t before = at / held * split.units * split.block + skipped + at % held;
    visit_stretches(splits.first(splits.size() - 1), chip, before, length, place + done, visit);
  }
}

}  // namespace

int64_t Placement::elements_on_chip(int64_t elements) const {
  for (const Split& split : splits) elements = elements / split.units * split.held();
  return elements;
}

bool Placement::is_possible(int64_t elements, int64_t num_chips) const {
  if (first_chip < 0 || chips < 1 || chips > num_chips || first_chip > num_chips - chips) {
    return false;
  }
  int64_t span = chips;  // the splits' digits of a chip's number fall, and do not overlap
  for (const Split& split : splits) {
    const bool has_digit = split.ways > 1 && split.stride > 0 && split.stride <= span &&
                           split.ways <= span && span % (split.ways * split.stride) == 0;
    if (!has_digit || first_chip % chips != 0 || split.units < 1 || split.block < 1 ||
        split.block > elements / split.units || elements % (split.units * split.block) != 0) {
      return false;
    }
    span = split.stride;
    elements = elements / split.units * split.held();
  }
  return true;
}

void Placement::for_stretches(int64_t chip, int64_t first, int64_t count,
                              const Visit& visit) const {
  visit_stretches(splits, chip, first, count, first, visit);
}

std::vector<int64_t> Placement::sources() const {
  std::vector<int64_t> found = {first_chip};
  for (const Split& split : splits) {
    const size_t before = found.size();
    for (int64_t part = 1; part < split.ways; ++part) {
      if (split.first_held(part) == split.first_held(part - 1)) continue;
      for (size_t i = 0; i < before; ++i) found.push_back(found[i] + part * split.stride);
    }
  }
  std::ranges::sort(found);
  return found;
}

std::string Placement::to_text() const {
  std::string text = chips == 1
                         ? fmt::format("on chip {}", first_chip)
                         : fmt::format("on chips {} to {}", first_chip, first_chip + chips - 1);
  for (const Split& split : splits) {
    text += fmt::format(", sharded {} ways in blocks of {}", split.ways, split.block);
    if (split.units != split.ways) text += fmt::format(" ({} of {})", split.held(), split.units);
  }
  return text;
}

}  // namespace tilery
