// The numbers that vary in a tile program: addresses, sizes, counts and flags.
#pragma once

#include <array>
#include <functional>
#include <optional>
#include <vector>

#include "kernel/access.hpp"
#include "tilery/arch/isa.hpp"

namespace tilery::compiler::tile {

/// A scalar plus a constant. Its `reg` is the scalar's number, from 1, and no register.
using arch::Operand;

/// A pure function of the loops' indices, so the lowering may compute it wherever it likes.
struct Scalar {
  enum class Kind {
    affine,   ///< operand 0, which those loops do not change, plus `sum(numbers * index)`
    compute,  ///< the sequencer's operation `id`
    read,     ///< the integer of `id` bytes at the global address in operand 0
    by_core,  ///< `numbers[core]`
    buffer,   ///< the global address of buffer `id`
    tile,     ///< the local address of the slot of tile `id` that is in use
    chip,     ///< this chip's number
    machine,  ///< register `id`; only the lowering has these
  };

  Kind kind = Kind::affine;
  int64_t id = 0;
  std::array<Operand, 3> operands{};
  Shape numbers{};
  AxisSet axes = 0;   ///< of the loops that change it
  int64_t first = 0;  ///< in core 0's first iteration, with buffers at 0 and usual reads
  std::optional<std::pair<int64_t, int64_t>> range{};  ///< inclusive
};

/// Equal scalars are one, and one whose value is known is folded to a constant.
class Scalars {
 public:
  using Op = arch::ScalarOp;

  /// Says that an axis's index is below `count`, so that what follows from that can be folded.
  void bound(size_t axis, int64_t count);

  Operand affine(Operand base, Shape steps);
  Operand along(size_t axis, int64_t step = 1, Operand base = 0);
  /// `op(a, b) + c`.
  Operand compute(Op::Code op, Operand a, Operand b, Operand c = 0);
  Operand mul(Operand a, Operand b, Operand c = 0) { return compute(Op::mul, a, b, c); }
  Operand min(Operand a, Operand b) { return compute(Op::min, a, b); }
  Operand max(Operand a, Operand b, Operand c = 0) { return compute(Op::max, a, b, c); }
  Operand less(Operand a, Operand b, Operand c = 0) { return compute(Op::less, a, b, c); }
  /// For a dividend from 0 to `kMaxDividend`, as is the next.
  Operand divide(Operand dividend, int64_t divisor);
  Operand remainder(Operand dividend, int64_t divisor);
  static constexpr int64_t kMaxDividend = int64_t{1} << 30;
  /// `number` in a mixed radix, the fastest digit first. The last is not reduced by its radix.
  std::vector<Operand> digits(Operand number, const Shape& radices);
  Operand by_core(int64_t cores, const std::function<int64_t(int64_t core)>& value);
  /// The cost model takes it for `usual`.
  Operand read(Operand address, int64_t bytes, int64_t usual = 0);
  Operand leaf(Scalar::Kind kind, int64_t id, int64_t first = 0);
  Operand buffer(int id) { return leaf(Scalar::Kind::buffer, id); }
  void rename_buffer(int from, int to);

  /// For an operand that is not a constant.
  [[nodiscard]] const Scalar& operator[](Operand x) const { return scalars_[x.reg - 1]; }
  [[nodiscard]] int64_t size() const { return std::ssize(scalars_); }
  [[nodiscard]] AxisSet axes(Operand x) const { return x.reg == 0 ? 0 : (*this)[x].axes; }
  [[nodiscard]] int64_t first(Operand x) const {
    return x.constant + (x.reg == 0 ? 0 : (*this)[x].first);
  }
  /// As `first`, but supposing that `other` had this value.
  [[nodiscard]] int64_t supposing(Operand x, Operand other, int64_t value) const;

 private:
  using Range = std::optional<std::pair<int64_t, int64_t>>;

  Operand add(Scalar&& scalar);
  [[nodiscard]] Range range(Operand x) const;
  [[nodiscard]] Range range(Op::Code op, Operand a, Operand b) const;
  /// `op(a, b)`, if that is a constant or one of the two.
  [[nodiscard]] std::optional<Operand> simplified(Op::Code op, Operand a, Operand b) const;

  std::vector<Scalar> scalars_;
  Shape bounds_;  // of each axis; 0 if it has none
};

/// Copies scalars to another table as they are asked for, with new meanings for the indices and
/// for the scalars that have no operands.
class Rebinder {
 public:
  using Index = std::function<Operand(size_t axis)>;
  using Leaf = std::function<Operand(const Scalar&)>;

  Rebinder(const Scalars& from, Scalars& to, Index index, Leaf leaf)
      : from_(from),
        to_(to),
        index_(std::move(index)),
        leaf_(std::move(leaf)),
        known_(from.size()) {}

  Operand operator()(Operand x);

 private:
  Operand rebound(const Scalar& scalar);

  const Scalars& from_;
  Scalars& to_;
  Index index_;
  Leaf leaf_;
  std::vector<std::optional<Operand>> known_;
};

/// An instruction's fields, with `change` applied to each operand that is not a constant.
template <class To, template <class> class Fields, class Change>
Fields<To> map_fields(const Fields<Operand>& fields, Change&& change) {
  const auto from = std::bit_cast<arch::Slots<Fields, Operand>>(fields);
  arch::Slots<Fields, To> to;
  // The search does this for every instruction that it prices. Unrolled, neither cast is a copy.
#pragma GCC unroll 128
  for (size_t slot = 0; slot < to.size(); ++slot) {
    to[slot] = from[slot].reg == 0 ? To(from[slot].constant) : change(from[slot]);
  }
  return std::bit_cast<Fields<To>>(to);
}

}  // namespace tilery::compiler::tile
