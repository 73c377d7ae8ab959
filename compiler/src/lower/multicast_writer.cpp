#include "lower/multicast_writer.hpp"

#include <algorithm>

namespace tilery::compiler {

using arch::Operand;
using Keep = Staging::Keep;

std::vector<size_t> fetching_loops(const Mapping& mapping, int operand, AxisSet axes) {
  std::vector<size_t> loops = mapping.loops;
  loops.resize(mapping.depth_of(axes));
  if (mapping.stagings[operand].keep != Keep::nowhere) {
    std::erase_if(loops, [axes](size_t axis) { return !contains(axes, axis); });
  }
  return loops;
}

Group::Group(const Mapping& mapping, int operand, AxisSet axes, const Share& share) {
  // Cores are numbered with the first axis's part running fastest.
  std::vector<int64_t> users = {0};
  int64_t rank = 0;
  int64_t groups = 1;
  int64_t stride = 1;
  for (size_t axis = 0; axis < mapping.split.size(); stride *= mapping.split[axis++]) {
    const int64_t part = share.parts[axis];
    const int64_t before = std::ssize(users);
    if (contains(axes, axis)) {
      ring += part * groups;
      groups *= mapping.split[axis];
      for (int64_t& user : users) user += part * stride;
      continue;
    }
    rank += part * before;
    for (int64_t i = before; i < before * mapping.split[axis]; ++i) {
      users.push_back(users[i - before] + stride);
    }
  }
  const int64_t sharers = mapping.stagings[operand].sharers;
  ring += rank / sharers * groups;
  member = rank % sharers;
  cores.assign(users.begin() + rank - member, users.begin() + rank - member + sharers);
}

std::pair<int64_t, int64_t> slice_of(const MappedKernel& kernel, int operand, const Share& share) {
  const Group group(kernel.mapping, operand, kernel.plan.tiles[operand].axes, share);
  const int64_t length = kernel.plan.operands[operand].length;
  const int64_t each = kernel.needs.multicast(operand).slice_length;
  const int64_t start = std::min(group.member * each, length);
  return {start, std::min(each, length - start)};
}

MulticastWriter::MulticastWriter(const MappedKernel& kernel, int operand,
                                 const std::vector<Buffer>& buffers, const Share& share,
                                 Place place, Registers& registers, ProgramBuilder& code)
    : kernel_(kernel),
      operand_(operand),
      multicast_(kernel.needs.multicast(operand)),
      place_(place),
      registers_(registers),
      code_(code),
      group_(kernel.mapping, operand, kernel.plan.tiles[operand].axes, share),
      bindings_(kernel, buffers, share,
                fetching_loops(kernel.mapping, operand, kernel.plan.tiles[operand].axes), registers,
                code),
      slice_(slice_of(kernel, operand, share)),
      slices_(place.slices.ring(registers)),
      skipper_(place.slices, registers),
      writing_(slots()),
      reading_(slots()),
      has_more_(registers.take(1)) {
  if (kernel.mapping.stagings[operand].keep == Keep::shared_sram) {
    sweep_start_ = registers.take(reading_.state());
  }
  bindings_.declare(kernel.plan.steps[operand],
                    std::vector<Operand>(kernel.plan.tiles.size(), slices_.current()));
  for (size_t loop = 0; loop < bindings_.loops(); ++loop) {
    carries_.push_back(registers.take(1 - bindings_.count(loop)));
    bindings_.before_loop(loop);
    bindings_.begin_iteration(loop);
  }
}

Ring MulticastWriter::slots() const {
  return {place_.shared_sram + group_.ring * multicast_.slots * multicast_.slot_bytes,
          multicast_.slot_bytes, multicast_.slots, registers_};
}

void MulticastWriter::fetch_next() {
  code_.loop(has_more_, {}, [&] {
    move_slice();
    slices_.advance(code_);
    writing_.advance(code_);
    advance(bindings_.loops());
  });
}

void MulticastWriter::move_slice() {
  const auto [d, length, stride] = kernel_.plan.operands[operand_];
  const auto [start, count] = slice_;
  const int64_t fetched = semaphores({place_.semaphore});
  const int64_t stored = semaphores({place_.semaphore + 1 + static_cast<int>(group_.member)});

  auto load =
      bindings_.bind(std::get<arch::CopyFields<Operand>>(kernel_.plan.steps[operand_].fields));
  const int64_t bytes = arch::element_bytes(load.type.constant);
  // A ragged tile's slices are cut short by their bounds, unless those are the padding's already.
  if (load.end[d] == arch::CopyFields<Operand>{}.end[d]) {
    if (load.size[d] != Operand(length)) load.end[d] = load.size[d] - start;
  } else {
    load.begin[d] = load.begin[d] - start;
    load.end[d] = load.end[d] - start;
  }
  load.size[d] = count;
  load.global = load.global + start * load.global_stride[d].constant * bytes;
  load.signal = fetched;
  // The slice's room is free: the load engine has waited for its store of `lead + 1` tiles ago.
  skipper_.load(load, code_);

  const bool tells_all = std::ssize(group_.cores) == kernel_.chip.core.count;
  code_.store({.wait = fetched,
               .signal = tells_all ? 0 : stored,
               .type = load.type,
               .global = writing_.current() + start * stride * bytes,
               .local = slices_.current(),
               .size = {count * stride},
               .global_stride = {1},
               .local_stride = {1}});
  if (tells_all) {
    return code_.sync({.signal = stored, .engine = arch::Engine::store, .scope = arch::Scope::all});
  }
  for (const int64_t core : group_.cores) {
    if (core == group_.cores[group_.member]) continue;
    code_.sync(
        {.signal = stored, .engine = arch::Engine::store, .scope = arch::Scope::one, .core = core});
  }
}

/// Ends an iteration of the nest's first `loop` loops, and begins their next.
void MulticastWriter::advance(size_t loop) {
  if (loop-- == 0) return registers_.set(has_more_, 0);
  const Operand carry = carries_[loop];
  std::vector<Operand> steps = bindings_.steps(loop);
  steps.push_back(carry + 1);
  code_.loop(1, steps, [] {});
  code_.loop(carry, {carry - bindings_.count(loop)}, [&] {
    advance(loop);
    bindings_.before_loop(loop);
  });
  bindings_.begin_iteration(loop);
}

int64_t MulticastWriter::arrivals() const {
  return ((int64_t{1} << group_.cores.size()) - 1) << (place_.semaphore + 1);
}

arch::CopyFields<Operand> MulticastWriter::gather() const {
  const Tile& tile = kernel_.plan.tiles[operand_];
  return {.type = tile.type,
          .global = reading_.current(),
          .size = {tile.elements},
          .global_stride = {1},
          .local_stride = {1}};
}

void MulticastWriter::begin_sweep() {
  if (sweep_start_.reg != 0) registers_.set(reading_.state(), sweep_start_);
}

void MulticastWriter::end_sweeps() {
  if (sweep_start_.reg != 0) registers_.set(sweep_start_, reading_.state());
}

}  // namespace tilery::compiler
