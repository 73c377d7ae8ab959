#include <cmath>
#include <limits>

#include "fails_with.hpp"
#include "tilery/compiler/graph.hpp"

namespace tilery {
namespace {

using enum DType;

constexpr int64_t kHuge = std::numeric_limits<int64_t>::max();

TEST(TensorTypeTest, CountsElementsAndBytes) {
  EXPECT_EQ((TensorType{fp32, {}}.bytes()), 4);
  EXPECT_EQ((TensorType{bf16, {2, 3}}.bytes()), 12);
  EXPECT_EQ((TensorType{int8, {2, 0, 3}}.elements()), 0);
  EXPECT_EQ((TensorType{int64, {5}}.bytes()), 40);
  EXPECT_EQ(compiler::chip_bytes({int64, {5}}), 20);
  EXPECT_EQ(compiler::chip_type(boolean), arch::Type::uint8);
}

TEST(TensorTypeTest, NamesRoundTrip) {
  for (const DType dtype :
       {fp32, bf16, fp16, int64, int32, int16, int8, uint8, boolean, fp8, fp8_e5m2}) {
    EXPECT_EQ(parse_dtype(to_string(dtype)), dtype);
  }
  EXPECT_EQ(to_string(TensorType{boolean, {2, 3}}), "bool[2, 3]");
  EXPECT_FAILS(parse_dtype("fp64"), "\"fp64\"; the types are fp32, bf16");
}

class BuilderTest : public testing::Test {
 protected:
  Value any(DType dtype, const Shape& shape) { return graph.constant(0, {dtype, shape}); }
  std::string type(Value value) const { return to_string(graph.type(value)); }

