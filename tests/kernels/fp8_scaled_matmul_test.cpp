// FP8 with a scale for a tensor, a token or a channel, and with scales that are powers of two.
#include <catch2/catch.hpp>

#include "tests/support/kernel_case.h"
#include "tilewright/kernels.h"

namespace tilewright {
namespace {

using Catch::Contains;
using testing::filled;
using testing::KernelCase;
using testing::matrix_of;

TEST_CASE("fp8_scaled_matmul takes ragged and empty shapes", "[fp8][memcheck]") {
  const auto [m, n, k, bias] =
      GENERATE(table<int, int, int, int>({{70, 136, 272, 1}, {3, 37, 131, 0}, {5, 24, 0, 1}}));
  CAPTURE(m, n, k);
  const KernelCase test{"fp8_scaled_matmul",
                        m,
                        {{"N", std::to_string(n)}, {"K", std::to_string(k)}, {"bias", std::to_string(bias)}}};
  CHECK_THAT(test.fault(), Catch::Equals(""));
}

TEST_CASE("fp8_scaled_matmul is right at a model's sizes", "[fp8][gpu]") {
  const KernelCase test{
      "fp8_scaled_matmul", GENERATE(1, 50, 1100), {{"N", "4608"}, {"K", "7168"}, {"bias", "1"}}};
  CHECK_THAT(test.fault(), Catch::Equals(""));
}

TEST_CASE("tensor_quant's scale, found or given, serves fp8_scaled_matmul", "[fp8][memcheck]") {
  const Stream stream(testing::device());
  const bool is_static = GENERATE(false, true);
  const Tensor x =
      matrix_of(stream, bf16, 6, 32, [](auto m, auto k) { return m == 5 && k == 31 ? -896 : 2 * m; });
  const Tensor q(stream.device(), e4m3fn, {6, 32}), scale(stream.device(), f32, {1});
  const Tensor scratch(stream.device(), i8, {tensor_quant_scratch_bytes}),
      half = filled(stream, f32, {}, 0.5);
  tensor_quant(stream, x, q, scale, scratch,
               {.static_scale = is_static ? std::optional(half) : std::nullopt});
  CHECK(scale.to_values(stream) == std::vector{is_static ? 0.5 : 2.0});
  const Tensor b = filled(stream, e4m3fn, {4, 32}, 2), out(stream.device(), f32, {6, 4});
  fp8_scaled_matmul(stream, q, b, scale, half, out);
  // The given scale is too small for the outlier, which saturates.
  CHECK(out.to_values(stream) == matrix_of(stream, f32, 6, 4, [&](auto m, auto) {
                                   return m < 5 ? 64 * m : 310 - (is_static ? 224 : 896);
                                 }).to_values(stream));
  CHECK_THROWS_WITH(fp8_scaled_matmul(stream, q, b, filled(stream, f32, {4}, 1), half, out),
                    Contains("a_scale has 4 elements, but must have one, or one for each of the 6 rows"));
  CHECK_THROWS_WITH(fp8_scaled_matmul(stream, q, b.bitcast(e4m3fnuz), scale, half, out),
                    Contains("convert_to_fnuz"));
}

TEST_CASE("tensor_quant takes ragged and empty shapes", "[fp8][memcheck]") {
  const KernelCase test{"tensor_quant", GENERATE(0, 9), {{"K", "1100"}, {"static", GENERATE("0", "1")}}};
  CHECK_THAT(test.fault(), Catch::Equals(""));
}

TEST_CASE("Scales may be powers of two, as f32 or e8m0", "[fp8][memcheck]") {
  const std::string flag = GENERATE("power-of-two", "e8m0");
  CHECK_THAT((KernelCase{"group_quant", 9, {{"K", "384"}, {flag, "1"}}}.fault()), Catch::Equals(""));

  const Stream stream(testing::device());
  const Tensor x = matrix_of(stream, f32, 2, 128, [](auto m, auto) { return 448 + m; });
  const Tensor q(stream.device(), e4m3fn, {2, 128}),
      scales(stream.device(), flag == "e8m0" ? e8m0 : f32, {2, 1});
  group_quant(stream, x, q, scales, {.power_of_two = flag != "e8m0"});
  CHECK(scales.to_values(stream) == std::vector{1.0, 2.0});
}

TEST_CASE("block_fp8_matmul takes e8m0 scales", "[fp8][memcheck]") {
  const KernelCase test{"block_fp8_matmul", GENERATE(5, 70), {{"N", "200"}, {"K", "528"}, {"e8m0", "1"}}};
  CHECK_THAT(test.fault(), Catch::Equals(""));
}

}  // namespace
}  // namespace tilewright
