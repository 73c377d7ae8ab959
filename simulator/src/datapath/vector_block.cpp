#include "datapath/vector_block.hpp"

#include <cstring>

#include "datapath/plane_copy.hpp"
#include "datapath/words.hpp"

namespace tilery::simulator {

Port::Port(const Kernels& kernels, const VectorNest& nest, int slot, int64_t type, int64_t address,
           LocalMemory memory, uint32_t* spare)
    : kernels_(&kernels),
      slot_(slot),
      type_(type),
      bytes_(arch::element_bytes(type)),
      address_(address),
      memory_(type == arch::Type::index ? nullptr : memory.at(address)),
      row_stride_(nest.rows.strides[slot]),
      column_stride_(nest.columns.strides[slot]),
      spare_(spare) {}

bool Port::is_dense(int64_t rows, int64_t columns) const {
  return (columns == 1 || column_stride_ == 1) && (rows == 1 || row_stride_ == columns);
}

const uint32_t* Port::read(const Block& block, const Offsets& shift, uint32_t* words) const {
  if (bytes_ == sizeof(uint32_t) && block.strips.size() == 1 &&
      is_dense(block.rows, block.columns)) {
    return as_words(element(block.strips[0].first[slot_] + shift[slot_]));
  }
  uint32_t* next = words;
  for (const Strip& strip : block.strips) {
    read_strip(strip.first[slot_] + shift[slot_], strip.rows, block.columns, next);
    next += strip.rows * block.columns;
  }
  return words;
}

void Port::read_strip(int64_t first, int64_t rows, int64_t columns, uint32_t* words) const {
  const std::span<uint32_t> starts(spare_, rows);
  if (type_ == arch::Type::index) {
    for (int64_t row = 0; row < rows; ++row) {
      starts[row] = static_cast<uint32_t>(address_ + first + row * row_stride_);
    }
    kernels_->ramp(starts, columns, static_cast<uint32_t>(column_stride_), words);
  } else if (is_dense(rows, columns)) {
    kernels_->widen(type_, {element(first), 1, 0, rows * columns}, words);
  } else if (column_stride_ == 1 || columns == 1) {
    kernels_->widen(type_, {element(first), rows, row_stride_ * bytes_, columns}, words);
  } else if (column_stride_ == 0) {
    kernels_->widen(type_, {element(first), rows, row_stride_ * bytes_, 1}, spare_);
    kernels_->ramp(starts, columns, 0, words);
  } else {
    copy_plane({rows, columns, bytes_}, as_bytes(spare_), {columns * bytes_, bytes_},
               element(first), {row_stride_ * bytes_, column_stride_ * bytes_});
    kernels_->widen(type_, {as_bytes(spare_), 1, 0, rows * columns}, words);
  }
}

void Port::write(const Block& block, const Offsets& shift, const uint32_t* words) const {
  const std::byte* next = as_bytes(words);
  if (bytes_ != sizeof(uint32_t)) {
    kernels_->narrow(type_, words, block.points(), as_bytes(spare_));
    next = as_bytes(spare_);
  }
  for (const Strip& strip : block.strips) {
    std::byte* first = element(strip.first[slot_] + shift[slot_]);
    const int64_t bytes = strip.rows * block.columns * bytes_;
    if (is_dense(strip.rows, block.columns)) {
      std::memmove(first, next, bytes);
    } else {
      copy_plane({strip.rows, block.columns, bytes_}, first,
                 {row_stride_ * bytes_, column_stride_ * bytes_}, next,
                 {block.columns * bytes_, bytes_});
    }
    next += bytes;
  }
}

}  // namespace tilery::simulator
