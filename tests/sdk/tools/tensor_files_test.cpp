#include <cmath>
#include <cstring>

#include "compare.hpp"
#include "fails_with.hpp"
#include "safetensors.hpp"

namespace tilery::safetensors {
namespace {

std::string file_of(const std::string& header, const std::string& data) {
  std::string length(8, '\0');
  length[0] = static_cast<char>(header.size());
  return length + header + data;
}

std::string entry(const std::string& name, const std::string& dtype, const std::string& shape,
                  const std::string& offsets) {
  return '"' + name + R"(":{"data_offsets":[)" + offsets + R"(],"dtype":")" + dtype +
         R"(","shape":[)" + shape + "]}";
}

template <class T>
Tensor tensor_of(DType dtype, const std::vector<T>& values) {
  const auto held = std::make_shared<std::vector<T>>(values);
  return {{dtype, {std::ssize(values)}}, std::as_bytes(std::span(*held)), held};
}

TEST(Safetensors, ReadsTheFormat) {
  const Tensors tensors = parse(file_of(
      R"({"__metadata__":{"format":"pt"},)" + entry("b", "U8", "", "0,1") + "," +
          entry("a", "I16", "1,2", "1,5") + "," + entry("none", "BF16", "0,3", "1,1") + "}  ",
      "zabcd"));
  ASSERT_EQ(tensors.size(), 3U);
  EXPECT_EQ(tensors.at("a").type, (TensorType{DType::int16, {1, 2}}));
  EXPECT_EQ(std::memcmp(tensors.at("a").data.data(), "abcd", 4), 0);
  EXPECT_EQ(tensors.at("b").type, (TensorType{DType::uint8, {}}));
}

TEST(Safetensors, WritesWideTypesFirstAndPadsTheHeader) {
  const std::string header =
      "{" + entry("a", "I8", "1", "2,3") + "," + entry("b", "F16", "1", "0,2") + "}";
  EXPECT_EQ(serialize({{"a", tensor_of<char>(DType::int8, {'z'})},
                       {"b", tensor_of<uint16_t>(DType::fp16, {0x4241})}}),
            file_of(header + std::string(-header.size() % 8, ' '), "ABz"));
  EXPECT_TRUE(parse(serialize({})).empty());
  EXPECT_FAILS(serialize({{"a", tensor_of<char>(DType::fp32, {'z'})}}), "1 bytes");
}

TEST(Safetensors, RefusesMalformedFiles) {
  const auto read = [](const std::string& entries) {
    return parse(file_of("{" + entries + "}", "abcd"));
  };
  const std::string whole = entry("a", "F32", "1", "0,4");
  EXPECT_FAILS(read(entry("a", "F64", "1", "0,8")), "'a'", "no type F64");
  EXPECT_FAILS(read(entry("a", "F32", "2", "0,4")), "8 bytes of fp32[2]");
  EXPECT_FAILS(read(entry("a", "F32", "2", "0,8")), "truncated");
  EXPECT_FAILS(read(entry("a", "F32", "-1", "0,4")), "'shape'");
  EXPECT_FAILS(read(entry("a", "F32", "1.0", "0,4")), "'shape'");
  EXPECT_FAILS(read(entry("a", "F32", "4294967296,4294967296", "0,0")), "too large");
  EXPECT_FAILS(read(entry("a", "F32", "1", "0")), "data_offsets");
  EXPECT_FAILS(read(entry("a", "I16", "1", "2,4")), "no tensor");
  EXPECT_FAILS(read(whole + "," + entry("b", "I16", "1", "2,4")), "overlap");
  EXPECT_FAILS(read(whole + "," + whole), "two tensors named 'a'");
  EXPECT_FAILS(read(R"("a":7)"), "'dtype'");
  EXPECT_FAILS(read(R"("a":[[[[[1]]]]])"), "nests");
  EXPECT_FAILS(read("nonsense"), "not a JSON object");
  EXPECT_FAILS(parse("some text of another kind"), "not a safetensors file");
  const std::string file = file_of("{" + whole + "}", "abcd");
  for (size_t length = 0; length < file.size(); ++length) {
    EXPECT_THROW(parse(file.substr(0, length)), Error) << length;
  }
}

TEST(RelativeError, IsTheLargestErrorOverTheLargestValue) {
  const auto floats = [](const std::vector<float>& values) {
    return tensor_of(DType::fp32, values);
  };
  EXPECT_EQ(relative_error(floats({1.5, -8}), floats({1, -8})), 0.0625);
  EXPECT_EQ(relative_error(floats({0.25}), floats({0})), 0.25);
  EXPECT_EQ(relative_error(floats({NAN, -INFINITY, 3}), floats({NAN, -INFINITY, 2})), 0.5);
  EXPECT_EQ(relative_error(floats({NAN}), floats({1})), INFINITY);
  EXPECT_EQ(relative_error(floats({1}), floats({INFINITY})), INFINITY);
  EXPECT_EQ(relative_error(tensor_of<uint16_t>(DType::fp16, {0xc100, 0x0001, 0x7bff, 0x7c00}),
                           floats({-2.5, 0x1p-24, 65504, INFINITY})),
            0);
  EXPECT_EQ(relative_error(tensor_of<uint16_t>(DType::bf16, {0x3fc0}), floats({1.5})), 0);
  EXPECT_EQ(relative_error(tensor_of<int32_t>(DType::int32, {50001}),
                           tensor_of<int64_t>(DType::int64, {50000})),
            INFINITY);
}

}  // namespace
}  // namespace tilery::safetensors
