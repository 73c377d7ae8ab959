#include "lower/residents.hpp"

#include <algorithm>
#include <map>
#include <optional>

#include "lower/bindings.hpp"
#include "schedule/nest/cost.hpp"
#include "tilery/arch/numbers.hpp"

namespace tilery::compiler {
namespace {

/// The elements of a buffer that one core's tiles reach.
struct Reach {
  Reach(const MappedKernel& kernel, const AffineIndex& address, int64_t core)
      : begin(address.offset), end(address.offset + 1) {
    const Share share(kernel, core);
    for (size_t axis = 0; axis < share.first.size(); ++axis) {
      const int64_t size = kernel.plan.sizes[axis];
      const int64_t first = share.first[axis] * size;
      const int64_t stop =
          std::min(first + share.counts[axis] * size, kernel.kernel().extents[axis]);
      begin += address.steps[axis] * first;
      end += address.steps[axis] * (stop - 1);
      if (address.steps[axis] != 0) points *= stop - first;
    }
  }

  int64_t begin;
  int64_t end;
  int64_t points = 1;
};

bool rises(const Access& access) {
  return access.guards.empty() &&
         std::ranges::all_of(access.address.steps, [](int64_t step) { return step >= 0; });
}

/// The vector and matrix engines read and write the scratchpad in place, but cannot pad or index.
const MappedKernel* as_computing(const Phase& phase) {
  const auto* kernel = dynamic_cast<const MappedKernel*>(&phase);
  return kernel != nullptr && !kernel->problem.stages.empty() && !kernel->kernel().lookup ? kernel
                                                                                          : nullptr;
}

bool reads_only(const MappedKernel& reader, int buffer, const std::vector<Reach>& written) {
  if (reader.cores() > std::ssize(written)) return false;
  const Expression& expression = reader.kernel().expression;
  const int contraction = reader.problem.contraction;
  for (int index = 0; index < expression.size(); ++index) {
    const Term& term = expression[index];
    if (!term.reads_memory() || term.access.buffer != buffer) continue;
    const bool is_widened = contraction >= 0 && expression[contraction].arguments.size() > 2 &&
                            expression[contraction].arguments[1] == index;
    if (!rises(term.access) || is_widened) return false;
    for (int64_t core = 0; core < reader.cores(); ++core) {
      const Reach read(reader, term.access.address, core);
      if (read.begin < written[core].begin || read.end > written[core].end) return false;
    }
  }
  return true;
}

/// `kernel` with one more resident buffer, if it then fits below `ceiling`.
std::unique_ptr<MappedKernel> with_resident(const MappedKernel& kernel, int buffer,
                                            const std::vector<int64_t>& bases, int64_t ceiling) {
  Problem problem = kernel.problem;
  problem.residents[buffer] = bases;
  Mapping mapping = kernel.mapping;
  const std::optional<TilePlan> plan = plan_tile(problem, mapping.tiling, kernel.chip);
  if (!plan) return nullptr;
  for (size_t operand = 0; operand < plan->operands.size(); ++operand) {
    if (plan->tiles[operand].is_resident) mapping.stagings[operand] = {};
  }
  for (; mapping.copies >= 2; --mapping.copies) {
    const Needs needs(problem, *plan, mapping, kernel.chip);
    if (needs.obstacle() != Obstacle::none || needs.scratchpad_bytes() > ceiling) continue;
    mapping.estimate = CostModel(problem, *plan, kernel.chip).cycles(mapping, needs);
    return std::make_unique<MappedKernel>(std::move(problem), std::move(mapping), kernel.chip);
  }
  return nullptr;
}

class Keeper {
 public:
  Keeper(std::span<std::unique_ptr<Phase>* const> phases, const arch::ChipSpec& chip)
      : phases_(phases), size_(chip.core.scratchpad.size / 4 * 4), taken_(phases.size()) {}

