// Small models with the structure that parallelism looks for.
#pragma once

#include <cstdint>

#include "tilery/tilery.hpp"

namespace tilery::test {

/// Two products with a map between them, which need one all-reduce of `rows * width` sums.
Graph two_layers(int64_t rows, int64_t width, int64_t hidden, DType dtype = DType::fp32);

struct DecoderSizes {
  int64_t layers = 2;
  int64_t batch = 2;
  int64_t tokens = 1;  ///< of each sequence
  int64_t context = 8;
  int64_t width = 32;
  int64_t key_heads = 2;
  int64_t queries = 2;  ///< of each key head
  int64_t head = 32;
  int64_t hidden = 64;
  int64_t experts = 0;  ///< of which a token takes two, by an input of their own
  DType dtype = DType::fp32;
};

/// Layers of grouped-query attention over a cache that they update, and then a perceptron or
/// experts. Layer 0 has the inputs "query 0", "keys 0", "up 0" and so on.
Graph decoder_graph(const DecoderSizes& sizes);

}  // namespace tilery::test
