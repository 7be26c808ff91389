// The ways of running the block FP8 matmul that must not change its result.
#include <catch2/catch.hpp>
#include <random>

#include "tests/support/kernel_case.h"
#include "tilewright/error.h"
#include "tilewright/kernels.h"

namespace tilewright {
namespace {

using std::int64_t;

/// Random operands, whose sums round.
struct Layer {
  int64_t m, n, k;
  Stream stream{testing::device()};
  std::mt19937 random{1};  // NOLINT(bugprone-random-generator-seed)
  Tensor x = uniform(bf16, m, k, -3, 3);
  Tensor b = uniform(e4m3fn, n, k, -200, 200);
  Tensor b_scale = uniform(f32, (n + 127) / 128, k / 128, 0.5, 2);
  Tensor q{stream.device(), b.dtype(), {m, k}};
  Tensor scales{stream.device(), f32, {m, k / 128}};

  Tensor uniform(DType dtype, int64_t rows, int64_t columns, double low, double high) {
    std::uniform_real_distribution<double> values(low, high);
    return testing::matrix_of(stream, dtype, rows, columns, [&](int64_t, int64_t) { return values(random); });
  }

  /// Of these rows alone.
  std::vector<double> product(int64_t begin, int64_t end, const BlockFp8MatmulOptions& options) const {
    const Tensor out = testing::filled(stream, f32, {end - begin, n}, -1);
    group_quant(stream, x, q, scales);
    block_fp8_matmul(stream, q.slice(0, begin, end), b, scales.slice(0, begin, end), b_scale, out, options);
    return out.to_values(stream);
  }
};

bool on_real_gpu() { return testing::is_real_gpu(testing::device()); }

TEST_CASE("The matmuls are right with split K, clusters and odd widths", "[block_fp8][memcheck]") {
  const auto [block_m, block_n, warps, knob, blocks] = GENERATE(table<int, int, int, std::string, int>({
      {8, 64, 4, "split_k", 5},
      {64, 48, 4, "split_k", 2},
      {128, 144, 8, "cluster_m", 2},
      {64, 112, 4, "cluster_n", 2},
  }));
  Config config = testing::tile(block_m, block_n, 128);
  config.set("num_warps", warps);
  config.set("num_stages", 2);
  config.set(knob, blocks);
  CAPTURE(config.to_json());
  testing::KernelCase test{"block_fp8_matmul", block_m + 5, {{"N", "304"}, {"K", "896"}}, config};
  CHECK_THAT(test.fault(), Catch::Equals(""));
  config.set("BLOCK_SIZE_K", 32);
  const testing::KernelCase dense{"matmul", block_m + 5, {{"N", "304"}, {"K", "200"}}, config};
  CHECK_THAT(dense.fault(), Catch::Equals(""));
}

TEST_CASE("Split sums have the same bits on every run", "[block_fp8]") {
  const Layer layer{5, 128, 2048};
  const BlockFp8MatmulOptions options{.config = Config{{"split_k", 8}}};
  const std::vector<double> first = layer.product(0, 5, options);
  for (int run = 0; run < (on_real_gpu() ? 100 : 2); ++run) REQUIRE(layer.product(0, 5, options) == first);
}

TEST_CASE("In the batch-invariant mode a row's bits do not depend on the batch", "[block_fp8]") {
  const Layer layer = on_real_gpu() ? Layer{2048, 1536, 7168} : Layer{70, 64, 2048};
  const std::vector<double> all = layer.product(0, layer.m, {.batch_invariant = true});
  for (const int64_t rows : {1, 3, 16, 33, 64, 200, 1000}) {
    if (rows > layer.m) break;
    CAPTURE(rows);
    const std::vector<double> last = layer.product(layer.m - rows, layer.m, {.batch_invariant = true});
    CHECK(std::equal(last.rbegin(), last.rend(), all.rbegin()));
  }
  CHECK_THROWS_WITH(layer.product(0, 1, {.config = Config{{"split_k", 2}}, .batch_invariant = true}),
                    Catch::Contains("Leave out split_k"));
}

TEST_CASE("One call from bf16 gives the bits of the two that it stands for", "[block_fp8][memcheck]") {
  const auto [m, k, dependent] =
      GENERATE(table<int, int, bool>({{3, 256, false}, {16, 512, true}, {150, 1024, true}, {0, 128, false}}));
  CAPTURE(m, k, dependent);
  const Layer layer{m, 200, k};
  const Tensor out = testing::filled(layer.stream, f32, {m, layer.n}, -1);
  block_fp8_linear(layer.stream, layer.x, layer.b, layer.b_scale, out, {layer.q, layer.scales},
                   {.dependent_launch = dependent, .constant_weights = dependent});
  CHECK(out.to_values(layer.stream) == layer.product(0, m, {}));
}

TEST_CASE("FP8 sums move to f32 every 128 of K, whatever the tile", "[block_fp8_matmul]") {
  // After 65,536 a tensor core's 14 bits have no room for the ones that follow.
  const Stream stream(testing::device());
  const DType fp8 = fp8_format(stream.device().properties()) == e4m3fn ? e4m3fn : e5m2fnuz;
  const Tensor a = testing::matrix_of(stream, fp8, 64, 4096, [](std::int64_t, std::int64_t k) {
    return k == 0 ? 256 : k < 128 ? 0 : 1;
  });
  const Tensor a_scale = testing::filled(stream, f32, {64, 1}, 1),
               b_scale = testing::filled(stream, f32, {1, 1}, 1);
  const Tensor out(stream.device(), f32, {64, 64});
  Config config = testing::tile(64, 64, GENERATE(128, 256, 384));
  config.set("num_stages", 1);
  block_fp8_matmul(stream, a, a, a_scale, b_scale, out, {.block_k = 4096, .config = config});
  CHECK(out.to_values(stream) == std::vector<double>(64 * 64, 69'504));
}

TEST_CASE("A linear layer's scratch must not overlap its weights", "[block_fp8_matmul]") {
  const Stream stream(testing::device());
  const Tensor x(stream.device(), bf16, {128, 128}), out(stream.device(), bf16, {128, 128});
  const Tensor b(stream.device(), e4m3fn, {128, 128}), b_scale(stream.device(), f32, {1, 1}),
      scales(stream.device(), f32, {128, 1});
  CHECK_THROWS_WITH(block_fp8_linear(stream, x, b, b_scale, out, {b, scales}),
                    Catch::Contains("b overlaps q"));
}

}  // namespace
}  // namespace tilewright
