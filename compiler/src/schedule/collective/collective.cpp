// A core works only with the cores of its number on the other chips, and on the same tiles of every
// block, so the steps of a collective need no barrier between them. Before it stores to a chip, it
// waits for that one to say that it is ready.
#include "schedule/collective/collective.hpp"

#include <fmt/core.h>

#include <cmath>

#include "schedule/builder.hpp"
#include "schedule/collective/passes.hpp"
#include "tilery/arch/invariant.hpp"
#include "tilery/arch/numbers.hpp"

namespace tilery::compiler {
namespace {

using arch::Engine;
using ir::Collective;
using tile::Message;
using tile::Operand;
using Method = CollectiveAlgorithm::Method;

// A scatter loads a tile for each store, and a store holds its tile until it has left the chip.
constexpr int64_t kScatterSlots = 8;
constexpr int64_t kHopSlots = 4;

class CollectiveBuilder : Passes {
 public:
  CollectiveBuilder(const Kernel& kernel, const CollectiveAlgorithm& algorithm,
                    const std::vector<Buffer>& buffers, int64_t rounds)
      : Passes(kernel, buffers, algorithm, rounds),
        kernel_(kernel),
        groups_(present(kernel.collective)),
        algorithm_(algorithm),
        block_elements_(algorithm.block / arch::element_bytes(chip_type(kernel.root().dtype))) {
    add_dimensions();
    const Access& operand = kernel.root().access;
    const bool is_one_block = groups_.kind == Collective::all_gather || algorithm.is_one_shot ||
                              groups_.kind == Collective::send ||
                              groups_.kind == Collective::receive;
    value_ = {{{operand.buffer, is_one_block ? Cell{} : whole_steps, operand.address.offset}}};
    if (groups_.kind == Collective::all_reduce && !is_one_block) ragged_end = kernel.extents[0];
  }

  tile::Program build() {
    const Blocks result{kernel_.output.buffer, whole_steps};
    if (groups_.kind == Collective::receive) {
      add_receive();
    } else if (groups_.kind == Collective::send) {
      add_send();
    } else if (groups_.kind == Collective::all_to_all) {
      announce();
      scatter_directly(0, result);
    } else {
      announce();
      if (groups_.kind != Collective::all_gather) reduce();
      groups_.kind == Collective::reduce_scatter || algorithm_.is_one_shot ? keep({result.buffer})
                                                                           : gather(result);
    }
    return std::move(program);
  }

 private:
  void add_dimensions() {
    const int64_t row = algorithm_.row_length;
    if (row == 0) {
      dimensions.emplace_back(scalars, groups_);
      whole_steps = {block_elements_, 0};
      return;
    }
    const auto [kind, chips, stride, working] = groups_;
    const Members along(scalars, {kind, row, stride, working});
    const Members across(scalars, {kind, chips / row, stride * row, working});
    const Operand swaps = scalars.by_core(
        program.cores, [&](int64_t core) { return program.cores > 2 ? core / 2 % 2 : 0; });
    dimensions = {along.or_else(across, swaps), across.or_else(along, swaps)};
    const int64_t change = (row - 1) * block_elements_;
    whole_steps = {scalars.mul(swaps, change, block_elements_),
                   scalars.mul(swaps, -change, row * block_elements_)};
  }

  /// The steps to the member that this core sends to in a ring, or else to the one before it.
  Operand ring_steps(const Members& members, bool is_downstream) {
    const Operand goes_back = scalars.by_core(
        program.cores, [&](int64_t core) { return (core + (is_downstream ? 0 : 1)) % 2; });
    return scalars.mul(goes_back, members.count - 2, 1);
  }
  Operand neighbour(const Members& members, bool is_downstream) {
    return members.code_after(ring_steps(members, is_downstream));
  }
  /// The member so many hops before this one, in this core's ring.
  Operand upstream(const Members& members, Operand hops) {
    const Operand goes_back = scalars.by_core(program.cores, [](int64_t core) { return core % 2; });
    const Operand start = scalars.mul(scalars.mul(goes_back, -1, 1), members.count);
    return members.after(scalars.mul(hops, scalars.mul(goes_back, 2, -1), start));
  }

  /// Messages are awaited in the order that they come in.
  void message_all(const Members& members, Message each, Engine::Code engine) {
    loop(members.count - 1, members.most - 1, [&](Operand i) {
      each.chip =
          members.code_after(each.waits ? scaled(scalars, i, -1, members.count - 1) : i + 1);
      message(each, engine);
    });
  }

