#include "tilewright/layers.h"

#include <catch2/catch.hpp>
#include <cmath>

#include "tests/support/kernel_case.h"

namespace tilewright {
namespace {

using Catch::Contains;
using Catch::Equals;
using Numbers = std::vector<double>;
using testing::filled;
using testing::KernelCase;
using Flags = std::map<std::string, std::string>;

TEST_CASE("The steps of a layer agree with their references", "[layers][memcheck]") {
  const auto [kernel, flags] = GENERATE(table<std::string, Flags>({
      {"add_rms_norm", {{"N", "1100"}, {"dtype", "f16"}}},
      {"add_rms_norm_quant", {{"N", "384"}}},
      {"add_rms_norm_quant", {{"N", "200"}, {"group-size", "200"}, {"out-dtype", "i8"}}},
      {"gated_activation", {{"N", "1100"}, {"activation", "gelu"}}},
      {"gated_activation", {{"N", "7"}, {"activation", "clamped_swiglu"}}},
      {"gated_activation_quant", {{"N", "1152"}}},
      {"gated_activation_quant", {{"N", "1200"}, {"group-size", "600"}, {"out-dtype", "i8"}}},
      {"rope_cache", {{"heads", "12"}, {"kv-heads", "3"}}},
      {"rope_cache",
       {{"head-size", "80"}, {"rope-dim", "20"}, {"kv-dtype", "e4m3fn"}, {"slot-dtype", "i32"}}},
      {"route_experts", {{"E", "60"}, {"top-k", "4"}, {"renormalize", "0"}, {"dtype", "bf16"}}},
      {"route_experts", {{"E", "48"}, {"groups", "6"}, {"top-groups", "2"}, {"top-k", "6"}}},
      {"route_experts",
       {{"E", "256"}, {"groups", "8"}, {"top-groups", "4"}, {"sigmoid", "1"}, {"bias", "1"}}},
      {"sample_tokens", {{"V", "9001"}}},
      {"sample_tokens", {{"V", "300"}, {"dtype", "bf16"}, {"out-dtype", "i32"}}},
      {"batched_matmul", {{"heads", "3"}, {"N", "136"}, {"K", "128"}}},
      {"batched_matmul", {{"N", "8"}, {"K", "0"}}},
      {"batched_matmul", {{"heads", "2"}, {"N", "9"}, {"K", "75"}, {"dtype", "f16"}}},
  }));
  CAPTURE(kernel, flags);
  CHECK_THAT((KernelCase{kernel, 21, flags}.fault()), Equals(""));
  CHECK_THAT((KernelCase{kernel, 0, flags}.fault()), Equals(""));
}

struct Small {
  Tensor of(DType dtype, const Shape& shape, const Numbers& values) const {
    return Tensor::from_values(stream, dtype, shape, values);
  }
  Stream stream{testing::device()};
};

TEST_CASE_METHOD(Small, "An RMSNorm needs no residual, and takes its epsilon and offset", "[layers]") {
  const Tensor x = of(f16, {1, 2}, {1, -1}), weight = of(f16, {2}, {1, 5});
  const Tensor out = filled(stream, f16, {1, 2}, 0), sum = filled(stream, f16, {1, 2}, 0);
  add_rms_norm(stream, x, weight, out, sum, {.eps = 3, .weight_offset = 1});
  CHECK(out.to_values(stream) == Numbers{1, -3});
  CHECK(sum.to_values(stream) == Numbers{1, -1});
  const Tensor q = filled(stream, i8, {1, 2}, 0), scales = filled(stream, f32, {1, 1}, 0);
  add_rms_norm_quant(stream, x, weight, {q, scales}, sum, {.residual = x});
  CHECK(q.to_values(stream) == Numbers{25, -127});
  CHECK(sum.to_values(stream) == Numbers{2, -2});
}

TEST_CASE_METHOD(Small, "A cache is scaled, and a padded token leaves it alone", "[layers][memcheck]") {
  const Tensor x = of(f16, {2, 1, 2}, {2, 4, 2, 4}), quarter_turn = of(f32, {1, 2}, {0, 1});
  const Tensor positions = of(i32, {2}, {0, 1}), slots = of(i32, {2}, {1, -1});
  const Tensor k = filled(stream, e4m3fn, {2, 1, 2}, 7), v = filled(stream, e4m3fn, {2, 1, 2}, 7);
  const Tensor out = filled(stream, f16, {2, 1, 2}, 0);
  rope_cache(stream, {x, x, x, positions, slots}, quarter_turn, k, v, out, {.k_scale = 2, .v_scale = 4});
  CHECK(k.to_values(stream) == Numbers{7, 7, -2, 1});
  CHECK(v.to_values(stream) == Numbers{7, 7, 0.5, 1});
  CHECK(out.to_values(stream)[0] == -4);
  CHECK(std::isnan(out.to_values(stream)[2]));
}

TEST_CASE_METHOD(Small, "A router's bias chooses the experts, and does not weigh them", "[layers]") {
  const Tensor logits = of(f32, {1, 4}, {0, 9, 0, 9}), bias = of(f32, {4}, {1, 0, 2, 0});
  const Tensor experts = filled(stream, i32, {1, 2}, 0), weights = filled(stream, f32, {1, 2}, 0);
  route_experts(stream, logits, experts, weights, {.sigmoid = true, .bias = bias, .scale = 3});
  CHECK(experts.to_values(stream) == Numbers{2, 0});
  CHECK_THAT(weights.to_values(stream), Catch::Approx(Numbers{1.5, 1.5}));
  CHECK_THROWS_WITH(route_experts(stream, logits, experts, weights, {.groups = 3}),
                    Contains("3 equal groups"));
  CHECK_THROWS_WITH(route_experts(stream, logits, experts, weights, {.groups = 4}),
                    Contains("only 1 experts"));
}

}  // namespace
}  // namespace tilewright
