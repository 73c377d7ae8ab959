#include "fuse/spread.hpp"

#include <algorithm>
#include <array>

#include "fuse/factored.hpp"

namespace tilery::compiler {
namespace {

// Tensors this many times smaller cost next to nothing to read again.
constexpr int64_t kSpread = 16;
// So that its users still have room to fuse.
constexpr int kMaxSpreadTerms = 16;
// Those that take the lanes a step or two.
constexpr std::array kQuickOps = {MapOp::neg,     MapOp::abs,    MapOp::add,    MapOp::sub,
                                  MapOp::mul,     MapOp::min,    MapOp::max,    MapOp::eq,
                                  MapOp::ne,      MapOp::lt,     MapOp::le,     MapOp::bit_not,
                                  MapOp::bit_and, MapOp::bit_or, MapOp::select, MapOp::cast};

}  // namespace

bool is_quicker_made_than_read(const Fragment& value, const arch::ChipSpec& chip) {
  const Expression& expression = value.expression;
  if (!value.hidden.empty() || expression.size() > kMaxSpreadTerms) return false;
  const auto is_cheap = [&](const Term& term) {
    if (term.kind == Term::Kind::map) return std::ranges::count(kQuickOps, term.map_op) > 0;
    return term.kind != Term::Kind::load ||
           distinct_elements(Fragment::load(term.access, value.type())) * kSpread <=
               distinct_elements(value);
  };
  const double making = expression.count(Term::Kind::map) /
                        static_cast<double>(chip.core.count * chip.core.vector.lanes);
  const double reading = static_cast<double>(chip_bytes({value.root().dtype, {}})) * chip.clock /
                         chip.dram_bandwidth();
  return making <= reading && std::ranges::all_of(expression.terms(), is_cheap);
}

bool only_spreads_totals(const Fragment& value) {
  AxisSet row = 0;
  for (const size_t axis : value.row_axes()) row |= only(axis);
  return row != 0 && std::ranges::none_of(value.expression.terms(), [&](const Term& term) {
           return term.kind == Term::Kind::load && (term.access.axes() & row) != 0;
         });
}

}  // namespace tilery::compiler