  /// The lowering may move these to an earlier kernel.
  void announce() {
    for (const Members& members : dimensions) {
      algorithm_.scatter == Method::direct
          ? message_all(members, {Message::ready}, Engine::load)
          : message({Message::ready, false, neighbour(members, false)}, Engine::load);
    }
  }
  void await_ready(const Members& members) {
    algorithm_.scatter == Method::direct
        ? message_all(members, {Message::ready, true}, Engine::store)
        : message({Message::ready, true, neighbour(members, true)}, Engine::store);
  }
  void allow_prefetch() { program.ops.back().idle_after = std::llround(algorithm_.idle); }

  /// Runs `body(cell)` for each tile that a step along this dimension moves, with this chip's own
  /// place along it. A step along the first of two moves the blocks of all the second's members.
  void for_cells(size_t dimension, const auto& body) {
    const auto in_tiles = [&](Operand second) {
      for_tiles([&] { body(Cell{dimensions[0].own, second}); });
    };
    if (dimension + 1 < dimensions.size())
      return loop(dimensions[1].count, dimensions[1].most, in_tiles);
    in_tiles(dimension == 0 ? 0 : dimensions[1].own);
  }

  // A member begins with itself and goes on to those after it, so no two send to one at once.
  void for_members(const Members& members, const auto& body) {
    loop(members.count, members.most, [&](Operand i) { body(i, members.code_after(i, true)); });
  }

  void finish_directly(const Members& members) {
    allow_prefetch();
    message_all(members, {Message::arrived}, Engine::store);
    message_all(members, {Message::arrived, true}, Engine::load);
  }
  void finish_ring(size_t dimension) {
    allow_prefetch();
    for_cells(dimension, [&](const Cell&) { await_tile(dimensions[dimension]); });
  }
  void await_tile(const Members& members) {
    message({Message::arrived, true, neighbour(members, false)}, Engine::load);
  }
  void pass_on(const Piece& piece, const Blocks& to, const Cell& cell, const Members& members) {
    store(piece, to, cell, neighbour(members, true));
    message({Message::arrived, false, neighbour(members, true)}, Engine::store);
  }

  /// Each member's block lands on that member, in the sender's place.
  void scatter_directly(size_t dimension, const Blocks& to) {
    const Members& members = dimensions[dimension];
    await_ready(members);
    for_cells(dimension, [&](const Cell& own) {
      for_members(members, [&](Operand steps, Operand chip) {
        Cell theirs = own;
        theirs[dimension] = members.after(steps);
        store(fetch(value_, theirs, kScatterSlots), to, own, chip);
      });
    });
    finish_directly(members);
  }

  void scatter_round_ring(size_t dimension, const Blocks& inbox) {
    const Members& members = dimensions[dimension];
    const auto add_hop = [&](Operand hops, bool receives) {
      for_cells(dimension, [&](Cell cell) {
        cell[dimension] = upstream(members, hops);
        if (receives) await_tile(members);
        pass_on(fetch(value_, cell, kHopSlots), inbox, cell, members);
      });
    };
    await_ready(members);
    add_hop(1, false);
    value_.push_back({inbox});
    if (members.most > 2) {
      loop(members.count - 2, members.most - 2, [&](Operand hop) { add_hop(hop + 2, true); });
    }
    finish_ring(dimension);
  }

  /// Leaves the addends of this member's own block in `value_`.
  void reduce() {
    for (size_t dimension = 0; dimension < dimensions.size(); ++dimension) {
      const Members& members = dimensions[dimension];
      const Blocks inbox =
          dimension == 0
              ? Blocks{kernel_.inbox, whole_steps}
              : Blocks{kernel_.inbox, {0, block_elements_}, groups_.chips * block_elements_};
      if (algorithm_.scatter == Method::ring) {
        scatter_round_ring(dimension, inbox);
        continue;
      }
      if (is_scattered_already(kernel_)) {
        await_ready(members);
        // Only the load engine waits for the barrier, which all the product's stores precede.
        message_all(members, {Message::arrived}, Engine::load);
        message_all(members, {Message::arrived, true}, Engine::load);
      } else {
        if (algorithm_.is_one_shot) await_ready(members);
        algorithm_.is_one_shot ? gather_directly(0, inbox) : scatter_directly(dimension, inbox);
        fence();
      }
      value_ = {{inbox, static_cast<int>(dimension)}};
    }
  }

  void keep(const Blocks& result) {
    for_cells(dimensions.size() - 1,
              [&](const Cell& own) { store(fetch(value_, own), result, own); });
  }

  void gather_directly(size_t dimension, const Blocks& to) {
    for_cells(dimension, [&](const Cell& own) {
      const Piece piece = fetch(value_, own);
      for_members(dimensions[dimension],
                  [&](Operand /*steps*/, Operand chip) { store(piece, to, own, chip); });
    });
    finish_directly(dimensions[dimension]);
  }

