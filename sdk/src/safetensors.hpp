// The safetensors format: a 64-bit length, that much JSON, then the tensors' bytes.
#pragma once

#include <cstddef>
#include <map>
#include <memory>
#include <span>
#include <string>

#include "tilery/compiler/tensor_type.hpp"

namespace tilery::safetensors {

struct Tensor {
  TensorType type;
  std::span<const std::byte> data;    ///< at any alignment
  std::shared_ptr<const void> owner;  ///< of `data`, if it needs one
};
using Tensors = std::map<std::string, Tensor>;

/// The tensors point into `bytes`, and own them. Throws `Error` for anything malformed, and for a
/// type that Tilery lacks.
Tensors parse(std::string bytes);
Tensors load(const std::string& path);

std::string serialize(const Tensors& tensors);
void save(const std::string& path, const Tensors& tensors);

}  // namespace tilery::safetensors
