#include "values/transfer.hpp"

#include <algorithm>
#include <cstdlib>
#include <utility>

#include "datapath/plane_copy.hpp"

namespace tilery::simulator {
namespace {

using Axis = Transfer::Axis;

uint64_t advance(uint64_t offset, int64_t count, int64_t stride) {
  return offset + static_cast<uint64_t>(count) * static_cast<uint64_t>(stride);
}

bool continues(const Axis& inner, const Axis& outer) {
  return inner.first == 0 && inner.last == inner.size &&
         __int128_t{inner.global} * inner.size == outer.global &&
         __int128_t{inner.local} * inner.size == outer.local;
}

/// Walks a transfer plane by plane. A plane is its two innermost axes.
class Walk {
 public:
  explicit Walk(const Transfer& transfer)
      : transfer_(transfer),
        rows_(transfer.axes[1]),
        columns_(transfer.axes[0]),
        bytes_(arch::element_bytes(transfer.type)),
        local_{rows_.local, columns_.local},
        global_{rows_.global, columns_.global} {}

  // NOLINTNEXTLINE(misc-no-recursion): once for each axis
  void visit(int d, std::byte* local, uint64_t global, bool inside) const {
    if (d == 1) {
      return inside ? visit_plane(local, global) : fill(local, rows_.size, columns_.size);
    }
    const Axis& axis = transfer_.axes[d];
    for (int64_t i = 0; i < axis.size; ++i) {
      visit(d - 1, local + i * axis.local, advance(global, i, axis.global),
            inside && i >= axis.first && i < axis.last);
    }
  }

 private:
  void visit_plane(std::byte* local, uint64_t global) const {
    const int64_t width = columns_.last - columns_.first;
    const int64_t right = columns_.size - columns_.last;
    const bool in_any_order = width == columns_.size ||
                              has_distinct_elements({rows_.size, columns_.size, bytes_}, local_);
    const int64_t band = in_any_order ? rows_.last - rows_.first : 1;
    global = advance(global, columns_.first, global_.column);

    fill(local, rows_.first, columns_.size);
    for (int64_t row = rows_.first; row < rows_.last; row += band) {
      std::byte* const left = local + row * local_.row;
      fill(left, band, columns_.first);
      move(left + columns_.first * local_.column, advance(global, row, global_.row), band, width);
      fill(left + columns_.last * local_.column, band, right);
    }
    fill(local + rows_.last * local_.row, rows_.size - rows_.last, columns_.size);
  }

  void fill(std::byte* local, int64_t rows, int64_t columns, uint32_t bits) const {
    if (rows == 0 || columns == 0) return;
    copy_plane({rows, columns, bytes_}, local, local_, reinterpret_cast<std::byte*>(&bits), {});
  }
  void fill(std::byte* local, int64_t rows, int64_t columns) const {
    fill(local, rows, columns, transfer_.fill);
  }

  // NOLINTNEXTLINE(misc-no-recursion): each call has half as many elements
  void move(std::byte* local, uint64_t global, int64_t rows, int64_t columns) const {
    if (columns == 0) return;
    const uint64_t down = advance(global, rows - 1, global_.row);
    const uint64_t across = advance(global, columns - 1, global_.column);
    const uint64_t differing =
        (global ^ down) | (global ^ across) | (global ^ (down + across - global));
    if (differing < SparseMemory::kPageBytes) {
      move_on_page(local, global, {rows, columns, bytes_});
    } else if (rows > 1) {
      const int64_t half = rows / 2;
      move(local, global, half, columns);
      move(local + half * local_.row, advance(global, half, global_.row), rows - half, columns);
    } else {
      const int64_t half = columns / 2;
      move(local, global, 1, half);
      move(local + half * local_.column, advance(global, half, global_.column), 1, columns - half);
    }
  }

  void move_on_page(std::byte* local, uint64_t global, const PlaneShape& shape) const {
    if (transfer_.peer != nullptr)
      return copy_plane(shape, transfer_.peer + global, global_, local, local_);
    SparseMemory& memory = *transfer_.memory;
    if (transfer_.kind == Transfer::Kind::store) {
      copy_plane(shape, memory.claim(global, shape.rows * shape.columns * shape.bytes), global_,
                 local, local_);
    } else if (transfer_.kind == Transfer::Kind::add) {
      add_plane(transfer_.type, shape,
                memory.claim(global, shape.rows * shape.columns * shape.bytes), global_, local,
                local_);
    } else if (const std::byte* const written = memory.find(global)) {
      copy_plane(shape, local, local_, written, global_);
    } else {
      fill(local, shape.rows, shape.columns, 0);
    }
  }

  const Transfer& transfer_;
  const Axis& rows_;
  const Axis& columns_;
  const int64_t bytes_;
  const Steps local_;
  const Steps global_;
};

}  // namespace

int64_t Transfer::elements() const {
  int64_t count = 1;
  for (const Axis& axis : axes) count *= axis.size;
  return count;
}

void Transfer::narrow(int axis, int64_t begin, int64_t end) {
  Axis& along = axes[axis];
  local += begin * along.local;
  global = advance(global, begin, along.global);
  along.size = end - begin;
  along.first = std::clamp<int64_t>(along.first - begin, 0, along.size);
  along.last = std::clamp<int64_t>(along.last - begin, 0, along.size);
}

void Transfer::simplify() {
  int count = 0;
  bool inside = true;
  for (int d = 0; d < arch::kDims; ++d) {
    // Where a load writes one place many times, only the last counts.
    if (kind == Kind::load && axes[d].local == 0) narrow(d, axes[d].size - 1, axes[d].size);
    const Axis outer = axes[d];
    inside = inside && outer.first < outer.last;
    if (outer.size == 1) continue;
    if (count > 0 && continues(axes[count - 1], outer)) {
      Axis& inner = axes[count - 1];
      inner.first = outer.first * inner.size;
      inner.last = outer.last * inner.size;
      inner.size *= outer.size;
    } else {
      axes[count++] = outer;
    }
  }
  std::fill(axes.begin() + count, axes.end(), Axis{});
  if (!inside) axes.back().first = axes.back().last = 0;
}

Transfer Transfer::halve() {
  int d = arch::kDims - 1;
  while (axes[d].size == 1) --d;
  const int64_t size = axes[d].size;
  Transfer rest = *this;
  narrow(d, 0, size / 2);
  rest.narrow(d, size / 2, size);
  return rest;
}

void Transfer::for_each_run(const std::function<void(int64_t, int64_t)>& visit) const {
  if (elements() == 0) return;
  std::array<Axis, arch::kDims> outer = axes;
  auto begin = static_cast<int64_t>(global);
  for (Axis& axis : outer) {
    begin += std::min<int64_t>((axis.size - 1) * axis.global, 0);
    axis.global = std::abs(axis.global);
  }
  std::ranges::sort(outer, {}, &Axis::global);
  int64_t bytes = arch::element_bytes(type);
  int64_t runs = 1;
  for (Axis& axis : outer) {
    if (axis.global <= bytes) bytes += (std::exchange(axis.size, 1) - 1) * axis.global;
    runs *= axis.size;
  }
  for (int64_t run = 0; run < runs; ++run) {
    int64_t first = begin;
    int64_t rest = run;
    for (const Axis& axis : outer) {
      if (axis.size == 1) continue;
      first += rest % axis.size * axis.global;
      rest /= axis.size;
    }
    visit(first, first + bytes);
  }
}

void Transfer::run() const { Walk(*this).visit(arch::kDims - 1, scratchpad + local, global, true); }

}  // namespace tilery::simulator
