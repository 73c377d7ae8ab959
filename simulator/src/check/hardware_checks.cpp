#include "check/hardware_checks.hpp"

#include <algorithm>
#include <limits>

#include "check/fault.hpp"

namespace tilery::simulator {
namespace {

using arch::ChipSpec;
using arch::element_bytes;
using arch::FaultCode;
using arch::kDims;
using arch::Type;

int64_t clip(__int128_t address, int64_t most) {
  return static_cast<int64_t>(std::clamp<__int128_t>(address, -most - 1, most));
}

/// The fault names the first byte if that is outside, otherwise the last.
void check_within(const Reach& reach, int64_t base, int64_t size, FaultCode code) {
  const bool begins_inside = reach.lowest >= base && reach.lowest < base + size;
  if (begins_inside && reach.highest < base + size) return;
  const __int128_t outside = begins_inside ? reach.highest : reach.lowest;
  throw Fault{code, clip(outside, std::numeric_limits<int64_t>::max())};
}

void check_global(const ChipSpec& chip, const Reach& reach) {
  if (reach.lowest >= arch::kSharedSramBase) {
    check_within(reach, arch::kSharedSramBase, chip.shared_sram.size, FaultCode::global_bounds);
  } else {
    check_within(reach, arch::kDramBase, chip.dram.capacity, FaultCode::global_bounds);
  }
}

/// Builds a footprint, which is clipped far outside memory, beside its reach, which is exact.
class Tile {
 public:
  Tile(Footprint& footprint, __int128_t address, int64_t bytes)
      : footprint_(footprint), reach_{address, address + bytes - 1} {
    footprint = {clip(address, int64_t{1} << 60), bytes};
  }

  /// `count` is at least 1.
  void repeat(int64_t count, int64_t stride) {
    if (count == 1) return;
    footprint_.repeat(count, stride);
    (stride < 0 ? reach_.lowest : reach_.highest) += __int128_t{count - 1} * stride;
  }

  [[nodiscard]] const Reach& reach() const { return reach_; }
  void check_scratchpad(const ChipSpec& chip) const {
    check_within(reach_, arch::kScratchpadBase, chip.core.scratchpad.size, FaultCode::local_bounds);
  }
  void check_accumulators(const ChipSpec& chip) const {
    check_within(reach_, arch::kAccumulatorBase, chip.core.accumulators.size,
                 FaultCode::local_bounds);
  }

