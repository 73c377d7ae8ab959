#include "choice/account.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <sstream>

#include "custom/code.hpp"

namespace tilery::compiler {
namespace {

constexpr size_t kRunnersUp = 5;

/// The elements of an access, with those that windows share counted once.
int64_t elements_reached(const Access& access, const Kernel& kernel) {
  const auto sides = box_sides(access, kernel.extents);
  if (!sides) return points(kernel, axes_of(access.address.steps));
  int64_t elements = 1;
  for (const Side& side : *sides) {
    const int64_t length = side.length(kernel.extents);
    elements *= side.bounds ? std::min(length, side.bounds->second - side.bounds->first) : length;
  }
  return elements;
}

void add_least_bytes(const Kernel& kernel, const Phases& phases, const std::vector<Buffer>& buffers,
                     KernelAccount& account) {
  const auto bytes_of = [&](const Access& access, DType dtype, bool is_indexed) {
    const int64_t rows = is_indexed && !contains(access.axes(), 0) ? kernel.extents[0] : 1;
    return chip_bytes({dtype, {rows * elements_reached(access, kernel)}});
  };
  const auto add = [&](int id, int64_t bytes) {
    const auto is_resident = [id](const Phase& phase) { return phase.residents.contains(id); };
    if (std::ranges::any_of(phases, is_resident)) return;
    const Buffer& buffer = buffers[id];
    bytes = std::min(bytes, buffer.bytes);
    (buffer.in_dram() ? account.min_dram_bytes : account.min_shared_sram_bytes) += bytes;
    if (buffer.in_dram() && buffer.is_static) account.weight_bytes += bytes;
  };
  if (kernel.bracket) return;
  std::map<int, int64_t> read;
  if (kernel.custom) {
    for (size_t i = 0; i < kernel.custom->tensors.size(); ++i) {
      read[kernel.custom_buffer(i)] = kernel.custom->tensors[i].bytes;
    }
    for (const auto& [id, bytes] : read) add(id, bytes);
    return;
  }
  for (const Term* load : kernel.loads()) {
    int64_t bytes = bytes_of(load->access, load->dtype, load->is_indexed());
    // Every token may choose the same groups.
    if (kernel.ragged && contains(load->access.axes(), kernel.ragged->group_axis)) {
      bytes = bytes / kernel.ragged->segments.groups * kernel.ragged->segments.choices;
    }
    read[load->access.buffer] += bytes;
  }
  for (const auto& [id, bytes] : read) add(id, bytes);
  const Kernel& first = kernel.producer ? *kernel.producer : kernel;
  if (first.last_state)
    add(first.last_state->buffer, bytes_of(*first.last_state, DType::fp32, false));
  if (kernel.stores_produced)
    add(first.output.buffer, bytes_of(first.output, first.root().dtype, false));
  const Term& root = kernel.root();
  add(kernel.output.buffer, bytes_of(kernel.output, root.dtype, root.kind == Term::Kind::scatter));
}

double peak_flops(const Kernel& kernel, const arch::ChipSpec& chip) {
  if (kernel.custom) return chip.peak_flops(kernel.custom->matrix_type);
  if (kernel.expression.contraction() == nullptr)
    return kernel.producer ? peak_flops(*kernel.producer, chip) : 0;
  return chip.peak_flops(Product(kernel).type);
}

/// A nest's axes, as a mappings file counts them.
std::string axes_text(const Phase& phase) {
  const Kernel& kernel = phase.kernel;
  const AxisSet reduced = kernel.reduced | (kernel.producer ? kernel.producer->reduced : 0);
  std::string text;
  for (size_t axis = 0; axis < kernel.extents.size(); ++axis) {
    const tile::Axis& along = phase.program.axes[axis];
    text += fmt::format("i{}: {} {}in tiles of {}{}\n", axis, kernel.extents[axis],
                        contains(reduced, axis) ? "reduced, " : "",
                        phase.program.scalars.first(along.size),
                        along.split > 1 ? fmt::format(", over {} cores", along.split) : "");
  }
  return text;
}

std::string listing(const Phase& phase) {
  if (phase.kernel.attention || phase.kernel.collective) return tile::to_text(phase.program);
  if (!phase.kernel.custom) return axes_text(phase) + tile::to_text(phase.program);
  std::vector<arch::Word> words;
  for (const auto& instruction : phase.kernel.custom->cores[0].instructions)
    arch::encode(instruction, words);
  return "on core 0:\n" + arch::disassemble(words);
}

}  // namespace

KernelAccount give_account(Candidate chosen, const Phases& phases,
                           const std::vector<Variant>& variants, const Mapper& mapper,
                           Ranker& ranker, const std::vector<Buffer>& buffers,
                           const arch::ChipSpec& chip) {
  KernelAccount account;
  for (size_t i = 0; i < phases.size(); ++i) {
    const Phase& phase = phases[i];
    const bool has_parts = phases.size() > 1;
    if (has_parts) account.loop_nest += fmt::format("part {}:\n", i + 1);
    std::istringstream lines(listing(phase));
    for (std::string line; std::getline(lines, line);) {
      account.loop_nest += fmt::format("{}{}\n", has_parts ? "  " : "", line);
    }
    const Traffic& traffic = phase.cost.traffic;
    account.dram_bytes += traffic.dram;
    account.shared_sram_bytes += traffic.shared_sram;
    account.scratchpad_bytes += traffic.scratchpad;
    account.accumulator_bytes += traffic.accumulators;
  }

  const Kernel& itself = variants.front().kernels.front();
  add_least_bytes(itself, phases, buffers, account);
  account.peak_flops = peak_flops(itself, chip);

  const auto as_text = [&](const Candidate& candidate) {
    CandidateText text = realise(candidate, variants, mapper).text();
    text.simulated = candidate.simulated;
    return text;
  };
  ranker.time(chosen, variants);
  account.chosen = as_text(chosen);
  for (const Candidate& other : ranker.rank(variants, kRunnersUp + 1)) {
    if (other.runs_as(chosen) || account.runners_up.size() == kRunnersUp) continue;
    account.runners_up.push_back(as_text(other));
  }
  return account;
}

}  // namespace tilery::compiler
