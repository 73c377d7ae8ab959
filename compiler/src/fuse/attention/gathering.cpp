#include "fuse/attention/gathering.hpp"

#include <numeric>
#include <ranges>

namespace tilery::compiler {
namespace {

int add_map(Expression& to, MapOp op, int a, int b) {
  const bool compares = op == MapOp::lt || op == MapOp::eq;
  return to.add(Term::map(op, compares ? DType::boolean : to[a].dtype, {a, b}));
}

int add_with(Expression& to, MapOp op, int a, int64_t number) {
  return add_map(to, op, a, to.add(Term::constant(static_cast<double>(number), to[a].dtype)));
}

int add_index(Expression& to, AffineIndex index, DType dtype) {
  return to.add({.kind = Term::Kind::index, .dtype = dtype, .access = {-1, std::move(index)}});
}

/// Of a buffer that is stored in row-major order.
Fragment dense_load(const Term& stored, const Shape& shape) {
  Access access{stored.access.buffer, {0, Shape(shape.size())}};
  int64_t step = 1;
  for (size_t d = shape.size(); d-- > 0; step *= shape[d]) {
    access.address.steps[d] = shape[d] > 1 ? step : 0;
  }
  return Fragment::load(access, {stored.dtype, shape});
}

}  // namespace

KeyGatherer::KeyGatherer(const Selection& selection, const Shape& extents, const Fragment& indices,
                         ScheduleWriter& writer, int node)
    : selection_(selection),
      keys_(extents[Attention::kKeyAxis]),
      extents_(extents),
      writer_(writer),
      node_(node),
      indices_(writer.store_row_major(indices, node).root()) {
  extents_[Attention::kKeyAxis] = selection.count;
  // Each index leaves its own number at its place. Of equal ones, only the last finds it there.
  const int64_t count = indices.type().elements();
  const int64_t rows = count / selection.count;
  const Fragment flat = dense_load(indices_, {count});
  const Fragment numbers = writer.store(Fragment::iota(0, {DType::int32, {count}}), node);
  const Fragment none = Fragment::constant(0, {DType::int32, {rows * selection.stride}});
  const Term places = writer.scatter(ScatterOp::set, none, flat, numbers, node).root();
  const Term found = gather(dense_load(places, {}), flat, 1, rows * selection.stride).root();

  const Shape shape = {rows, selection.count};
  Fragment is_kept = dense_load(indices_, shape);
  Expression& terms = is_kept.expression;
  const int index = terms.root();
  const int end = add_index(terms, {keys_, {rows > 1 ? selection.stride : 0, 0}}, indices_.dtype);
  const int is_key = add_map(terms, MapOp::lt, index, end);
  const Term number = dense_load(found, shape).root();
  const int own = add_index(terms, number.access.address, DType::int32);
  add_map(terms, MapOp::bit_and, is_key, add_map(terms, MapOp::eq, own, terms.add(number)));
  is_kept_ = writer.store_row_major(is_kept, node).root();
}

Term KeyGatherer::by_index(Term dense) const {
  AffineIndex& address = dense.access.address = {0, Shape(extents_.size())};
  add_scaled(address, selection_.row, selection_.count);
  address.steps[Attention::kKeyAxis] = 1;
  return dense;
}

int KeyGatherer::add_key(Expression& to, DType dtype) const {
  AffineIndex first{0, Shape(extents_.size())};
  add_scaled(first, selection_.row, selection_.stride);
  const int index = to.add(by_index(indices_));
  int key = add_map(to, MapOp::sub, index, add_index(to, first, indices_.dtype));
  key = add_with(to, MapOp::min, key, keys_ - 1);
  return dtype == indices_.dtype ? key : to.add(Term::map(MapOp::cast, dtype, {key}));
}

int KeyGatherer::add(Expression& to, Term term) {
  if (!contains(term.access.axes(), Attention::kKeyAxis)) return to.add(std::move(term));
  if (term.kind == Term::Kind::load) return to.add(gathered(term));
  const int64_t step = std::exchange(term.access.address.steps[Attention::kKeyAxis], 0);
  const int along_keys = add_with(to, MapOp::mul, add_key(to, term.dtype), step);
  return add_map(to, MapOp::add, along_keys, to.add(std::move(term)));
}

Term KeyGatherer::gathered(const Term& load) {
  // The axes that pick a row of the copy, with the keys innermost; and those along the row.
  const AxisSet picking = axes_of(selection_.row.steps) | only(Attention::kKeyAxis);
  const AffineIndex& address = load.access.address;
  std::vector<size_t> outer;
  std::vector<size_t> inner;
  AffineIndex place{0, Shape(extents_.size())};
  int64_t stride = 0;
  for (size_t axis = extents_.size(); axis-- > 0;) {
    if (contains(picking, axis)) {
      outer.push_back(axis);
      stride = std::gcd(stride, place.steps[axis] = address.steps[axis]);
    } else if (address.steps[axis] != 0) {
      inner.push_back(axis);
    }
  }
  for (int64_t& step : place.steps) step /= stride;
  Shape whole = extents_;
  whole[Attention::kKeyAxis] = keys_;
  const auto [least, greatest] = reach(place, whole);
  place.offset = -least;
  Access first{load.access.buffer, {address.offset + least * stride, {}}};
  Shape row;
  for (const size_t axis : inner) {
    first.address.steps.push_back(address.steps[axis]);
    row.push_back(extents_[axis]);
  }

  // Latent attention's keys and values are the same rows.
  Shape name = {first.buffer, first.address.offset, stride};
  for (const Shape& part : {place.steps, first.address.steps, row}) {
    name.insert(name.end(), part.begin(), part.end());
  }
  const auto [copy, is_new] = copies_.try_emplace(name);
  if (is_new) {
    Expression terms;
    const int64_t step = std::exchange(place.steps[Attention::kKeyAxis], 0);
    const int along_keys = add_with(terms, MapOp::mul, add_key(terms, DType::int64), step);
    add_map(terms, MapOp::add, along_keys, add_index(terms, place, DType::int64));
    Shape shape;
    for (const size_t axis : outer) shape.push_back(extents_[axis]);
    Substitution change(extents_.size(), shape);
    for (size_t i = 0; i < outer.size(); ++i) change.rename(outer[i], i);
    const Fragment places = writer_.store_row_major({shape, {}, terms.substitute(change)}, node_);
    copy->second =
        gather(Fragment::load(first, {load.dtype, row}),
               dense_load(places.root(), {places.type().elements()}), stride, greatest - least + 1)
            .root();
  }
  const Access& stored = copy->second.access;
  Access access{stored.buffer, {0, Shape(extents_.size())}};
  int64_t step = stored.address.steps[0];
  for (const size_t axis : std::views::reverse(outer)) {
    access.address.steps[axis] = std::exchange(step, step * extents_[axis]);
  }
  for (size_t i = 0; i < inner.size(); ++i)
    access.address.steps[inner[i]] = stored.address.steps[i + 1];
  return Term::load(access, load.dtype);
}

Fragment KeyGatherer::gather(Fragment row, const Fragment& indices, int64_t stride, int64_t limit) {
  Fragment rows{.shape = std::move(row.shape)};
  rows.shape.insert(rows.shape.begin(), indices.shape[0]);
  Term index = indices.root();
  index.access.address.steps.resize(rows.shape.size());
  Term term = row.root();
  term.kind = Term::Kind::gather;
  term.access.address.steps.insert(term.access.address.steps.begin(), 0);
  term.index_stride = stride;
  term.index_limit = limit;
  term.arguments = {rows.expression.add(index)};
  rows.expression.add(term);
  return writer_.store(rows, node_);
}

}  // namespace tilery::compiler
