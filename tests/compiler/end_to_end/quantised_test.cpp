// Quantised graphs, written as front ends write them, against the CPU target.
#include <fmt/core.h>

#include <random>
#include <set>

#include "harness.hpp"
#include "seeds.hpp"

namespace tilery::test {
namespace {

const Chip::Settings kAllTypes = {{"core.matrix.types", "fp32, bf16, int8, fp8, fp4"}};

enum class Codes { int8, uint8, fp8, int4, packed_int4, fp4, packed_fp4 };
enum class Zero { none, constant, tensor };

struct Scheme {
  Codes codes = Codes::int8;
  int64_t rows = 0;   ///< that share a scale; 0 for all
  int64_t depth = 0;  ///< likewise
  Zero zero = Zero::none;
  bool has_offset = false;
};

/// Writes quantised tensors whose values, products and sums are exact in every type.
class Quantiser {
 public:
  Graph g;

  Value with(MapOp op, Value value, double number) {
    return g.map(op, {value, g.constant(number, g.type(value))});
  }
  Value tensor(bool is_weight, const TensorType& type) {
    const std::string name = fmt::format("t{}", g.inputs().size());
    return is_weight ? g.weight(name, type) : g.input(name, type);
  }

  /// The last two axes are its rows and its depth.
  Value dequantised(bool is_weight, const Shape& shape, Scheme scheme, DType dtype) {
    Value values = codes(is_weight, shape, scheme.codes);
    Shape blocks = shape;
    for (auto [axis, size] :
         {std::pair(shape.size() - 2, scheme.rows), {shape.size() - 1, scheme.depth}})
      blocks[axis] = size == 0 ? 1 : shape[axis] / size;
    const auto parameter = [&](DType own) { return tensor(is_weight, {own, blocks}); };
    if (scheme.zero == Zero::constant) values = with(MapOp::sub, values, 3);
    if (scheme.zero == Zero::tensor) {
      values =
          g.map(MapOp::sub, {values, repeated(g.cast(parameter(DType::int8), DType::fp32), shape)});
    }
    const bool is_fp4 = scheme.codes == Codes::fp4 || scheme.codes == Codes::packed_fp4;
    Value scales = !is_fp4              ? parameter(DType::fp32)
                   : scheme.depth == 16 ? g.cast(parameter(DType::fp8), DType::fp32)
                                        : powers(parameter(DType::uint8));
    values = g.map(MapOp::mul, {values, repeated(scales, shape)});
    if (scheme.has_offset)
      values = g.map(MapOp::add, {values, repeated(parameter(DType::fp32), shape)});
    return g.cast(values, dtype);
  }

  Value quantised(Value x, double scale, double zero, DType dtype) {
    const double low = dtype == DType::uint8 ? 0 : -128;
    const Value steps =
        with(MapOp::add, g.map(MapOp::round, {with(MapOp::mul, x, 1 / scale)}), zero);
    return g.cast(with(MapOp::min, with(MapOp::max, steps, low), low + 255), dtype);
  }
  Value restored(Value codes, double scale, double zero) {
    return with(MapOp::mul, with(MapOp::sub, g.cast(codes, DType::fp32), zero), scale);
  }

 private:
  Value codes(bool is_weight, const Shape& shape, Codes kind) {
    const bool is_packed = kind == Codes::packed_int4 || kind == Codes::packed_fp4;
    const DType dtype = kind == Codes::fp8                           ? DType::fp8
                        : kind == Codes::int8 || kind == Codes::int4 ? DType::int8
                                                                     : DType::uint8;
    Shape stored = shape;
    if (is_packed) stored.back() /= 2;
    Value value = tensor(is_weight, {dtype, stored});
    if (kind == Codes::int4) value = with(MapOp::min, with(MapOp::max, value, -8), 7);
    if (is_packed) {
      stored.push_back(1);
      value = g.reshape(value, stored);
      stored.back() = 2;
      const Value bytes = g.cast(g.broadcast(value, stored), DType::int32);
      const Value shifts = with(MapOp::mul, g.iota(std::ssize(shape), g.type(bytes)), 4);
      const Value halves = with(MapOp::bit_and, g.map(MapOp::shift_right, {bytes, shifts}), 15);
      value = g.reshape(g.cast(halves, DType::uint8), shape);
    }
    const bool is_fp4 = kind == Codes::fp4 || kind == Codes::packed_fp4;
    return is_fp4 ? g.map(MapOp::from_fp4, {value}) : g.cast(value, DType::fp32);
  }

