#include "choice/variants.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <limits>

#include "choice/rewrites.hpp"
#include "price/price.hpp"
#include "tilery/arch/invariant.hpp"
#include "tilery/arch/latency.hpp"
#include "tilery/arch/numbers.hpp"

namespace tilery::compiler {
namespace {

using arch::ceil_div;

// A variant is worth a search if its rough cycles are under this share of the kernel's own.
constexpr double kWorthwhile = 0.95;
// Parts of a depth share no operand. Where DRAM is the limit, that spares waits which the rough
// cycles leave out.
constexpr double kWorthSplitting = 1.1;
// Swapping turns both operands and the result on their way, in shorter runs.
constexpr double kWorthSwapping = 0.85;
// The lanes take a step to multiply and one to add, and seldom fill every beat.
constexpr double kLaneCyclesPerProduct = 3;
constexpr double kWorthLanes = 0.85;
constexpr size_t kMaxProductVariants = 2;
// Bytes that several cores need cost about this share of reading them from DRAM again.
constexpr double kSharingLoss = 0.3;
constexpr int64_t kPartialBytes = 4;

double port_width(const arch::ChipSpec& chip) {
  return real(std::min(chip.network.port_width, chip.scratchpad_width()));
}

double dram_width(const arch::ChipSpec& chip) { return chip.memory_bandwidth() / chip.clock; }

/// The least that one more kernel costs: a load, a store and the barrier each make a round trip.
double kernel_overhead(const arch::ChipSpec& chip) {
  constexpr int64_t kInstructions = 100;
  return real(6 * chip.network.latency + kInstructions);
}

/// For storing `parts` partial sums of each result, and loading them again in another kernel.
double combining_cycles(int64_t results, int64_t parts, const arch::ChipSpec& chip) {
  const double bytes = real(results) * real(parts * kPartialBytes);
  const double width = bytes <= real(chip.shared_sram.size)
                           ? port_width(chip) * real(chip.core.count)
                           : std::min(port_width(chip) * real(chip.core.count), dram_width(chip));
  return kernel_overhead(chip) + 2 * bytes / width;
}

/// The divisors of `count`, rising.
std::vector<int64_t> divisors(int64_t count) {
  std::vector<int64_t> found;
  for (int64_t each = 1; each <= count; ++each) {
    if (count % each == 0) found.push_back(each);
  }
  return found;
}

size_t longest_reduced_axis(const Kernel& kernel) {
  size_t longest = std::countr_zero(kernel.reduced);
  // A group that shares a scale stays whole.
  const Term* sum = kernel.expression.contraction();
  if (sum != nullptr && sum->widens() && !slides(Product(kernel).streamed->access, kernel.extents))
    return longest;
  for (size_t axis = longest; axis < kernel.extents.size(); ++axis) {
    if (contains(kernel.reduced, axis) && kernel.extents[axis] > kernel.extents[longest]) {
      longest = axis;
    }
  }
  return longest;
}

/// In memory, of each element of a contraction's stationary operand.
double stationary_bytes(const Kernel& kernel) {
  const Product product(kernel);
  const double bytes = real(arch::element_bytes(chip_type(product.stationary->dtype)));
  if (!kernel.narrow_weights()) return bytes;
  return bytes / real(points(kernel, kernel.reduced & ~product.stationary->access.axes()));
}

/// For reading a contraction's operands from DRAM once.
double reading_cycles(const Kernel& kernel, const arch::ChipSpec& chip) {
  const Product product(kernel);
  return real(points(kernel, product.batch)) * real(points(kernel, kernel.reduced)) *
         (real(points(kernel, product.rows) * arch::element_bytes(product.type)) +
          real(points(kernel, product.columns)) * stationary_bytes(kernel)) /
         dram_width(chip);
}

/// Roughly the cycles of a contraction whose depth is in `parts`, with tiles of any size.
double product_cycles(const Kernel& kernel, int64_t parts, const arch::ChipSpec& chip) {
  const Product product(kernel);
  const arch::ElementType type = product.type;
  const double bytes = real(arch::element_bytes(type));
  const int64_t batch = points(kernel, product.batch);
  const int64_t rows = points(kernel, product.rows);
  const int64_t columns = points(kernel, product.columns);
  const int64_t depth = points(kernel, kernel.reduced);
  const int64_t pass = arch::pass_depth(chip, type);
  const int64_t own_depth = ceil_div(depth, parts);
  const double once = reading_cycles(kernel, chip);

  const int64_t by_batch = std::min(batch, chip.core.count / parts);
  const int64_t left = chip.core.count / parts / by_batch;
  double fewest = std::numeric_limits<double>::infinity();
  for (const int64_t sharing : divisors(left)) {
    for (const int64_t by_rows : divisors(sharing)) {
      const double own_batch = real(ceil_div(batch, by_batch));
      const int64_t own_rows = ceil_div(rows, by_rows);
      const int64_t own_columns = ceil_div(columns, sharing / by_rows);
      const double matrix =
          own_batch * real(ceil_div(own_depth, pass)) *
          real(ceil_div(own_columns, chip.core.matrix.count * chip.core.matrix.columns)) *
          real(std::max(own_rows * arch::row_interval(type), pass));
      const double loaded = own_batch * real(own_depth) *
                            (real(own_rows) * bytes + real(own_columns) * stationary_bytes(kernel));
      const double again = loaded * real(parts * by_batch * sharing) / dram_width(chip) - once;
      fewest = std::min(fewest, std::max({matrix, loaded / port_width(chip),
                                          once + kSharingLoss * std::clamp(again, 0.0, once)}));
    }
  }
  return fewest + (parts > 1 ? combining_cycles(batch * rows * columns, parts, chip) : 0);
}

/// Whether reading a contraction's operands from DRAM takes longer than full arrays would.
bool is_bound_by_dram(const Kernel& kernel, const std::vector<Buffer>& buffers,
                      const arch::ChipSpec& chip) {
  const Product product(kernel);
  const arch::ElementType type = product.type;
  double bytes = 0;
  for (const Term* operand : {product.streamed, product.stationary}) {
    if (!buffers[operand->access.buffer].in_dram()) continue;
    bytes += real(points(kernel, operand->access.axes()) *
                  arch::element_bytes(chip_type(operand->dtype)));
  }
  const auto& matrix = chip.core.matrix;
  const int64_t cells =
      chip.core.count * matrix.count * matrix.columns * arch::pass_depth(chip, type);
  return bytes / dram_width(chip) >
         real(points(kernel, ~AxisSet{0})) * real(arch::row_interval(type)) / real(cells);
}

/// Either operand stationary, with the depth whole or in parts.
void add_product_variants(const Kernel& kernel, std::vector<Buffer>& buffers,
                          const arch::ChipSpec& chip, std::vector<Variant>& variants) {
  struct Candidate {
    double cycles;
    const Kernel* kernel;
    int64_t parts;
  };
  const std::optional<Kernel> swapped = with_operands_swapped(kernel);
  const size_t axis = longest_reduced_axis(kernel);
  const int64_t pass = arch::pass_depth(chip, Product(kernel).type);
  const int64_t max_parts =
      can_split_k(kernel)
          ? std::min(kernel.extents[axis] / 2, ceil_div(points(kernel, kernel.reduced), pass))
          : 1;
  const double own = product_cycles(kernel, 1, chip);
  const double worth = is_bound_by_dram(kernel, buffers, chip) ? kWorthSplitting : kWorthwhile;
  std::vector<Candidate> candidates;
  for (const int64_t parts : divisors(chip.core.count)) {
    if (parts > std::max<int64_t>(max_parts, 1)) break;
    const double cycles = product_cycles(kernel, parts, chip);
    if ((parts > 1 && cycles < worth * own)) candidates.push_back({cycles, &kernel, parts});
    if (!swapped) continue;
    const double other = product_cycles(*swapped, parts, chip);
    if (other < kWorthSwapping * std::min(own, cycles))
      candidates.push_back({other, &*swapped, parts});
  }
  std::ranges::stable_sort(candidates, {}, &Candidate::cycles);
  while (candidates.size() > kMaxProductVariants) candidates.pop_back();
  for (const auto& [cycles, whole, parts] : candidates) {
    const std::string swap = whole == &kernel ? "" : "swapped";
    if (parts == 1) {
      variants.push_back({swap, {*whole}});
    } else {
      variants.push_back({fmt::format("{}{}in {} parts", swap, swap.empty() ? "" : " ", parts),
                          split_k(*whole, axis, parts, pass, buffers)});
    }
  }
}

/// For products so small or so thin that they leave most of the arrays idle.
void add_lanes_variant(const Kernel& kernel, const arch::ChipSpec& chip,
                       std::vector<Variant>& variants) {
  const double lanes = kLaneCyclesPerProduct * real(points(kernel, ~AxisSet{0})) /
                       real(chip.core.count * chip.core.vector.lanes);
  // A streamed operand that is the same all along the depth takes a pass for each term.
  const Product product(kernel);
  const int64_t passes = points(kernel, kernel.reduced & ~product.streamed->access.axes());
  if (std::max(lanes, reading_cycles(kernel, chip)) + kernel_overhead(chip) >=
      kWorthLanes * product_cycles(kernel, 1, chip) * real(passes)) {
    return;
  }
  if (std::optional<Kernel> summed = with_products_on_lanes(kernel))
    variants.push_back({"on the lanes", {std::move(*summed)}});
}

/// For experts' narrow weights that meet a row or two each, where loading the arrays takes longer
/// than DRAM does.
void add_ragged_lanes_variant(const Kernel& kernel, const arch::ChipSpec& chip,
                              std::vector<Variant>& variants) {
  const Term* sum = kernel.expression.contraction();
  if (sum == nullptr || !sum->widens()) return;
  const Segments& segments = present(kernel.ragged).segments;
  const auto& core = chip.core;
  const double on_lanes =
      kLaneCyclesPerProduct * segments.expected_rows() / real(core.vector.lanes);
  const double on_arrays =
      segments.expected_blocks() / real(core.matrix.count * core.matrix.columns);
  if (on_lanes >= on_arrays) return;
  if (std::optional<Kernel> summed = with_products_on_lanes(kernel))
    variants.push_back({"on the lanes", {std::move(*summed)}});
}

void add_gathered_variant(const Kernel& kernel, std::vector<Buffer>& buffers,
                          const arch::ChipSpec& chip, std::vector<Variant>& variants) {
  const std::optional<Taps> taps = find_taps(kernel);
  if (!taps) return;
  const arch::ElementType type = Product(kernel).type;
  const int64_t pass = arch::pass_depth(chip, type);
  const int64_t row = points(kernel, taps->channels | only(taps->inner));
  const int64_t rows = kernel.extents[taps->outer];
  // The copy and the transposed loads after it take about as long as one pass more.
  if (ceil_div(rows * row, pass) + 1 >= rows * ceil_div(row, pass)) return;
  variants.push_back({"rows gathered", with_rows_gathered(kernel, *taps, buffers)});
}

void add_split_k_variant(const Kernel& kernel, std::vector<Buffer>& buffers,
                         const arch::ChipSpec& chip, std::vector<Variant>& variants) {
  if (chip.core.count == 1 || !can_split_k(kernel)) return;
  const int64_t lanes = chip.core.vector.lanes;
  const size_t innermost = kernel.extents.size() - 1;
  const int64_t results = points(kernel, ~kernel.reduced);
  // Cores can share the results, but those that lie along the lanes only a beat at a time.
  const int64_t shares =
      contains(kernel.reduced, innermost)
          ? results
          : results / kernel.extents[innermost] * ceil_div(kernel.extents[innermost], lanes);
  const double alone =
      real(points(kernel, ~AxisSet{0})) / std::min(real(lanes), port_width(chip) / kPartialBytes);
  const size_t axis = longest_reduced_axis(kernel);
  const int64_t parts = std::min(chip.core.count, kernel.extents[axis] / 2);
  if (parts < 2) return;
  const double own = alone * real(ceil_div(shares, chip.core.count)) / real(shares);
  const double split = alone / real(std::min(parts * shares, chip.core.count)) +
                       combining_cycles(results, parts, chip);
  if (split >= kWorthwhile * own) return;
  variants.push_back({fmt::format("in {} parts", parts), split_k(kernel, axis, parts, 1, buffers)});
}

}  // namespace

std::vector<Variant> variants_of(const Kernel& kernel, std::vector<Buffer>& buffers,
                                 const arch::ChipSpec& chip) {
  std::vector<Variant> variants = {{"", {kernel}}};
  if (kernel.ragged) add_ragged_lanes_variant(kernel, chip, variants);
  if (!kernel.is_nest() || kernel.reduced == 0 || kernel.is_scaled()) return variants;
  if (kernel.expression.has(Term::Kind::contract)) {
    add_product_variants(kernel, buffers, chip, variants);
    add_gathered_variant(kernel, buffers, chip, variants);
    add_lanes_variant(kernel, chip, variants);
  } else {
    add_split_k_variant(kernel, buffers, chip, variants);
  }
  std::erase_if(variants, [](const Variant& variant) { return variant.kernels.empty(); });
  return variants;
}

}  // namespace tilery::compiler
