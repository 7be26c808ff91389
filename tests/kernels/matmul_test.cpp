#include <catch2/catch.hpp>

#include "tests/support/kernel_case.h"
#include "tilewright/kernels.h"

namespace tilewright {
namespace {

using Catch::Contains;
using testing::filled;
using testing::KernelCase;

KernelCase sized(std::int64_t m, int n, int k) {
  return {"matmul", m, {{"N", std::to_string(n)}, {"K", std::to_string(k)}}};
}

TEST_CASE("Matmul gives exact small products", "[matmul][memcheck]") {
  const Stream stream(testing::device());
  const Tensor a = Tensor::from_values(stream, f16, {2, 3}, std::vector{1.0, 2.0, 3.0, 4.0, 5.0, 6.0});
  const Tensor b = Tensor::from_values(stream, f16, {3, 2}, std::vector{7.0, 8.0, 9.0, 10.0, 11.0, -12.0});
  const Tensor out(stream.device(), f32, {2, 2});
  matmul(stream, a, b, out);
  CHECK(out.to_values(stream) == std::vector{58.0, -8.0, 139.0, 10.0});

  const Tensor vector = filled(stream, f16, {3}, 1);
  const Tensor sums(stream.device(), f32, {2});
  matmul(stream, vector, b, sums);
  CHECK(sums.to_values(stream) == std::vector{27.0, 6.0});
}

TEST_CASE("Matmul takes ragged and empty shapes, with either weight layout", "[matmul][memcheck]") {
  const auto [m, n, k] =
      GENERATE(table<int, int, int>({{83, 200, 328}, {130, 129, 131}, {0, 200, 328}, {5, 24, 0}}));
  const std::string layout = GENERATE("row", "column");
  CAPTURE(m, n, k, layout);
  KernelCase test = sized(m, n, k);
  test.parameters["b-layout"] = layout;
  CHECK_THAT(test.fault(), Catch::Equals(""));
}

TEST_CASE("Matmul takes every type", "[matmul]") {
  const auto [input, output] =
      GENERATE(table<std::string, std::string>({{"f16", "f16"}, {"f16", "bf16"}, {"bf16", "f32"}}));
  CAPTURE(input, output);
  KernelCase test = sized(200, 256, 512);
  test.parameters["dtype"] = input;
  test.parameters["out-dtype"] = output;
  CHECK_THAT(test.fault(), Catch::Equals(""));
}

TEST_CASE("Matmul takes misaligned operands with an unrolled loop", "[matmul][memcheck]") {
  KernelCase test = sized(40, 72, 320);
  test.config = {{"unroll", 4}};
  for (const char* name : {"a", "b", "out"}) test.layouts[name] = {.padding = 5, .offset = 1};
  CHECK_THAT(test.fault(), Catch::Equals(""));
}

TEST_CASE("Matmul says what is wrong with its operands", "[matmul]") {
  const Stream stream(testing::device());
  auto view = TensorView::placeholder;
  CHECK_THROWS_WITH(matmul(stream, view(bf16, {4, 8}), view(f16, {8, 16}), view(f32, {4, 16})),
                    "matmul: b is f16, but must be bf16 as a is");
  CHECK_THROWS_WITH(matmul(stream, view(bf16, {4, 8}), view(bf16, {16, 8}), view(f32, {4, 16})),
                    Contains("must be [K, N] = 8x16") && Contains("t()"));
}

}  // namespace
}  // namespace tilewright
