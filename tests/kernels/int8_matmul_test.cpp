#include <algorithm>
#include <catch2/catch.hpp>

#include "tests/support/kernel_case.h"
#include "tilewright/kernels.h"

namespace tilewright {
namespace {

using Catch::Contains;
using testing::filled;
using testing::KernelCase;
using testing::matrix_of;

KernelCase sized(const std::string& kernel, std::int64_t m, int n, int k, const Config& config = {}) {
  return {kernel, m, {{"N", std::to_string(n)}, {"K", std::to_string(k)}}, config};
}

TEST_CASE("Block INT8 weights that end inside a scale block give exact values", "[int8][memcheck]") {
  const Stream stream(testing::device());
  const Tensor a = filled(stream, i8, {7, 192}, -3);
  const Tensor b = filled(stream, i8, {576, 192}, 5);
  const Tensor a_scale = matrix_of(stream, f32, 7, 2, [](auto m, auto) { return m + 1; });
  const Tensor b_scale = matrix_of(stream, f32, 5, 2, [](auto n, auto group) { return n + (8 * group); });
  const Tensor out(stream.device(), f32, {7, 576});
  block_int8_matmul(stream, a, b, a_scale, b_scale, out);
  CHECK(out.to_values(stream) == matrix_of(stream, f32, 7, 576, [](auto m, auto n) {
                                   return -15 * (m + 1) * ((192 * (n / 128)) + (64 * 8));
                                 }).to_values(stream));
  KernelCase test = sized("block_int8_matmul", 7, 576, 192);
  test.parameters["out-dtype"] = "f32";
  CHECK_THAT(test.fault(), Catch::Equals(""));
}

TEST_CASE("The INT8 matmuls take ragged and empty shapes", "[int8][memcheck]") {
  const std::string kernel = GENERATE("block_int8_matmul", "int8_scaled_matmul");
  const auto [m, n, k] = GENERATE(table<int, int, int>({{70, 136, 272}, {0, 24, 0}, {5, 24, 0}}));
  CAPTURE(kernel, m, n, k);
  CHECK_THAT(sized(kernel, m, n, k).fault(), Catch::Equals(""));
}

TEST_CASE("The INT8 matmuls take misaligned and strided operands", "[int8][memcheck]") {
  const bool has_bias = GENERATE(false, true);
  KernelCase test =
      sized(has_bias ? "int8_scaled_matmul" : "block_int8_matmul", 9, 37, 131, testing::tile(16, 32, 32));
  if (has_bias) test.parameters["bias"] = "1";
  for (const char* name : {"a", "b", "out"}) test.layouts[name] = {.padding = 3, .offset = 1};
  for (const char* name : {"a_scale", "b_scale", "bias"})
    test.layouts[name] = {.column_major = true, .padding = 2};
  CHECK_THAT(test.fault(), Catch::Equals(""));
}

TEST_CASE("The INT8 matmuls take a split and unrolled K", "[int8][memcheck]") {
  const std::string kernel = GENERATE("block_int8_matmul", "int8_scaled_matmul");
  Config config = testing::tile(8, 64, 128);
  config.set("split_k", 3);
  config.set("unroll", 2);
  CHECK_THAT(sized(kernel, 5, 72, 896, config).fault(), Catch::Equals(""));
}

TEST_CASE("The INT8 matmuls are right with the tiles of larger batches", "[int8][memcheck]") {
  const bool has_bias = GENERATE(false, true);
  const auto [block_m, block_n, cluster_m] = GENERATE(table<int, int, int>({{128, 80, 2}, {24, 128, 1}}));
  CAPTURE(has_bias, block_m, block_n);
  Config config = testing::tile(block_m, block_n, 128);
  config.set("num_warps", 8);
  config.set("cluster_m", cluster_m);
  config.set("unroll", 2);
  KernelCase test = sized(has_bias ? "int8_scaled_matmul" : "block_int8_matmul", 140, 200, 528, config);
  if (has_bias) test.parameters["bias"] = "1";
  CHECK_THAT(test.fault(), Catch::Equals(""));
}

TEST_CASE("Per-channel INT8 sums in i32, and takes scales as columns", "[int8][memcheck]") {
  // The first half of each sum is far past 2^24, where an f32 would drop its low bits.
  constexpr std::int64_t k = 4097;
  const Stream stream(testing::device());
  const Tensor a =
      matrix_of(stream, i8, 2, k, [](auto, auto i) { return i == 0 ? 1 : (i > k / 2 ? -127 : 127); });
  const Tensor b = matrix_of(stream, i8, 3, k, [](auto n, auto i) { return i == 0 ? 2 * n + 1 : 127; });
  const Tensor a_scale = Tensor::from_values(stream, f32, {2, 1}, std::vector{1.0, -2.0});
  const Tensor b_scale = Tensor::from_values(stream, f32, {3, 1}, std::vector{1.0, 2.0, 4.0});
  const Tensor bias = Tensor::from_values(stream, f16, {3}, std::vector{0.5, 0.0, 100.0});
  const Tensor out(stream.device(), f16, {2, 3});
  int8_scaled_matmul(stream, a, b, a_scale, b_scale, out,
                     {.bias = bias, .config = testing::tile(16, 16, 32)});
  CHECK(out.to_values(stream) == std::vector{1.5, 6.0, 120.0, -1.5, -12.0, 60.0});
}

TEST_CASE("The INT8 matmuls are right at a model's sizes", "[int8][gpu]") {
  const std::string kernel = GENERATE("block_int8_matmul", "int8_scaled_matmul");
  const int m = GENERATE(1, 1100);
  CAPTURE(kernel, m);
  CHECK_THAT(sized(kernel, m, 4608, 7168).fault(), Catch::Equals(""));
}

TEST_CASE("The INT8 matmuls reach elements past 2^31", "[int8][gpu]") {
  constexpr std::int64_t width = 128;
  constexpr std::int64_t rows = ((std::int64_t{1} << 31) / width) + 77;
  const Stream stream(testing::device());
  const Tensor a(stream.device(), i8, {rows, width});
  a.fill_bytes(stream, std::byte{1});
  a.write(stream, std::vector(width, std::byte{2}), (rows - 1) * width);
  const Tensor b = filled(stream, i8, {width, width}, 1);
  const Tensor one = filled(stream, f32, {1, 1}, 1);
  const auto ones = [&](std::int64_t count) {
    return TensorView(one.device(), one.data(), f32, {count, 1}, {0, 1});
  };
  const Tensor out(stream.device(), bf16, {rows, width});
  out.fill_bytes(stream, std::byte{0xff});
  if (GENERATE(true, false)) {
    block_int8_matmul(stream, a, b, ones(rows), one, out);
  } else {
    int8_scaled_matmul(stream, a, b, ones(rows), ones(width), out);
  }
  for (const std::int64_t row : {std::int64_t{0}, rows - 77, rows - 1}) {
    std::vector<std::byte> last(2);
    out.read(stream, last, (2 * width * (row + 1)) - 2);
    CHECK(load_element(bf16, last.data()) == (row == rows - 1 ? 256 : 128));
  }
}

TEST_CASE("The INT8 matmuls say what is wrong with their operands", "[int8]") {
  const Stream stream(testing::device());
  auto view = TensorView::placeholder;
  const TensorView a = view(i8, {4, 128}), b = view(i8, {8, 128}), out = view(bf16, {4, 8});
  const TensorView rows = view(f32, {4, 1}), columns = view(f32, {8});
  CHECK_THROWS_WITH(block_int8_matmul(stream, a, view(e4m3fn, {8, 128}), rows, view(f32, {1, 1}), out),
                    "block_int8_matmul: b is e4m3fn, but must be i8");
  CHECK_THROWS_WITH(block_fp8_matmul(stream, a, b, rows, view(f32, {1, 1}), out), Contains("a is i8"));
  CHECK_THROWS_WITH(int8_scaled_matmul(stream, a, b.t(), rows, columns, out), Contains("pass its t()"));
  CHECK_THROWS_WITH(int8_scaled_matmul(stream, a, b, columns, columns, out),
                    Contains("a_scale is 8, but must be [M] = 4"));
  CHECK_THROWS_WITH(int8_scaled_matmul(stream, a, b, rows, columns, out, {.bias = columns}),
                    Contains("out is bf16, but must be f32 as bias is"));
  CHECK_THROWS_WITH(
      int8_scaled_matmul(stream, view(i8, {4, 131072}), view(i8, {8, 131072}), rows, columns, out),
      Contains("past 131071 an i32 sum can overflow"));
}

}  // namespace
}  // namespace tilewright
