#include <catch2/catch.hpp>
#include <cmath>

#include "tests/support/kernel_case.h"
#include "tilewright/kernels.h"

namespace tilewright {
namespace {

using Catch::Contains;
using testing::KernelCase;

struct Quantised {
  std::vector<double> values;
  std::vector<double> scales;
};

Quantised quantise_in_fours(const std::vector<double>& row, DType dtype) {
  const Stream stream(testing::device());
  const Tensor x = Tensor::from_values(stream, f32, {1, std::ssize(row)}, row);
  const Tensor q(stream.device(), dtype, x.shape());
  const Tensor scales(stream.device(), f32, {1, std::ssize(row) / 4});
  group_quant(stream, x, q, scales, {.group_size = 4});
  return {q.to_values(stream), scales.to_values(stream)};
}

TEST_CASE("INT8 quantisation rounds to nearest even", "[group_quant][memcheck]") {
  const auto [values, scales] = quantise_in_fours({-254, 3.8, -3.8, 1.9, 254, 5, -7, NAN}, i8);
  CHECK(values == std::vector<double>{-127, 2, -2, 1, 127, 2, -4, 0});
  CHECK(scales == std::vector{2.0, 2.0});
}

TEST_CASE("FP8 quantisation rounds to nearest, and a group of zeros gets the floor's scale",
          "[group_quant][memcheck]") {
  const auto [values, scales] = quantise_in_fours({896, 35, -33, 2, 0, 0, 0, 0}, e4m3fn);
  CHECK(values == std::vector{448.0, 18.0, -16.0, 1.0, 0.0, 0.0, 0.0, 0.0});
  CHECK(scales == std::vector<double>{2, 1e-10F / 448});
}

TEST_CASE("Group quantisation takes every type and scale layout", "[group_quant][memcheck]") {
  const auto [input, output, layout] =
      GENERATE(table<std::string, std::string, std::string>({{"bf16", "e4m3fn", "row"},
                                                             {"bf16", "e4m3fn", "column"},
                                                             {"f16", "i8", "column"},
                                                             {"f32", "e5m2", "row"}}));
  CAPTURE(input, output, layout);
  const KernelCase test{
      "group_quant", 83, {{"dtype", input}, {"out-dtype", output}, {"scale-layout", layout}}};
  CHECK_THAT(test.fault(), Catch::Equals(""));
}

TEST_CASE("Group quantisation takes any group size and row count", "[group_quant][memcheck]") {
  const auto [m, k, group] =
      GENERATE(table<int, int, int>({{37, 144, 48}, {5, 21, 7}, {3, 2048, 2048}, {0, 256, 128}}));
  CAPTURE(m, k, group);
  const KernelCase test{"group_quant", m, {{"K", std::to_string(k)}, {"group-size", std::to_string(group)}}};
  CHECK_THAT(test.fault(), Catch::Equals(""));
}

TEST_CASE("Group quantisation takes misaligned and strided operands", "[group_quant][memcheck]") {
  KernelCase test{"group_quant", 19, {{"K", "256"}}};
  for (const char* name : {"x", "q", "scales"}) test.layouts[name] = {.padding = 3, .offset = 1};
  CHECK_THAT(test.fault(), Catch::Equals(""));
}

TEST_CASE("Group quantisation says what is wrong with its operands", "[group_quant]") {
  const Stream stream(testing::device());
  auto view = TensorView::placeholder;
  CHECK_THROWS_WITH(group_quant(stream, view(bf16, {4, 192}), view(i8, {4, 192}), view(f32, {4, 2})),
                    Contains("group_size 128 does not divide K = 192"));
  CHECK_THROWS_WITH(group_quant(stream, view(bf16, {4, 256}), view(i8, {4, 256}), view(f32, {2, 4})),
                    Contains("[M, K / group_size] = 4x2") && Contains("t()"));
  CHECK_THROWS_WITH(group_quant(stream, view(bf16, {2, 3, 128}), view(i8, {2, 3, 128}), view(f32, {3, 2, 1})),
                    Contains("leading dimensions in another order"));
}

}  // namespace
}  // namespace tilewright
