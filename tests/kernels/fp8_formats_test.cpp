// The two families of FP8, and the way from one to the other.
#include <catch2/catch.hpp>
#include <cmath>
#include <numeric>

#include "runtime/targets.h"
#include "tests/support/kernel_case.h"
#include "tilewright/error.h"
#include "tilewright/kernels.h"

namespace tilewright {
namespace {

using Catch::Contains;
using testing::filled;
using testing::KernelCase;
using Bytes = std::vector<std::uint8_t>;

Bytes bytes_of(const Stream& stream, const Tensor& tensor) {
  Bytes bytes(tensor.size_in_bytes());
  tensor.read(stream, std::as_writable_bytes(std::span(bytes)));
  return bytes;
}

TensorView retyped(const TensorView& view, DType dtype) {
  return {view.device(), view.data(), dtype, view.shape(), view.strides()};
}

TEST_CASE("The same bytes mean other numbers as fnuz", "[fnuz]") {
  const auto value = [](DType dtype, std::uint8_t byte) { return load_element(dtype, &byte); };
  CHECK(value(e4m3fn, 0x38) == 1);
  CHECK(value(e4m3fn, 0x7E) == 448);
  CHECK((value(e4m3fn, 0x80) == 0 && std::signbit(value(e4m3fn, 0x80))));
  CHECK(value(e4m3fnuz, 0x38) == 0.5);
  CHECK(value(e4m3fnuz, 0x7E) == 224);
  CHECK(std::isnan(value(e4m3fnuz, 0x80)));
}

TEST_CASE("Conversion to fnuz keeps the bytes but for minus zero and NaN, and doubles the scales", "[fnuz]") {
  const bool in_place = GENERATE(false, true);
  const Stream stream(testing::device());
  Bytes bytes(3 * 7 * 300);
  std::iota(bytes.begin(), bytes.end(), 0);
  const Tensor weights(stream.device(), e4m3fn, {3, 7, 300});
  weights.write(stream, std::as_bytes(std::span(bytes)));
  const Tensor scales = Tensor::from_values(stream, f32, {3}, std::vector{0.25, 3.0, 0x1p-100});
  const Tensor out = in_place ? weights : Tensor(stream.device(), e4m3fnuz, weights.shape());
  const Tensor out_scales = in_place ? scales : filled(stream, f32, {3}, -1);
  convert_to_fnuz(stream, weights, scales, retyped(out, e4m3fnuz), out_scales);

  for (std::uint8_t& byte : bytes) {
    if (byte == 0x80) byte = 0;
    if ((byte & 0x7F) == 0x7F) byte = 0x80;
  }
  CHECK(bytes_of(stream, out) == bytes);
  CHECK(out_scales.to_values(stream) == std::vector{0.5, 6.0, 0x1p-99});
}

TEST_CASE("A conversion to fnuz that is refused changes nothing", "[fnuz]") {
  const Stream stream(testing::device());
  const Tensor weights = filled(stream, e4m3fn, {4, 8}, -0.0);
  const Tensor scales = filled(stream, f32, {1, 2}, 1);
  const TensorView out = retyped(weights, e4m3fnuz);
  CHECK_THROWS_WITH(convert_to_fnuz(stream, out, scales, out, scales),
                    Contains("weights is e4m3fnuz, but must be e4m3fn"));
  CHECK_THROWS_WITH(convert_to_fnuz(stream, weights, scales, out, scales.t()), Contains("out_scales is 2x1"));
  CHECK_THROWS_WITH(convert_to_fnuz(stream, weights.slice(0, 0, 3), scales, out.slice(0, 1, 4), scales),
                    Contains("overlap"));
  CHECK(bytes_of(stream, weights) == Bytes(32, 0x80));
  CHECK(scales.to_values(stream) == std::vector{1.0, 1.0});
}

TEST_CASE("Weights are refused beside fnuz activations until they are converted", "[fnuz]") {
  const Stream stream(testing::device());
  const std::vector<double> pattern = {1, 448, -0.0, -0x1p-9};
  const Tensor a = filled(stream, e4m3fnuz, {5, 128}, 2);
  const Tensor b = testing::matrix_of(stream, e4m3fn, 32, 128, [&](auto, auto k) { return pattern[k % 4]; });
  const Tensor a_scale = filled(stream, f32, {5, 1}, 1);
  const Tensor b_scale = filled(stream, f32, {1, 1}, 0.25);
  const Tensor out = filled(stream, f32, {5, 32}, -1);
  CHECK_THROWS_AS(block_fp8_matmul(stream, a, b, a_scale, b_scale, out), InputError);
  CHECK_THROWS_WITH(block_fp8_matmul(stream, a, b, a_scale, b_scale, out),
                    Contains("a is e4m3fnuz and b is e4m3fn") && Contains("convert_to_fnuz"));

  convert_to_fnuz(stream, b, b_scale, retyped(b, e4m3fnuz), b_scale);
  block_fp8_matmul(stream, a, retyped(b, e4m3fnuz), a_scale, b_scale, out);
  CHECK(out.to_values(stream) == std::vector(5 * 32, 32 * 2 * (449 - 0x1p-9) * 0.25));
}

TEST_CASE("The library's kernels take the fnuz types", "[fnuz]") {
  const std::string dtype = GENERATE("e4m3fnuz", "e5m2fnuz");
  CAPTURE(dtype);
  const KernelCase product{"block_fp8_matmul", 37, {{"N", "136"}, {"K", "400"}, {"dtype", dtype}}};
  CHECK_THAT(product.fault(), Catch::Equals(""));
  const KernelCase quantiser{"group_quant", 9, {{"K", "256"}, {"out-dtype", dtype}}};
  CHECK_THAT(quantiser.fault(), Catch::Equals(""));
}

TEST_CASE("Only gfx942 prefers fnuz", "[fnuz]") {
  CHECK(fp8_format(detail::typical_device("gfx942")) == e4m3fnuz);
  for (const char* target : {"gfx90a", "gfx950", "sm_90a", "cpu"})
    CHECK(fp8_format(detail::typical_device(target)) == e4m3fn);
}

}  // namespace
}  // namespace tilewright
