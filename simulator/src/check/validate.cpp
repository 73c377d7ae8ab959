#include "check/validate.hpp"

#include <algorithm>

#include "check/fault.hpp"

namespace tilery::simulator {
namespace {

using arch::ChipSpec;
using arch::element_bytes;
using arch::FaultCode;
using arch::kDims;
using arch::Type;

/// `field` is a member of `op`.
template <class Op>
void require(bool holds, const Op& op, const int64_t& field) {
  if (holds) return;
  const auto offset = reinterpret_cast<const char*>(&field) - reinterpret_cast<const char*>(&op);
  throw Fault{FaultCode::bad_operand, offset / static_cast<int64_t>(sizeof(int64_t))};
}

/// The product of some fields of `op`. Blames the one that takes it past `kMostPoints`.
template <class Op>
int64_t product(const Op& op, std::initializer_list<const int64_t*> fields) {
  if (std::ranges::any_of(fields, [](const int64_t* field) { return *field == 0; })) return 0;
  int64_t total = 1;
  for (const int64_t* field : fields) {
    require(!__builtin_mul_overflow(total, *field, &total) && total <= kMostPoints, op, *field);
  }
  return total;
}

template <class Op>
int64_t count_points(const Op& op) {
  return product(op, {&op.size[0], &op.size[1], &op.size[2], &op.size[3], &op.size[4]});
}

/// The fault names the footprint's first byte if that is outside, otherwise its last.
void check_within(const Footprint& footprint, int64_t base, int64_t size, FaultCode code) {
  if (footprint.empty()) return;
  if (footprint.begin() < base || footprint.begin() >= base + size) {
    throw Fault{code, footprint.begin()};
  }
  if (footprint.end() > base + size) throw Fault{code, footprint.end() - 1};
}

void check_scratchpad(const ChipSpec& chip, const Footprint& footprint) {
  check_within(footprint, arch::kScratchpadBase, chip.core.scratchpad.size,
               FaultCode::local_bounds);
}

void check_accumulators(const ChipSpec& chip, const Footprint& footprint) {
  check_within(footprint, arch::kAccumulatorBase, chip.core.accumulators.size,
               FaultCode::local_bounds);
}

/// A run of `count` elements.
Footprint elements_at(int64_t address, int64_t bytes, int64_t count = 1) {
  check_aligned(address, bytes);
  return {address, bytes * count};
}

/// Far outside every memory if the true value is.
int64_t clip_address(__int128_t address) {
  constexpr __int128_t kFar = int64_t{1} << 60;
  return static_cast<int64_t>(std::clamp(address, -kFar, kFar));
}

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
Footprint box(int64_t address, int64_t bytes, std::span<const int64_t> strides,
              std::span<const int64_t> first, std::span<const int64_t> last, int rank = kDims) {
  check_aligned(address, bytes);
  __int128_t corner = address;
  for (int d = 0; d < rank; ++d) corner += __int128_t{first[d]} * strides[d] * bytes;
  Footprint footprint(clip_address(corner), bytes);
  for (int d = 0; d < rank; ++d) footprint.repeat(last[d] - first[d], strides[d] * bytes);
  return footprint;
}

constexpr std::array<int64_t, kDims> kOrigin{};

/// Whether every point reads this input just where its own result goes.
bool is_in_place(const arch::Vector& op, int input) {
  if (op.in[input] != op.out) return false;
  if (element_bytes(op.in_type[input]) != element_bytes(op.out_type)) return false;
  for (int d = 0; d < kDims; ++d) {
    const int64_t out_stride = is_reduced(op, d) ? 0 : op.out_stride[d];
    if (op.size[d] > 1 && op.in_stride[kDims * input + d] != out_stride) return false;
  }
  return true;
}

void validate_output(const ChipSpec& chip, const arch::Vector& op, VectorShape& shape) {
  const int64_t bytes = element_bytes(op.out_type);
  std::array<Footprint::Dimension, kDims> dimensions{};
  shape.out = elements_at(op.out, bytes);
  shape.results = 1;
  int64_t reduced = 1;
  for (int d = 0; d < kDims; ++d) {
    if (is_reduced(op, d)) {
      reduced *= op.size[d];
      require(reduced <= kLongestReduction, op, op.size[d]);
    } else {
      dimensions[d] = {op.out_stride[d] * bytes, op.size[d]};
      shape.out.repeat(op.size[d], op.out_stride[d] * bytes);
      shape.results *= op.size[d];
    }
  }
  check_scratchpad(chip, shape.out);
  require(!overlaps_itself(bytes, dimensions), op, op.out_stride[0]);
}

}  // namespace

void check_aligned(int64_t address, int64_t bytes) {
  if ((address & (bytes - 1)) != 0) throw Fault{FaultCode::misaligned, address};
}

void check_global(const ChipSpec& chip, const Footprint& footprint) {
  if (footprint.begin() >= arch::kSharedSramBase) {
    check_within(footprint, arch::kSharedSramBase, chip.shared_sram.size, FaultCode::global_bounds);
  } else {
    check_within(footprint, arch::kDramBase, chip.dram.capacity, FaultCode::global_bounds);
  }
}

void validate(const arch::Scalar& op) { require(op.op <= arch::ScalarOp::shift_right, op, op.op); }

void validate(const ChipSpec& chip, const arch::Sync& op) {
  require(op.scope <= arch::Scope::all, op, op.scope);
  require(op.scope != arch::Scope::one || op.core < chip.core.count, op, op.core);
  require(op.chip == 0, op, op.chip);
}

Footprint validate(const ChipSpec& chip, const arch::Read& op) {
  require(op.bytes == 4 || op.bytes == 8, op, op.bytes);
  const Footprint footprint = elements_at(op.address, op.bytes);
  check_global(chip, footprint);
  return footprint;
}

CopyShape validate(const ChipSpec& chip, const arch::Copy& op, bool is_store) {
  const int64_t bytes = element_bytes(op.type);
  require(bytes > 0, op, op.type);
  require(op.add == 0 || (is_store && (op.type == Type::fp32 || op.type == Type::int32)), op,
          op.add);
  CopyShape shape{.elements = count_points(op)};
  if (shape.elements == 0) return shape;

  const bool any_inside = clip_to_inside(op, shape);
  // A load fills the outside elements; a store does not even read them.
  shape.local = is_store ? box(op.local, bytes, op.local_stride, shape.first, shape.last)
                         : box(op.local, bytes, op.local_stride, kOrigin, op.size);
  check_scratchpad(chip, shape.local);
  if (!any_inside) return shape;

  const int rank = op.indexed != 0 ? kDims - 1 : kDims;
  shape.global = box(op.global, bytes, op.global_stride, shape.first, shape.last, rank);
  if (op.indexed == 0) {
    check_global(chip, shape.global);
  } else {
    shape.indices = elements_at(op.indices + 4 * shape.first[4], 4, shape.last[4] - shape.first[4]);
    check_scratchpad(chip, shape.indices);
    require(is_store || !shape.indices.overlap(shape.local), op, op.indices);
  }
  return shape;
}

Footprint validate_index(const ChipSpec& chip, const arch::Copy& op, const CopyShape& shape,
                         int64_t index) {
  if (index < 0 || index >= op.index_limit) throw Fault{FaultCode::index_bounds, index};
  Footprint selected = shape.global;
  selected.shift(clip_address(__int128_t{index} * op.global_stride[4] * element_bytes(op.type)));
  check_global(chip, selected);
  return selected;
}

MatmulShape validate(const ChipSpec& chip, const arch::Matmul& op) {
  require(chip.has_matrix_type(op.type), op, op.type);
  require(op.a_k_stride[0] == 1, op, op.a_k_stride[0]);
  MatmulShape shape{.macs = product(op, {&op.n, &op.m[0], &op.m[1], &op.m[2], &op.k[0], &op.k[1],
                                         &op.k[2], &op.batch})};
  if (shape.macs == 0) return shape;

  const int64_t bytes = element_bytes(op.type);
  shape.a = elements_at(op.a, bytes);
  shape.b = elements_at(op.b, bytes, op.n);
  shape.out = elements_at(op.out, 4, op.n);
  std::array<Footprint::Dimension, arch::kMatmulDims + 1> rows{};
  for (int d = 0; d < arch::kMatmulDims; ++d) {
    shape.a.repeat(op.k[d], op.a_k_stride[d] * bytes).repeat(op.m[d], op.a_m_stride[d] * bytes);
    shape.b.repeat(op.k[d], op.b_k_stride[d] * bytes);
    rows[d] = {op.out_m_stride[d] * 4, op.m[d]};
  }
  shape.a.repeat(op.batch, op.a_batch_stride * bytes);
  shape.b.repeat(op.batch, op.b_batch_stride * bytes);
  rows.back() = {op.out_batch_stride * 4, op.batch};
  for (const auto& [stride, count] : rows) shape.out.repeat(count, stride);

  check_scratchpad(chip, shape.a);
  check_scratchpad(chip, shape.b);
  check_accumulators(chip, shape.out);
  if (overlaps_itself(4 * op.n, rows)) {
    const bool in_one_product = overlaps_itself(4 * op.n, std::span(rows).first(arch::kMatmulDims));
    require(false, op, in_one_product ? op.out_m_stride[0] : op.out_batch_stride);
  }
  return shape;
}

bool is_reduced(const arch::Vector& op, int dimension) {
  if (op.reduce == arch::Reduction::none) return false;
  return dimension == 0 ? op.across != 0 : dimension >= 2 && dimension < 2 + op.depth;
}

VectorShape validate(const ChipSpec& chip, const arch::Vector& op) {
  require((chip.core.vector.lanes >> op.fold) > 0, op, op.fold);
  require(element_bytes(op.out_type) > 0, op, op.out_type);
  require(op.inputs <= arch::kVectorInputs, op, op.inputs);
  for (int i = 0; i < op.inputs; ++i) {
    require(op.in_type[i] < arch::kElementTypeCount, op, op.in_type[i]);
  }
  VectorShape shape{.points = count_points(op)};
  if (shape.points == 0) return shape;

  validate_output(chip, op, shape);
  for (int i = 0; i < op.inputs; ++i) {
    if (op.in_type[i] == Type::index) continue;
    shape.in[i] = box(op.in[i], element_bytes(op.in_type[i]),
                      std::span(op.in_stride).subspan(kDims * i), kOrigin, op.size);
    if (op.in[i] >= arch::kAccumulatorBase) {
      check_accumulators(chip, shape.in[i]);
    } else {
      check_scratchpad(chip, shape.in[i]);
      require(is_in_place(op, i) || !shape.in[i].overlap(shape.out), op, op.in[i]);
    }
  }
  return shape;
}

}  // namespace tilery::simulator
