#pragma once

#include <cstdint>
#include <optional>
#include <string_view>

namespace tilery::arch {

// name, code, bytes, meaning. Codes 8 to 15 are kept for 8-bit floats and 4-bit types.
#define TILERY_ELEMENT_TYPES(X)                              \
  X(fp32, 0, 4, "IEEE 754 binary32")                         \
  X(bf16, 1, 2, "bfloat16")                                  \
  X(fp16, 2, 2, "IEEE 754 binary16")                         \
  X(int32, 3, 4, "two's complement")                         \
  X(int16, 4, 2, "two's complement")                         \
  X(int8, 5, 1, "two's complement")                          \
  X(uint8, 6, 1, "unsigned; also holds booleans, as 0 or 1") \
  X(index, 7, 0, "vector inputs only: the int32 `address + sum(stride * i)`; reads no memory")

/// How an element lies in memory (little-endian). Unscoped, so that it converts to a field value.
struct Type {
  enum Code : uint8_t {
#define X(name, code, bytes, meaning) name = code,
    TILERY_ELEMENT_TYPES(X)
#undef X
  };
};
using ElementType = Type::Code;
inline constexpr int kElementTypeCount = 8;

/// 0 for `index` and for a code that names no type.
constexpr int64_t element_bytes(int64_t type) {
  constexpr int64_t kBytes[] = {
#define X(name, code, bytes, meaning) bytes,
      TILERY_ELEMENT_TYPES(X)
#undef X
  };
  return type >= 0 && type < kElementTypeCount ? kBytes[type] : 0;
}

constexpr bool is_float(int64_t type) {
  return type == Type::fp32 || type == Type::bf16 || type == Type::fp16;
}

std::string_view element_type_name(int64_t type);
std::optional<ElementType> find_element_type(std::string_view name);

}  // namespace tilery::arch
