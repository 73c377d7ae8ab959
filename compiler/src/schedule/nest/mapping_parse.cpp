#include <fmt/core.h>

#include <algorithm>
#include <charconv>
#include <map>
#include <sstream>

#include "schedule/nest/nest_builder.hpp"
#include "tilery/arch/error.hpp"

namespace tilery::compiler {
namespace {

using Keep = Staging::Keep;

constexpr int64_t kMaxPinnedCopies = 64;
constexpr std::array<std::string_view, 13> kKeys = {"tile",
                                                    "lanes",
                                                    "cores",
                                                    "loops",
                                                    "copies",
                                                    "sums",
                                                    "streamed.keep",
                                                    "streamed.share",
                                                    "streamed.multicast",
                                                    "stationary.keep",
                                                    "stationary.share",
                                                    "stationary.multicast",
                                                    "second.keep"};

std::vector<std::string> split(const std::string& text, char separator) {
  std::vector<std::string> parts;
  std::istringstream stream(text + separator);
  for (std::string part; std::getline(stream, part, separator);) parts.push_back(part);
  return parts;
}

int64_t number(std::string_view key, std::string_view text, int64_t least, int64_t most) {
  int64_t value = 0;
  const char* end = text.data() + text.size();
  const auto [stop, error] = std::from_chars(text.data(), text.data() + text.size(), value);
  if (error != std::errc{} || stop != end || value < least || value > most) {
    throw Error(
        fmt::format("'{}' in {} is not a whole number from {} to {}", text, key, least, most));
  }
  return value;
}

class Parser {
 public:
  Parser(std::string_view text, const Problem& problem, const arch::ChipSpec& chip)
      : problem_(problem), chip_(chip) {
    std::istringstream words{std::string(text)};
    for (std::string word; words >> word;) {
      const size_t equals = word.find('=');
      const std::string key = word.substr(0, equals);
      if (equals == std::string::npos || std::ranges::count(kKeys, key) == 0) {
        std::string keys;
        for (const std::string_view each : kKeys) keys += fmt::format(" {}=", each);
        throw Error(fmt::format("'{}' is not a choice; they are{}", word, keys));
      }
      if (!values_.emplace(key, word.substr(equals + 1)).second) {
        throw Error(fmt::format("{} is given twice", key));
      }
    }
  }

  [[nodiscard]] Mapping mapping() const {
    const Tiling tiles = tiling();
    Mapping mapping{tiles, cores(tiles)};
    order_loops(problem_, mapping);
    if (const std::string* order = find("loops")) reorder_loops(mapping, *order);
    if (const std::string* text = find("copies"))
      mapping.copies = number("copies", *text, 2, kMaxPinnedCopies);
    if (const std::string* text = find("sums")) mapping.sums = number("sums", *text, 1, 2);
    mapping.stagings = {staging("streamed"), staging("stationary"), staging("second")};
    if ((!problem_.producer || problem_.contraction < 0) && mapping.stagings[2] != Staging{})
      throw Error("only a chain that ends in a contraction has a second operand");
    return mapping;
  }

 private:
  [[nodiscard]] const std::string* find(const std::string& key) const {
    const auto entry = values_.find(key);
    return entry == values_.end() ? nullptr : &entry->second;
  }

  [[nodiscard]] size_t axis(std::string_view key, const std::string& name) const {
    const size_t count = std::max<size_t>(problem_.rank(), 1);
    for (size_t each = 0; each < count; ++each) {
      if (name == fmt::format("i{}", each)) return each;
    }
    throw Error(fmt::format("'{}' in {} is not an axis from i0 to i{}", name, key, count - 1));
  }

  /// A number for each axis, from 1 to its entry in `limits`.
  [[nodiscard]] Shape product(std::string_view key, const std::string& text,
                              const Shape& limits) const {
    if (problem_.rank() == 0 && text == "1") return {};
    const std::vector<std::string> parts = split(text, 'x');
    if (parts.size() != problem_.rank()) {
      throw Error(fmt::format("{}={} needs a number for each of the kernel's {} axes", key, text,
                              problem_.rank()));
    }
    Shape numbers;
    for (size_t each = 0; each < parts.size(); ++each) {
      numbers.push_back(
          number(fmt::format("{} along i{}", key, each), parts[each], 1, limits[each]));
    }
    return numbers;
  }

