#include <fmt/core.h>

#include <algorithm>
#include <cstring>
#include <map>

#include "cpu/operations.hpp"
#include "tilery/compiler/graph.hpp"

namespace tilery::cpu {
namespace {

/// Of a bool, an int32 or an int64 with no axes.
int64_t integer_in(const Tensor& scalar) {
  int64_t value = 0;
  std::memcpy(&value, scalar.data, dtype_bytes(scalar.dtype));
  return scalar.dtype == DType::int32 ? static_cast<int32_t>(value) : value;
}

Tensor row_of(Tensor rows, int64_t row) {
  if (rows.layout.elements() > 0) rows.data = rows.at(row * rows.layout.strides[0]);
  rows.layout.shape.erase(rows.layout.shape.begin());
  rows.layout.strides.erase(rows.layout.strides.begin());
  return rows;
}

NewTensor zero_rows(TensorType type, int64_t rows) {
  type.shape.insert(type.shape.begin(), rows);
  try {
    const NewTensor stack(type);
    std::fill_n(stack.bytes, type.bytes(), std::byte{});
    return stack;
  } catch (const std::bad_alloc&) {
    throw Error(fmt::format("the host has no memory for a loop's result, {}", to_string(type)));
  }
}

}  // namespace

std::vector<Tensor> loop(const ir::Loop& loop, std::span<const Tensor> operands,
                         const Iteration& iterate, ProgressPoll& poll) {
  const Graph& body = *loop.body;
  const std::vector<Graph::Output>& outputs = body.outputs();
  std::map<size_t, NewTensor> stacks;
  for (size_t i = 0; i < outputs.size(); ++i) {
    if (outputs[i].name == loop.flag) continue;
    stacks.emplace(i, zero_rows(body.type(outputs[i].value), loop.limit));
  }

  std::vector<Tensor> inputs(operands.begin(), operands.begin() + std::ssize(body.inputs()));
  int64_t count = loop.is_counted ? std::min(integer_in(operands.back()), loop.limit) : loop.limit;
  for (int64_t done = 0; done < count; ++done) {
    const int64_t row = loop.is_reversed ? loop.limit - 1 - done : done;
    for (size_t i = 0; i < inputs.size(); ++i) {
      if (operands[i].layout.shape.size() > body.type(body.inputs()[i]).shape.size()) {
        inputs[i] = row_of(operands[i], row);
      }
    }
    const std::vector<Tensor> made = iterate(inputs);
    for (size_t i = 0; i < outputs.size(); ++i) {
      if (stacks.contains(i)) {
        std::byte* const place = stacks.at(i).bytes + row * body.type(outputs[i].value).bytes();
        copy(made[i], place, Layout::dense(made[i].layout.shape), poll);
      } else if (integer_in(made[i]) == 0) {
        count = 0;
      }
    }
    for (size_t i = 0; i < body.updates().size(); ++i) {
      inputs[body.updates()[i].input] = made[outputs.size() + i];
    }
    poll.beat(kBlockSize);
  }

  std::vector<Tensor> results;
  for (const Graph::Update& update : body.updates()) results.push_back(inputs[update.input]);
  for (const auto& [output, stack] : stacks) results.push_back(stack.tensor);
  return results;
}

}  // namespace tilery::cpu
