#pragma once

#include <gmock/gmock.h>

#include <cstring>
#include <numeric>
#include <vector>

#include "cpu/cpu_program.hpp"

namespace tilery::cpu {

using Floats = std::vector<float>;
using Ints = std::vector<int32_t>;
using Longs = std::vector<int64_t>;
using Bytes = std::vector<uint8_t>;

/// Builds a graph from inputs that come with their values, and runs it up to any node.
class CpuTest : public testing::Test {
 protected:
  template <typename T>
  Value given(DType dtype, const Shape& shape, const std::vector<T>& values) {
    const TensorType type{dtype, shape};
    const auto bytes = std::as_bytes(std::span(values));
    EXPECT_EQ(type.bytes(), std::ssize(bytes));
    data_.emplace_back(bytes.begin(), bytes.end());
    return graph.input(std::to_string(data_.size()), type);
  }
  Value floats(const Floats& values) { return given(DType::fp32, {std::ssize(values)}, values); }
  Value ints(const Ints& values) { return given(DType::int32, {std::ssize(values)}, values); }
  Value longs(const Longs& values) { return given(DType::int64, {std::ssize(values)}, values); }

  /// fp32 holding 1, 2, 3 and so on.
  Value counting(const Shape& shape) {
    Floats values(TensorType{DType::fp32, shape}.elements());
    std::iota(values.begin(), values.end(), 1);
    return given(DType::fp32, shape, values);
  }

  template <typename T = float>
  std::vector<T> run(Value value, const Progress& progress = {}) {
    Graph copy = graph;
    copy.output("result", value);
    std::vector<const std::byte*> inputs;
    inputs.reserve(data_.size());
    for (const auto& bytes : data_) inputs.push_back(bytes.data());
    EXPECT_EQ(dtype_bytes(graph.type(value).dtype), sizeof(T));
    std::vector<T> result(graph.type(value).bytes() / sizeof(T));
    auto* const output = reinterpret_cast<std::byte*>(result.data());
    CpuProgram(std::move(copy)).run(inputs, {&output, 1}, progress, threads);
    return result;
  }

  Graph graph;
  int threads = 1;

 private:
  std::vector<std::vector<std::byte>> data_;
};

/// Every index of `shape`, in row-major order.
inline std::vector<Shape> indices_of(const Shape& shape) {
  std::vector<Shape> all(TensorType{DType::fp32, shape}.elements(), shape);
  for (int64_t element = 0; element < std::ssize(all); ++element) {
    int64_t rest = element;
    for (size_t axis = shape.size(); axis-- > 0; rest /= shape[axis]) {
      all[element][axis] = rest % shape[axis];
    }
  }
  return all;
}

}  // namespace tilery::cpu
