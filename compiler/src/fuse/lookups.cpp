#include "fuse/lookups.hpp"

#include <algorithm>

#include "kernel/buffer_users.hpp"

namespace tilery::compiler {
namespace {

/// Whether it copies each row as one stretch, to the rows of a buffer in order.
bool gathers_plain_rows(const Kernel& kernel) {
  if (!kernel.is_nest() || kernel.root().kind != Term::Kind::gather || kernel.extents.size() != 2) {
    return false;
  }
  const Term& rows = kernel.root();
  const bool is_single = kernel.extents[0] == 1;
  const AffineIndex dense{0, {is_single ? 0 : kernel.extents[1], 1}};
  return rows.access.address.steps[1] == 1 && rows.index_stride != 0 &&
         kernel.output.address == dense &&
         (is_single || kernel.expression[rows.arguments[0]].access.address.steps[0] != 0);
}

/// `reader` taking an operand through the indices of `gather`, if it can.
std::optional<Kernel> with_lookup(Kernel reader, const Kernel& gather) {
  const std::vector<Term> terms = reader.expression.terms();
  const Term* contract = reader.expression.contraction();
  const int operand = only_load(reader, gather.output.buffer);
  if (contract == nullptr || reader.lookup || !(reader.is_nest() || reader.ragged) ||
      contract->arguments[reader.ragged ? 0 : 1] != operand) {
    return std::nullopt;
  }
  const Term& rows = gather.root();
  Term indices = gather.expression[rows.arguments[0]];
  const auto reads_either = [&](const Term& term) {
    return term.reads(indices.access.buffer) || term.reads(rows.access.buffer);
  };
  Access access = terms[operand].access;
  if (!access.guards.empty() || std::ranges::any_of(terms, reads_either)) return std::nullopt;

  Kernel::Lookup lookup{.operand = operand, .limit = rows.index_limit, .stride = rows.index_stride};
  const int64_t row = gather.extents[1];
  std::vector<int64_t>& steps = access.address.steps;
  const int64_t index_step = indices.access.address.steps[0];
  indices.access.address.steps.assign(steps.size(), 0);
  if (gather.extents[0] > 1) {
    const auto axis = static_cast<size_t>(std::ranges::find(steps, row) - steps.begin());
    // Along any but a batch, the rows are small and cores would rather share them.
    if (axis == steps.size() || reader.extents[axis] != gather.extents[0] ||
        contains(reader.reduced, axis) ||
        !contains(terms[contract->arguments[0]].access.axes(), axis) ||
        (reader.ragged && axis != reader.ragged->row_axis)) {
      return std::nullopt;
    }
    lookup.axis = axis;
    steps[axis] = 0;
    indices.access.address.steps[axis] = index_step;
  }
  const auto [least, greatest] = reach(access.address, reader.extents);
  if (least < 0 || greatest >= row || slides(access, reader.extents)) return {};
  if (lookup.axis) steps[*lookup.axis] = row;
  access.address.offset += rows.access.address.offset;
  access.buffer = rows.access.buffer;

  const int root = reader.expression.root();
  reader.expression = with_terms(reader.expression, [&](int number, Term& term) {
    if (number == operand) term = Term::load(access, rows.dtype);
  });
  lookup.indices = reader.expression.add(indices);
  reader.expression.add(terms[root]);
  reader.lookup = lookup;
  return reader;
}

}  // namespace

void fold_lookups(Schedule& schedule, const std::set<int>& forced) {
  const std::vector<Users> users = find_users(schedule);
  std::vector<Kernel> kept;
  for (size_t number = 0; number < schedule.kernels.size(); ++number) {
    const Kernel& kernel = kept.emplace_back(std::move(schedule.kernels[number]));
    const int buffer = kernel.output.buffer;
    const auto is_changed_later = [&](const Term& term) {
      const std::vector<size_t>& writers = users[term.access.buffer].writers;
      return !writers.empty() && writers.back() > number;
    };
    if (!gathers_plain_rows(kernel) || kernel.is_setup ||
        schedule.buffers[buffer].home != Buffer::Home::workspace ||
        users[buffer].writers.size() != 1 || users[buffer].readers.size() != 1 ||
        std::ranges::any_of(kernel.expression.terms(), is_changed_later)) {
      continue;
    }
    Kernel& reader = schedule.kernels[users[buffer].readers[0]];
    if (std::ranges::any_of(reader.nodes, [&](int node) { return forced.contains(node); }))
      continue;
    if (std::optional<Kernel> folded = with_lookup(reader, kernel)) {
      reader = std::move(*folded);
      kept.pop_back();
    }
  }
  schedule.kernels = std::move(kept);
}

}  // namespace tilery::compiler