  /// E8M0, of exponents near the middle.
  Value powers(Value any) {
    const Value exponents =
        g.cast(with(MapOp::add, with(MapOp::bit_and, any, 3), 125), DType::int32);
    const Value bits = with(MapOp::max, with(MapOp::shift_left, exponents, 23), 1 << 22);
    const Value power = g.bitcast(bits, DType::fp32);
    return g.map(MapOp::select,
                 {with(MapOp::eq, exponents, 255), g.constant(NAN, g.type(power)), power});
  }

  Value repeated(Value blocks, const Shape& shape) {
    Shape narrow;
    Shape wide;
    for (size_t axis = 0; axis < shape.size(); ++axis) {
      const int64_t count = g.type(blocks).shape[axis];
      narrow.insert(narrow.end(), {count, 1});
      wide.insert(wide.end(), {count, shape[axis] / count});
    }
    return g.reshape(g.broadcast(g.reshape(blocks, narrow), wide), shape);
  }
};

Graph linear(const Shape& sizes, std::optional<Scheme> of_x, Scheme of_w, DType dtype) {
  Quantiser q;
  const Shape rows = {sizes[0], sizes[1]};
  const Value x = of_x ? q.dequantised(false, rows, *of_x, dtype) : q.tensor(false, {dtype, rows});
  const Value w = q.dequantised(true, {sizes[2], sizes[1]}, of_w, dtype);
  const Value y = q.g.contract("mk,kn->mn", x, q.g.permute(w, {1, 0}));
  const Value bias = q.tensor(true, {DType::fp32, {sizes[2]}});
  q.g.output("y", q.g.map(MapOp::add, {y, q.g.broadcast(bias, {sizes[0], sizes[2]})}));
  return q.g;
}

std::set<std::string> product_types(const Report& report) {
  std::set<std::string> types;
  for (const auto& kernel : report.kernels) {
    if (!kernel.matrix_type.empty()) types.insert(kernel.matrix_type);
  }
  return types;
}

Scheme random_scheme(std::mt19937& random, int64_t rows) {
  Scheme scheme{static_cast<Codes>(random() % 7)};
  scheme.rows = std::array<int64_t, 3>{0, 1, rows % 2 == 0 ? 2 : 1}[random() % 3];
  scheme.depth = std::array<int64_t, 4>{0, 0, 16, 32}[random() % 4];
  if (scheme.codes < Codes::fp4 && scheme.codes != Codes::fp8)
    scheme.zero = static_cast<Zero>(random() % 3);
  scheme.has_offset = random() % 8 == 0;
  return scheme;
}

TEST(Quantised, RandomProductsAgreeWithTheCpu) {
  for (const uint32_t seed : many_seeds(60)) {
    SCOPED_TRACE(fmt::format("seed {}", seed));
    std::mt19937 random(seed);
    const auto size = [&](int most) {
      return static_cast<int64_t>(random() % 4 == 0 ? 1 : 1 + random() % most);
    };
    const Shape sizes = {size(20), 32 * size(4), size(40)};
    const Scheme of_w = random_scheme(random, sizes[2]);
    std::optional<Scheme> of_x;
    if (seed % 4 != 0) of_x = seed % 4 == 1 ? random_scheme(random, sizes[0]) : of_w;
    if (of_x && of_x->rows == 2) of_x->rows = 1;
    Chip chip = Chip::load("tiny").replace({{"core.count", std::to_string(size(4))},
                                            {"core.vector.lanes", seed % 5 < 2 ? "128" : "8"},
                                            {"core.scratchpad.size", "16 KiB"}});
    if (seed % 3 != 0) chip = chip.replace(kAllTypes);
    const bool is_bf16 = random() % 2 == 0;
    EXPECT_TRUE(agrees(linear(sizes, of_x, of_w, is_bf16 ? DType::bf16 : DType::fp32), chip,
                       is_bf16 ? 1e-2 : 1e-5));
  }
}

TEST(Quantised, RandomRaggedProductsAgreeWithTheCpu) {
  for (const uint32_t seed : many_seeds(24)) {
    SCOPED_TRACE(fmt::format("seed {}", seed));
    std::mt19937 random(seed);
    const int64_t rows = seed % 6 == 0 ? 1 : 12;
    const Scheme of_w = random_scheme(random, 20);
    Quantiser q;
    const Value x =
        seed % 2 == 0 ? q.tensor(false, {DType::fp32, {rows, 64}})
                      : q.dequantised(false, {rows, 64}, {of_w.codes, 1, of_w.depth}, DType::fp32);
    const Value w = q.g.permute(q.dequantised(true, {5, 20, 64}, of_w, DType::fp32), {0, 2, 1});
    const Value counts = q.g.map(MapOp::abs, {q.tensor(false, {DType::int32, {5}})});
    q.g.output("y", q.g.ragged_contract(x, w, q.g.scan(ReduceOp::sum, counts, 0)));
    const Chip chip = Chip::load("tiny").replace(kAllTypes);
    EXPECT_TRUE(
        agrees(q.g, seed % 5 < 2 ? chip.replace({{"core.vector.lanes", "128"}}) : chip, 1e-5));
  }
}

TEST(Quantised, TwoNarrowOperandsUseTheNarrowArrays) {
  const std::vector<std::pair<Scheme, std::string>> cases = {
      {{Codes::uint8, 1, 0, Zero::tensor}, "int8"},
      {{Codes::int4, 1}, "int8"},
      {{Codes::fp8, 1}, "fp8"},
      {{Codes::fp4, 1, 32}, "fp4"},
      {{Codes::packed_fp4, 1, 16}, "fp4"}};
  for (const auto& [scheme, type] : cases) {
    const Graph g = linear({256, 256, 256}, scheme, scheme, DType::fp32);
    EXPECT_EQ(product_types(estimate(g, Chip::load("edge").replace(kAllTypes))), std::set{type});
    const Chip wide = Chip::load("edge").replace({{"core.matrix.types", "fp32, bf16"}});
    if (scheme.zero == Zero::none) {
      EXPECT_EQ(product_types(estimate(g, wide)), std::set<std::string>{"bf16"});
    }
  }
}

TEST(Quantised, BlockScalesAreAppliedToEachBlocksSumsOnTheirWayOut) {
  const Chip chip = Chip::load("datacenter");
  const Scheme of_x{Codes::fp8, 1, 128};
  const Scheme of_w{Codes::fp8, 128, 128};
  EXPECT_TRUE(agrees(linear({130, 384, 256}, of_x, of_w, DType::bf16), chip));
  const Report report = estimate(linear({2048, 4096, 4096}, of_x, of_w, DType::bf16), chip);
  EXPECT_EQ(product_types(report), std::set<std::string>{"fp8"});
  EXPECT_EQ(report.flops(), 2LL * 2048 * 4096 * 4096);
  EXPECT_GT(static_cast<double>(report.flops()) / report.seconds(),
            1.2 * chip.spec().peak_flops(arch::Type::bf16));
}

TEST(Quantised, AValueThatSeveralLayersQuantiseAlikeIsQuantisedOnce) {
  const auto kernels = [](int layers) {
    Quantiser q;
    const Value x = q.tensor(false, {DType::fp32, {64, 64}});
    for (int layer = 0; layer < layers; ++layer) {
      const Value codes = q.quantised(x, 2, 5, DType::uint8);
      const Value w = q.dequantised(true, {64, 64}, {Codes::int8, 1}, DType::fp32);
      q.g.output(std::to_string(layer), q.g.contract("mk,nk->mn", q.restored(codes, 2, 5), w));
    }
    EXPECT_TRUE(agrees(q.g, Chip::load("edge")));
    return estimate(q.g, Chip::load("edge")).kernels.size();
  };
  EXPECT_EQ(kernels(3), kernels(1) + 2);
}

TEST(Quantised, TiesInfinitiesAndNanQuantiseAsOnTheCpu) {
  for (const DType dtype : {DType::uint8, DType::int8}) {
    for (const double zero : {0, 7, 100}) {
      Quantiser q;
      const TensorType type{DType::fp32, {40, 40}};
      const Value quotients = q.g.map(
          MapOp::div, {q.with(MapOp::mul, q.tensor(false, type), 63), q.tensor(false, type)});
      q.g.output("y", q.g.cast(q.quantised(quotients, 2, zero, dtype), DType::int32));
      EXPECT_TRUE(agrees(q.g, Chip::load("tiny")));
    }
  }
}

TEST(Quantised, WeightsCrossDramNarrowAndAtItsSpeed) {
  constexpr int64_t kSize = 4096;
  const std::vector<std::pair<Scheme, double>> cases = {
      {{Codes::fp8, 1}, 8},
      {{Codes::fp8, 128, 128}, 8},
      {{Codes::int4, 1, 128}, 4 + 32.0 / 128},
      {{Codes::packed_int4, 1, 128, Zero::tensor}, 4 + 40.0 / 128},
      {{Codes::packed_fp4, 1, 32}, 4 + 8.0 / 32},
      {{Codes::packed_fp4, 1, 16}, 4 + 8.0 / 16}};
  // The launch and the first tile's way in are a sixth of the time on `datacenter`.
  for (const auto& [preset, least] :
       {std::pair("edge", 0.75), {"server", 0.8}, {"datacenter", 0.65}}) {
    const Chip chip = streaming(preset);
    for (const auto& [scheme, bits] : cases) {
      const Report report = estimate(linear({1, kSize, 4 * kSize}, {}, scheme, DType::bf16), chip);
      const double bytes = bits / 8 * 4 * kSize * kSize;
      const double share = bytes / chip.spec().dram_bandwidth() / report.seconds();
      SCOPED_TRACE(fmt::format("{} bits on {}", bits, preset));
      EXPECT_NEAR(static_cast<double>(report.dram_bytes()) / bytes, 1, 0.03);
      EXPECT_GT(share, least);
      EXPECT_EQ(report.flops(), 2 * 4 * kSize * kSize);
    }
  }
}

/// Two padded convolutions with a pool between them and a residual, as PT2E leaves them.
Graph block(DType dtype, double zero, Zero of_weights) {
  Quantiser q;
  Graph& g = q.g;
  const auto passed = [&](Value x, double scale) {
    return q.restored(q.quantised(x, scale, zero, dtype), scale, zero);
  };
  const auto convolved = [&](Value x) {
    const Value w = q.dequantised(true, {16, 16 * 9}, {Codes::int8, 1, 0, of_weights}, DType::fp32);
    const Value y =
        g.contract("nchwuv,fcuv->nfhw", windows(g, x, 3, 1, 1), g.reshape(w, {16, 16, 3, 3}));
    const Value bias = g.reshape(q.tensor(true, {DType::fp32, {16}}), {16, 1, 1});
    return g.map(MapOp::add, {y, g.broadcast(bias, g.type(y).shape)});
  };
  Value x = passed(q.tensor(false, {DType::fp32, {2, 16, 12, 12}}), 2);
  x = passed(q.with(MapOp::max, convolved(x), 0), 4);
  x = passed(g.reduce(ReduceOp::max, windows(g, x, 3, 2, 1, -INFINITY), {4, 5}), 4);
  const Value sum = g.map(MapOp::add, {convolved(x), x});
  g.output("y", passed(q.with(MapOp::min, sum, 9000), 128));
  return g;
}

TEST(Quantised, ConvolutionsRequantiseExactlyInTheirEpilogues) {
  for (const DType dtype : {DType::uint8, DType::int8}) {
    for (const double zero : {0, 7, 100}) {
      const Graph g = block(dtype, zero, zero == 7 ? Zero::tensor : Zero::none);
      EXPECT_TRUE(agrees(g, Chip::load("edge")));
      EXPECT_TRUE(agrees(g, Chip::load("tiny").replace({{"core.matrix.types", "fp32, bf16"}})));
    }
  }
  const Report report = estimate(block(DType::uint8, 100, Zero::none), Chip::load("edge"));
  EXPECT_EQ(product_types(report), std::set<std::string>{"int8"});
  // The input, two convolutions, and the pool.
  EXPECT_EQ(report.kernels.size(), 4);
}

TEST(Quantised, PaddingIsZeroWhateverTheZeroPoint) {
  Quantiser q;
  const auto shifted = [&](bool is_weight, const Shape& shape) {
    const Value zero = q.g.cast(q.tensor(is_weight, {DType::uint8, {}}), DType::int32);
    const Value codes = q.g.cast(q.tensor(is_weight, {DType::uint8, shape}), DType::int32);
    return q.g.map(MapOp::sub, {codes, q.g.broadcast(zero, shape)});
  };
  const Value x = windows(q.g, shifted(false, {1, 5, 7, 7}), 3, 2, 1);
  q.g.output("y", q.g.contract("nchwuv,fcuv->nfhw", x, shifted(true, {6, 5, 3, 3})));
  EXPECT_TRUE(agrees(q.g, Chip::load("tiny")));
  EXPECT_EQ(product_types(estimate(q.g, Chip::load("tiny"))), std::set<std::string>{"int8"});
}

TEST(Quantised, ARowOfCodesIsNormalisedLikeAnyOther) {
  Quantiser q;
  const Shape shape = {9, 48};
  const auto of_rows = [&](ReduceOp op, Value value) {
    return q.g.view(q.g.reduce(op, value, {1}), shape, {{0, {1, 0}}});
  };
  const Value codes = q.restored(q.tensor(false, {DType::int8, shape}), 0.5, 1);
  const Value x = q.g.map(MapOp::add, {codes, q.tensor(false, {DType::fp32, shape})});
  const Value centred = q.g.map(MapOp::sub, {x, of_rows(ReduceOp::sum, x)});
  q.g.output("y", q.g.map(MapOp::sub, {centred, of_rows(ReduceOp::max, centred)}));
  EXPECT_TRUE(agrees(q.g, Chip::load("tiny")));
}

TEST(Quantised, WeightsOf16BitsCrossDramSoInAProductOf32) {
  Graph g;
  const Value w = g.cast(g.weight("w", {DType::bf16, {512, 512}}), DType::fp32);
  g.output("y", g.contract("mk,nk->mn", g.input("x", {DType::fp32, {4, 512}}), w));
  EXPECT_TRUE(agrees(g, Chip::load("edge")));
  EXPECT_LT(estimate(g, streaming("edge")).dram_bytes(), 512 * 512 * 5 / 2);
}

TEST(Quantised, AFloatsSumsDoNotWrapWhateverTheZeroPoints) {
  for (const bool is_tensor : {false, true}) {
    Quantiser q;
    const auto operand = [&](bool is_weight) {
      const Shape shape = {9, 4096};
      const Value codes = q.tensor(is_weight, {DType::int8, shape});
      if (!is_tensor) return q.restored(codes, 0.5, -900);
      const Value zero = q.with(MapOp::add, q.tensor(is_weight, {DType::int32, {}}), 100'000);
      const Value zeros = q.g.broadcast(q.g.cast(zero, DType::fp32), shape);
      return q.g.map(MapOp::sub, {q.g.cast(codes, DType::fp32), zeros});
    };
    const Value x = operand(false);
    q.g.output("y", q.g.contract("mk,nk->mn", x, operand(true)));
    EXPECT_TRUE(agrees(q.g, Chip::load("edge"), 1e-5));
  }
}

TEST(Quantised, ScalesThatOnlyTogetherFitFp16StayTogether) {
  Quantiser q;
  const Value large = q.dequantised(true, {8, 64}, {Codes::int8, 1, 32}, DType::fp32);
  const Value w = q.with(MapOp::mul, large, 0x1p-20);
  const Value scales = q.with(MapOp::mul, q.tensor(true, {DType::fp32, {8, 2, 1}}), 0x1p20);
  const Value spread = q.g.reshape(q.g.broadcast(scales, {8, 2, 32}), {8, 64});
  const Value x = q.tensor(false, {DType::fp16, {20, 64}});
  q.g.output("y",
             q.g.contract("mk,nk->mn", x, q.g.cast(q.g.map(MapOp::mul, {w, spread}), DType::fp16)));
  EXPECT_TRUE(agrees(q.g, Chip::load("edge")));
}

TEST(Quantised, WhatIsOnlyPickedKeepsItsRounding) {
  Quantiser q;
  const auto rounded = [&](bool is_weight, const Shape& shape) {
    const Value values = q.restored(q.tensor(is_weight, {DType::int8, shape}), 0.32, 1);
    return q.g.cast(q.g.cast(values, DType::bf16), DType::fp32);
  };
  const Value rows = q.g.map(MapOp::abs, {q.tensor(false, {DType::int32, {5}})});
  q.g.output("rows", q.g.gather(rounded(true, {6, 8}), rows));
  const Value pooled = windows(q.g, rounded(false, {1, 2, 4, 4}), 2, 2, 0);
  q.g.output("pooled", q.g.reduce(ReduceOp::max, pooled, {4, 5}));
  EXPECT_TRUE(agrees(q.g, Chip::load("tiny"), 1e-6));
}

TEST(Quantised, ALoopReadsItsWeightsNarrow) {
  constexpr int64_t kSize = 256;
  constexpr int64_t kSteps = 3;
  for (const auto& [scheme, bits] :
       {std::pair(Scheme{Codes::int8, 1}, 8), {Scheme{Codes::packed_int4, 1, 128}, 4}}) {
    Graph step;
    const Value x = step.input("x", {DType::fp32, {2, kSize}});
    step.output("y", step.contract("mk,nk->mn", x, step.input("w", {DType::fp32, {kSize, kSize}})));
    Quantiser q;
    const Value w = q.dequantised(true, {kSize, kSize}, scheme, DType::fp32);
    const Value rows = q.tensor(false, {DType::fp32, {kSteps, 2, kSize}});
    q.g.output("y", q.g.loop(step, {rows, w}, {.limit = kSteps})[0]);
    EXPECT_TRUE(agrees(q.g, Chip::load("tiny")));
    EXPECT_LT(estimate(q.g, Chip::load("tiny")).dram_bytes(),
              kSteps * kSize * kSize * (bits + 2) / 8);
  }
}

TEST(Quantised, ALookUpWidensOnlyItsRows) {
  for (const Scheme& scheme :
       {Scheme{Codes::uint8, 0, 0, Zero::constant}, Scheme{Codes::packed_int4, 1, 32, Zero::tensor},
        Scheme{Codes::packed_fp4, 1, 32}}) {
    Quantiser q;
    const Value table = q.dequantised(true, {2000, 64}, scheme, DType::fp32);
    q.g.output("y",
               q.g.gather(table, q.g.map(MapOp::abs, {q.tensor(false, {DType::int32, {2, 3}})})));
    EXPECT_TRUE(agrees(q.g, Chip::load("tiny")));
    EXPECT_LT(compile(q.g, Chip::load("tiny")).prepared_bytes, 2000 * 64);
  }
}

TEST(Quantised, ChipsShareQuantisedWeights) {
  for (const Scheme& scheme :
       {Scheme{Codes::fp8, 128, 128}, Scheme{Codes::packed_int4, 1, 32, Zero::tensor}}) {
    const Graph g = linear({4, 256, 2048}, {}, scheme, DType::fp32);
    EXPECT_TRUE(agrees(g, Chip::load("server"), 1e-5, {}, 2));
    EXPECT_LT(estimate(g, streaming("server"), 2).dram_bytes(), 256 * 2048 * 5 / 4);
  }
}

}  // namespace
}  // namespace tilery::test