 private:
  Footprint& footprint_;
  Reach reach_;
};

bool clip_to_inside(const arch::Copy& op, CopyShape& shape) {
  for (int d = 0; d < kDims; ++d) {
    shape.first[d] = std::max<int64_t>(op.begin[d], 0);
    shape.last[d] = std::min(op.end[d], op.size[d]);
    if (shape.first[d] >= shape.last[d]) {
      shape.first = shape.last = {};
      return false;
    }
  }
  return true;
}

/// Of the elements from `first` up to `last` along the first `rank` dimensions.
Tile box(Footprint& footprint, int64_t address, int64_t bytes, std::span<const int64_t> strides,
         std::span<const int64_t> first, std::span<const int64_t> last, int rank = kDims) {
  __int128_t corner = address;
  for (int d = 0; d < rank; ++d) corner += __int128_t{first[d]} * (strides[d] * bytes);
  Tile tile(footprint, corner, bytes);
  for (int d = 0; d < rank; ++d) tile.repeat(last[d] - first[d], strides[d] * bytes);
  return tile;
}

std::pair<Tile, Tile> locate_operands(const arch::Matmul& op, Footprint& of_a, Footprint& of_b) {
  const int64_t bytes = element_bytes(op.type);
  Tile a(of_a, op.a, bytes);
  Tile b(of_b, op.b, bytes * op.n);
  for (int d = 0; d < arch::kMatmulDims; ++d) {
    a.repeat(op.k[d], op.a_k_stride[d] * bytes);
    a.repeat(op.m[d], op.a_m_stride[d] * bytes);
    b.repeat(op.k[d], op.b_k_stride[d] * bytes);
  }
  a.repeat(op.batch, op.a_batch_stride * bytes);
  b.repeat(op.batch, op.b_batch_stride * bytes);
  return {a, b};
}

void check_receivers(const ChipSpec& chip, const auto& op) {
  require(op.core < chip.core.count, op, op.core);
  require(op.last_core < chip.core.count, op, op.last_core);
  require(op.core_stride != 0, op, op.core_stride);
}

constexpr std::array<int64_t, kDims> kOrigin{};

}  // namespace

void check_aligned(int64_t address, int64_t bytes) {
  if ((address & (bytes - 1)) != 0) throw Fault{FaultCode::misaligned, address};
}

void check_global(const ChipSpec& chip, const Footprint& footprint) {
  if (!footprint.empty()) check_global(chip, Reach{footprint.begin(), footprint.end() - 1});
}

void validate(const arch::Scalar& op) { require(op.op <= arch::ScalarOp::shift_right, op, op.op); }

void validate(const ChipSpec& chip, const arch::Sync& op) {
  require(op.scope != arch::Scope::one || op.core < chip.core.count, op, op.core);
  if (op.scope == arch::Scope::group) check_receivers(chip, op);
  require(op.chip == 0, op, op.chip);
}

Footprint validate(const ChipSpec& chip, const arch::Read& op) {
  require(op.bytes == 4 || op.bytes == 8, op, op.bytes);
  check_aligned(op.address, op.bytes);
  const Footprint footprint(op.address, op.bytes);
  check_global(chip, footprint);
  return footprint;
}

CopyShape locate(const ChipSpec& chip, const arch::Copy& op, bool is_store) {
  const int64_t bytes = element_bytes(op.type);
  require(arch::is_in_memory(op.type), op, op.type);
  require(op.add == 0 || (is_store && (op.type == Type::fp32 || op.type == Type::int32)), op,
          op.add);
  check_receivers(chip, op);
  CopyShape shape;
  if (!has_work(op)) return shape;

  const bool any_inside = clip_to_inside(op, shape);
  check_aligned(op.local, bytes);
  // A load fills the outside elements; a store does not even read them.
  if (!is_store) {
    box(shape.local, op.local, bytes, op.local_stride, kOrigin, op.size).check_scratchpad(chip);
  } else if (any_inside) {
    box(shape.local, op.local, bytes, op.local_stride, shape.first, shape.last)
        .check_scratchpad(chip);
  }
  if (!any_inside) return shape;

  check_aligned(op.global, bytes);
  const int rank = op.indexed != 0 ? kDims - 1 : kDims;
  shape.global_reach =
      box(shape.global, op.global, bytes, op.global_stride, shape.first, shape.last, rank).reach();
  shape.to_peers = is_store && op.indexed == 0 && op.add == 0 &&
                   shape.global_reach.lowest >= arch::kPeerScratchpadBase;
  if (shape.to_peers) {
    check_within(shape.global_reach, arch::kPeerScratchpadBase, chip.core.scratchpad.size,
                 FaultCode::global_bounds);
  } else if (op.indexed == 0) {
    check_global(chip, shape.global_reach);
  } else {
    const int64_t first_index = op.indices + 4 * shape.first[4];
    check_aligned(first_index, 4);
    Tile(shape.indices, first_index, 4 * (shape.last[4] - shape.first[4])).check_scratchpad(chip);
  }
  return shape;
}

Footprint validate_index(const ChipSpec& chip, const arch::Copy& op, const CopyShape& shape,
                         int64_t index) {
  if (index < 0 || index >= op.index_limit) throw Fault{FaultCode::index_bounds, index};
  const __int128_t offset = __int128_t{index} * (op.global_stride[4] * element_bytes(op.type));
  const Reach reach{shape.global_reach.lowest + offset, shape.global_reach.highest + offset};
  check_global(chip, reach);
  Footprint selected = shape.global;
  return selected.shift(static_cast<int64_t>(reach.lowest) - selected.begin());
}

MatmulShape locate(const ChipSpec& chip, const arch::Matmul& op) {
  require(chip.has_matrix_type(op.type), op, op.type);
  require(op.a_k_stride[0] == 1, op, op.a_k_stride[0]);
  if (arch::is_fp4(op.type)) {
    require(op.k[0] % arch::block_elements(op.type) == 0, op, op.k[0]);
    require(op.b_k_stride[0] >= op.n, op, op.b_k_stride[0]);
  }
  MatmulShape shape;
  if (!has_work(op)) return shape;

  const int64_t bytes = element_bytes(op.type);
  check_aligned(op.a, bytes);
  check_aligned(op.b, bytes);
  check_aligned(op.out, 4);
  const auto [a, b] = locate_operands(op, shape.a, shape.b);
  Tile out(shape.out, op.out, 4 * op.n);
  for (int d = 0; d < arch::kMatmulDims; ++d) out.repeat(op.m[d], op.out_m_stride[d] * 4);
  out.repeat(op.batch, op.out_batch_stride * 4);
  a.check_scratchpad(chip);
  b.check_scratchpad(chip);
  out.check_accumulators(chip);
  if (!arch::is_fp4(op.type)) return shape;

  // The core checks a block's share of each operand's span, which the rules above make enough.
  const int64_t block = arch::block_elements(op.type);
  for (const auto& [first, reach] : {std::pair(op.a_scales, a.reach()), {op.b_scales, b.reach()}}) {
    check_within({first, first + (reach.highest - reach.lowest) / block}, arch::kScratchpadBase,
                 chip.core.scratchpad.size, FaultCode::local_bounds);
  }
  locate_operands(arch::scales_of(op), shape.a_scales, shape.b_scales);
  return shape;
}

bool is_reduced(const arch::Vector& op, int dimension) {
  if (op.reduce == arch::Reduction::none) return false;
  return dimension == 0 ? op.across != 0 : dimension >= 2 && dimension < 2 + op.depth;
}

VectorShape locate(const ChipSpec& chip, const arch::Vector& op) {
  require((chip.core.vector.lanes >> op.fold) > 0, op, op.fold);
  const int64_t out_bytes = element_bytes(op.out_type);
  require(arch::is_in_memory(op.out_type), op, op.out_type);
  require(op.inputs <= arch::kVectorInputs, op, op.inputs);
  for (int i = 0; i < op.inputs; ++i) {
    require(op.in_type[i] == Type::index || arch::is_in_memory(op.in_type[i]), op, op.in_type[i]);
  }
  VectorShape shape;
  if (!has_work(op)) return shape;

  check_aligned(op.out, out_bytes);
  Tile out(shape.out, op.out, out_bytes);
  for (int d = 0; d < kDims; ++d) {
    if (!is_reduced(op, d)) out.repeat(op.size[d], op.out_stride[d] * out_bytes);
  }
  out.check_scratchpad(chip);

  for (int i = 0; i < op.inputs; ++i) {
    if (op.in_type[i] == Type::index) continue;
    const int64_t bytes = element_bytes(op.in_type[i]);
    check_aligned(op.in[i], bytes);
    const Tile in = box(shape.in[i], op.in[i], bytes, std::span(op.in_stride).subspan(kDims * i),
                        kOrigin, op.size);
    if (op.in[i] >= arch::kAccumulatorBase) {
      in.check_accumulators(chip);
    } else {
      in.check_scratchpad(chip);
    }
  }
  return shape;
}

}  // namespace tilery::simulator
