#include <catch2/catch.hpp>
#include <cmath>

#include "tests/support/kernel_case.h"
#include "tilewright/kernels.h"

namespace tilewright {
namespace {

using Catch::Contains;
using testing::KernelCase;

TEST_CASE("Per-token INT8 rounds halves away from zero", "[token_quant][memcheck]") {
  const Stream stream(testing::device());
  const double under_half = std::nextafter(0.5F, 0.0F);
  std::vector<double> rows = {-127, 0.5, -0.5, 2.5, -126.5, under_half, -1.75, NAN};
  rows.resize(16);
  const Tensor x = Tensor::from_values(stream, f32, {2, 8}, rows);
  const Tensor q(stream.device(), i8, {2, 8});
  const Tensor scales(stream.device(), f32, {2, 1});
  token_quant(stream, x, q, scales);
  CHECK(q.to_values(stream) == std::vector<double>{-127, 1, -1, 3, -127, 0, -2, 0, 0, 0, 0, 0, 0, 0, 0, 0});
  CHECK(scales.to_values(stream) == std::vector<double>{1, 1e-10F / 127});
}

TEST_CASE("Per-token quantisation takes every type, and ragged and empty shapes", "[token_quant][memcheck]") {
  const auto [m, k, input, output] =
      GENERATE(table<int, int, std::string, std::string>({{3, 7168, "bf16", "i8"},
                                                          {37, 131, "f16", "e4m3fn"},
                                                          {300, 24, "f32", "i8"},
                                                          {0, 131, "f16", "e4m3fnuz"},
                                                          {5, 0, "bf16", "i8"}}));
  CAPTURE(m, k, input, output);
  const KernelCase test{
      "token_quant", m, {{"K", std::to_string(k)}, {"dtype", input}, {"out-dtype", output}}};
  CHECK_THAT(test.fault(), Catch::Equals(""));
}

TEST_CASE("A row that is read in parts takes its scale from whichever holds its largest",
          "[token_quant][memcheck]") {
  const Stream stream(testing::device());
  const Tensor x =
      testing::matrix_of(stream, bf16, 3, 20, [](auto m, auto k) { return k == 9 * m ? -254 : 4; });
  const Tensor q(stream.device(), i8, {3, 20});
  const Tensor scales(stream.device(), f32, {3, 1});
  token_quant(stream, x, q, scales, {.config = Config{{"BLOCK_SIZE_K", 8}}});
  const Tensor expected =
      testing::matrix_of(stream, i8, 3, 20, [](auto m, auto k) { return k == 9 * m ? -127 : 2; });
  CHECK(q.to_values(stream) == expected.to_values(stream));
  CHECK(scales.to_values(stream) == std::vector(3, 2.0));
}

TEST_CASE("Per-token quantisation takes misaligned and strided operands", "[token_quant][memcheck]") {
  KernelCase test{"token_quant", 19, {{"K", "200"}, {"out-dtype", "e5m2"}}, {{"BLOCK_SIZE_K", 96}}};
  for (const char* name : {"x", "q", "scales"}) test.layouts[name] = {.padding = 3, .offset = 1};
  CHECK_THAT(test.fault(), Catch::Equals(""));
}

TEST_CASE("Per-token quantisation takes long rows, and reaches elements past 2^31", "[token_quant][gpu]") {
  constexpr std::int64_t width = 65536;
  constexpr std::int64_t rows = ((std::int64_t{1} << 31) / width) + 3;
  const Stream stream(testing::device());
  const Tensor x(stream.device(), f16, {rows, width});
  x.fill_bytes(stream, std::byte{0x3c});
  x.write(stream, std::vector(2, std::byte{0x44}), x.size_in_bytes() - 2);  // 4.027 times the others.
  const Tensor q(stream.device(), i8, {rows, width});
  q.fill_bytes(stream, std::byte{0});
  const Tensor scales(stream.device(), f32, {rows, 1});
  token_quant(stream, x, q, scales);
  for (const std::int64_t row : {std::int64_t{0}, rows - 2, rows - 1}) {
    std::vector<std::byte> bytes(width);
    q.read(stream, bytes, row * width);
    CHECK(std::to_integer<int>(bytes.front()) == (row == rows - 1 ? 32 : 127));
    CHECK(std::to_integer<int>(bytes.back()) == 127);
  }
}

TEST_CASE("Per-token quantisation says what is wrong with its operands", "[token_quant]") {
  const Stream stream(testing::device());
  auto view = TensorView::placeholder;
  CHECK_THROWS_WITH(token_quant(stream, view(bf16, {4, 64}), view(i8, {4, 64}), view(f32, {4, 2})),
                    Contains("scales is 4x2, but must be [M, 1] = 4x1"));
  CHECK_THROWS_WITH(token_quant(stream, view(bf16, {4, 64}), view(f16, {4, 64}), view(f32, {4, 1})),
                    Contains("token_quant: q is f16, but must be i8 or"));
}

}  // namespace
}  // namespace tilewright
