#include "schedule/collective/passes.hpp"

#include <algorithm>

#include "tilery/arch/invariant.hpp"
#include "tilery/arch/numbers.hpp"

namespace tilery::compiler {

using arch::Engine;
using tile::Operand;

Passes::Passes(const Kernel& kernel, const std::vector<Buffer>& buffers,
               const CollectiveAlgorithm& algorithm, int64_t rounds)
    : program{.cores = algorithm.cores},
      buffers_(buffers),
      dtype_(kernel.root().dtype),
      type_(chip_type(dtype_)),
      bytes_(arch::element_bytes(type_)),
      block_(algorithm.block / bytes_),
      tile_(std::min(algorithm.tile / bytes_, block_)),
      round_(present(kernel.collective).chips * block_) {
  const int64_t tiles = arch::ceil_div(block_, tile_);
  tiles_ = rounds > 1 ? Range{0, tiles, tiles} : shared_out(tiles);
  if (rounds > 1) rounds_ = shared_out(rounds);
}

Passes::Range Passes::shared_out(int64_t count) {
  const int64_t cores = program.cores;
  const auto share = [=](int64_t core) { return tile::Share(count, cores, core); };
  return {scalars.by_core(cores, [&](int64_t core) { return share(core).first; }),
          scalars.by_core(cores, [&](int64_t core) { return share(core).count; }),
          arch::ceil_div(count, cores)};
}

size_t Passes::open(Operand count, int64_t most) {
  tile::Axis axis{count};
  if (count.reg != 0) axis.expected = {real(most), real(most)};
  const size_t number = program.add_loop(axis);
  scalars.bound(number, most);
  loops_ |= only(number);
  return number;
}

Operand Passes::position(const Cell& steps, const Cell& cell, int64_t scale, Operand base) {
  std::array<std::pair<Operand, Operand>, 4> terms = {
      {{cell[0], steps[0]}, {cell[1], steps[1]}, {round_start_, 1}, {column_, 1}}};
  // What the inner loops change is added last.
  std::ranges::stable_sort(terms, {}, [&](const auto& term) { return scalars.axes(term.first); });
  for (const auto& [index, step] : terms) {
    base = scaled(scalars, index, scalars.mul(step, scale), base);
  }
  return base;
}

tile::Op& Passes::add_copy(Engine::Code engine, const Piece& piece, const Blocks& blocks,
                           const Cell& cell) {
  const Operand start = scalars.buffer(blocks.buffer) + blocks.offset * bytes_;
  return program.add({.engine = engine,
                      .fields = tile::Copy{.type = type_,
                                           .global = position(blocks.steps, cell, bytes_, start),
                                           .local = piece.local,
                                           .size = {piece.size},
                                           .global_stride = {1},
                                           .local_stride = {1}},
                      .in_dram = buffers_[blocks.buffer].in_dram(),
                      .loops = loops_});
}

Passes::Piece Passes::fetch(std::span<const Addend> addends, const Cell& cell, int64_t slots) {
  Operand size = tile_;
  if (block_ % tile_ != 0) size = scalars.min(scaled(scalars, column_, -1, block_), tile_);
  if (ragged_end % round_ != 0) {
    size = scalars.max(scalars.min(position(whole_steps, cell, -1, ragged_end), size), 0);
  }

  // Only the first can be several, so the others lie before it.
  const Members* members = addends[0].across < 0 ? nullptr : &dimensions[addends[0].across];
  const int64_t others = std::ssize(addends) - 1;
  const int64_t rows = others + (members != nullptr ? members->most : 1);
  const Operand local =
      program.add_tile(rows > 1 ? "addends" : "piece", rows * tile_ * bytes_, rows > 1 ? 2 : slots);
  for (int64_t i = 0; i <= others; ++i) {
    const auto& [blocks, across] = addends[others - i];
    Cell first = cell;
    if (across >= 0) first[across] = 0;
    auto& copy = std::get<tile::Copy>(
        add_copy(Engine::load, {local + i * tile_ * bytes_, size}, blocks, first).fields);
    if (across < 0) continue;
    copy.size[1] = dimensions[across].count;
    copy.global_stride[1] = blocks.steps[across];
    copy.local_stride[1] = tile_;
  }
  if (rows == 1) return {local, size};
  return {add_sum(local, (members != nullptr ? members->count : 1) + others, size), size};
}

// The lanes' reducer sums in 32 bits, in the order of the rows.
Operand Passes::add_sum(Operand addends, Operand count, Operand size) {
  using arch::Reduction;
  const auto of_integers = dtype_ == DType::int64 ? Reduction::iadd_checked : Reduction::iadd;
  tile::Vector sum{.size = {size, 1, count},
                   .reduce = is_float(dtype_) ? Reduction::fadd : of_integers,
                   .depth = 1,
                   .out = program.add_tile("sum", tile_ * bytes_, 2),
                   .out_type = type_,
                   .out_stride = {1},
                   .inputs = 1,
                   .in = {addends},
                   .in_type = {type_},
                   .in_stride = {1, 0, tile_}};
  if (dtype_ == DType::boolean) sum.reduce = Reduction::imax;
  program.add({.engine = Engine::vector, .fields = sum, .loops = loops_});
  return sum.out;
}

void Passes::store(const Piece& piece, const Blocks& blocks, const Cell& cell, Operand chip) {
  Operand& global =
      std::get<tile::Copy>(add_copy(Engine::store, piece, blocks, cell).fields).global;
  global = scalars.mul(chip, arch::chip_base(1), global);
}

void Passes::message(const tile::Message& message, Engine::Code engine) {
  program.add(
      {.engine = engine, .fields = tile::Copy{.size = {0}}, .loops = loops_, .message = message});
}

void Passes::fence() {
  program.add({.engine = Engine::store,
               .fields = tile::Copy{.size = {0}},
               .sends = tile::Peer{scalars.by_core(program.cores, std::identity())}});
  program.add({.fields = tile::Copy{.size = {0}}, .receives = 1});
}

}  // namespace tilery::compiler
