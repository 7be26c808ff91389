#include <algorithm>
#include <catch2/catch.hpp>

#include "tests/support/kernel_case.h"
#include "tilewright/error.h"
#include "tilewright/kernels.h"

namespace tilewright {
namespace {

using Catch::Contains;
using testing::filled;
using testing::KernelCase;
using testing::matrix_of;
using testing::tile;

KernelCase sized(std::int64_t m, int n, int k, const Config& config = {}) {
  return {"block_fp8_matmul", m, {{"N", std::to_string(n)}, {"K", std::to_string(k)}}, config};
}

/// All ones, but for the weights' scales, which are `first` for the first group along K and then `rest`.
std::vector<double> product_of_ones(std::int64_t m, std::int64_t n, std::int64_t k, double first, double rest,
                                    const BlockFp8MatmulOptions& options) {
  const Stream stream(testing::device());
  const std::int64_t groups = (k + options.block_k - 1) / options.block_k;
  const Tensor b_scale =
      matrix_of(stream, f32, (n + options.block_n - 1) / options.block_n, groups,
                [&](std::int64_t, std::int64_t group) { return group == 0 ? first : rest; });
  const Tensor a = filled(stream, e4m3fn, {m, k}, 1);
  const Tensor b = filled(stream, e4m3fn, {n, k}, 1);
  const Tensor a_scale = filled(stream, f32, {m, groups}, 1);
  const Tensor out = filled(stream, f32, {m, n}, -1);
  block_fp8_matmul(stream, a, b, a_scale, b_scale, out, options);
  return out.to_values(stream);
}

TEST_CASE("A step shorter than the scale block takes its own group's scale", "[block_fp8][memcheck]") {
  const auto out = product_of_ones(256, 256, 192, 1, 3, {.config = Config{{"BLOCK_SIZE_K", 64}}});
  CHECK(std::ranges::count(out, 320) == 256 * 256);
}

TEST_CASE("A step longer than the scale block takes every scale that it spans", "[block_fp8][memcheck]") {
  const auto out = product_of_ones(16, 32, 64, 1, 8, {32, 32, Config{{"BLOCK_SIZE_K", 64}}});
  CHECK(std::ranges::count(out, 288) == 16 * 32);
}

TEST_CASE("Unrolling by 4 is right when K holds only two steps", "[block_fp8][memcheck]") {
  const Config unrolled = {{"BLOCK_SIZE_K", 128}, {"unroll", 4}};
  CHECK(std::ranges::count(product_of_ones(16, 128, 256, 1, 3, {.config = unrolled}), 512) == 16 * 128);
  CHECK_THAT(sized(33, 256, 256, unrolled).fault(), Catch::Equals(""));
  CHECK_THAT(sized(33, 256, 896, unrolled).fault(), Catch::Equals(""));
}

TEST_CASE("Weights that end inside a scale block on both axes give exact values", "[block_fp8][memcheck]") {
  const Stream stream(testing::device());
  const Tensor a = filled(stream, e4m3fn, {7, 192}, 1);
  const Tensor b = filled(stream, e4m3fn, {576, 192}, 2);
  const Tensor a_scale = matrix_of(stream, f32, 7, 2, [](auto m, auto) { return m + 1; });
  const Tensor b_scale = matrix_of(stream, f32, 5, 2, [](auto n, auto group) { return 2 * n + group + 1; });
  const Tensor out(stream.device(), f32, {7, 576});
  block_fp8_matmul(stream, a, b, a_scale, b_scale, out);

  const Tensor expected = matrix_of(stream, f32, 7, 576, [](auto m, auto n) {
    const std::int64_t first_scale = 2 * (n / 128) + 1;
    return 2 * (m + 1) * (128 * first_scale + 64 * (first_scale + 1));
  });
  CHECK(out.to_values(stream) == expected.to_values(stream));
  CHECK_THAT(sized(7, 576, 192).fault(), Catch::Equals(""));
}

TEST_CASE("Block FP8 matmul takes ragged shapes", "[block_fp8][memcheck]") {
  const auto [m, n, k] = GENERATE(table<int, int, int>(
      {{83, 580, 428}, {1, 7748, 256}, {8, 128, 3884}, {130, 129, 131}, {300, 264, 400}, {1, 1, 1}}));
  CAPTURE(m, n, k);
  CHECK_THAT(sized(m, n, k).fault(), Catch::Equals(""));
}

TEST_CASE("Block FP8 matmul takes empty operands", "[block_fp8][memcheck]") {
  CHECK(product_of_ones(0, 128, 128, 1, 1, {}).empty());
  CHECK(product_of_ones(4, 0, 128, 1, 1, {}).empty());
  CHECK(std::ranges::count(product_of_ones(5, 136, 0, 1, 1, {}), 0) == 5 * 136);
}

TEST_CASE("Block FP8 matmul takes any scale block", "[block_fp8][memcheck]") {
  const auto [block_n, block_k] =
      GENERATE(table<int, int>({{32, 32}, {1, 128}, {48, 48}, {64, 256}, {1000, 1000}}));
  CAPTURE(block_n, block_k);
  KernelCase test = sized(70, 200, 592);
  test.parameters["block-n"] = std::to_string(block_n);
  test.parameters["block-k"] = std::to_string(block_k);
  CHECK_THAT(test.fault(), Catch::Equals(""));
}

TEST_CASE("Block FP8 matmul takes every type and scale layout", "[block_fp8][memcheck]") {
  const auto [flag, value] = GENERATE(table<std::string, std::string>({{"out-dtype", "f16"},
                                                                       {"out-dtype", "bf16"},
                                                                       {"out-dtype", "f32"},
                                                                       {"dtype", "e5m2"},
                                                                       {"scale-layout", "column"}}));
  CAPTURE(flag, value);
  KernelCase test = sized(67, 256, 384);
  test.parameters[flag] = value;
  CHECK_THAT(test.fault(), Catch::Equals(""));
}

TEST_CASE("Block FP8 matmul is right with every kind of tile", "[block_fp8][memcheck]") {
  const auto [block_m, block_n, block_k, warps, stages, group] =
      GENERATE(table<int, int, int, int, int, int>({
          {8, 64, 128, 4, 12, 1},
          {16, 32, 64, 8, 5, 64},
          {64, 256, 128, 8, 3, 2},
          {128, 128, 256, 8, 2, 2},
          {192, 96, 128, 4, 1, 1},
      }));
  Config config = tile(block_m, block_n, block_k);
  config.set("num_warps", warps);
  config.set("num_stages", testing::stages_that_fit(stages));
  config.set("GROUP_SIZE_M", group);
  CAPTURE(config.to_json());
  CHECK_THAT(sized(333, 576, 640, config).fault(), Catch::Equals(""));
}

TEST_CASE("Block FP8 matmul takes misaligned and strided operands", "[block_fp8][memcheck]") {
  const tuner::Layout layout = GENERATE(tuner::Layout{.offset = 1}, tuner::Layout{.padding = 3},
                                        tuner::Layout{.padding = 256}, tuner::Layout{.column_major = true});
  CAPTURE(layout.column_major, layout.padding, layout.offset);
  KernelCase test = sized(40, 144, 256);
  for (const char* name : {"a", "b", "a_scale", "b_scale", "out"}) test.layouts[name] = layout;
  CHECK_THAT(test.fault(), Catch::Equals(""));
}

TEST_CASE("Block FP8 matmul merges leading dimensions", "[block_fp8]") {
  const Stream stream(testing::device());
  const Tensor b = filled(stream, e4m3fn, {16, 128}, 1);
  const Tensor b_scale = filled(stream, f32, {1, 1}, 1);
  const Tensor a = filled(stream, e4m3fn, {2, 3, 128}, 1);
  const Tensor a_scale =
      Tensor::from_values(stream, f32, {2, 3, 1}, std::vector{1.0, 2.0, 3.0, 4.0, 5.0, 6.0});
  const Tensor out = filled(stream, f32, {2, 3, 16}, -1);

  block_fp8_matmul(stream, a.slice(1, 2, 3), b, a_scale.slice(1, 2, 3), b_scale, out.slice(1, 2, 3));
  CHECK(out.to_values(stream) == matrix_of(stream, f32, 6, 16, [](auto m, auto) {
                                   return m % 3 == 2 ? 128 * (m + 1) : -1;
                                 }).to_values(stream));
  block_fp8_matmul(stream, a, b, a_scale, b_scale, out);
  CHECK(out.to_values(stream) ==
        matrix_of(stream, f32, 6, 16, [](auto m, auto) { return 128 * (m + 1); }).to_values(stream));
  CHECK_THROWS_WITH(
      block_fp8_matmul(stream, a.slice(1, 0, 2), b, a_scale.slice(1, 0, 2), b_scale, out.slice(1, 0, 2)),
      Contains("leading dimensions of a (shape 2x2x128") && Contains("contiguous"));
}

TEST_CASE("Block FP8 matmul reaches elements past 2^31", "[block_fp8][gpu]") {
  constexpr std::int64_t width = 256;
  constexpr std::int64_t rows = (std::int64_t{1} << 31) / width + 77;
  constexpr std::byte one{0x38};
  constexpr std::byte two{0x40};
  const Stream stream(testing::device());
  const Tensor a(stream.device(), e4m3fn, {rows, width});
  a.fill_bytes(stream, one);
  a.write(stream, std::vector(width, two), (rows - 1) * width);
  const Tensor b = filled(stream, e4m3fn, {width, width}, 1);
  const Tensor scale = filled(stream, f32, {2, 2}, 1);
  const TensorView a_scale(stream.device(), scale.data(), f32, {rows, 2}, {0, 1});
  const Tensor out(stream.device(), bf16, {rows, width});
  out.fill_bytes(stream, std::byte{0xff});
  block_fp8_matmul(stream, a, b, a_scale, scale, out);

  for (std::int64_t row : {std::int64_t{0}, std::int64_t{76}, rows / 2, rows - 78, rows - 77, rows - 1}) {
    CAPTURE(row);
    std::vector<std::byte> bytes(2 * width);
    out.read(stream, bytes, row * bytes.size());
    CHECK(load_element(bf16, bytes.data()) == (row == rows - 1 ? 512 : 256));
    CHECK(load_element(bf16, &bytes[bytes.size() - 2]) == (row == rows - 1 ? 512 : 256));
  }
}

TEST_CASE("Block FP8 matmul says what is wrong with its operands", "[block_fp8]") {
  const Stream stream(testing::device());
  auto view = TensorView::placeholder;
  TensorView a = view(e4m3fn, {4, 256});
  TensorView b = view(e4m3fn, {300, 256});
  TensorView a_scale = view(f32, {4, 2});
  TensorView b_scale = view(f32, {3, 2});
  TensorView out = view(bf16, {4, 300});
  BlockFp8MatmulOptions options;
  auto refuses = [&](auto& part, const auto& wrong, const std::string& message) {
    const auto right = std::exchange(part, wrong);
    CHECK_THROWS_AS(block_fp8_matmul(stream, a, b, a_scale, b_scale, out, options), InputError);
    CHECK_THROWS_WITH(block_fp8_matmul(stream, a, b, a_scale, b_scale, out, options), Contains(message));
    part = right;
  };
  refuses(a, view(bf16, {4, 256}), "block_fp8_matmul: a is bf16, but must be e4m3fn or e5m2");
  refuses(a, view(e4m3fn, {std::int64_t{1} << 31, 256}), "no extent may be over 2147483647");
  refuses(a, view(e4m3fn, {}), "a must be a matrix");
  refuses(b, b.t(), "b is 256x300, but must be [N, K] = 300x256. If it is stored transposed, pass its t().");
  refuses(b, view(e4m3fn, {1, 300, 256}), "b must be [N, K], but its shape is 1x300x256");
  refuses(a_scale, view(f32, {4, 1}), "a_scale is 4x1, but must be [M, K / block_k] = 4x2");
  refuses(b_scale, view(f32, {2, 2}), "= 3x2");
  refuses(out, view(bf16, {5, 300}), "out is 5x300, but must be [M, N] = 4x300");
  refuses(out, TensorView(out.device(), nullptr, bf16, {4, 300}, {299, 1}), "its elements overlap");
  refuses(options.block_k, 0, "block_k is 0");
  refuses(options.config, Config{{"unroll", -7}}, "\"unroll\" is -7");
  refuses(options.config, Config{{"num_warps", 3}}, "\"num_warps\" is 3, but must be a power of two");
  refuses(options.config, Config{{"num_stages", 0}}, "\"num_stages\" is 0");
  refuses(options.config, Config{{"BLOCK_M", 16}}, "Its knobs are BLOCK_SIZE_M, ");
}

}  // namespace
}  // namespace tilewright
