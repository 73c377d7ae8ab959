#include <algorithm>
#include <cstring>

#include "cpu/operations.hpp"

namespace tilery::cpu {

Tensor ragged_contract(const Tensor& rows, const Tensor& matrices, const Tensor& ends,
                       const TensorType& type, ThreadPool& thread_pool, ProgressPoll& poll) {
  if (type.elements() == 0 || matrices.layout.elements() == 0) return constant(0, type);
  const NewTensor result = dense_copy(constant(0, type), poll);
  const int64_t row_bytes = type.shape[1] * dtype_bytes(type.dtype);
  int64_t first = 0;
  for (int64_t group = 0; group < ends.layout.shape[0]; ++group) {
    int32_t end = 0;
    std::memcpy(&end, ends.at(group * ends.layout.strides[0]), sizeof end);
    const int64_t count = std::min<int64_t>(end, type.shape[0]) - first;
    if (count <= 0) continue;
    Tensor own = rows;
    own.layout.shape[0] = count;
    own.data = rows.at(first * rows.layout.strides[0]);
    const Tensor matrix{matrices.dtype, matrices.layout.select({1, 2}),
                        matrices.at(group * matrices.layout.strides[0])};
    const TensorType part{type.dtype, {count, type.shape[1]}};
    copy(contract({"mk", "kn", "mn"}, own, matrix, part, thread_pool, poll),
         result.bytes + first * row_bytes, Layout::dense(part.shape), poll);
    first += count;
  }
  return result.tensor;
}

}  // namespace tilery::cpu
