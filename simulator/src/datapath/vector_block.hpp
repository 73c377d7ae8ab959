// Moves blocks of a vector instruction's points between a core's memories and dense words.
#pragma once

#include <cstdint>
#include <span>

#include "datapath/kernels.hpp"
#include "datapath/vector_nest.hpp"

namespace tilery::simulator {

/// Consecutive rows of a nest.
struct Strip {
  Offsets first;
  int64_t rows;
};

/// Points that are worked on together, laid out row after row with no gaps.
struct Block {
  std::span<const Strip> strips;
  int64_t rows = 0;  ///< of all the strips
  int64_t columns = 0;

  [[nodiscard]] int64_t points() const { return rows * columns; }
};

/// One input of an instruction, or its output.
class Port {
 public:
  Port() = default;
  /// `slot` is its place in `Offsets`. `spare` has room for the largest block.
  Port(const Kernels& kernels, const VectorNest& nest, int slot, int64_t type, int64_t address,
       LocalMemory memory, uint32_t* spare);

  /// The block's values, `shift` further on: in `words`, or where they lie if they are dense there.
  const uint32_t* read(const Block& block, const Offsets& shift, uint32_t* words) const;
  void write(const Block& block, const Offsets& shift, const uint32_t* words) const;

 private:
  [[nodiscard]] std::byte* element(int64_t offset) const { return memory_ + offset * bytes_; }
  [[nodiscard]] bool is_dense(int64_t rows, int64_t columns) const;
  void read_strip(int64_t first, int64_t rows, int64_t columns, uint32_t* words) const;

  const Kernels* kernels_ = nullptr;
  int slot_ = 0;
  int64_t type_ = 0;
  int64_t bytes_ = 0;
  int64_t address_ = 0;
  std::byte* memory_ = nullptr;
  int64_t row_stride_ = 0;
  int64_t column_stride_ = 0;
  uint32_t* spare_ = nullptr;
};

}  // namespace tilery::simulator
