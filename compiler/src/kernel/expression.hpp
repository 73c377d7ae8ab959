// What a loop nest computes at each point.
#pragma once

#include <functional>
#include <vector>

#include "kernel/access.hpp"

namespace tilery::compiler {

struct Term {
  enum class Kind {
    constant,  ///< `access.fill`
    index,     ///< the number `access.address`
    load,      ///< the element at `access`
    gather,    ///< as `load`, moved by `index_stride` times argument 0, a load along axis 0
    scatter,   ///< a root: stores load 1 at the output, moved as a gather is by load 0
    map,       ///< `map_op` of the arguments; `add` of three is `a * b + c`, rounded once
    reduce,    ///< `reduce_op` of the argument over all the nest's reduced axes
    contract,  ///< the sum over them of two loads' product: the streamed one, then the stationary.
    ///< A third argument, if any, is a map of the second that takes its place in the product.
    ///< With four, the first two are bytes of fp4, and the others load their scales
    scan,  ///< argument 0 times its own value a step before, plus argument 1; at first, the latter.
    ///< `access` has the step 1 along the steps' axis. If that is reduced, it is the last value
  };

  Kind kind = Kind::constant;
  DType dtype = DType::fp32;
  std::vector<int> arguments;  ///< earlier terms
  Access access;
  MapOp map_op = MapOp::add;
  ReduceOp reduce_op = ReduceOp::sum;
  int64_t index_stride = 0;  ///< of a gather or a scatter
  int64_t index_limit = 0;
  /// Of a scatter. If not 0, indices can name the same row only within each run of so many.
  int64_t index_run = 0;
  bool adds = false;  ///< of a scatter
  /// Of a reduction over the groups of a quantised product. It is fused as a contraction is, so
  /// that the kernel which sums each group can be chained to it.
  bool ends_product = false;
  bool sums_codes = false;  ///< of a reduction of narrow weights' products with a few vectors

  static Term constant(double value, DType dtype);
  static Term load(Access access, DType dtype);
  static Term map(MapOp op, DType dtype, std::vector<int> arguments);

  [[nodiscard]] bool reads_memory() const { return kind == Kind::load || kind == Kind::gather; }
  [[nodiscard]] bool reads(int buffer) const { return reads_memory() && access.buffer == buffer; }
  [[nodiscard]] bool is_map(MapOp op) const { return kind == Kind::map && map_op == op; }
  /// Whether it is a float that the lanes may hold with more bits than its type has.
  [[nodiscard]] bool is_unrounded() const {
    return is_float(dtype) &&
           (kind == Kind::reduce || (kind == Kind::map && map_op != MapOp::cast));
  }
  [[nodiscard]] bool is_indexed() const { return kind == Kind::gather || kind == Kind::scatter; }
  [[nodiscard]] bool reduces() const { return kind == Kind::reduce || kind == Kind::contract; }
  /// A sum that takes just one group for each row. Its `access` names the table of blocks, and has
  /// the step 1 along the rows and along the groups, which are a reduced axis.
  [[nodiscard]] bool is_ragged() const { return reduces() && access.buffer >= 0; }
  /// A contraction whose innermost reduced axis runs through a block of fp4 that shares a scale.
  [[nodiscard]] bool is_scaled() const { return kind == Kind::contract && arguments.size() == 4; }
  /// A contraction whose stationary operand passes through the lanes.
  [[nodiscard]] bool widens() const { return kind == Kind::contract && arguments.size() == 3; }
  bool operator==(const Term& other) const;
};

/// A graph of terms in which equal terms are one. The root is the term added last.
class Expression {
 public:
  Expression() = default;
  explicit Expression(Term term) { add(std::move(term)); }

  /// Each returns the new root.
  int add(Term term);
  int add(const Expression& other);
  /// Adds the terms of `other`, each as `change(number, term)` leaves it, and returns their new
  /// numbers. A term's arguments must stay earlier terms of `other`.
  template <class Change>
  std::vector<int> add_changed(const Expression& other, Change change) {
    std::vector<int> placed;
    placed.reserve(other.terms_.size());
    // With room for a new root, which mostly follows.
    terms_.reserve(terms_.size() + other.terms_.size() + 1);
    for (Term term : other.terms_) {
      change(static_cast<int>(placed.size()), term);
      for (int& argument : term.arguments) argument = placed[argument];
      placed.push_back(add(std::move(term)));
    }
    root_ = placed[other.root_];
    return placed;
  }
  /// If the root adds floats and its argument `position` is a product, makes the two one step.
  bool fuse_product(size_t position);
  void rename_buffer(int from, int to);
  void rename_buffers(const std::function<int(int)>& name);

  [[nodiscard]] const std::vector<Term>& terms() const { return terms_; }
  [[nodiscard]] const Term& operator[](int term) const { return terms_[term]; }
  [[nodiscard]] int size() const { return static_cast<int>(terms_.size()); }
  [[nodiscard]] int root() const { return root_; }
  [[nodiscard]] int count(Term::Kind kind) const;
  [[nodiscard]] bool has(Term::Kind kind) const { return count(kind) > 0; }
  /// The first, or null.
  [[nodiscard]] const Term* contraction() const;
  [[nodiscard]] const Term* ragged_sum() const;
  [[nodiscard]] bool ends_product() const;

  /// For each term, the axes that its value depends on.
  [[nodiscard]] std::vector<AxisSet> axes(AxisSet reduced) const;
  [[nodiscard]] Expression substitute(const Substitution& change) const;
  /// Whether `outer` and `inner` can be one axis, with `inner` (of that extent) running fastest.
  [[nodiscard]] bool can_merge(size_t outer, size_t inner, int64_t extent) const;

 private:
  std::vector<Term> terms_;
  int root_ = -1;
};

/// `expression` with `change(number, term)` applied to each term, as by `add_changed`.
template <class Change>
Expression with_terms(const Expression& expression, Change change) {
  Expression result;
  result.add_changed(expression, change);
  return result;
}

/// Just the terms that `root` needs, in their order.
Expression part_of(const Expression& expression, int root);

}  // namespace tilery::compiler