  Graph graph;
  Value x = graph.input("x", {fp32, {2, 3}});
};

TEST_F(BuilderTest, InfersTypes) {
  EXPECT_EQ(type(graph.permute(any(int8, {2, 3, 4}), {2, 0, 1})), "int8[4, 2, 3]");
  EXPECT_EQ(type(graph.broadcast(any(fp16, {3, 1}), {2, 3, 0})), "fp16[2, 3, 0]");
  EXPECT_EQ(type(graph.reshape(x, {1, 6})), "fp32[1, 6]");
  EXPECT_EQ(type(graph.map(MapOp::lt, {x, x})), "bool[2, 3]");
  EXPECT_EQ(type(graph.map(MapOp::select, {any(boolean, {2, 3}), x, x})), "fp32[2, 3]");
  EXPECT_EQ(type(graph.cast(x, uint8)), "uint8[2, 3]");
  EXPECT_EQ(type(graph.bitcast(x, int32)), "int32[2, 3]");
  EXPECT_EQ(type(graph.reduce(ReduceOp::max, any(bf16, {2, 3, 4, 5}), {3, 0})), "bf16[3, 4]");
  EXPECT_EQ(type(graph.reduce(ReduceOp::sum, any(int8, {0}), {0})), "int8[]");
  EXPECT_EQ(type(graph.gather(x, any(int64, {4, 5}))), "fp32[4, 5, 3]");
  EXPECT_EQ(type(graph.scan(ReduceOp::min, x, 1)), "fp32[2, 3]");
  EXPECT_EQ(type(graph.concatenate({x, any(fp32, {2, 0}), x}, 1)), "fp32[2, 6]");
}

TEST_F(BuilderTest, ContractionsWiden) {
  const auto product = [&](DType dtype) {
    return type(graph.contract("bmk,bnk->nbm", any(dtype, {2, 3, 4}), any(dtype, {2, 5, 4})));
  };
  EXPECT_EQ(product(bf16), "fp32[5, 2, 3]");
  EXPECT_EQ(product(int8), "int32[5, 2, 3]");
  EXPECT_EQ(product(int64), "int64[5, 2, 3]");
}

TEST_F(BuilderTest, KeepsArgumentsInOrderAndSources) {
  graph.set_source("layer.0");
  const Value w = graph.weight("w", {fp32, {}});
  EXPECT_THAT(graph.inputs(), testing::ElementsAre(x, w));
  EXPECT_EQ(graph.nodes()[x.id].source, "");
  EXPECT_EQ(graph.nodes()[w.id].source, "layer.0");
}

TEST_F(BuilderTest, AFailureChangesNothing) {
  graph.output("y", x);
  const std::string before = graph.to_text();
  EXPECT_FAILS(graph.weight("x", {}), "weight: another input or weight is already named \"x\"");
  EXPECT_FAILS(graph.input("", {}), "the name is empty");
  EXPECT_FAILS(graph.input("z", {fp32, {-1}}), "fp32[-1] has a negative size");
  EXPECT_FAILS(graph.output("y", x), "already named \"y\"");
  EXPECT_FAILS(graph.output("z", {7}), "%7 is not a value of this graph");
  EXPECT_FAILS(graph.map(MapOp::neg, {Value{}}), "neg: the operand %-1 is not a value");
  EXPECT_EQ(graph.to_text(), before);
  graph.output("z", graph.input("z", {}));
}

TEST_F(BuilderTest, BoundsSizes) {
  EXPECT_EQ(graph.type(any(int64, {1 << 24, 1 << 24})).bytes(), int64_t{1} << 51);
  EXPECT_FAILS(any(int8, {1 << 24, (1 << 24) + 1}), "too large");
  EXPECT_FAILS(any(int8, {0, kHuge, kHuge}), "too large");
  EXPECT_FAILS(any(int8, Shape(13, 1)), "at most 12 axes, but got 13");
  EXPECT_FAILS(graph.reshape(x, {kHuge, kHuge, 6}), "too large");
  const Value most = any(int8, {TensorType::kMaxElements});
  EXPECT_FAILS(graph.concatenate(std::vector(40000, most), 0), "too large");
  EXPECT_FAILS(graph.contract("a,b->ab", most, most), "2^56 multiply-adds");
  const Value deep = any(int32, Shape(12, 1));
  EXPECT_FAILS(graph.gather(deep, deep), "at most 12 axes, but got 23");
}

TEST_F(BuilderTest, RejectsUnknownCodes) {
  EXPECT_FAILS(graph.cast(x, static_cast<DType>(99)), "99 is not the code of a DType");
  EXPECT_FAILS(graph.map(static_cast<MapOp>(99), {x}), "99 is not the code of a MapOp");
  EXPECT_FAILS(graph.scan(static_cast<ReduceOp>(9), x, 0), "9 is not the code of a ReduceOp");
}

TEST_F(BuilderTest, ChecksViews) {
  EXPECT_FAILS(graph.view(x, {2}, {{0, {1}}}), "each of the 2 axes of fp32[2, 3], but got 1");
  EXPECT_FAILS(graph.view(x, {2}, {{0, {1}}, {0, {}}}), "index 1 needs a step for each");
  EXPECT_FAILS(graph.view(x, {1}, {{0, {kHuge}}, {0, {0}}}), "reaches more than 2^56");
  EXPECT_FAILS(graph.view(x, {}, {{0, {}}, {-kHuge - 1, {}}}), "(-9223372036854775808) reaches");
  EXPECT_FAILS(graph.view(x, {}, {{int64_t{1} << 55, {}}, {0, {}}}), "reaches");
  EXPECT_FAILS(graph.view(any(int8, {}), {}, {}, -INFINITY), "the fill -inf does not fit int8");
  EXPECT_FAILS(graph.permute(x, {0, 0}), "each axis of fp32[2, 3] once, but got [0, 0]");
  EXPECT_FAILS(graph.permute(x, {0}), "but got [0]");
  EXPECT_FAILS(graph.broadcast(x, {3}), "cannot repeat fp32[2, 3] to [3]");
  EXPECT_FAILS(graph.broadcast(x, {4, 3}), "cannot repeat");
  EXPECT_FAILS(graph.reshape(x, {5}), "has 6 elements, but the shape [5] has 5");
}

TEST_F(BuilderTest, IntegerConstantsMustBeExact) {
  EXPECT_EQ(type(graph.constant(-128, {int8, {}})), "int8[]");
  EXPECT_EQ(type(graph.constant(-0x1p63, {int64, {}})), "int64[]");
  EXPECT_EQ(type(graph.constant(1e300, {fp16, {}})), "fp16[]");
  EXPECT_FAILS(graph.constant(128, {int8, {}}), "whole numbers from -128 to 127");
  EXPECT_FAILS(graph.constant(-1, {uint8, {}}), "from 0 to 255");
  EXPECT_FAILS(graph.constant(2, {boolean, {}}), "from 0 to 1");
  EXPECT_FAILS(graph.constant(0.5, {int32, {}}), "0.5 does not fit int32");
  EXPECT_FAILS(graph.constant(NAN, {int32, {}}), "nan does not fit");
  EXPECT_FAILS(graph.constant(0x1p63, {int64, {}}), "to 9223372036854775807");
  EXPECT_FAILS(graph.iota(0, {fp32, {2}}), "int32 or int64, not fp32");
  EXPECT_FAILS(graph.iota(0, {int32, {}}), "int32[] has no axes");
  EXPECT_FAILS(graph.iota(0, {int32, {(int64_t{1} << 31) + 1}}), "2147483648 does not fit");
}

TEST_F(BuilderTest, ChecksMaps) {
  const Value flags = any(boolean, {2, 3});
  EXPECT_FAILS(graph.map(MapOp::add, {x}), "add: takes 2 operands, but got 1");
  EXPECT_FAILS(graph.map(MapOp::add, {x, any(fp32, {3})}), "fp32[2, 3] and fp32[3]; broadcast");
  EXPECT_FAILS(graph.map(MapOp::add, {x, any(bf16, {2, 3})}), "one element type");
  EXPECT_FAILS(graph.map(MapOp::add, {flags, flags}), "takes floats or integers, but got bool");
  EXPECT_FAILS(graph.map(MapOp::exp, {any(int32, {})}), "exp: takes floats");
  EXPECT_FAILS(graph.map(MapOp::rem, {x, x}), "takes integers");
  EXPECT_FAILS(graph.map(MapOp::bit_not, {x}), "takes integers or bool");
  EXPECT_FAILS(graph.map(MapOp::select, {x, x, x}), "the condition must be bool");
  EXPECT_FAILS(graph.map(MapOp::select, {flags, flags, x}), "one element type");
  EXPECT_FAILS(graph.map(MapOp::cast, {x}), "call Graph::cast");
  EXPECT_FAILS(graph.bitcast(x, int8), "not from fp32 to int8");
}

TEST_F(BuilderTest, ChecksAxes) {
  EXPECT_FAILS(graph.reduce(ReduceOp::sum, x, {-1}), "the axes of fp32[2, 3] are 0 to 1");
  EXPECT_FAILS(graph.reduce(ReduceOp::sum, x, {1, 1}), "without repeats, but got [1, 1]");
  EXPECT_FAILS(graph.reduce(ReduceOp::min, any(fp32, {2, 0}), {1}), "at least one element");
  EXPECT_FAILS(graph.reduce(ReduceOp::sum, any(boolean, {2}), {0}), "but got bool[2]");
  EXPECT_FAILS(graph.scan(ReduceOp::sum, any(boolean, {2}), 0), "scan: sum takes");
  EXPECT_FAILS(graph.scan(ReduceOp::sum, x, 2), "got axis 2");
  EXPECT_FAILS(graph.concatenate({}, 0), "at least one part");
  EXPECT_FAILS(graph.concatenate({x}, 2), "got axis 2");
  EXPECT_FAILS(graph.concatenate({x, any(fp32, {2, 4})}, 0), "only along axis 0");
  EXPECT_FAILS(graph.concatenate({x, any(fp32, {2})}, 1), "only along axis 1");
  EXPECT_FAILS(graph.concatenate({x, any(int8, {2, 3})}, 1), "one element type");
  EXPECT_FAILS(graph.gather(x, x), "int32 or int64, but got fp32[2, 3]");
  EXPECT_FAILS(graph.gather(any(fp32, {}), any(int32, {})), "needs an axis");
}

TEST_F(BuilderTest, ChecksContractions) {
  EXPECT_FAILS(graph.contract("mk,kn", x, x), "must have the form");
  EXPECT_FAILS(graph.contract("mk->mk", x, x), "must have the form");
  EXPECT_FAILS(graph.contract("mk, nk->mn", x, x), "has \" \"");
  EXPECT_FAILS(graph.contract("mm,mm->m", x, x), "'m' appears twice");
  EXPECT_FAILS(graph.contract("mk,nk->m", x, x), "'n' appears in only one part");
  EXPECT_FAILS(graph.contract("k,nk->n", x, x), "a letter for each of the 2 axes");
  EXPECT_FAILS(graph.contract("mk,kn->mn", x, x), "is 3 on the left and 2 on the right");
  EXPECT_FAILS(graph.contract("mk,nk->mn", x, any(fp16, {2, 3})), "one element type");
  EXPECT_FAILS(graph.contract(",->", any(boolean, {}), any(boolean, {})), "but got bool[]");
}

TEST_F(BuilderTest, AppendChecksTheDeclaredType) {
  EXPECT_EQ(graph.append({ir::Map{MapOp::neg}, {x}, {fp32, {2, 3}}}).id, 1);
  EXPECT_FAILS(graph.append({ir::Map{MapOp::eq}, {x, x}, {fp32, {2, 3}}}),
               "eq: the result is bool[2, 3], but was declared fp32[2, 3]");
}

}  // namespace
}  // namespace tilery
