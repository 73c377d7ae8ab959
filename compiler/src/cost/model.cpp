#include "cost/model.hpp"

#include <algorithm>
#include <bit>

#include "cost/forecast.hpp"
#include "tilery/arch/noc.hpp"
#include "tilery/arch/numbers.hpp"

namespace tilery::compiler {
namespace {

using arch::ceil_div;
using arch::Engine;
using tile::Operand;

// Of an instruction: its header and its semaphores.
constexpr int64_t kFixedWords = 3;

/// The axes along which an instruction's sizes change.
AxisSet sizing_axes(const tile::Scalars& scalars, const auto& fields) {
  AxisSet axes = 0;
  const auto add = [&](const auto& sizes) {
    for (const Operand size : sizes) axes |= scalars.axes(size);
  };
  if constexpr (requires { fields.size; }) {
    add(fields.size);
  } else {
    add(fields.m);
    add(fields.k);
    add(std::array{fields.n, fields.batch});
  }
  return axes;
}

/// Of so many bytes of a direct multicast, at one of its sharers. Its latency is one way.
Price price_of_multicast(int64_t bytes, const tile::Multicast& multicast,
                         const arch::ChipSpec& chip) {
  const arch::NocTopology& noc = arch::NocTopology::of(chip);
  const double words =
      real(ceil_div(bytes, std::min(chip.network.port_width, chip.scratchpad_width())));
  return {.engine = words,
          .latency = real(noc.latency_among(chip, multicast.sharers, multicast.core_stride)),
          .port = words,
          .bytes = {.scratchpad = real(bytes)}};
}

template <template <class> class Fields>
int64_t operand_words(const Fields<Operand>& fields) {
  const auto set = std::bit_cast<arch::Slots<Fields, Operand>>(fields);
  constexpr auto kDefaults = std::bit_cast<arch::Slots<Fields, Operand>>(Fields<Operand>{});
  int64_t count = 0;
#pragma GCC unroll 128
  for (size_t slot = 0; slot < set.size(); ++slot) count += set[slot] != kDefaults[slot] ? 1 : 0;
  return count;
}

}  // namespace

template <template <class> class Fields>
CostModel::OpPrice CostModel::price(const tile::Op& op, const Fields<Operand>& fields) const {
  const auto price_as = [&](const Fields<int64_t>& values) {
    if constexpr (std::is_same_v<Fields<int64_t>, arch::Copy>) {
      return price_of(values, op.in_dram, chip_);
    } else if constexpr (std::is_same_v<Fields<int64_t>, arch::Vector>) {
      return price_of(values, op.program, chip_);
    } else {
      return price_of(values, chip_);
    }
  };
  OpPrice priced{.full = price_as(program_.first(fields)),
                 .words = real(kFixedWords + operand_words(fields) + std::ssize(op.program))};
  const AxisSet sizing = sizing_axes(program_.scalars, fields);
  for (size_t axis = 0; sizing != 0 && axis < program_.axes.size(); ++axis) {
    const tile::Axis& along = program_.axes[axis];
    const AxisSet needed = program_.scalars.axes(along.size);
    if (needed == 0 || (needed & ~sizing) != 0) continue;
    const Price last = price_as(tile::map_fields<int64_t>(fields, [&](Operand x) {
      return program_.scalars.supposing(x, along.size, along.last_size);
    }));
    priced.savings.emplace_back(axis, 1 - last.engine / priced.full.engine);
  }
  return priced;
}

CostModel::CostModel(const tile::Program& program, const arch::ChipSpec& chip)
    : program_(program), chip_(chip), loops_(std::make_unique<Loops>(*this)) {
  const auto& ops = program.ops;
  const auto matmul = std::ranges::find(ops, Engine::matrix, &tile::Op::engine);
  prices_.reserve(ops.size());
  for (const tile::Op& op : ops) {
    prices_.push_back(std::visit([&](const auto& fields) { return price(op, fields); }, op.fields));
    prices_.back().is_awaited =
        matmul == ops.end() || std::any_of(ops.begin(), matmul + 1, [&](const tile::Op& reader) {
          return std::ranges::count(reader.reads, op.writes) > 0;
        });
  }
}

CostModel::~CostModel() = default;

const CostModel::MulticastPrice& CostModel::multicast_price(const tile::Op& load) const {
  const tile::Multicast& multicast = load.multicast;
  const auto [entry, is_new] =
      multicasts_.try_emplace({load.writes, multicast.sharers, multicast.core_stride});
  if (!is_new) return entry->second;
  const int64_t length = std::min(multicast.slice_length, multicast.length);
  arch::Copy slice = program_.first(std::get<tile::Copy>(load.fields));
  slice.size[multicast.dimension] = length;
  const auto flat = [&](int64_t elements) {
    return price_of(
        {.type = slice.type, .size = {elements}, .global_stride = {1}, .local_stride = {1}}, false,
        chip_);
  };
  Price fetch = price_of(slice, true, chip_);
  // The last sharers' slices may be shorter, or empty.
  const double filled = real(multicast.length) / real(length * multicast.sharers);
  fetch.dram *= filled;
  fetch.noc *= filled;
  fetch.bytes.dram *= filled;
  if (multicast.is_direct()) {
    const int64_t bytes = multicast.stride * arch::element_bytes(slice.type);
    return entry->second = {fetch, price_of_multicast(length * bytes, multicast, chip_),
                            price_of_multicast(multicast.length * bytes, multicast, chip_)};
  }
  return entry->second = {fetch, flat(length * multicast.stride),
                          flat(multicast.length * multicast.stride)};
}

double CostModel::busiest_share(size_t axis, double saving) const {
  const tile::Axis& along = program_.axes[axis];
  if (along.expected) return 1 - saving / along.expected->mean;
  // The last core has the ragged tile, and is the first to get one more tile than the others.
  if (along.split > 1 && along.count.constant % along.split != 1) return 1;
  return 1 - saving / real(ceil_div(along.count.constant, along.split));
}

double CostModel::floor() const {
  std::array<double, arch::kEngines> busy{};
  for (size_t i = 0; i < prices_.size(); ++i) {
    const tile::Op& op = program_.ops[i];
    if (op.engine == Engine::load) continue;
    double cycles = prices_[i].full.engine;
    for (size_t axis = 0; axis < program_.axes.size(); ++axis) {
      const tile::Axis& each = program_.axes[axis];
      if (contains(op.axes, axis)) cycles *= real(ceil_div(each.count.constant, each.split));
    }
    for (const auto& [axis, saving] : prices_[i].savings) cycles *= busiest_share(axis, saving);
    busy[op.engine] += cycles;
  }
  return std::ranges::max(busy);
}

const CostModel::Loops& CostModel::loops() const {
  if (!std::exchange(knows_loops_, true)) loops_->count();
  return *loops_;
}

double CostModel::floor_in_loops() const {
  const Loops::Totals& totals = loops().totals;
  return totals.floor(totals.always);
}

Cost CostModel::cost() const { return Forecast(*this, true).cost(); }

double CostModel::cycles(double limit) const {
  const Forecast forecast(*this, false);
  const double least = forecast.floor();
  return least < limit ? forecast.cost().cycles : least;
}

}  // namespace tilery::compiler
