#include "lower/description.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <set>

#include "custom/code.hpp"
#include "kernel/attention.hpp"
#include "kernel/bracket.hpp"
#include "lanes/lane_math.hpp"
#include "tilery/arch/invariant.hpp"

namespace tilery::compiler {
namespace {

using Dataflow = Executable::Dataflow;

/// What a loop leaves depends on how long it ran. What it carries changes under the kernels that
/// read it, so it is made to depend on the bracket's own output, which is never known.
Dataflow dataflow_of_bracket(const Kernel& kernel, const std::vector<Buffer>& buffers) {
  const Bracket& loop = *kernel.bracket;
  const auto add = [&](std::vector<int64_t>& list, const std::vector<int>& terms) {
    for (const int term : terms) {
      if (term >= 0) list.push_back(owner(buffers, kernel.expression[term].access.buffer));
    }
  };
  Dataflow flow{.writes = {kernel.output.buffer}};
  if (loop.scalar() >= 0) flow.steering = Dataflow::iterations;
  add(flow.steered_by, {loop.scalar()});
  add(flow.reads, {loop.last});
  add(flow.writes, loop.carried);
  if (loop.side == Bracket::Side::opens) {
    flow.reads.push_back(kernel.output.buffer);
  } else {
    add(flow.reads, {loop.flag});
    add(flow.writes, loop.stacked);
  }
  return flow;
}

void add_dataflow(const Kernel& kernel, const std::vector<Buffer>& buffers, Dataflow& flow) {
  if (kernel.bracket) {
    flow = dataflow_of_bracket(kernel, buffers);
    return;
  }
  // A buffer that an earlier phase wrote is the kernel's own affair.
  const auto add = [&](std::vector<int64_t>& list, int id) {
    const int64_t first = owner(buffers, id);
    if (std::ranges::count(list, first) + std::ranges::count(flow.writes, first) > 0) return;
    // The set-up program lists a kernel once for all the layers.
    std::optional<Buffer::Alias> alias = buffers[id].alias;
    while (alias && !alias->is_in_table) alias = buffers[alias->whole].alias;
    const bool takes_all = kernel.is_setup && alias;
    list.push_back(first);
    for (int64_t row = 1; takes_all && row < alias->limit; ++row)
      list.push_back(first + row * alias->stride);
  };
  const auto steer = [&](Dataflow::Steering steering, int term) {
    flow.steering = steering;
    add(flow.steered_by, kernel.expression[term].access.buffer);
  };
  const bool reads_values =
      kernel.custom && std::ranges::any_of(kernel.custom->cores, &CustomCode::Core::reads_memory);
  for (const Term* load : kernel.loads()) add(flow.reads, load->access.buffer);
  for (int number = 0; number < kernel.expression.size(); ++number) {
    const Term& term = kernel.expression[number];
    if (term.is_indexed()) steer(Dataflow::addresses, term.arguments[0]);
    if (reads_values) steer(Dataflow::anything, number);
  }
  if (kernel.ragged) steer(Dataflow::blocks, kernel.ragged->table);
  if (kernel.lookup)
    steer(kernel.ragged ? Dataflow::blocks : Dataflow::addresses, kernel.lookup->indices);
  if (kernel.attention) {
    for (const KeyBound& bound : kernel.attention->bounds) {
      if (bound.shift >= 0) steer(Dataflow::key_range, bound.shift);
    }
  }
  // What another stage sends is never known, as that comes later in the program.
  if (kernel.collective && kernel.collective->kind == ir::Collective::receive) {
    flow.reads.push_back(owner(buffers, kernel.output.buffer));
  }
  for (const int buffer : kernel.written()) add(flow.writes, buffer);
}

/// The buffer of a ragged kernel's largest load that depends on the group, and its bytes for each.
std::pair<int64_t, int64_t> group_matrices(const Kernel& kernel) {
  const AxisSet group = only(present(kernel.ragged).group_axis);
  std::pair<int64_t, int64_t> largest;
  for (const Term* load : kernel.loads()) {
    const AxisSet axes = load->access.axes();
    const int64_t bytes = chip_bytes({load->dtype, {points(kernel, axes & ~group)}});
    if ((axes & group) != 0 && bytes > largest.second) largest = {load->access.buffer, bytes};
  }
  return largest;
}

/// The lanes have one fault for every number that is out of range.
std::string overflow_cause(const Phases& phases) {
  std::set<std::string> causes;
  bool has_int64 = false;
  std::vector<const Kernel*> kernels;
  for (const Phase& phase : phases) {
    kernels.push_back(&phase.kernel);
    if (phase.kernel.producer) kernels.push_back(phase.kernel.producer.get());
  }
  for (const Kernel* each : kernels) {
    const Kernel& kernel = *each;
    for (const Term& term : kernel.expression.terms()) {
      const bool is_map = term.kind == Term::Kind::map;
      has_int64 |= term.dtype == DType::int64 && (is_map || term.reduces() || kernel.inbox >= 0);
      if (is_map && (term.map_op == MapOp::sin || term.map_op == MapOp::cos)) {
        causes.insert(
            fmt::format("an angle is beyond {:.1e}, the most that sin and cos take", kMaxAngle));
      }
    }
    if (kernel.attention && kernel.attention->score_limit != 0) {
      causes.insert(fmt::format(
          "attention's scores reach half of its mask's fill of {:.3g}, so the masked keys that it "
          "skips might count; fill with -inf",
          -2 * kernel.attention->score_limit));
    }
  }
  if (has_int64 && !causes.empty()) causes.insert("an integer does not fit in 32 bits");
  return fmt::format("{}", fmt::join(causes, ", or "));
}

}  // namespace

Executable::Kernel describe_kernel(const Phases& phases, const std::vector<Buffer>& buffers) {
  Executable::Kernel kernel{.overflow_cause = overflow_cause(phases)};
  for (const Phase& phase : phases) {
    kernel.mapping += (kernel.mapping.empty() ? "" : "; then ") + phase.summary;
    kernel.flops += phase.kernel.flops;
    add_dataflow(phase.kernel, buffers, kernel.dataflow);
    kernel.max_macs += phase.kernel.max_macs;
    if (const auto& ragged = phase.kernel.ragged) {
      kernel.segments = ragged->segments;
      std::tie(kernel.matrices, kernel.matrix_bytes) = group_matrices(phase.kernel);
      kernel.matrices = owner(buffers, static_cast<int>(kernel.matrices));
    }
  }
  return kernel;
}

std::vector<Executable::Kernel> later_iterations(std::span<const Executable::Kernel> body,
                                                 const Bracket& loop,
                                                 const std::vector<Buffer>& buffers) {
  std::map<int64_t, int64_t> strides;  // of the arguments that each layer has one of
  for (const Buffer& buffer : buffers) {
    if (buffer.alias && buffer.alias->is_in_table)
      strides[buffer.alias->whole] = buffer.alias->stride;
  }
  const std::map<std::string, std::string>& next_source = present(loop.layers).next_source;
  std::vector<Executable::Kernel> kernels;
  for (int64_t row = 1; row < loop.limit; ++row) {
    const auto step = [&](int64_t& buffer) {
      if (const auto found = strides.find(buffer); found != strides.end())
        buffer += row * found->second;
    };
    for (Executable::Kernel kernel : body) {
      if (row > 1) kernel.source = kernels[kernels.size() - body.size()].source;
      if (next_source.contains(kernel.source)) kernel.source = next_source.at(kernel.source);
      Dataflow& flow = kernel.dataflow;
      for (auto* list : {&flow.reads, &flow.writes, &flow.steered_by})
        std::ranges::for_each(*list, step);
      if (kernel.matrix_bytes > 0) step(kernel.matrices);
      kernel.shares_code = row * std::ssize(body);
      kernels.push_back(std::move(kernel));
    }
  }
  return kernels;
}

}  // namespace tilery::compiler
