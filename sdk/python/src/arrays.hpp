// Tensors cross as flat arrays of bytes, which are not copied.
#pragma once

#include <nanobind/ndarray.h>

#include <span>

#include "bindings.hpp"

namespace tilery::python {

template <class Byte>
using ByteArray = nb::ndarray<Byte, nb::ndim<1>, nb::c_contig, nb::device::cpu>;
using Source = ByteArray<const uint8_t>;
using Destination = ByteArray<uint8_t>;

inline std::span<const std::byte> span_of(const Source& bytes) {
  return std::as_bytes(std::span(bytes.data(), bytes.size()));
}

inline std::span<std::byte> span_of(const Destination& bytes) {
  return std::as_writable_bytes(std::span(bytes.data(), bytes.size()));
}

template <class Array>
auto spans_of(const std::vector<Array>& arrays) {
  std::vector<decltype(span_of(arrays.front()))> spans;
  spans.reserve(arrays.size());
  for (const Array& array : arrays) spans.push_back(span_of(array));
  return spans;
}

}  // namespace tilery::python