  /// `users` are the phases that touch the buffer, of which the first alone writes it.
  void try_keeping(int buffer, const std::vector<size_t>& users) {
    const MappedKernel* writer = as_computing(phase(users[0]));
    if (writer == nullptr || !rises(writer->kernel().output)) return;
    const int64_t element = arch::element_bytes(chip_type(writer->kernel().root().dtype));
    std::vector<Reach> written;
    int64_t bytes = 0;
    for (int64_t core = 0; core < writer->cores(); ++core) {
      const Reach& reach = written.emplace_back(*writer, writer->kernel().output.address, core);
      if (reach.end - reach.begin != reach.points) return;
      bytes = std::max(bytes, arch::round_up(reach.points * element, 4));
    }
    for (const size_t user : std::span(users).subspan(1)) {
      const MappedKernel* reader = as_computing(phase(user));
      if (reader == nullptr || !reads_only(*reader, buffer, written)) return;
    }
    const int64_t address = highest_gap(users.front(), users.back(), bytes);
    std::vector<int64_t> bases;
    bases.reserve(written.size());
    for (const Reach& reach : written) bases.push_back(address - reach.begin * element);
    if (address < 0 || !replace(buffer, users, bases, address)) return;
    for (size_t i = users.front(); i <= users.back(); ++i) taken_[i][address] = address + bytes;
  }

  [[nodiscard]] int64_t ceiling(size_t i) const {
    return taken_[i].empty() ? size_ : taken_[i].begin()->first;
  }

 private:
  [[nodiscard]] const Phase& phase(size_t i) const { return **phases_[i]; }

  /// The highest address at which so many bytes are free throughout these phases; may be negative.
  [[nodiscard]] int64_t highest_gap(size_t first, size_t last, int64_t bytes) const {
    int64_t address = size_ - bytes;
    for (int64_t before = size_; address >= 0 && address != before;) {
      before = address;
      for (size_t i = first; i <= last; ++i) {
        for (const auto& [begin, end] : taken_[i]) {
          if (begin < address + bytes && address < end) address = begin - bytes;
        }
      }
    }
    return address;
  }

  bool replace(int buffer, const std::vector<size_t>& users, const std::vector<int64_t>& bases,
               int64_t address) {
    for (size_t i = users.front(); i <= users.back(); ++i) {
      if (!std::ranges::binary_search(users, i) && phase(i).scratchpad_end() > address)
        return false;
    }
    Phases changed;
    double saved = 0;
    for (const size_t i : users) {
      changed.push_back(
          with_resident(*as_computing(phase(i)), buffer, bases, std::min(address, ceiling(i))));
      if (!changed.back()) return false;
      saved += phase(i).estimate() - changed.back()->estimate();
    }
    if (saved <= 0) return false;
    for (size_t i = 0; i < users.size(); ++i) *phases_[users[i]] = std::move(changed[i]);
    return true;
  }

  std::span<std::unique_ptr<Phase>* const> phases_;
  int64_t size_;
  std::vector<std::map<int64_t, int64_t>> taken_;  // during each phase, as begin and end
};

}  // namespace

std::vector<int64_t> keep_in_scratchpads(std::span<std::unique_ptr<Phase>* const> phases,
                                         const std::vector<Buffer>& buffers,
                                         const arch::ChipSpec& chip) {
  struct Uses {
    std::vector<size_t> phases;
    int writes = 0;
    bool is_read_first = false;
  };
  std::map<int, Uses> uses;
  for (size_t i = 0; i < phases.size(); ++i) {
    const Kernel& kernel = (*phases[i])->kernel();
    const auto touch = [&](int buffer) -> Uses& {
      Uses& each = uses[buffer];
      if (each.phases.empty() || each.phases.back() != i) each.phases.push_back(i);
      return each;
    };
    for (const Term& term : kernel.expression.terms()) {
      if (!term.reads_memory()) continue;
      Uses& each = touch(term.access.buffer);
      each.is_read_first |= each.writes == 0;
    }
    ++touch(kernel.output.buffer).writes;
  }

  Keeper keeper(phases, chip);
  for (const auto& [buffer, each] : uses) {
    const Buffer::Home home = buffers[buffer].home;
    const bool is_passing = home == Buffer::Home::workspace || home == Buffer::Home::shared_sram;
    if (is_passing && each.writes == 1 && !each.is_read_first && each.phases.size() > 1) {
      keeper.try_keeping(buffer, each.phases);
    }
  }
  std::vector<int64_t> ceilings;
  ceilings.reserve(phases.size());
  for (size_t i = 0; i < phases.size(); ++i) ceilings.push_back(keeper.ceiling(i));
  return ceilings;
}

}  // namespace tilery::compiler
