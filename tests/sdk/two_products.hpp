#pragma once

#include "tilery/compiler/graph.hpp"

namespace tilery::test {

/// x[rows, 32] times w1[32, 48], from the module "first", times w2[48, 16], from "second".
inline Graph two_products(int64_t rows = 16) {
  Graph graph;
  const Value x = graph.input("x", {DType::fp32, {rows, 32}});
  const Value w1 = graph.weight("w1", {DType::fp32, {32, 48}});
  const Value w2 = graph.weight("w2", {DType::fp32, {48, 16}});
  graph.set_source("first");
  const Value hidden = graph.contract("mk,kn->mn", x, w1);
  graph.set_source("second");
  graph.output("y", graph.contract("mk,kn->mn", hidden, w2));
  return graph;
}

}  // namespace tilery::test
