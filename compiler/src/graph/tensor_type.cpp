#include "tilery/compiler/tensor_type.hpp"

#include <fmt/core.h>

#include <array>

#include "graph/spelling.hpp"
#include "tilery/arch/error.hpp"

namespace tilery {
namespace {

struct DTypeFacts {
  std::string_view name;
  int64_t host_bytes;
  arch::ElementType on_chip;
};

// In the order of `DType`.
constexpr std::array<DTypeFacts, 11> kDTypes = {{
    {"fp32", 4, arch::Type::fp32},
    {"bf16", 2, arch::Type::bf16},
    {"fp16", 2, arch::Type::fp16},
    {"int64", 8, arch::Type::int32},
    {"int32", 4, arch::Type::int32},
    {"int16", 2, arch::Type::int16},
    {"int8", 1, arch::Type::int8},
    {"uint8", 1, arch::Type::uint8},
    {"bool", 1, arch::Type::uint8},
    {"fp8", 1, arch::Type::fp8},
    {"fp8_e5m2", 1, arch::Type::fp8_e5m2},
}};

const DTypeFacts& facts(DType dtype) {
  const auto code = static_cast<size_t>(dtype);
  if (code >= kDTypes.size()) throw Error(fmt::format("{} is not the code of a DType", code));
  return kDTypes[code];
}

}  // namespace

int64_t TensorType::elements() const {
  int64_t count = 1;
  bool empty = false;
  for (const int64_t size : shape) {
    if (size < 0) throw Error(fmt::format("{} has a negative size", to_string(*this)));
    // An empty tensor's other sizes are bounded too, since its strides are their products.
    int64_t product = 0;
    if (__builtin_mul_overflow(count, size, &product) || product > kMaxElements) {
      throw Error(fmt::format("{} is too large: its sizes may multiply to at most 2^{}",
                              to_string(*this), kMaxElementsLog2));
    }
    empty = empty || size == 0;
    if (size > 0) count = product;
  }
  return empty ? 0 : count;
}

int64_t TensorType::bytes() const { return elements() * dtype_bytes(dtype); }

std::string_view to_string(DType dtype) { return facts(dtype).name; }

std::string to_string(const TensorType& type) {
  return std::string(to_string(type.dtype)) + ir::spell_list(type.shape);
}

DType parse_dtype(std::string_view name) {
  for (size_t code = 0; code < kDTypes.size(); ++code) {
    if (kDTypes[code].name == name) return static_cast<DType>(code);
  }
  std::string known;
  for (const DTypeFacts& each : kDTypes)
    known += fmt::format("{}{}", known.empty() ? "" : ", ", each.name);
  throw Error(fmt::format("unknown element type {}; the types are {}", ir::quote(name), known));
}

int64_t dtype_bytes(DType dtype) { return facts(dtype).host_bytes; }

namespace compiler {

arch::ElementType chip_type(DType dtype) { return facts(dtype).on_chip; }

arch::ElementType fp4_type(DType scales) {
  return scales == DType::fp8 ? arch::Type::nvfp4 : arch::Type::fp4;
}

int64_t chip_bytes(const TensorType& type) {
  return type.elements() * arch::element_bytes(chip_type(type.dtype));
}

}  // namespace compiler
}  // namespace tilery
