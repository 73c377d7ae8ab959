#pragma once

#include <cstdint>
#include <optional>
#include <string_view>

namespace tilery::arch {

// name, code, bytes, meaning. Codes 10 to 15 are kept for 4-bit types.
// clang-format off
#define TILERY_ELEMENT_TYPES(X) \
  X(fp32,     0, 4, "IEEE 754 binary32") \
  X(bf16,     1, 2, "bfloat16") \
  X(fp16,     2, 2, "IEEE 754 binary16") \
  X(int32,    3, 4, "two's complement") \
  X(int16,    4, 2, "two's complement") \
  X(int8,     5, 1, "two's complement") \
  X(uint8,    6, 1, "unsigned; also holds booleans, as 0 or 1") \
  X(index,    7, 0, "vector inputs only: the int32 `address + sum(stride * i)`; reads no memory") \
  X(fp8,      8, 1, "E4M3: 4 bits of exponent and 3 of fraction, up to 448, with no infinity") \
  X(fp8_e5m2, 9, 1, "E5M2: the upper byte of a binary16")
// clang-format on

/// How an element lies in memory (little-endian). Unscoped, so that it converts to a field value.
struct Type {
  enum Code : uint8_t {
#define X(name, code, bytes, meaning) name = code,
    TILERY_ELEMENT_TYPES(X)
#undef X
  };
};
using ElementType = Type::Code;
inline constexpr int kElementTypeCount = 10;

/// 0 for `index` and for a code that names no type.
constexpr int64_t element_bytes(int64_t type) {
  constexpr int64_t kBytes[] = {
#define X(name, code, bytes, meaning) bytes,
      TILERY_ELEMENT_TYPES(X)
#undef X
  };
  return type >= 0 && type < kElementTypeCount ? kBytes[type] : 0;
}

constexpr bool is_fp8(int64_t type) { return type == Type::fp8 || type == Type::fp8_e5m2; }
constexpr bool is_float(int64_t type) {
  return type == Type::fp32 || type == Type::bf16 || type == Type::fp16 || is_fp8(type);
}

/// The word of `core.matrix.types` that lets the arrays multiply `type`.
constexpr int64_t matrix_family(int64_t type) { return is_fp8(type) ? int64_t{Type::fp8} : type; }

/// A float whose exponents are all normal in fp32, with subnormals. Codes are without the sign.
struct SmallFloat {
  int exponent_bits;
  int fraction_bits;
  uint32_t largest;   ///< of a finite value; the codes above it and `overflow` are NaN
  uint32_t overflow;  ///< what a larger value rounds to: the next code, infinity, or `largest`
  uint32_t nan;       ///< the one that is written

  [[nodiscard]] constexpr int sign_bit() const { return exponent_bits + fraction_bits; }
  /// Of a normal value.
  [[nodiscard]] constexpr int least_exponent() const { return 2 - (1 << (exponent_bits - 1)); }
};

/// Of fp16 or an fp8.
constexpr SmallFloat small_float(int64_t type) {
  if (type == Type::fp8) return {4, 3, 0x7e, 0x7e, 0x7f};
  if (type == Type::fp8_e5m2) return {5, 2, 0x7b, 0x7c, 0x7f};
  return {5, 10, 0x7bff, 0x7c00, 0x7e00};
}

std::string_view element_type_name(int64_t type);
std::optional<ElementType> find_element_type(std::string_view name);

}  // namespace tilery::arch