  [[nodiscard]] Tiling tiling() const {
    const Kernel& kernel = problem_.kernel;
    const std::string* sizes = find("tile");
    if (sizes == nullptr) throw Error("tile= is missing");
    Tiling tiling{product("tile", *sizes, kernel.extents), problem_.innermost_lane_axis()};
    for (size_t each = 0; each < problem_.rank(); ++each) {
      if (const int64_t fixed = problem_.fixed_size(each);
          kernel.ragged && fixed > 0 && tiling.sizes[each] != fixed) {
        throw Error(
            fmt::format("a tile is one block of a group, which has {} along i{}", fixed, each));
      }
      if (contains(problem_.whole, each) && tiling.sizes[each] != kernel.extents[each]) {
        throw Error(fmt::format(
            "a tile must cover all {} of i{}, as {}", kernel.extents[each], each,
            problem_.producer ? "a chain would repeat its work" : "the kernel needs whole rows"));
      }
    }
    const std::string* lanes = find("lanes");
    if (lanes == nullptr || axis("lanes", *lanes) == tiling.lane_axis) return tiling;
    if (problem_.multiplies() || problem_.stages.empty()) {
      throw Error(fmt::format("lanes must be i{} in this kernel", tiling.lane_axis));
    }
    tiling.lane_axis = axis("lanes", *lanes);
    return tiling;
  }

  [[nodiscard]] Shape cores(const Tiling& tiling) const {
    const std::string* text = find("cores");
    if (text == nullptr) return Shape(problem_.rank(), 1);
    Shape most;
    for (size_t each = 0; each < problem_.rank(); ++each) {
      const int64_t tiles = problem_.tiles(each, tiling.sizes[each]);
      most.push_back(
          problem_.can_split(each, tiling.sizes[each]) ? std::min(tiles, chip_.core.count) : 1);
    }
    const Shape parts = product("cores", *text, most);
    int64_t count = 1;
    for (const int64_t each : parts) {
      count *= each;
      if (count <= chip_.core.count) continue;
      throw Error(fmt::format("cores={} is more than the chip's {}", *text, chip_.core.count));
    }
    return parts;
  }

  void reorder_loops(Mapping& mapping, const std::string& text) const {
    std::vector<size_t> order;
    for (const std::string& name : split(text, ',')) {
      const size_t each = axis("loops", name);
      if (std::ranges::count(order, each) > 0) throw Error(fmt::format("loops has {} twice", name));
      if (std::ranges::count(mapping.loops, each) > 0) order.push_back(each);
    }
    for (const size_t each : mapping.loops) {
      if (std::ranges::count(order, each) > 0) continue;
      throw Error(fmt::format("loops lacks i{}, along which a core has several tiles", each));
    }
    if (!std::ranges::is_partitioned(order,
                                     [&](size_t each) { return !problem_.is_sequential(each); })) {
      throw Error(problem_.scanned != 0 ? "a scan's steps must come last in loops"
                                        : "the reduced axes must come last in loops");
    }
    if (problem_.kernel.ragged && order.front() != mapping.loops.front()) {
      throw Error(fmt::format("the ragged axis, i{}, must come first in loops", mapping.loops[0]));
    }
    mapping.loops = order;
  }

  [[nodiscard]] Staging staging(const std::string& operand) const {
    Staging staging;
    if (const std::string* text = find(operand + ".keep"); text != nullptr && *text != "nowhere") {
      if (*text != "scratchpad" && *text != "shared_sram") {
        throw Error(
            fmt::format("{}.keep is nowhere, scratchpad or shared_sram, not '{}'", operand, *text));
      }
      staging.keep = *text == "scratchpad" ? Keep::scratchpad : Keep::shared_sram;
      staging.sharers = staging.keep == Keep::shared_sram ? 1 : 0;
    }
    if (const std::string* text = find(operand + ".share")) {
      staging.sharers = number(operand + ".share", *text, staging.sharers, chip_.core.count);
    }
    if (const std::string* text = find(operand + ".multicast")) {
      if (staging.sharers > 0) {
        throw Error(
            fmt::format("{0}.multicast goes from core to core, so {0} cannot also pass "
                        "through the shared SRAM",
                        operand));
      }
      staging.sharers = number(operand + ".multicast", *text, 2, chip_.core.count);
      staging.is_direct = true;
    }
    const Problem& first = problem_.producer ? *problem_.producer : problem_;
    if (first.contraction < 0 && operand != "second" && staging != Staging{}) {
      throw Error(fmt::format("only a contraction has a {} operand", operand));
    }
    return staging;
  }

  const Problem& problem_;
  const arch::ChipSpec& chip_;
  std::map<std::string, std::string> values_;
};

}  // namespace

Mapping NestBuilder::parse(std::string_view text) const {
  Mapping mapping = Parser(text, problem_, chip_).mapping();
  std::optional<TilePlan> plan = plan_tile(problem_, mapping.tiling, {}, chip_);
  if (!plan) throw Error("such a tile needs more dimensions than an instruction has");
  plan->set_loops(mapping);
  require_none(plan->set_staging(mapping, chip_));
  require_none(obstacle_of(plan->program, problem_.sram_room, chip_));
  if (!may_fit(problem_, mapping.tiling.sizes, chip_))
    throw Error("such a tile is too large for one instruction");
  return mapping;
}

}  // namespace tilery::compiler