  void gather_round_ring(size_t dimension, const Blocks& result) {
    const Members& members = dimensions[dimension];
    for_cells(dimension, [&](const Cell& own) {
      const Piece piece = fetch(value_, own, kHopSlots);
      if (dimension + 1 == dimensions.size()) store(piece, result, own);
      pass_on(piece, result, own, members);
    });
    if (members.most > 2) {
      loop(members.count - 2, members.most - 2, [&](Operand hop) {
        for_cells(dimension, [&](Cell cell) {
          cell[dimension] = upstream(members, hop + 1);
          await_tile(members);
          pass_on(fetch(std::array{Addend{result}}, cell, kHopSlots), result, cell, members);
        });
      });
    }
    finish_ring(dimension);
  }

  // A member whose addend is in a sum has begun the collective, so it is ready for that sum.
  void gather(const Blocks& result) {
    for (size_t dimension = dimensions.size(); dimension-- > 0;) {
      if (groups_.kind == Collective::all_gather) await_ready(dimensions[dimension]);
      algorithm_.gather == Method::direct ? gather_directly(dimension, result)
                                          : gather_round_ring(dimension, result);
      if (dimension > 0) fence();
      value_ = {{result}};
    }
  }

  void add_receive() {
    const Operand has_sender = scalars.min(dimensions[0].own, 1);
    const Operand sender = dimensions[0].code_after(groups_.chips - 1);
    loop(has_sender, 1, [&](Operand) { message({Message::ready, false, sender}, Engine::load); });
    copy_if(scalars.mul(has_sender, -1, 1), kernel_.output.buffer, 0);
    loop(has_sender, 1, [&](Operand) { message({Message::arrived, true, sender}, Engine::load); });
  }

  void add_send() {
    const Operand has_receiver = scalars.less(dimensions[0].own, groups_.chips - 1);
    const Operand receiver = dimensions[0].code_after(1);
    const auto tell = [&](const Message& each) {
      loop(has_receiver, 1, [&](Operand) { message(each, Engine::store); });
    };
    tell({Message::ready, true, receiver});
    copy_if(has_receiver, kernel_.expression[1].access.buffer, receiver);
    tell({Message::arrived, false, receiver});
  }

  void copy_if(Operand condition, int buffer, Operand chip) {
    loop(condition, 1, [&](Operand) {
      for_tiles([&] { store(fetch(value_, {}, kScatterSlots), {buffer}, {}, chip); });
    });
  }

  const Kernel& kernel_;
  const Collective groups_;
  const CollectiveAlgorithm& algorithm_;
  const int64_t block_elements_;
  std::vector<Addend> value_;  // of each block, as far as this chip has it
};

std::string_view method_name(Method method, const CollectiveAlgorithm& algorithm) {
  if (method == Method::direct) return "direct";
  return algorithm.cores > 1 ? "round a ring both ways" : "round a ring";
}

std::string describe_collective(const Kernel& kernel, const CollectiveAlgorithm& algorithm) {
  const Collective& groups = present(kernel.collective);
  std::string how(method_name(algorithm.gather, algorithm));
  if (algorithm.is_one_shot) how += " in one shot";
  if (algorithm.row_length > 0) {
    how += fmt::format(" by dimension ({} x {})", groups.chips / algorithm.row_length,
                       algorithm.row_length);
  }
  if (is_scattered_already(kernel)) how = "scattered by the product, gathered " + how;
  return fmt::format("{} elements among {} chips{}, {}, on {} core{}", kernel.extents[0],
                     groups.chips, groups.stride > 1 ? fmt::format(" {} apart", groups.stride) : "",
                     how, algorithm.cores, algorithm.cores == 1 ? "" : "s");
}

}  // namespace

Phase collective_phase(const Kernel& kernel, const CollectiveAlgorithm& algorithm,
                       const std::vector<Buffer>& buffers, const arch::ChipSpec& chip) {
  const int64_t round = algorithm.block * present(kernel.collective).chips;
  const int64_t rounds = arch::ceil_div(collective_bytes(kernel), round);
  Phase phase(kernel, CollectiveBuilder(kernel, algorithm, buffers, rounds).build(),
              describe_collective(kernel, algorithm), chip);
  // The model of one chip knows nothing of the links.
  phase.cost.cycles = algorithm.cycles;
  phase.cost.after_loading = real(2 * chip.network.latency);
  return phase;
}

Phase collective_phase(const Kernel& kernel, const std::vector<Buffer>& buffers,
                       const arch::ChipSpec& chip) {
  return collective_phase(kernel, algorithm_of(kernel, chip), buffers, chip);
}

}  // namespace tilery::compiler
