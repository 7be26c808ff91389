#include <catch2/catch.hpp>

#include "tests/support/kernel_case.h"
#include "tilewright/kernels.h"

namespace tilewright {
namespace {

using Catch::Contains;
using testing::filled;
using testing::KernelCase;

KernelCase sized(std::int64_t m, int n, int k, int atomic, const Config& config = {}) {
  return {"router_gemm",
          m,
          {{"N", std::to_string(n)}, {"K", std::to_string(k)}, {"atomic", std::to_string(atomic)}},
          config};
}

TEST_CASE("The router takes ragged and empty shapes, with either kind of sum", "[router_gemm][memcheck]") {
  const auto [m, n, k] = GENERATE(table<int, int, int>({{3, 40, 2088}, {70, 24, 520}, {0, 8, 0}, {5, 8, 0}}));
  const int atomic = GENERATE(0, 1);
  CAPTURE(m, n, k, atomic);
  CHECK_THAT(sized(m, n, k, atomic).fault(), Catch::Equals(""));
}

TEST_CASE("The router takes misaligned operands, and more parts than steps", "[router_gemm][memcheck]") {
  const int atomic = GENERATE(0, 1);
  KernelCase test = sized(19, 20, 131, atomic, {{"BLOCK_SIZE_K", 32}, {"split_k", 8}});
  test.parameters["dtype"] = "f16";
  test.parameters["out-dtype"] = atomic == 1 ? "f32" : "bf16";
  for (const char* name : {"x", "weight", "out"}) test.layouts[name] = {.padding = 3, .offset = 1};
  CHECK_THAT(test.fault(), Catch::Equals(""));
}

TEST_CASE("The router gives the same bits on every run, and atomic sums add up", "[router_gemm][memcheck]") {
  const Stream stream(testing::device());
  const Tensor x =
      testing::matrix_of(stream, bf16, 3, 2088, [](auto m, auto k) { return 1.0 / double(m + k + 1); });
  const Tensor weight = filled(stream, bf16, {40, 2088}, 3);
  const Tensor first = filled(stream, f32, {3, 40}, 1);
  const Tensor second = filled(stream, f32, {3, 40}, 2);
  router_gemm(stream, x, weight, first);
  router_gemm(stream, x, weight, second);
  CHECK(first.to_values(stream) == second.to_values(stream));

  const Tensor total = filled(stream, f32, {3, 40}, 0);
  router_gemm(stream, weight.slice(0, 0, 3), weight, total, {.atomic = true});
  CHECK(total.to_values(stream) == std::vector(3 * 40, 9.0 * 2088));
}

TEST_CASE("A small batch is routed by most of an H100's multiprocessors", "[router_gemm]") {
  const DeviceProperties h100{
      .kind = DeviceKind::cuda, .target = "sm_90a", .processors = 132, .shared_bytes = 227 * 1024};
  const auto workload = tuner::library_kernel("router_gemm").workload();
  for (const std::int64_t m : {1, 16}) {
    const Config config = workload->default_config(h100, m, {});
    CAPTURE(m, config.to_json());
    CHECK(256 / config.find("BLOCK_SIZE_N").value_or(256) * config.find("split_k").value_or(1) >= 112);
  }
}

TEST_CASE("The router is right at DeepSeek-V3's size, and far past its usual batch", "[router_gemm][gpu]") {
  const int m = GENERATE(1, 256, 20'000);
  const int atomic = GENERATE(0, 1);
  CAPTURE(m, atomic);
  CHECK_THAT(sized(m, 256, 7168, atomic).fault(), Catch::Equals(""));
}

TEST_CASE("The router says what is wrong with its operands", "[router_gemm]") {
  const Stream stream(testing::device());
  auto view = TensorView::placeholder;
  const TensorView x = view(bf16, {4, 64}), weight = view(bf16, {8, 64}), out = view(bf16, {4, 8});
  CHECK_THROWS_WITH(router_gemm(stream, x, weight.t(), out), Contains("[N, K] = 8x64") && Contains("t()"));
  CHECK_THROWS_WITH(router_gemm(stream, x, weight, out, {.atomic = true}), Contains("it must be f32"));
  CHECK_THROWS_WITH(router_gemm(stream, x, weight, out, {.config = Config{{"split_k", 9}}}),
                    Contains("from 1 to 8 unless the sums are atomic"));
  CHECK_THROWS_WITH(tuner::library_kernel("router_gemm").workload({{"atomic", "yes"}}),
                    "--atomic is \"yes\", but must be 0 or 1");
}

}  // namespace
}  // namespace tilewright
